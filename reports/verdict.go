package reports

import (
	"slices"
	"time"

	"github.com/samber/lo"

	"github.com/mqdup/mqdup/reports/internal/format"
	"github.com/mqdup/mqdup/verify"
)

// The exit statuses.
const (
	ExitPass         = 0
	ExitViolation    = 1
	ExitSetup        = 2
	ExitInconclusive = 3
	ExitInterrupted  = 130
)

// ComputeVerdict returns the verdict of the scenario, or of shard's part of it if shard is not nil.
func (s *Scenario) ComputeVerdict(shard *Shard) verify.Verdict {
	switch {
	case slices.ContainsFunc(s.Trials, Trial.IsFailed) || len(s.ExceededThresholds()) > 0:
		return verify.Fail
	case s.ExplainInconclusive(shard) != "":
		return verify.Inconclusive
	}
	return verify.Pass
}

// IsFailed reports whether the trial's verdict is fail.
func (t Trial) IsFailed() bool { return t.Verdict == verify.Fail }

// ExplainInconclusive returns why the scenario cannot pass even if no trial failed, or "" if it can.
func (s *Scenario) ExplainInconclusive(shard *Shard) string {
	counts := CountTrials(s.Trials, len(s.FindMissingTrials(shard)))
	switch {
	case s.SetupError != "":
		return "the setup failed"
	case counts.Inconclusive > 0:
		return format.Plural(counts.Inconclusive, "inconclusive trial")
	case counts.NotRun > 0:
		return format.Plural(counts.NotRun, "planned trial") + " did not run"
	case !slices.ContainsFunc(s.Trials, func(t Trial) bool { return t.Fault == BaselineID && t.Verdict != verify.Skipped }):
		return "there was no baseline run"
	case slices.ContainsFunc(s.Controls, func(c Control) bool { return !c.Passed }):
		return "a control failed"
	case counts.Skipped > 0 && counts.Skipped == counts.Planned-1 && (shard == nil || shard.Count == 1):
		return "every trial was skipped"
	}
	return ""
}

// TrialCounts has the totals of a set of trials. Planned is the sum of Passed, Failed, Inconclusive, Skipped and NotRun.
type TrialCounts struct {
	Planned, Passed, Failed, Inconclusive, Skipped, NotRun int
	Injected, Duplicates                                   int
}

// CountTrials returns the totals of trials. notRunCount is the number of planned trials that have no result.
func CountTrials(trials []Trial, notRunCount int) TrialCounts {
	counts := TrialCounts{Planned: len(trials) + notRunCount, NotRun: notRunCount}
	counts.Duplicates = lo.SumBy(trials, func(t Trial) int { return t.Duplicates })
	counts.Injected = lo.CountBy(trials, func(t Trial) bool { return t.Injected })
	byVerdict := lo.CountValuesBy(trials, func(t Trial) verify.Verdict { return t.Verdict })
	counts.Passed, counts.Failed, counts.Skipped = byVerdict[verify.Pass], byVerdict[verify.Fail], byVerdict[verify.Skipped]
	counts.Inconclusive = len(trials) - counts.Passed - counts.Failed - counts.Skipped // includes any unknown verdict
	return counts
}

// FindMissingTrials returns the ids of the planned trials that have no result, limited to shard if it is not nil.
func (s *Scenario) FindMissingTrials(shard *Shard) []string {
	expected := s.Planned
	if shard != nil {
		expected = shard.Select(expected)
	}
	return lo.Without(expected, lo.Map(s.Trials, func(t Trial, _ int) string { return t.ID })...)
}

// ComputeVerdict sets the verdicts of the run and of its scenarios from their trials.
func (r *Result) ComputeVerdict() {
	r.Verdict = verify.Pass
	if r.Interrupted || len(r.MergeErrors) > 0 || len(r.Scenarios) == 0 {
		r.Verdict = verify.Inconclusive
	}
	for i := range r.Scenarios {
		scenario := &r.Scenarios[i]
		scenario.Verdict = scenario.ComputeVerdict(r.Shard)
		r.Verdict = slices.MaxFunc([]verify.Verdict{r.Verdict, scenario.Verdict}, CompareVerdicts)
	}
}

// ExitStatus returns the exit status of the run, and of any later `mqdup report` on it.
//
// A violation takes precedence over a setup error, because an observed violation is valid whatever else failed.
// An accepted failure counts as a pass, so it does not hide a missing or inconclusive trial.
func (r *Result) ExitStatus() int {
	isInconclusive := func(s Scenario) bool { return s.ExplainInconclusive(r.Shard) != "" }
	switch {
	case r.Interrupted:
		return ExitInterrupted
	case slices.ContainsFunc(r.Scenarios, func(s Scenario) bool { return s.HasUnacceptedFailure(r.FindOrigin(&s).Started) }):
		return ExitViolation
	case slices.ContainsFunc(r.Scenarios, func(s Scenario) bool { return s.SetupError != "" }):
		return ExitSetup
	case len(r.MergeErrors) > 0 || len(r.Scenarios) == 0 || slices.ContainsFunc(r.Scenarios, isInconclusive):
		return ExitInconclusive
	}
	return ExitPass
}

var verdictsBySeverity = []verify.Verdict{verify.Skipped, verify.Pass, verify.Inconclusive, verify.Fail}

// CompareVerdicts orders verdicts by increasing severity.
func CompareVerdicts(a, b verify.Verdict) int {
	return slices.Index(verdictsBySeverity, a) - slices.Index(verdictsBySeverity, b)
}

// Accepts reports whether `known` entries that have not expired at now cover a failed trial.
// They must cover every finding, so that an accepted violation cannot hide a new one.
func (s *Scenario) Accepts(trial Trial, now time.Time) bool {
	return trial.IsFailed() && len(trial.Findings) > 0 && len(s.FindUncoveredFindings(trial, now)) == 0
}

// FindUncoveredFindings returns the findings of trial that no unexpired `known` entry covers.
func (s *Scenario) FindUncoveredFindings(trial Trial, now time.Time) []verify.Finding {
	return lo.Filter(trial.Findings, func(f verify.Finding, _ int) bool {
		return !slices.ContainsFunc(s.KnownFailures, func(k KnownFailure) bool { return k.Covers(trial, f) && !k.IsExpired(now) })
	})
}

// Covers reports whether the entry matches a finding of trial, regardless of its expiry date.
func (k KnownFailure) Covers(trial Trial, finding verify.Finding) bool {
	kind := verify.ViolationKind(k.ViolationKind)
	return k.Fault == trial.Fault && (k.Store == "" || k.Store == finding.Store) &&
		(kind == "" || kind == finding.Violation || kind == trial.ResolveViolation(finding))
}

// ResolveViolation returns the finding's kind of violation. A `different` finding counts as a symptom
// of the trial's violation, because a duplicated row also changes a sum, for example.
func (t Trial) ResolveViolation(finding verify.Finding) verify.ViolationKind {
	isSymptom := finding.Violation == verify.Different || finding.Violation == ""
	return lo.Ternary(isSymptom, t.Violation, finding.Violation)
}

// IsExpired reports whether now is after the end of ExpiryDate, or ExpiryDate is invalid.
func (k KnownFailure) IsExpired(now time.Time) bool {
	lastDay, err := time.Parse(time.DateOnly, k.ExpiryDate)
	return err != nil || !now.Before(lastDay.AddDate(0, 0, 1))
}

// HasUnacceptedFailure reports whether a threshold was exceeded, or a trial failed that is not accepted at now.
func (s *Scenario) HasUnacceptedFailure(now time.Time) bool {
	return len(s.ExceededThresholds()) > 0 ||
		slices.ContainsFunc(s.Trials, func(t Trial) bool { return t.IsFailed() && !s.Accepts(t, now) })
}
