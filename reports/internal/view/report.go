// Package view derives what the reports show from a reports.Result. All renderers use it, so that they agree.
package view

import (
	"fmt"
	"slices"
	"strings"

	"github.com/samber/lo"

	"github.com/mqdup/mqdup/reports"
	"github.com/mqdup/mqdup/reports/internal/format"
	"github.com/mqdup/mqdup/verify"
)

// Report is the view model of a Result. Its strings contain no control characters other than
// newline and tab. Each renderer still escapes the syntax of its own format.
type Report struct {
	*reports.Result
	Unescaped         *reports.Result // the content of result.json
	Status            int             // the exit status
	ScenarioViews     []*Scenario
	IncompleteReasons []string // why the run as a whole is incomplete
}

// Scenario is the view model of one scenario.
type Scenario struct {
	*reports.Scenario
	Run                reports.Origin
	Title              string // the scenario's name, made unique within the report
	IsSoak             bool
	InconclusiveReason string
	Counts             reports.TrialCounts
	NotRun             []string // the ids of the planned trials that have no result
	Matrix             Matrix
	Failures           []Failure
	Inconclusive       []TrialGroup
	failedTrials       []reports.Trial
	ranAllTrials       bool // if false, the absence of a failure does not show that it is fixed
}

// New builds the view model of result, with recomputed verdicts. It does not modify result.
func New(result *reports.Result) *Report {
	unescaped := *result
	// Replace invalid UTF-8 as the JSON encoder does, so that a result renders the same after it is read back.
	reports.RewriteStrings(&unescaped, func(text string, _ bool) string { return string([]rune(text)) })
	unescaped.ComputeVerdict()
	r := &Report{Result: new(unescaped), Unescaped: &unescaped, Status: unescaped.ExitStatus()}
	reports.RewriteStrings(r.Result, func(text string, _ bool) string { return format.EscapeNonPrintable(text) })
	if r.Interrupted {
		r.IncompleteReasons = append(r.IncompleteReasons, "The run was interrupted, so this result is partial.")
	} else if len(r.Scenarios) == 0 {
		r.IncompleteReasons = append(r.IncompleteReasons, "No scenario was run.")
	}
	for _, message := range r.MergeErrors {
		r.IncompleteReasons = append(r.IncompleteReasons, "The result is incomplete: "+message+".")
	}
	countByName := lo.CountValuesBy(r.Scenarios, func(s reports.Scenario) string { return format.CollapseSpace(s.Name) })
	titles := NameSet{}
	for i := range r.Scenarios {
		s := newScenario(r.Result, &r.Scenarios[i])
		isAmbiguous := countByName[format.CollapseSpace(s.Name)] > 1
		s.Title = titles.AddUnique(format.CollapseSpace(s.Name + format.If(isAmbiguous, " ("+s.Path+")")))
		r.ScenarioViews = append(r.ScenarioViews, s)
	}
	return r
}

func newScenario(result *reports.Result, scenario *reports.Scenario) *Scenario {
	s := &Scenario{Scenario: scenario, Run: result.FindOrigin(scenario), NotRun: scenario.FindMissingTrials(result.Shard)}
	s.IsSoak = s.Run.Command == "soak"
	s.failedTrials = selectByVerdict(s.Trials, verify.Fail)
	s.InconclusiveReason = s.ExplainInconclusive(result.Shard)
	s.Counts = reports.CountTrials(s.Trials, len(s.NotRun))
	s.ranAllTrials = result.Shard == nil && len(s.NotRun) == 0 &&
		!slices.ContainsFunc(s.Filters, func(filter string) bool { return strings.HasPrefix(filter, "--trial") })
	if len(s.Trials) == 0 {
		s.NotRun = nil // the scenario ended before its trials were planned
	}
	s.Matrix, s.Failures, s.Inconclusive = s.buildMatrix(), s.groupFailures(), s.groupByReason(verify.Inconclusive)
	return s
}

// ListWorstFirst returns the scenarios by decreasing severity of their verdicts.
func (r *Report) ListWorstFirst() []*Scenario {
	return slices.SortedStableFunc(slices.Values(r.ScenarioViews), func(a, b *Scenario) int {
		return reports.CompareVerdicts(b.Verdict, a.Verdict)
	})
}

// IsAccepted reports whether `known` entries accepted the failed trial when the run started.
func (s *Scenario) IsAccepted(trial reports.Trial) bool { return s.Accepts(trial, s.Run.Started) }

// NameSet counts how often each name was added.
type NameSet map[string]int

// AddUnique adds name and returns it, with a suffix such as " #2" if it was added before.
func (n NameSet) AddUnique(name string) string {
	n[name]++
	if n[name] == 1 {
		return name
	}
	return n.AddUnique(fmt.Sprintf("%s #%d", name, n[name]))
}

const (
	runPassMeaning = "A pass means that for these messages, with one fault at any of the tested injection points, " +
		"each effect in the checked stores was applied once, or as the store's `expect` allows. "
	soakPassMeaning = "A pass means that under this load and these faults, the checked stores reached the expected end state, " +
		"apart from values that depend on the processing order. "
	passLimits = "It does not cover branches that the messages never take, effects outside the checked stores, " +
		"faults that were not injected, or masked and ignored values. This report is evidence, not certification."
)

// ExplainPass returns what a pass of this scenario does and does not show.
func (s *Scenario) ExplainPass() string {
	return lo.Ternary(s.IsSoak, soakPassMeaning, runPassMeaning) + passLimits
}

// Label returns the run's verdict as a heading.
func (r *Report) Label() string {
	if r.Interrupted {
		return "INTERRUPTED"
	}
	return strings.ToUpper(string(r.Verdict)) + format.If(r.Verdict == verify.Fail && r.Status == reports.ExitPass, " (accepted)")
}

// Label returns the scenario's verdict as a heading.
func (s *Scenario) Label() string { return strings.ToUpper(string(s.Verdict)) }

// Summary returns the reason for the run's verdict.
func (r *Report) Summary() string {
	countByVerdict := lo.CountValuesBy(r.ScenarioViews, func(s *Scenario) verify.Verdict { return s.Verdict })
	shardNote := format.If(r.Shard != nil, fmt.Sprintf(" This is only shard %s; merge all shards for the verdict.", r.Shard))
	switch {
	case countByVerdict[verify.Pass] == len(r.ScenarioViews) && len(r.IncompleteReasons) > 0:
		return "Idempotency was not verified: the result is incomplete."
	case len(r.ScenarioViews) == 1:
		return r.ScenarioViews[0].Summary() + shardNote
	}
	formatCount := func(verdict verify.Verdict, word string) string {
		return format.If(countByVerdict[verdict] > 0, format.Number(countByVerdict[verdict])+" "+word)
	}
	return format.Plural(len(r.ScenarioViews), "scenario") + ": " + format.JoinNonEmpty(", ", formatCount(verify.Fail, "failed"),
		formatCount(verify.Inconclusive, "inconclusive"), formatCount(verify.Pass, "passed")) + "." + shardNote
}

// Summary returns the reason for the scenario's verdict.
func (s *Scenario) Summary() string {
	switch c := s.Counts; {
	case s.Verdict == verify.Fail:
		accepted, exceeded := lo.CountBy(s.Trials, s.IsAccepted), len(s.ExceededThresholds())
		violations := lo.Uniq(lo.Map(s.Failures, func(f Failure, _ int) string { return string(f.Example.Violation) }))
		failed := fmt.Sprintf("%s of %s failed (%s)%s", format.Number(c.Failed), format.Plural(c.Planned, "trial"),
			format.JoinNonEmpty(", ", violations...), format.If(accepted > 0, ", "+format.Number(accepted)+" of them accepted as known"))
		return format.JoinNonEmpty("; ", format.If(c.Failed > 0, failed),
			format.If(exceeded > 0, format.Plural(exceeded, "threshold")+" exceeded"), s.InconclusiveReason) + "."
	case s.InconclusiveReason != "":
		return "Idempotency was not verified: " + s.InconclusiveReason + "."
	case c.Injected == 0:
		return "The baseline run passed. No fault was injected."
	default:
		return fmt.Sprintf("%s passed, with %s delivered and no violations%s.", format.Plural(c.Passed, "trial"),
			format.Plural(c.Duplicates, "duplicate"), format.If(c.Skipped > 0, "; "+format.Number(c.Skipped)+" skipped"))
	}
}

// FormatCounts returns the number of planned trials as a sum over their outcomes.
func (s *Scenario) FormatCounts() string {
	c := s.Counts
	return fmt.Sprintf("%s planned = %s passed + %s failed + %s inconclusive + %s skipped%s; %s injected",
		format.Number(c.Planned), format.Number(c.Passed), format.Number(c.Failed), format.Number(c.Inconclusive),
		format.Number(c.Skipped), format.If(c.NotRun > 0, " + "+format.Number(c.NotRun)+" not run"), format.Number(c.Injected))
}
