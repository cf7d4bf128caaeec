package render

import (
	"encoding/xml"
	"regexp"
	"strings"
	"testing"
	"unicode"
	"unicode/utf8"

	"github.com/mqdup/mqdup/reports"
	"github.com/mqdup/mqdup/reports/internal/format"
)

// unsafeText contains markup, control characters, invalid UTF-8 and workflow commands.
const unsafeText = "<script>alert(1)</script>\"'><img src=x onerror=alert(1)>|a|]]>\x00\x1b[2J\r\u009b\u202e\xff\xfe\n" +
	"::error::boom\n ::stop-commands::x\n" +
	"##[error]boom\n```\n# heading\n[link](http://example.com) %0A \\ \t日本語"

func newUnsafeResult() *reports.Result {
	result := appendToUserStrings(must(reports.Merge([]*reports.Result{readFixture(), newMixedResult()})), unsafeText)
	for _, scenario := range result.Scenarios {
		for i := range scenario.Trials {
			scenario.Trials[i].ID += unsafeText
		}
		for i := range scenario.Planned {
			scenario.Planned[i] += unsafeText
		}
	}
	return result
}

func TestEveryFormatEscapesUserText(t *testing.T) {
	result := newUnsafeResult()
	outputs := renderAll(t, result)
	outputs["coloured.txt"] = regexp.MustCompile("\x1b\\[[0-9;]+m").ReplaceAllString(renderTable(t, result, Terminal{Color: true}), "")
	outputs["printable.txt"] = EscapeControlCharacters(unsafeText)
	for file, content := range outputs {
		isNonPrintable := func(r rune) bool { return r != '\n' && r != '\t' && !unicode.IsGraphic(r) }
		if !utf8.ValidString(content) || file != reports.ResultFileName && strings.ContainsFunc(content, isNonPrintable) {
			t.Errorf("%s contains a control character or an invalid byte", file)
		}
		if strings.HasSuffix(file, ".txt") && file != "annotations.txt" && regexp.MustCompile(`(?m)^\s*::|##\[`).MatchString(content) {
			t.Errorf("%s contains a workflow command", file)
		}
	}
	assertLinesMatch := func(file, pattern string) {
		expression := regexp.MustCompile(pattern)
		for line := range strings.Lines(outputs[file]) {
			if !expression.MatchString(line) {
				t.Errorf("%s has the malformed line %q", file, line)
			}
		}
	}
	assertLinesMatch("annotations.txt", `^::(error|warning) (file=[^,:]+,line=\d+,)?title=mqdup%3A [^,:]+::.+\n$`)
	assertLinesMatch("metrics.prom", `^(# (HELP|TYPE) .+|\w+(\{(\w+="([^"\\]|\\["\\n])*",?)+\})? [\d.]+(e[+-]\d+)?)\n$`)

	if page := outputs["report.html"]; strings.Contains(page, "<script") || strings.Contains(page, "<img") {
		t.Error("report.html contains unescaped markup")
	}
	assertContains(t, outputs["report.html"], "&lt;script&gt;alert(1)")

	var suites junitSuites
	requireNoError(t, xml.Unmarshal([]byte(outputs["junit.xml"]), &suites))
	expected := format.EscapeNonPrintable(result.Scenarios[0].Trials[0].ID)
	if actual := suites.Suites[0].Cases[0].Name; actual != expected {
		t.Errorf("JUnit case name: expected %q, actual %q", expected, actual)
	}

	fence, pipeCount := "", 0
	for line := range strings.Lines(outputs["report.md"]) {
		unescaped := regexp.MustCompile(`\\.`).ReplaceAllString(strings.TrimSpace(line), "")
		switch {
		case fence != "":
			fence = format.If(!strings.HasPrefix(unescaped, fence), fence)
		case strings.HasPrefix(unescaped, "```"):
			fence = strings.TrimRightFunc(unescaped, unicode.IsLetter)
		case strings.ContainsAny(unescaped, "<[") || unescaped == "# heading":
			t.Errorf("report.md has unescaped markup in %q", line)
		case pipeCount > 0 && unescaped != "" && strings.Count(unescaped, "|") != pipeCount:
			t.Errorf("report.md has the wrong number of cells in %q", line)
		default:
			pipeCount = strings.Count(unescaped, "|")
		}
	}
	if fence != "" {
		t.Error("report.md ends inside a code block")
	}
}
