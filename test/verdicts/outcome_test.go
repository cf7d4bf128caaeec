package verdicts_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/mqdup/mqdup/internal/diagnosis"
	"github.com/mqdup/mqdup/reports"
	"github.com/mqdup/mqdup/verify"
)

// outcome is a scenario's result with assertion methods. They return the receiver, so that calls can be chained.
type outcome struct {
	reports.Scenario
	t *testing.T
}

func newOutcome(t *testing.T, result reports.Scenario) outcome {
	o := outcome{result, t}
	t.Cleanup(func() {
		if t.Failed() {
			t.Log(o.formatTrials())
		}
	})
	return o
}

// formatTrials lists every trial, with the timelines of the first three that did not pass.
func (o outcome) formatTrials() string {
	var text strings.Builder
	fmt.Fprintf(&text, "%s %s %q\n", o.Verdict, o.SetupError, o.Warnings)
	remainingTimelines := 3
	for _, trial := range o.Trials {
		fmt.Fprintf(&text, "%s: %s %s %s%.60s\n", trial.ID, trial.Verdict, trial.Violation, trial.Reason, trial.Cause)
		if len(trial.Timeline) > 0 && remainingTimelines > 0 {
			remainingTimelines--
			text.WriteString(formatTimeline(trial))
		}
	}
	return text.String()
}

func formatTimeline(trial reports.Trial) string {
	var text strings.Builder
	for _, event := range trial.Timeline[:min(len(trial.Timeline), 25)] {
		fmt.Fprintf(&text, "  %6.0f %-2s %s %.100s → %s\n", event.Millis, event.Actor, event.Store, event.Text, event.Reply)
	}
	fmt.Fprintf(&text, "  %v %q\n  %.400q\n", trial.Findings, trial.Evidence, trial.Log)
	return text.String()
}

func (o outcome) findTrial(id string) reports.Trial {
	o.t.Helper()
	i := slices.IndexFunc(o.Trials, func(trial reports.Trial) bool { return trial.ID == id })
	if i < 0 {
		o.t.Fatalf("the result has no trial %s", id)
	}
	return o.Trials[i]
}

// failure is the expected result of a failing trial. With diagnosis.Unknown, the trial must name no cause.
type failure struct {
	violation verify.ViolationKind
	cause     diagnosis.Cause
}

// failures is keyed by trial id.
type failures map[string]failure

// expectFailures checks that exactly these trials fail, and that every other one is skipped or passes with evidence.
func (o outcome) expectFailures(expected failures) outcome {
	o.t.Helper()
	verdict := verify.Pass
	for id := range expected {
		verdict = verify.Fail
		o.findTrial(id)
	}
	if o.Verdict != verdict || len(o.Trials) != len(o.Planned) {
		o.t.Errorf("verdict = %s after %d of %d trials, expected %s", o.Verdict, len(o.Trials), len(o.Planned), verdict)
	}
	for _, trial := range o.Trials {
		f, mustFail := expected[trial.ID]
		switch {
		case mustFail && (trial.Verdict != verify.Fail || trial.Violation != f.violation):
			o.t.Errorf("%s: verdict = %s %s, expected fail %s", trial.ID, trial.Verdict, trial.Violation, f.violation)
		case mustFail && trial.Cause != f.cause.String():
			o.t.Errorf("%s: cause = %q, expected %q", trial.ID, trial.Cause, f.cause)
		case mustFail, trial.Verdict == verify.Skipped:
		case trial.Verdict != verify.Pass:
			o.t.Errorf("%s: verdict = %s %s, expected pass", trial.ID, trial.Verdict, trial.Violation)
		case trial.Fault != "none" && (!trial.Injected || len(trial.Evidence) == 0):
			o.t.Errorf("%s passed without evidence", trial.ID)
		}
	}
	return o
}

func (o outcome) expectPass() outcome {
	o.t.Helper()
	return o.expectFailures(nil)
}

// expectInconclusive checks that a trial, and with it the scenario, is inconclusive for the given reason.
func (o outcome) expectInconclusive(id, reason string) outcome {
	o.t.Helper()
	trial := o.findTrial(id)
	if o.Verdict != verify.Inconclusive || trial.Verdict != verify.Inconclusive || !strings.Contains(trial.Reason, reason) {
		o.t.Errorf("%s: verdict = %s (%s), expected inconclusive with %q", id, trial.Verdict, trial.Reason, reason)
	}
	return o
}

func (o outcome) expectSkipped(id, reason string) outcome {
	o.t.Helper()
	if trial := o.findTrial(id); trial.Verdict != verify.Skipped || trial.Injected || !strings.Contains(trial.Reason, reason) {
		o.t.Errorf("%s: verdict = %s (%s), expected skipped with %q", id, trial.Verdict, trial.Reason, reason)
	}
	return o
}

func (o outcome) expectEvidence(id, text string) outcome {
	o.t.Helper()
	if actual := o.findTrial(id).Evidence; !containsText(actual, text) {
		o.t.Errorf("%s: evidence = %q, expected it to contain %q", id, actual, text)
	}
	return o
}

func (o outcome) expectWarning(text string) {
	o.t.Helper()
	if !containsText(o.Warnings, text) {
		o.t.Errorf("warnings = %q, expected them to contain %q", o.Warnings, text)
	}
}

// expectSteps takes the space-separated step names of each message class.
func (o outcome) expectSteps(expected ...string) outcome {
	o.t.Helper()
	var actual []string
	for _, class := range o.MessageClasses {
		var names []string
		for _, step := range class.Steps {
			if step.Before != "" {
				names = append(names, strings.TrimPrefix(step.Before, "before-"))
			} else {
				names = append(names, strings.TrimPrefix(step.After, "after-"))
			}
		}
		actual = append(actual, strings.Join(names, " "))
	}
	if !slices.Equal(actual, expected) {
		o.t.Errorf("steps = %q, expected %q", actual, expected)
	}
	return o
}

func containsText(lines []string, text string) bool {
	return strings.Contains(strings.Join(lines, "\n"), text)
}
