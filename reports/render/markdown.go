package render

import (
	"fmt"
	"io"
	"math"
	"regexp"
	"strings"

	"github.com/samber/lo"

	"github.com/mqdup/mqdup/reports"
	"github.com/mqdup/mqdup/reports/internal/format"
	"github.com/mqdup/mqdup/reports/internal/view"
	"github.com/mqdup/mqdup/verify"
)

// markdown is a list of self-contained blocks, so that the document can be truncated after any of them.
type markdown struct{ blocks []string }

func writeMarkdown(w io.Writer, report *view.Report) error {
	_, err := io.WriteString(w, newMarkdown(report).joinBlocks(math.MaxInt))
	return err
}

func newMarkdown(report *view.Report) *markdown {
	m := &markdown{}
	m.addBlocks("# mqdup: "+report.Label(), escapeMarkdown(report.Summary()))
	for _, reason := range report.IncompleteReasons {
		m.addBlocks("> **" + escapeMarkdown(reason) + "**")
	}
	if len(report.ScenarioViews) > 1 {
		m.addTable([]string{"scenario", "verdict", "trials"}, lo.Map(report.ScenarioViews, func(s *view.Scenario, _ int) []string {
			return []string{s.Title, verdictIcon[s.Verdict] + s.Label(), s.Summary()}
		}))
	}
	// The worst scenarios come first, so that truncation removes them last.
	for _, s := range report.ListWorstFirst() {
		m.addBlocks("## " + escapeMarkdown(s.Title) + ": " + s.Label())
		m.addTable(append([]string{"fault", "trials", "duplicates"}, s.Matrix.Checks...), lo.Map(s.Matrix.Rows, formatMatrixRow))
		m.addList("", append(view.Fields{{Name: "trials", Value: s.FormatCounts()}}, s.ListCoverage()...))
		m.addFailures(s)
		m.addDetails(s)
	}
	m.addBlocks(fmt.Sprintf("From %s to %s. Exit status %d. The evidence of each trial is in report.html and result.json.",
		format.Time(report.Started), format.Time(report.Finished), report.Status))
	return m
}

var verdictIcon = map[verify.Verdict]string{verify.Pass: "✅ ", verify.Fail: "❌ ", verify.Inconclusive: "⚠️ "}

func formatMatrixRow(row view.MatrixRow, _ int) []string {
	cells := lo.Map(row.Cells, func(cell view.Cell, _ int) string { return verdictIcon[cell.Verdict] + cell.Text })
	return append([]string{row.Fault + format.If(row.Simulated, " (simulated)"), row.Trials, row.Duplicates}, cells...)
}

func (m *markdown) addFailures(s *view.Scenario) {
	if s.SetupError != "" {
		m.addBlocks("### Setup error", formatCodeBlock("text", s.SetupError))
	}
	for i, failure := range s.Failures {
		m.addBlocks("### FAIL: "+escapeMarkdown(failure.String()), "In "+escapeMarkdown(failure.Frequency)+".")
		if i < maxDetailedGroups {
			m.addBlocks(formatCodeBlock("text", formatTrial(s, failure.Example)))
		}
	}
	for i, group := range s.Inconclusive {
		m.addBlocks("### INCONCLUSIVE: "+escapeMarkdown(group.Faults), "Reason: "+escapeMarkdown(group.Reason))
		if i < maxDetailedGroups {
			m.addBlocks(formatCodeBlock("text", formatTrial(s, group.Example)))
		}
	}
	m.addList("Thresholds", lo.Map(s.Thresholds(), func(t reports.ThresholdResult, _ int) view.Field {
		return newOutcomeField(t.Passed, t.String())
	}))
	m.addList("Known failures", lo.Map(s.ListKnownStatuses(), func(known view.KnownStatus, _ int) view.Field {
		return view.Field{Name: "known", Value: known.Text}
	}))
	if snippet := s.SuggestKnownFailures(); snippet != "" {
		m.addBlocks(knownFailuresHint, formatCodeBlock("yaml", snippet))
	}
}

func (m *markdown) addDetails(s *view.Scenario) {
	m.addList("Invariants in the baseline run", lo.Map(s.Invariants, func(i reports.Invariant, _ int) view.Field {
		return newOutcomeField(i.Passed, formatInvariant(i))
	}))
	m.addList("Controls", lo.Map(s.Controls, func(c reports.Control, _ int) view.Field {
		return newOutcomeField(c.Passed, c.Name+": "+c.Detail)
	}))
	m.addList("Exclusions", append(s.ListExclusions(), s.ListMasks()...))
	m.addList("Warnings", lo.Map(s.Warnings, func(text string, _ int) view.Field { return view.Field{Name: "warning", Value: text} }))
	m.addList("Metrics", s.ListMetrics())
	m.addList("What was tested", s.ListProvenance())
	m.addBlocks(s.ExplainPass())
}

func newOutcomeField(passed bool, text string) view.Field {
	return view.Field{Name: lo.Ternary(passed, "pass", "FAIL"), Value: text}
}

func (m *markdown) addBlocks(blocks ...string) { m.blocks = append(m.blocks, blocks...) }

func (m *markdown) addList(heading string, fields view.Fields) {
	formatItem := func(f view.Field) string { return "- **" + escapeMarkdown(f.Name) + ":** " + escapeMarkdown(f.Value) }
	if len(fields) > 0 {
		m.addBlocks(format.If(heading != "", "### "+heading+"\n\n") + format.JoinFunc("\n", fields, formatItem))
	}
}

func (m *markdown) addTable(header []string, rows [][]string) {
	formatRow := func(cells []string) string { return "| " + format.JoinFunc(" | ", cells, escapeMarkdown) + " |" }
	if len(rows) > 0 {
		m.addBlocks(formatRow(header) + "\n" + strings.Repeat("|---", len(header)) + "|\n" + format.JoinFunc("\n", rows, formatRow))
	}
}

func formatCodeBlock(language, text string) string {
	fence := "```"
	for strings.Contains(text, fence) {
		fence += fence
	}
	return fence + language + "\n" + format.EscapeWorkflowCommands(text) + "\n" + fence
}

// inlineSyntax matches the characters that are special inside a line on GitHub or GitLab. User text never starts a line.
var inlineSyntax = regexp.MustCompile("[\\\\`*_\\[\\]|~#$@&]")

func escapeMarkdown(text string) string {
	return strings.NewReplacer("<", "&lt;", ">", "&gt;").Replace(inlineSyntax.ReplaceAllString(format.CollapseSpace(text), `\$0`))
}

// joinBlocks returns as many leading blocks as fit in maxBytes, with a notice if any were dropped.
func (m *markdown) joinBlocks(maxBytes int) string {
	const notice = "**Truncated. The full report is in report.md.**\n"
	var text strings.Builder
	for _, block := range m.blocks {
		if text.Len()+len(block)+2+len(notice) > maxBytes {
			return text.String() + format.If(text.Len()+len(notice) <= maxBytes, notice)
		}
		text.WriteString(block + "\n\n")
	}
	return strings.TrimSuffix(text.String(), "\n")
}
