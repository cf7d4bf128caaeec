package inject

import (
	"github.com/samber/lo"

	"cmp"
	"strings"
)

// Name is a fault's name in scenarios, flags and trial ids.
type Name string

// The names of the faults. None is the id and the fault of the baseline run.
const (
	None               Name = "none"
	AckLoss            Name = "ack-loss"
	Crash              Name = "crash"
	Rebalance          Name = "rebalance"
	LeaderFailover     Name = "leader-failover"
	ProducerRetry      Name = "producer-retry"
	StoreError         Name = "store-error"
	Stall              Name = "stall"
	Shutdown           Name = "shutdown"
	Replay             Name = "replay"
	BrokerRestart      Name = "broker-restart"
	ProducerRestart    Name = "producer-restart"
	AbortedTransaction Name = "aborted-transaction"
	DedupeLoss         Name = "dedupe-loss"
	LogTruncation      Name = "log-truncation"
)

// Variant distinguishes a fault's trials at one point. It is the last part of a trial id.
type Variant string

// The variants.
const (
	Cut         Variant = "cut"
	Error       Variant = "error"
	Outage      Variant = "outage"
	Orderly     Variant = "orderly"
	Rewind      Variant = "rewind"
	Undelivered Variant = "undelivered"
	Redelivered Variant = "redelivered"
	Retried     Variant = "retried"
	NotRetried  Variant = "for-good"
)

// Fault is a kind of failure.
type Fault struct {
	Name    Name
	Summary string
	// Default is false for a fault that applies only to some deployments, so that a scenario must name it.
	Default bool
	// Requires lists the features without which the whole fault is skipped.
	Requires []Feature
	// LowWeight keeps the fault's share of a soak from growing with its number of points.
	LowWeight bool
	plan      func(HandlerProfile) []Trial
}

// Faults lists every fault, in the order of the result tables.
func Faults() []Fault {
	return []Fault{
		ackLoss, crash, rebalance, leaderFailover, producerRetry, storeError, stall, shutdown, replay, brokerRestart,
		producerRestart, abortedTransaction, dedupeLoss, logTruncation,
	}
}

// Names lists the name of every fault.
func Names() []string {
	return lo.Map(Faults(), func(fault Fault, _ int) string { return string(fault.Name) })
}

// Action injects a fault. The breakpoint has been hit at the trial's Point, and is zero if the trial has none.
type Action func(Injector, Breakpoint)

// Trial is one fault at one injection point, or on one batch.
type Trial struct {
	ID      string
	Fault   Name
	Variant Variant
	Message string
	Point   *Point
	// Requires lists the features without which the trial is skipped.
	Requires   []Feature
	SkipReason string
	// Run sets the trial up, injects the fault and verifies the outcome.
	Run func(Harness)
	// Inject is the part of Run that injects the fault. It is nil if the fault cannot be injected under load.
	Inject Action
	// LikelyToFail and Slow are hints for the order of the trials.
	LikelyToFail, Slow bool
}

// PointName returns the name of the trial's point, or "" if it has none.
func (t Trial) PointName() string {
	if t.Point == nil {
		return ""
	}
	return t.Point.String()
}

// Plan returns the fault's trials for a handler. There is at least one, though it may be skipped.
func (f Fault) Plan(handler HandlerProfile) []Trial {
	var trials []Trial
	reason := handler.findUnsupported(f.Requires)
	if reason == "" {
		trials = f.plan(handler)
	}
	if len(trials) == 0 {
		trials = []Trial{{SkipReason: cmp.Or(reason, "the handler has no step at which this fault can be injected")}}
	}
	for i := range trials {
		t := &trials[i]
		t.Fault = f.Name
		t.ID = strings.Join(strings.Fields(string(f.Name)+" "+t.Message+" "+t.PointName()+" "+string(t.Variant)), "/")
		t.Requires = append(t.Requires, f.Requires...)
		t.SkipReason = cmp.Or(t.SkipReason, handler.findUnsupported(t.Requires))
	}
	return trials
}

// findUnsupported returns the reason for the first of the features that is unsupported, or "".
func (h HandlerProfile) findUnsupported(features []Feature) (reason string) {
	for _, feature := range features {
		reason = cmp.Or(reason, h.UnsupportedReasons[feature])
	}
	return reason
}

// newPointTrial marks a trial at an ack as slow, since the ack may come on a timer and is awaited twice.
func newPointTrial(p Point, variant Variant, run func(Harness)) Trial {
	return Trial{Message: p.Batch.Message, Point: &p, Variant: variant, Run: run, Slow: p.IsAck()}
}

// newActionTrial returns the trial that runs one instance to the point, injects the fault and verifies.
func newActionTrial(p Point, variant Variant, action Action) Trial {
	trial := newPointTrial(p, variant, func(h Harness) {
		action(h, startAndRunTo(h, p))
		h.CompleteAndVerify()
	})
	trial.Inject = action
	return trial
}

func newBatchTrial(batch Batch, variant Variant, run func(Harness)) Trial {
	return Trial{Message: batch.Message, Variant: variant, Run: run, LikelyToFail: true}
}

// planBeforeAcks returns a trial before the ack of each batch. The trials record action as their Inject.
func planBeforeAcks(batches []Batch, variant Variant, action Action, run func(Harness, Point)) (trials []Trial) {
	for _, batch := range batches {
		trial := Trial{Message: batch.Message, Variant: variant, SkipReason: "the consumer sends no ack or offset commit for this message"}
		if p, ok := batch.findPointBefore(Step.IsAck); ok {
			trial = newPointTrial(p, variant, func(h Harness) { run(h, p) })
			trial.Inject, trial.LikelyToFail = action, variant == ""
		}
		trials = append(trials, trial)
	}
	return trials
}

// startBefore starts an instance and has it process the batches before the given one.
func startBefore(h Harness, batch Batch) Instance {
	a := h.StartInstance()
	h.ProcessPrecedingBatches(batch)
	return a
}

func startAndRunTo(h Harness, p Point) Breakpoint { return runTo(h, startBefore(h, p.Batch), p) }

// runTo publishes the point's batch and returns once the instance is paused at the point.
func runTo(h Harness, a Instance, p Point) Breakpoint {
	breakpoint := h.SetBreakpoint(a, p)
	h.Publish(p.Batch)
	h.WaitForBreakpoint(breakpoint)
	return breakpoint
}
