package verdicts_test

import (
	"flag"
	"slices"
	"testing"

	"github.com/mqdup/mqdup/internal/diagnosis"
	"github.com/mqdup/mqdup/reports"
	"github.com/mqdup/mqdup/verify"
)

var (
	handlerCount = flag.Int("handlers", 6, "how many generated handlers to compare with the model")
	handlerSeed  = flag.Uint64("seed", 1, "the seed that they are generated from")
)

func TestGeneratedHandlersMatchTheModel(t *testing.T) {
	t.Parallel()
	for _, h := range generateHandlers(*handlerSeed, *handlerCount) {
		t.Run(h.String(), func(t *testing.T) {
			t.Parallel()
			o := consumer{script: h.buildScript()}.
				run(t, "ack-loss", "crash", "rebalance", "producer-retry", "store-error", "stall", "replay")
			if len(newModelState().findViolations(h.runWithoutFaults(1))) == 0 {
				o.expectInconclusive("none", "no visible effect")
				return
			}
			if len(o.MessageClasses) != 1 || len(o.MessageClasses[0].Steps) != len(h.listSteps()) ||
				o.findTrial("none").Verdict != verify.Pass {
				t.Fatalf("message classes = %+v, expected one with %d steps", o.MessageClasses, len(h.listSteps()))
			}
			expectations := h.predictTrials(func(i int, after bool) string {
				if after {
					return o.MessageClasses[0].Steps[i].After
				}
				return o.MessageClasses[0].Steps[i].Before
			})
			if len(o.Trials) != 1+len(expectations) {
				t.Errorf("%d trials ran, expected the baseline run and %d", len(o.Trials), len(expectations))
			}
			for id, expected := range expectations {
				trial := o.findTrial(id)
				if !expected.matches(trial) {
					t.Errorf("%s: %s %s %s, expected %+v\n%s", id, trial.Verdict, trial.Violation, trial.Reason, expected,
						formatTimeline(trial))
				} else if !h.hasPlausibleCause(trial) {
					t.Errorf("%s: the cause does not apply to the handler: %s\n%s", id, trial.Cause, formatTimeline(trial))
				}
			}
		})
	}
}

func (e expectation) matches(trial reports.Trial) bool {
	switch {
	case e.skipped:
		return trial.Verdict == verify.Skipped
	case len(e.violations) == 0 || e.ifRedelivered && trial.Duplicates == 0:
		return trial.Verdict == verify.Pass && trial.Injected
	}
	return trial.Verdict == verify.Fail && slices.Contains(e.violations, trial.Violation)
}

// hasPlausibleCause reports whether a trial's cause, if it names one, is true of the handler.
func (h handler) hasPlausibleCause(trial reports.Trial) bool {
	steps := h.listSteps()
	has := func(match func(op) bool) bool { return slices.ContainsFunc(steps, match) }
	precedes := func(first, then func(op) bool) bool {
		i := slices.IndexFunc(steps, first)
		return i >= 0 && slices.ContainsFunc(steps[i+1:], then)
	}
	guards, setsKey := func(o op) bool { return o.guard }, func(o op) bool { return o.setsKey }
	adds, calls := func(o op) bool { return o.adds }, func(o op) bool { return o.store == "api" }
	unguarded := !has(setsKey) || !has(guards) || slices.IndexFunc(steps, adds) < slices.IndexFunc(steps, guards)
	for cause, applies := range map[diagnosis.Cause]bool{
		diagnosis.Unknown:           true,
		diagnosis.CallWithoutKey:    has(func(o op) bool { return calls(o) && o.adds }),
		diagnosis.WriteRetried:      h.onError == retry && trial.Fault == "store-error" && has(adds),
		diagnosis.CheckThenAct:      trial.Fault == "rebalance" && precedes(guards, adds) && has(setsKey),
		diagnosis.DedupeAfterCommit: precedes(adds, setsKey) && has(guards),
		diagnosis.ConflictIgnored:   has(setsKey) && has(guards) && unguarded,
		diagnosis.NoDedupe:          unguarded || precedes(adds, setsKey),
		diagnosis.AcksBeforeWork:    precedes(op.isAck, op.hasEffect),
		diagnosis.ErrorSwallowed:    h.onError == skipMessage && trial.Fault == "store-error",
		diagnosis.NoOutbox:          precedes(setsKey, calls),
		diagnosis.DedupeBeforeWork:  precedes(setsKey, op.hasEffect),
		diagnosis.UnguardedUpdate:   trial.Fault == "replay",
	} {
		if applies && cause.String() == trial.Cause {
			return true
		}
	}
	return false
}
