package render

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/samber/lo"

	"github.com/mqdup/mqdup/reports"
	"github.com/mqdup/mqdup/reports/internal/format"
	"github.com/mqdup/mqdup/reports/internal/view"
)

// GitHub's limits for one step.
const (
	maxAnnotations  = 10
	maxSummaryBytes = 1 << 20
	maxMessageWidth = 4000
)

type annotation struct {
	level, file    string
	line           int
	title, message string
}

// WriteGitHub writes one workflow command to w for each distinct failure or error.
// Unless summaryPath is empty, it also appends the Markdown report to the step summary there.
func WriteGitHub(w io.Writer, summaryPath string, result *reports.Result) error {
	report := view.New(result)
	annotations := lo.Map(report.IncompleteReasons, func(reason string, _ int) annotation {
		return annotation{level: "error", title: "incomplete run", message: reason}
	})
	for _, scenario := range report.ListWorstFirst() {
		annotations = append(annotations, buildAnnotations(scenario)...)
	}
	slices.SortStableFunc(annotations, func(a, b annotation) int { return cmp.Compare(a.level, b.level) }) // "error" before "warning"
	if len(annotations) > maxAnnotations {
		const last = maxAnnotations - 1
		message := format.Number(len(annotations)-last) + " more are in the step summary."
		annotations = append(annotations[:last], annotation{level: annotations[last].level, title: "more", message: message})
	}
	if _, err := io.WriteString(w, format.JoinFunc("", annotations, annotation.formatCommand)); err != nil || summaryPath == "" {
		return err
	}
	if err := appendSummary(summaryPath, newMarkdown(report)); err != nil {
		return fmt.Errorf("writing the step summary: %w", err)
	}
	return nil
}

func buildAnnotations(s *view.Scenario) (annotations []annotation) {
	file := filepath.Clean(s.Path)
	if s.Run.CI != nil && !filepath.IsAbs(file) {
		file = filepath.Join(s.Run.CI.Directory, file)
	}
	addAnnotation := func(level string, line int, title, message string) {
		annotations = append(annotations, annotation{level, file, max(line, 1), title, message})
	}
	for _, failure := range s.Failures {
		level := lo.Ternary(failure.Accepted, "warning", "error")
		addAnnotation(level, failure.Line, failure.String(), "In "+failure.Frequency+".\n\n"+formatTrial(s, failure.Example))
	}
	for _, threshold := range s.ExceededThresholds() {
		addAnnotation("error", threshold.Line, "threshold exceeded", threshold.String())
	}
	for _, group := range s.Inconclusive {
		addAnnotation("error", 0, "inconclusive: "+group.Faults, group.Reason)
	}
	if s.SetupError != "" {
		addAnnotation("error", 0, "setup error", s.SetupError)
	} else if s.InconclusiveReason != "" && len(s.Inconclusive) == 0 && !s.HasUnacceptedFailure(s.Run.Started) {
		addAnnotation("error", 0, "inconclusive", s.InconclusiveReason)
	}
	for _, known := range s.ListKnownStatuses() {
		if known.Outdated {
			addAnnotation("warning", known.Line, "known failure", known.Text)
		}
	}
	return annotations
}

func (a annotation) formatCommand() string {
	escapeData := strings.NewReplacer("%", "%25", "\n", "%0A").Replace
	escapeProperty := strings.NewReplacer("%", "%25", "\n", "%0A", ":", "%3A", ",", "%2C").Replace
	message, overflow := splitAtWidth(a.message, maxMessageWidth)
	location := format.If(a.file != "", fmt.Sprintf("file=%s,line=%d,", escapeProperty(a.file), a.line))
	return fmt.Sprintf("::%s %stitle=%s::%s\n", a.level, location, escapeProperty("mqdup: "+truncateLine(a.title, 200)),
		escapeData(format.EscapeWorkflowCommands(message))+format.If(overflow != "", "…"))
}

// appendSummary truncates document to the space left in the file, because GitHub discards an oversized summary entirely.
func appendSummary(path string, document *markdown) error {
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		return err
	}
	info, err := file.Stat()
	if err == nil {
		_, err = file.WriteString(document.joinBlocks(maxSummaryBytes - 1 - int(info.Size())))
	}
	return errors.Join(err, file.Close())
}
