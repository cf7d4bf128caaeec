package render

import (
	"slices"
	"strings"

	"github.com/olekukonko/tablewriter/pkg/twwidth"
	"github.com/samber/lo"

	"github.com/mqdup/mqdup/reports"
	"github.com/mqdup/mqdup/reports/internal/format"
	"github.com/mqdup/mqdup/reports/internal/view"
	"github.com/mqdup/mqdup/verify"
)

const (
	maxTimelineLines = 40
	maxFindings      = 10
	maxLogLines      = 8
)

// formatTrial returns the details of a trial that did not pass as plain text, for Markdown, JUnit and annotations.
func formatTrial(scenario *view.Scenario, trial reports.Trial) string {
	s := newScreen(Terminal{})
	s.addTrial(scenario, trial)
	return s.String()
}

// addTrial adds the timeline, findings, cause and reproduction command of a trial that did not pass.
func (s *screen) addTrial(scenario *view.Scenario, trial reports.Trial) {
	if trial.IsFailed() {
		s.addTimeline(trial.Timeline)
	}
	if trial.IsFailed() && (scenario.IsSoak || len(trial.Timeline) == 0) {
		for _, evidence := range trial.Evidence[:min(len(trial.Evidence), maxTimelineLines)] {
			s.addWrapped("  ", plain, evidence)
		}
	}
	s.addBlankLine()
	s.addFindings(trial.Findings)
	s.addBlankLine()
	// No difference in the stores explains an inconclusive or stuck trial, so show the end of the consumer's log.
	if log := strings.TrimSpace(trial.Log); log != "" && (!trial.IsFailed() || trial.Violation == verify.Stuck) {
		lines := strings.Split(log, "\n")
		for _, line := range lines[max(0, len(lines)-maxLogLines):] {
			s.addLine(s.applyStyle(dim, "  │ "+truncateLine(line, s.Columns-4)))
		}
		s.addBlankLine()
	}
	if trial.Cause != "" {
		s.addWrapped("  ", bold, trial.Cause)
	}
	if snippet := scenario.SuggestIgnore(trial); snippet != "" {
		s.addLine("  If these values do not matter, add this to the scenario:")
		s.addVerbatim("    ", snippet)
	}
	s.addVerbatim("  ", "Reproduce: "+scenario.FormatReproduceCommand(trial))
}

type timelineRow struct {
	reports.TimelineEvent
	suffix string // "; COMMIT" if the COMMIT that followed the event was merged into this row
}

// collapseTransactions drops the BEGIN of each uninterrupted transaction, and merges its COMMIT into the last statement.
// A transaction that a fault or another instance interrupted is kept in full, because its order explains the failure.
func collapseTransactions(timeline []reports.TimelineEvent) (rows []timelineRow) {
	beginIndex := -1
	for _, event := range timeline {
		isStep := event.Kind == reports.EventStep
		if beginIndex >= 0 && (!isStep || event.Actor != rows[beginIndex].Actor || event.Store != rows[beginIndex].Store) {
			beginIndex = -1
		}
		succeeded := slices.Contains([]string{"", "OK", "COMMIT"}, strings.ToUpper(event.Reply))
		switch text := strings.ToUpper(strings.TrimSuffix(event.Text, ";")); {
		case isStep && (text == "BEGIN" || text == "START TRANSACTION"):
			beginIndex = len(rows)
		case text == "COMMIT" && succeeded && beginIndex >= 0 && beginIndex < len(rows)-1:
			rows[len(rows)-1].suffix = "; COMMIT"
			rows, beginIndex = slices.Delete(rows, beginIndex, beginIndex+1), -1
			continue
		case text == "COMMIT" || text == "ROLLBACK":
			beginIndex = -1
		}
		rows = append(rows, timelineRow{TimelineEvent: event})
	}
	return rows
}

func (s *screen) addTimeline(timeline []reports.TimelineEvent) {
	allRows := collapseTransactions(timeline)
	rows := allRows[:min(len(allRows), maxTimelineLines)]
	steps := lo.Filter(rows, func(row timelineRow, _ int) bool { return row.Kind == reports.EventStep })
	actorWidth := measureColumn(rows, 14, func(row timelineRow) string { return view.FormatActor(row.Actor) })
	storeWidth := measureColumn(steps, 12, func(row timelineRow) string { return row.Store })
	replyWidth := measureColumn(steps, 26, func(row timelineRow) string { return row.Reply })
	remainingWidth := s.Columns - 2 - actorWidth - 3 - storeWidth - 2 - 4 - replyWidth
	formatStatement := func(row timelineRow) string {
		return truncateLine(row.Text, remainingWidth-len(row.suffix)) + row.suffix
	}
	statementWidth := measureColumn(steps, remainingWidth, formatStatement)
	for i, row := range rows {
		prefix := "  " + fitToWidth(format.If(i == 0 || row.Actor != rows[i-1].Actor, view.FormatActor(row.Actor)), actorWidth) + "   "
		switch row.Kind {
		case reports.EventStep:
			s.addLine(prefix, s.applyStyle(dim, fitToWidth(row.Store, storeWidth)), "  ", fitToWidth(formatStatement(row), statementWidth),
				s.applyStyle(dim, format.If(row.Reply != "", "  → "+truncateLine(row.Reply, replyWidth))))
		case reports.EventFault:
			s.addLine(prefix, s.applyStyle(red, truncateLine("✗ "+row.Text, s.Columns-twwidth.Width(prefix))))
		default:
			s.addWrapped(prefix, plain, format.CollapseSpace(row.Text))
		}
	}
	if len(allRows) > len(rows) {
		s.addLine("  and ", format.Plural(len(allRows)-len(rows), "more line"), " in report.html")
	}
}

func (s *screen) addFindings(findings []verify.Finding) {
	shown := findings[:min(len(findings), maxFindings)]
	locationWidth := measureColumn(shown, s.Columns/4+3, view.FormatLocation)
	subjectWidth := measureColumn(shown, s.Columns*3/8-1, func(f verify.Finding) string { return f.Subject })
	for _, f := range shown {
		prefix := "  " + fitToWidth(view.FormatLocation(f), locationWidth) + "  " + fitToWidth(f.Subject, subjectWidth) + "  "
		s.addWrapped(prefix, plain, "expected "+truncateLine(f.Expected, 200)+", found "+truncateLine(f.Actual, 200))
	}
	if len(findings) > len(shown) {
		s.addLine("  and ", format.Plural(len(findings)-len(shown), "more difference"))
	}
}
