package trial

import (
	"github.com/samber/lo"

	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/mqdup/mqdup/inject"
	"github.com/mqdup/mqdup/internal/diagnosis"
	"github.com/mqdup/mqdup/internal/history"
	"github.com/mqdup/mqdup/reports"
	"github.com/mqdup/mqdup/verify"
	"github.com/mqdup/mqdup/verify/snapshot"
)

// The limits on what a result keeps.
const (
	maxTimelineEvents = 120
	maxLogBytes       = 8 << 10
	maxRedeliveries   = 4
)

// Run runs a planned trial.
func (e *Executor) Run(planned inject.Trial) {
	planned.Run(e)
	if e.outcome.reordered && e.outcome.diverged && e.err == nil {
		e.recheckReordered()
	}
}

// NewResult returns the result of a trial that has not run. It is skipped if the plan says so.
func NewResult(planned inject.Trial) reports.Trial {
	result := reports.Trial{ID: planned.ID, Fault: string(planned.Fault), Message: planned.Message, Point: planned.PointName()}
	if planned.SkipReason != "" {
		result.Verdict, result.Reason = verify.Skipped, planned.SkipReason
	}
	return result
}

// SetVerdict decides a result from its findings and from the problem, if any, that prevents a pass.
// A violation that was seen is a failure whatever else went wrong.
func SetVerdict(result *reports.Trial, problem error) {
	switch {
	case len(result.Findings) > 0:
		result.Verdict, result.Violation = verify.Fail, verify.ClassifyFindings(result.Findings)
	case errors.As(problem, &skipError{}):
		result.Verdict, result.Reason = verify.Skipped, problem.Error()
	case problem != nil:
		result.Verdict, result.Reason = verify.Inconclusive, problem.Error()
	default:
		result.Verdict = verify.Pass
	}
}

// Problem returns what prevents a pass apart from a violation, or nil.
func (e *Executor) Problem() error {
	return cmp.Or(e.err, e.recorder.Progress().DecodeErr, e.inconclusiveErr)
}

// Result returns the result of a trial that has ended. The problem is Problem, or one that the caller has found.
func (e *Executor) Result(planned inject.Trial, start time.Time, problem error) reports.Trial {
	result, entries := NewResult(planned), e.History()
	result.Injected, result.Duplicates, result.Seconds = e.faultInjected, e.countDuplicates(), time.Since(start).Seconds()
	result.Findings, result.Observations = e.outcome.findings, e.outcome.observations
	redeliveries := lo.FilterMap(entries, func(entry history.Entry, _ int) (string, bool) { return DescribeEntry(entry), entry.Redelivered })
	result.Evidence = slices.Concat(e.evidence, lo.Slice(redeliveries, 0, maxRedeliveries))
	if problem == nil && !e.faultInjected && planned.Fault != inject.None {
		problem = errors.New("the fault was not injected")
	}
	SetVerdict(&result, problem)
	if result.Verdict == verify.Pass && e.outcome.skippedCommit {
		e.config.Warn("The consumer skips a duplicate without committing its offset. " +
			"That is not a violation, but the lag stays above zero until the next message.")
	}
	if result.Verdict == verify.Pass || result.Verdict == verify.Skipped {
		return result
	}
	input := e.selectEvidence(planned, entries)
	result.Timeline, result.Log = BuildTimeline(input.Entries), TruncateLog(e.Output())
	if result.Verdict == verify.Fail {
		finding := result.Findings[0]
		input.Violation, input.Subject, input.Layout = result.Violation, finding.Subject, FindLayout(e.outcome.finalState, finding.Store)
		result.Cause = diagnosis.Diagnose(input).String()
	}
	return result
}

// selectEvidence returns the baseline steps of the trial's message, and the history from its publish to the first finding.
func (e *Executor) selectEvidence(planned inject.Trial, entries []history.Entry) diagnosis.Input {
	input := diagnosis.Input{Fault: planned.Fault, Point: planned.Point, Semantics: e.waits.Semantics}
	start, end := 0, cmp.Or(e.outcome.entryCount, len(entries))
	for index, batch := range e.waits.Profile.Batches {
		if batch.Messages[0].Name == planned.Message {
			input.Steps, start = batch.Steps, e.batchStarts[index]
		}
	}
	// Of a startup, with its migrations, only the writes can matter.
	input.Entries = slices.DeleteFunc(entries[min(start, end):end], func(entry history.Entry) bool {
		return entry.DuringStartup && !entry.IsAppliedWrite()
	})
	return input
}

// FindLayout returns the layout of a store's tables in a state. It is snapshot.Rows if the state is nil or has none.
func FindLayout(state *snapshot.Snapshot, store string) snapshot.Layout {
	table, _ := lo.Find(lo.FromPtr(state).Tables, func(table snapshot.Table) bool { return table.Store == store })
	return table.Layout
}

// TruncateLog returns as many whole lines from the end of the instances' output as a result keeps.
func TruncateLog(output string) string {
	if excess := len(output) - maxLogBytes; excess > 0 {
		_, lines, _ := strings.Cut(output[excess:], "\n")
		return "…\n" + lines
	}
	return output
}

// BuildTimeline converts the first entries into a result's timeline.
func BuildTimeline(entries []history.Entry) (timeline []reports.TimelineEvent) {
	for i, entry := range entries {
		if i == maxTimelineEvents {
			rest := fmt.Sprintf("and %d more", len(entries)-i)
			return append(timeline, reports.TimelineEvent{Millis: timeline[i-1].Millis, Kind: reports.EventNote, Text: rest})
		}
		if entry.Dropped {
			entry.Reply = "never arrived"
		}
		timeline = append(timeline, reports.TimelineEvent{
			Millis: float64(entry.At.Sub(entries[0].At).Microseconds()) / 1e3,
			Actor:  entry.Instance, Kind: reports.EventKind(entry.Kind), Store: entry.Store, Text: entry.Text, Reply: entry.Reply,
		})
	}
	return timeline
}

// NewNegativeControl returns the control that the checker passes if it has findings for stores whose effects were removed.
func NewNegativeControl(name, removed string, findings []verify.Finding) reports.Control {
	if len(findings) == 0 {
		return reports.Control{Name: name, Detail: "the checker did not notice that " + removed + " were removed"}
	}
	first := findings[0]
	detail := fmt.Sprintf("with %s removed, the checker reported %s in %s.%s", removed, first.Violation, first.Store, first.Table)
	return reports.Control{Name: name, Passed: true, Detail: detail}
}

// FormatIgnoreHint returns the end of an error message: the `ignore` line that would accept the differences, if any would.
func FormatIgnoreHint(differences []verify.Finding) string {
	entries := lo.Compact(lo.Uniq(lo.Map(differences, func(difference verify.Finding, _ int) string { return difference.Ignore })))
	if len(entries) == 0 {
		return ""
	}
	return "; if these values do not matter, add `ignore: [" + strings.Join(entries, ", ") + "]`"
}
