package verdicts_test

import (
	"maps"
	"slices"

	"github.com/mqdup/mqdup/verify"
)

// The model simulates a handler under each fault as the fault is documented. It shares no code with mqdup.

// modelState is the state of the broker and the stores. Messages are 1 and 2.
type modelState struct {
	hasDedupeKey, acked map[int]bool
	// counts is how often each op has taken effect for each message, and latest the message that an absolute op wrote last.
	counts map[[2]int]int
	latest map[int]int
}

func newModelState() *modelState {
	return &modelState{hasDedupeKey: map[int]bool{}, acked: map[int]bool{}, counts: map[[2]int]int{}, latest: map[int]int{}}
}

// delivery is one execution of the handler for a message.
type delivery struct {
	*modelState
	ops       []op
	message   int
	nextIndex int
	hasAcked  bool
}

func (s *modelState) deliver(h handler, message int) *delivery {
	return &delivery{modelState: s, ops: h.ops, message: message}
}

func (d *delivery) isDone() bool { return d.nextIndex >= len(d.ops) }

func (d *delivery) runStep() {
	index, o := d.nextIndex, d.ops[d.nextIndex]
	d.nextIndex++
	if o.guard && d.hasDedupeKey[d.message] {
		// Only the ack remains, unless it has been sent.
		d.ops, d.nextIndex = []op{ackOp}, 0
		if d.hasAcked {
			d.nextIndex++
		}
		return
	}
	d.hasDedupeKey[d.message] = d.hasDedupeKey[d.message] || o.setsKey
	switch key := [2]int{index, d.message}; {
	case o.adds:
		d.counts[key]++
	case o.keyed:
		d.counts[key] = 1
	case o.absolute:
		d.latest[index] = d.message
	case o.isAck():
		d.acked[d.message], d.hasAcked = true, true
	}
}

func (d *delivery) runSteps(count int) *delivery {
	for range count {
		d.runStep()
	}
	return d
}

// finish runs the remaining steps and returns them.
func (d *delivery) finish() (steps []op) {
	for !d.isDone() {
		steps = append(steps, d.ops[d.nextIndex])
		d.runStep()
	}
	return steps
}

// redeliver delivers message 1 to another instance, unless it is acked.
func (s *modelState) redeliver(h handler) {
	if !s.acked[1] {
		s.deliver(h, 1).finish()
	}
}

func (h handler) runWithoutFaults(messages ...int) *modelState {
	s := newModelState()
	for _, message := range messages {
		s.deliver(h, message).finish()
	}
	return s
}

// listSteps returns the steps of the baseline run, in which a guard may find the handler's own dedupe key.
func (h handler) listSteps() []op { return newModelState().deliver(h, 1).finish() }

// findViolations lists the differences from the baseline state.
func (s *modelState) findViolations(baseline *modelState) (violations []verify.ViolationKind) {
	for _, key := range slices.Concat(slices.Collect(maps.Keys(s.counts)), slices.Collect(maps.Keys(baseline.counts))) {
		if actual, expected := s.counts[key], baseline.counts[key]; actual > expected {
			violations = append(violations, verify.Duplicated)
		} else if actual < expected {
			violations = append(violations, verify.Lost)
		}
	}
	for index, expected := range baseline.latest {
		if s.latest[index] == 0 {
			violations = append(violations, verify.Lost)
		} else if s.latest[index] != expected {
			violations = append(violations, verify.Stale)
		}
	}
	return violations
}

// expectation is the expected result of one trial.
type expectation struct {
	skipped    bool
	violations []verify.ViolationKind // the trial may report any one of them
	// ifRedelivered: the broker may or may not accept the commit, and the violations follow only if it does not.
	ifRedelivered bool
}

// predictTrials returns the expectations by trial id. pointName names the injection point before or after step i.
func (h handler) predictTrials(pointName func(i int, after bool) string) map[string]expectation {
	expectations := map[string]expectation{}
	// simulate compares after the first message, since the second could only hide what the first did.
	simulate := func(id string, applyFault func(*modelState)) {
		s := newModelState()
		applyFault(s)
		expectations[id] = expectation{violations: s.findViolations(h.runWithoutFaults(1))}
	}
	steps := h.listSteps()
	ackIndex := slices.IndexFunc(steps, op.isAck)
	firstChange := slices.IndexFunc(steps, func(o op) bool { return o.setsKey || o.hasEffect() })
	for i, o := range steps {
		for completedCount := i; completedCount <= i+1; completedCount++ {
			suffix := "/m-1/" + pointName(i, completedCount > i)
			crash := func(s *modelState) {
				s.deliver(h, 1).runSteps(completedCount)
				s.redeliver(h)
			}
			takeOver := func(s *modelState) {
				evicted := s.deliver(h, 1).runSteps(completedCount)
				s.redeliver(h)
				evicted.finish()
			}
			failStep := func(s *modelState) {
				s.deliver(h, 1).runSteps(completedCount)
				switch h.onError {
				case retry:
					s.deliver(h, 1).finish()
				case exit:
					s.redeliver(h)
				case skipMessage:
				}
			}
			simulate("crash"+suffix, crash)
			simulate("rebalance"+suffix, takeOver)
			if completedCount > ackIndex {
				expectations["rebalance"+suffix] = expectation{skipped: true}
			}
			switch {
			case o.isAck() && completedCount == i:
				violations := h.runWithoutFaults(1, 1).findViolations(h.runWithoutFaults(1))
				expectations["ack-loss"+suffix] = expectation{violations: violations}
				expectations["rebalance"+suffix+"/orderly"] = expectation{violations: violations, ifRedelivered: true}
			case o.isAck():
			case completedCount > i:
				simulate("store-error"+suffix+"/cut", failStep)
			default:
				simulate("store-error"+suffix+"/cut", failStep)
				simulate("store-error"+suffix+"/error", failStep)
				if i == slices.IndexFunc(steps, func(other op) bool { return other.store == o.store }) {
					simulate("store-error"+suffix+"/outage", failStep)
				}
				if i == firstChange {
					// Both messages are sent at once, so there is no state between them to compare.
					s := newModelState()
					crash(s)
					s.deliver(h, 2).finish()
					expectations["stall"+suffix] = expectation{violations: s.findViolations(h.runWithoutFaults(1, 2))}
				}
			}
		}
	}
	afterFirst, afterBoth := h.runWithoutFaults(1), h.runWithoutFaults(1, 2)
	expectations["producer-retry/m-1"] = expectation{violations: h.runWithoutFaults(1, 1).findViolations(afterFirst)}
	expectations["replay/m-1"] = expectation{violations: h.runWithoutFaults(1, 2, 1).findViolations(afterBoth)}
	expectations["replay/rewind"] = expectation{violations: h.runWithoutFaults(1, 2, 1, 2).findViolations(afterBoth)}
	return expectations
}
