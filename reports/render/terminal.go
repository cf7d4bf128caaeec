package render

import (
	"errors"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/olekukonko/tablewriter"
	"github.com/olekukonko/tablewriter/pkg/twwidth"
	"github.com/olekukonko/tablewriter/tw"
	"github.com/samber/lo"

	"github.com/mqdup/mqdup/reports"
	"github.com/mqdup/mqdup/reports/internal/format"
	"github.com/mqdup/mqdup/reports/internal/view"
	"github.com/mqdup/mqdup/verify"
)

const knownFailuresHint = "To accept these failures temporarily, add this to the scenario:"

// WriteTable writes result as text for a terminal.
func WriteTable(w io.Writer, result *reports.Result, terminal Terminal) error {
	report, s := view.New(result), newScreen(terminal)
	for _, scenario := range report.ScenarioViews {
		s.addHeader(scenario)
		if err := s.addMatrix(scenario.Matrix); err != nil {
			return err
		}
		s.addScope(scenario)
		s.addFailures(scenario)
		s.addKnownFailures(scenario)
		s.addWarnings(scenario)
	}
	if len(report.ScenarioViews) > 1 {
		for _, scenario := range report.ScenarioViews {
			label := s.applyStyle(verdictStyle[scenario.Verdict], fitToWidth(scenario.Label(), len(verify.Inconclusive)))
			s.addWrapped(label+"  ", plain, scenario.Title+": "+scenario.Summary())
		}
		s.addBlankLine()
	}
	for _, reason := range report.IncompleteReasons {
		s.addWrapped("", yellow, reason)
	}
	s.addWrapped(s.applyStyle(verdictStyle[report.Verdict], report.Label())+"  ", plain, report.Summary())
	_, err := fmt.Fprintln(w, s)
	return err
}

func (s *screen) addHeader(scenario *view.Scenario) {
	s.addWrapped("", bold, format.CollapseSpace(scenario.Name+" ("+scenario.Path+")"))
	s.addFields(scenario.ListComponents())
}

// addMatrix splits the checks over as many tables as are needed to fit the screen's width.
func (s *screen) addMatrix(matrix view.Matrix) error {
	const headingWidth, headingLines, cellMargin = 12, 3, 3
	if len(matrix.Rows) == 0 {
		return nil
	}
	buildColumn := func(heading string, getCell func(view.MatrixRow) string) []string {
		return append([]string{heading}, lo.Map(matrix.Rows, func(r view.MatrixRow, _ int) string { return getCell(r) })...)
	}
	measureWidth := func(column []string) int {
		lines := strings.Split(strings.Join(column, "\n"), "\n")
		return lo.Max(lo.Map(lines, func(line string, _ int) int { return twwidth.Width(line) })) + cellMargin
	}
	faults := buildColumn("fault", func(r view.MatrixRow) string {
		return truncateLine(r.Fault, 24) + format.If(r.Simulated, " (simulated)")
	})
	trials := buildColumn("trials", func(r view.MatrixRow) string { return r.Trials })
	duplicates := buildColumn("duplicates", func(r view.MatrixRow) string { return r.Duplicates })
	columns, alignment := [][]string{faults, trials, duplicates}, []tw.Align{tw.AlignLeft, tw.AlignRight, tw.AlignRight}
	for i, check := range matrix.Checks {
		heading := strings.Join(wrapText(truncateLine(check, headingWidth*headingLines), headingWidth), "\n")
		formatCell := func(r view.MatrixRow) string { return s.applyStyle(verdictStyle[r.Cells[i].Verdict], r.Cells[i].Text) }
		column := buildColumn(heading, formatCell)
		if len("|")+lo.SumBy(columns, measureWidth)+measureWidth(column) > s.Columns {
			if err := s.addTable(columns, alignment); err != nil {
				return err
			}
			columns, alignment = [][]string{faults}, []tw.Align{tw.AlignLeft}
		}
		columns, alignment = append(columns, column), append(alignment, tw.AlignLeft)
	}
	return s.addTable(columns, alignment)
}

// addTable adds a table with borders. The first item of each column is its heading.
func (s *screen) addTable(columns [][]string, alignment []tw.Align) error {
	var text strings.Builder
	table := tablewriter.NewTable(&text, tablewriter.WithHeaderAutoFormat(tw.Off), tablewriter.WithHeaderAlignment(tw.AlignLeft),
		tablewriter.WithRowAlignmentConfig(tw.CellAlignment{PerColumn: alignment}))
	rows := lo.Times(len(columns[0]), func(i int) []string {
		return lo.Map(columns, func(column []string, _ int) string { return column[i] })
	})
	table.Header(rows[0])
	err := errors.Join(table.Bulk(rows[1:]), table.Render())
	s.addVerbatim("", strings.TrimRight(text.String(), "\n"))
	return err
}

// addScope adds what the matrix covers and excludes, the metrics, and the thresholds that passed.
func (s *screen) addScope(scenario *view.Scenario) {
	fields := append(scenario.ListCoverage(), scenario.ListExclusions()...)
	fields.Add("masked", format.List(lo.Uniq(lo.Map(scenario.Masked, func(m verify.Mask, _ int) string { return m.Location })), 6))
	if m := scenario.Metrics; scenario.IsSoak {
		fields = append(fields, scenario.ListMetrics()...)
	} else if m != nil && m.Consumed > 0 {
		counts := format.Number(m.Consumed) + " consumed, " + format.Plural(m.Duplicates, "duplicate")
		fields.Add("metrics", format.JoinNonEmpty("; processing ", counts, m.Processing.String()))
	}
	for _, threshold := range scenario.Thresholds() {
		fields.Add("pass", format.If(threshold.Passed, threshold.String()))
	}
	s.addFields(fields)
}

// addFailures adds everything that prevents the scenario from passing.
func (s *screen) addFailures(scenario *view.Scenario) {
	addHeading := func(style, label, title, subtitle string) {
		s.addWrapped(s.applyStyle(style, label)+"  ", bold, title)
		s.addWrapped(strings.Repeat(" ", len(label)+2), dim, subtitle)
		s.addBlankLine()
	}
	for i, failure := range scenario.Failures {
		addHeading(red, "FAIL", format.CollapseSpace(failure.String()), failure.Frequency)
		if i < maxDetailedGroups && !failure.Accepted {
			s.addTrial(scenario, failure.Example)
		} else {
			s.addFindings(lo.Slice(failure.Example.Findings, 0, 1))
			s.addVerbatim("  ", "Reproduce: "+scenario.FormatReproduceCommand(failure.Example))
		}
		s.addBlankLine()
	}
	for _, threshold := range scenario.ExceededThresholds() {
		addHeading(red, "FAIL", threshold.String(), fmt.Sprintf("line %d", threshold.Line))
	}
	for i, group := range scenario.Inconclusive {
		addHeading(yellow, "INCONCLUSIVE", group.Reason, group.Faults)
		if i < maxDetailedGroups {
			s.addTrial(scenario, group.Example)
			s.addBlankLine()
		}
	}
	if scenario.SetupError != "" {
		firstLine, _, _ := strings.Cut(scenario.SetupError, "\n")
		s.addLine(s.applyStyle(yellow, "SETUP"), "  ", truncateLine(firstLine, s.Columns-len("SETUP  ")))
		s.addBlankLine()
	}
}

func (s *screen) addKnownFailures(scenario *view.Scenario) {
	for _, known := range scenario.ListKnownStatuses() {
		s.addWrapped("known  ", format.If(known.Outdated, yellow), known.Text)
	}
	s.addBlankLine()
	if snippet := scenario.SuggestKnownFailures(); snippet != "" {
		s.addLine(s.applyStyle(dim, knownFailuresHint))
		s.addVerbatim("", snippet)
		s.addBlankLine()
	}
}

func (s *screen) addWarnings(scenario *view.Scenario) {
	for _, warning := range scenario.Warnings {
		s.addWrapped(s.applyStyle(dim, "warning")+"  ", plain, warning)
	}
	s.addBlankLine()
}

// WritePlan writes the observations of the baseline run, the planned trials, and their estimated duration.
func WritePlan(w io.Writer, planned *reports.Scenario, estimate time.Duration, terminal Terminal) error {
	scenario, s := view.New(&reports.Result{Scenarios: []reports.Scenario{*planned}}).ScenarioViews[0], newScreen(terminal)
	s.addHeader(scenario)
	for _, class := range scenario.MessageClasses {
		s.addMessageClass(class)
	}
	addSection := func(heading string, fields view.Fields) {
		if len(fields) > 0 {
			s.addLine(s.applyStyle(bold, heading))
			s.addFields(fields)
		}
	}
	addSection("Effects", lo.Map(scenario.Effects, func(e reports.Effect, _ int) view.Field {
		return view.Field{Name: "changed", Value: e.Location + ": " + e.Change}
	}))
	addSection("Invariants", lo.Map(scenario.Invariants, func(i reports.Invariant, _ int) view.Field {
		return view.Field{Name: i.Store, Value: formatInvariant(i)}
	}))

	skipped := lo.FilterMap(scenario.Trials, func(t reports.Trial, _ int) (string, bool) { return t.ID, t.Verdict == verify.Skipped })
	pending := lo.Without(scenario.Planned, append(skipped, reports.BaselineID)...)
	for _, ids := range lo.PartitionBy(pending, view.ParseFault) {
		s.addLine(s.applyStyle(bold, view.ParseFault(ids[0])), s.applyStyle(dim, "  "+format.Plural(len(ids), "trial")))
		s.addVerbatim("  ", strings.Join(ids, "\n"))
	}
	s.addBlankLine()
	scenario.NotRun = nil // a plan runs no trials, so they are not exclusions
	addSection("Exclusions", append(scenario.ListExclusions(), scenario.ListMasks()...))
	s.addWarnings(scenario)
	s.addLine(s.applyStyle(bold, format.Plural(len(pending), "trial")), ", in about ", format.Seconds(max(estimate.Seconds(), 1)))
	_, err := fmt.Fprintln(w, s)
	return err
}

func formatInvariant(i reports.Invariant) string {
	return i.Invariant + ": expected " + i.Expected + ", found " + i.Observed
}

func (s *screen) addMessageClass(class reports.MessageClass) {
	s.addWrapped("", bold, "Steps of "+format.List(class.Messages, 5))
	formatPoints := func(step reports.Step) string {
		if name, ok := strings.CutPrefix(step.Before, "before-"); ok && step.After == "after-"+name {
			return "{before,after}-" + name
		}
		return format.JoinNonEmpty(" ", step.Before, step.After)
	}
	storeWidth := measureColumn(class.Steps, 12, func(step reports.Step) string { return step.Store })
	pointWidth := measureColumn(class.Steps, 48, formatPoints)
	textWidth := measureColumn(class.Steps, s.Columns-storeWidth-pointWidth-6, func(step reports.Step) string { return step.Text })
	for _, step := range class.Steps {
		s.addLine("  ", s.applyStyle(dim, fitToWidth(step.Store, storeWidth)), "  ", fitToWidth(step.Text, textWidth),
			"  ", s.applyStyle(dim, truncateLine(formatPoints(step), pointWidth)))
	}
	s.addBlankLine()
}
