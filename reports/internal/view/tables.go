package view

import (
	"slices"

	"github.com/samber/lo"

	"github.com/mqdup/mqdup/reports"
	"github.com/mqdup/mqdup/reports/internal/format"
	"github.com/mqdup/mqdup/verify"
)

// Matrix has one row for each fault and one column for each check.
type Matrix struct {
	Checks []string // the column headings
	Rows   []MatrixRow
}

// MatrixRow summarizes the trials of one fault.
type MatrixRow struct {
	Fault      string
	Simulated  bool
	Trials     string // the number that ran, and the number planned if that is higher: "8 of 9"
	Duplicates string
	Cells      []Cell
}

// Cell is an outcome over the trials of one fault. Its Verdict is Skipped if no trial evaluated the check.
type Cell struct {
	Verdict verify.Verdict
	Text    string
}

func (s *Scenario) buildMatrix() (matrix Matrix) {
	checks := []string{verify.CheckMatchesBaseline, verify.CheckAllSettled}
	checks = append(checks, lo.Map(s.Invariants, func(i reports.Invariant, _ int) string { return i.Invariant })...)
	findings := lo.FlatMap(s.failedTrials, func(t reports.Trial, _ int) []verify.Finding { return t.Findings })
	checks = lo.Uniq(append(checks, lo.Map(findings, func(f verify.Finding, _ int) string { return f.Check })...))
	matrix.Checks = append([]string{"same as baseline"}, checks[1:]...) // result.json keeps the released name
	trialsByFault := lo.GroupBy(s.Trials, getFault)
	notRunFaults := lo.Map(s.NotRun, func(id string, _ int) string { return ParseFault(id) })
	for _, fault := range lo.Uniq(append(listFaults(s.Trials), notRunFaults...)) {
		trials := trialsByFault[fault]
		counts := reports.CountTrials(trials, lo.Count(notRunFaults, fault))
		executed := counts.Planned - counts.Skipped - counts.NotRun
		matrix.Rows = append(matrix.Rows, MatrixRow{
			Fault:      FormatFault(fault),
			Simulated:  slices.ContainsFunc(trials, isSimulated),
			Trials:     format.Number(executed) + format.If(0 < executed && executed < counts.Planned, " of "+format.Number(counts.Planned)),
			Duplicates: format.Number(counts.Duplicates),
			Cells:      lo.Map(checks, func(check string, _ int) Cell { return s.buildCell(check, trials, counts) }),
		})
	}
	return matrix
}

func listFaults(trials []reports.Trial) []string {
	return lo.Uniq(lo.Map(trials, func(t reports.Trial, _ int) string { return t.Fault }))
}

func isSimulated(trial reports.Trial) bool { return trial.Simulated != "" }

func (s *Scenario) buildCell(check string, trials []reports.Trial, counts reports.TrialCounts) Cell {
	failed, accepted, passed := 0, 0, counts.Passed
	for _, trial := range selectByVerdict(trials, verify.Fail) {
		switch {
		case len(trial.Findings) == 0 || hasFindingFor(trial, check):
			failed++
			accepted += lo.Ternary(s.IsAccepted(trial), 1, 0)
		case trial.Violation != verify.Stuck && (check == verify.CheckMatchesBaseline || check == verify.CheckAllSettled),
			slices.ContainsFunc(trial.Observations, func(o verify.Observation) bool { return o.Invariant == check }):
			passed++ // a stuck trial ends before its other checks are evaluated
		}
	}
	switch {
	case failed > 0:
		return Cell{verify.Fail, "FAIL " + format.Number(failed) + format.If(accepted == failed, " known")}
	case counts.Inconclusive > 0:
		return Cell{verify.Inconclusive, "inconclusive " + format.Number(counts.Inconclusive)}
	case counts.NotRun > 0:
		return Cell{verify.Inconclusive, "not run " + format.Number(counts.NotRun)}
	case passed > 0:
		return Cell{verify.Pass, "pass"}
	case counts.Failed > 0:
		return Cell{verify.Skipped, "unchecked"}
	}
	return Cell{verify.Skipped, "skipped"}
}

// StepTable shows the steps of one message class, with the verdicts at the injection points around them.
type StepTable struct {
	Messages []string
	Faults   []string
	Rows     []stepRow
}

type stepRow struct {
	reports.Step
	Before, After *injectionPoint
}

type injectionPoint struct {
	Name    string
	Verdict verify.Verdict
	Cells   []Cell // one for each of the table's Faults; empty if the fault has no trial at this point
}

// BuildStepTables returns one table for each message class. A soak has none: its faults overlap, so a point has no verdict.
func (s *Scenario) BuildStepTables() []StepTable {
	if s.IsSoak {
		return nil
	}
	trialsWithPoint := lo.Filter(s.Trials, func(t reports.Trial, _ int) bool { return t.Point != "" })
	byMessage := lo.GroupBy(trialsWithPoint, func(t reports.Trial) string { return t.Message })
	return lo.Map(s.MessageClasses, func(class reports.MessageClass, _ int) StepTable {
		trials := lo.FlatMap(class.Messages, func(message string, _ int) []reports.Trial { return byMessage[message] })
		byPoint := lo.GroupBy(trials, func(t reports.Trial) string { return t.Point })
		faults := listFaults(trials)
		return StepTable{class.Messages, faults, lo.Map(class.Steps, func(step reports.Step, _ int) stepRow {
			return stepRow{step, newPoint(step.Before, byPoint[step.Before], faults), newPoint(step.After, byPoint[step.After], faults)}
		})}
	})
}

func newPoint(name string, trials []reports.Trial, faults []string) *injectionPoint {
	if name == "" {
		return nil
	}
	byFault := lo.GroupBy(trials, getFault)
	return &injectionPoint{name, FindWorstVerdict(trials), lo.Map(faults, func(fault string, _ int) Cell {
		if failed, ok := lo.Find(byFault[fault], reports.Trial.IsFailed); ok {
			return Cell{verify.Fail, string(failed.Violation)}
		}
		if len(byFault[fault]) == 0 {
			return Cell{}
		}
		verdict := FindWorstVerdict(byFault[fault])
		return Cell{verdict, string(verdict)}
	})}
}

// FindWorstVerdict returns the most severe verdict of the trials, or Skipped if there are none.
func FindWorstVerdict(trials []reports.Trial) verify.Verdict {
	verdicts := lo.Map(trials, func(t reports.Trial, _ int) verify.Verdict { return t.Verdict })
	return slices.MaxFunc(append(verdicts, verify.Skipped), reports.CompareVerdicts)
}
