package view

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/samber/lo"

	"github.com/mqdup/mqdup/reports"
	"github.com/mqdup/mqdup/reports/internal/format"
	"github.com/mqdup/mqdup/verify"
)

// Failure is a group of failed trials with the same violation, locations and cause.
type Failure struct {
	Title     string
	Frequency string // the trial counts by fault: "2 of 14 crash trials"
	Accepted  bool
	Example   reports.Trial // the trial with the shortest timeline, preferably of a fault that was not simulated
	Trials    []reports.Trial
	Line      int // the line of a violated invariant in the scenario file, or 0
}

func (f Failure) String() string { return f.Title + format.If(f.Accepted, " (accepted as known)") }

// groupFailures returns the failures, with the accepted ones last.
func (s *Scenario) groupFailures() []Failure {
	groups := lo.PartitionBy(s.failedTrials, func(t reports.Trial) string {
		return fmt.Sprintf("%q %q %q %t", t.Violation, slices.Sorted(slices.Values(listLocations(t.Findings))), t.Cause, s.IsAccepted(t))
	})
	accepted, unaccepted := lo.FilterReject(lo.Map(groups, s.newFailure), func(f Failure, _ int) bool { return f.Accepted })
	return append(unaccepted, accepted...)
}

func (s *Scenario) newFailure(trials []reports.Trial, _ int) Failure {
	getRank := func(t reports.Trial) int {
		return lo.Ternary(isSimulated(t), 2, 0) + lo.Ternary(len(t.Timeline) == 0, 1, 0)
	}
	example := slices.MinFunc(trials, func(a, b reports.Trial) int {
		return cmp.Or(getRank(a)-getRank(b), len(a.Timeline)-len(b.Timeline))
	})
	failure := Failure{Title: FormatFailureTitle(example), Accepted: s.IsAccepted(example), Example: example, Trials: trials}
	failure.Frequency = format.JoinFunc(", ", GroupByFault(trials), func(group []reports.Trial) string {
		fault := group[0].Fault
		if fault == reports.BaselineID {
			return "the baseline run"
		}
		return format.Number(len(group)) + " of " + format.Plural(len(s.listExecutedTrials(fault)), fault+" trial")
	})
	violated, _ := lo.Find(s.Invariants, func(i reports.Invariant) bool { return i.Line != 0 && hasFindingFor(example, i.Invariant) })
	failure.Line = violated.Line
	return failure
}

func (s *Scenario) listExecutedTrials(fault string) []reports.Trial {
	return lo.Filter(s.Trials, func(t reports.Trial, _ int) bool { return t.Fault == fault && t.Verdict != verify.Skipped })
}

func hasFindingFor(trial reports.Trial, check string) bool {
	return slices.ContainsFunc(trial.Findings, func(f verify.Finding) bool { return f.Check == check })
}

// FormatLocation returns "store.table" for a difference from the baseline run, and the name of the check otherwise.
func FormatLocation(f verify.Finding) string {
	return lo.Ternary(f.Check == verify.CheckMatchesBaseline, format.JoinNonEmpty(".", f.Store, f.Table), f.Check)
}

func listLocations(findings []verify.Finding) []string {
	return lo.Uniq(lo.Map(findings, func(f verify.Finding, _ int) string { return FormatLocation(f) }))
}

// FormatFailureTitle returns the violation and its locations: "duplicated effect in db.orders".
func FormatFailureTitle(trial reports.Trial) string {
	if trial.Violation == verify.Stuck {
		return "stuck: the consumer never finished"
	}
	differences := lo.Filter(trial.Findings, func(f verify.Finding, _ int) bool { return f.Check == verify.CheckMatchesBaseline })
	if len(differences) == 0 {
		checks := lo.Map(listLocations(trial.Findings), func(check string, _ int) string { return "“" + check + "” is violated" })
		return format.JoinNonEmpty(": ", string(trial.Violation), format.List(checks, 2))
	}
	noun := cmp.Or(map[verify.ViolationKind]string{verify.Stale: "value", verify.Different: "end state"}[trial.Violation], "effect")
	primary := lo.Filter(differences, func(f verify.Finding, _ int) bool { return f.Violation == trial.Violation })
	return fmt.Sprintf("%s %s in %s", trial.Violation, noun, format.List(listLocations(append(primary, differences...)), 3))
}

// TrialGroup is a group of trials that are inconclusive, skipped or simulated for the same reason.
type TrialGroup struct {
	Reason  string
	Faults  string        // the faults of the trials, with counts above 1: "crash ×2, stall"
	Example reports.Trial // the trial whose findings and log are shown
}

func (s *Scenario) groupByReason(verdict verify.Verdict) []TrialGroup {
	return groupTrials(selectByVerdict(s.Trials, verdict), func(t reports.Trial) string { return t.Reason })
}

func selectByVerdict(trials []reports.Trial, verdict verify.Verdict) []reports.Trial {
	return lo.Filter(trials, func(t reports.Trial, _ int) bool { return t.Verdict == verdict })
}

func groupTrials(trials []reports.Trial, getReason func(reports.Trial) string) []TrialGroup {
	return lo.Map(lo.PartitionBy(trials, getReason), func(group []reports.Trial, _ int) TrialGroup {
		faults := format.JoinFunc(", ", GroupByFault(group), func(sameFault []reports.Trial) string {
			return FormatFault(sameFault[0].Fault) + format.If(len(sameFault) > 1, " ×"+format.Number(len(sameFault)))
		})
		return TrialGroup{Reason: getReason(group[0]), Faults: faults, Example: group[0]}
	})
}

// GroupByFault returns one group of trials for each fault.
func GroupByFault(trials []reports.Trial) [][]reports.Trial { return lo.PartitionBy(trials, getFault) }

func getFault(trial reports.Trial) string { return trial.Fault }

// ParseFault returns the name of the fault in a trial id.
func ParseFault(trialID string) string { return strings.Split(trialID, "/")[0] }

// FormatFault returns the display name of a fault.
func FormatFault(fault string) string {
	return lo.Ternary(fault == reports.BaselineID, "baseline run", fault)
}
