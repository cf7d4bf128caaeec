package trial

import (
	"iter"
	"slices"
	"time"

	"github.com/samber/lo"

	"github.com/mqdup/mqdup/inject"
	"github.com/mqdup/mqdup/internal/breakpoint"
	"github.com/mqdup/mqdup/internal/completion"
	"github.com/mqdup/mqdup/internal/history"
	"github.com/mqdup/mqdup/internal/profile"
	"github.com/mqdup/mqdup/internal/proxy"
	"github.com/mqdup/mqdup/internal/supervisor"
)

const (
	// A breakpoint is widened after the points of widenAfterCycles cycles of the messages, and is given up after those
	// of missAfterCycles cycles and a backlog, for which an ack may come only once.
	widenAfterCycles, missAfterCycles = 8, 40
	// maxAffectedMessages limits the messages that one injection remembers.
	maxAffectedMessages = 2000
	// overlapDelay lets a fault that was added together with this one reach its own point, since most faults are brief.
	overlapDelay = 5 * completion.MinTick
)

// injections is the executor's state for faults under load.
type injections struct {
	generator Generator
	active    []*Injection
	// current is the injection whose coroutine is running, if any.
	current        *Injection
	completedCount int
}

// FaultRecord is what is kept of an Injection.
type FaultRecord struct {
	Fault inject.Name
	// Evidence begins with the fault itself. It is empty until the fault is injected.
	Evidence []history.Entry
	// RecentSteps precede the fault in the paused instance. PausedStep is set if that step had not been forwarded.
	RecentSteps []history.Entry
	PausedStep  history.Entry
	// AffectedMessages are those that the instance held, or that the fault published again.
	AffectedMessages []int
	// Overlapped is set if another fault was in progress.
	Overlapped bool
}

// Injection is one fault under load. It runs the fault's inject.Action as a coroutine of the executor's wait loop,
// so that several can be in progress while one goroutine supervises.
type Injection struct {
	FaultRecord
	executor *Executor
	next     func() (struct{}, bool)
	cancel   func()
	yield    func(struct{}) bool

	// random, from 0 to 1, makes the fault's own choices.
	random           float64
	paused           *pausedStep
	deliveriesBefore map[int]int // by affected message
	// missed is set if the fault had no effect, and requiresRedelivery if it has one only by a second delivery.
	missed, requiresRedelivery bool
}

// AddInjection prepares the fault of a planned trial. It begins at the first call of Advance, or with the next tick.
func (e *Executor) AddInjection(planned inject.Trial, random float64) *Injection {
	in := &Injection{Fault: planned.Fault, executor: e, random: random, deliveriesBefore: map[int]int{}}
	in.next, in.cancel = iter.Pull(func(yield func(struct{}) bool) {
		in.yield = yield
		if planned.Point == nil {
			planned.Inject(loadInjector{e, in}, inject.Breakpoint{})
		} else {
			in.injectAtBreakpoint(planned)
		}
	})
	e.injections.active = append(e.injections.active, in)
	return in
}

// Advance runs the injection until it waits or ends.
func (in *Injection) Advance() {
	state := &in.executor.injections
	state.current = in
	_, isWaiting := in.next()
	state.current = nil
	if !isWaiting {
		state.active = lo.Without(state.active, in)
		state.completedCount++
	}
}

// stop ends the injection with all its remaining waits skipped.
func (in *Injection) stop() {
	in.executor.injections.current = in
	in.cancel()
	in.executor.injections.current = nil
}

// IsInjected reports whether the fault was injected and had its effect so far.
func (in *Injection) IsInjected() bool {
	return len(in.Evidence) > 0 && !in.missed && (!in.requiresRedelivery || in.executor.recorder.DeliveryCount(in.AffectedMessages[0]) > 1)
}

// waitFor yields until isDone returns true, and reports whether it did within the limit. The limit only ends a fault and
// decides no verdict, so it is wall time.
func (in *Injection) waitFor(limit time.Duration, isDone func() bool) bool {
	for start := time.Now(); !isDone(); {
		if in.executor.err != nil || time.Since(start) > limit || !in.yield(struct{}{}) {
			return false
		}
	}
	return true
}

// injectAtBreakpoint waits for any instance to reach the trial's point, and injects the fault there.
func (in *Injection) injectAtBreakpoint(planned inject.Trial) {
	e := in.executor
	pointsPerCycle := lo.SumBy(e.waits.Profile.Batches, func(batch profile.Batch) int { return 2 * len(batch.Steps) })
	id := e.addBreakpoint(breakpoint.Spec{
		Point: *planned.Point, RequireErrorInjection: planned.Variant == inject.Error, WidenAfter: widenAfterCycles * pointsPerCycle,
	})
	p := e.pausedSteps[id]
	defer e.monitor.removeBreakpoint(p.breakpoint)
	in.waitFor(unlimited, func() bool {
		state, _ := e.monitor.inspect(p.breakpoint)
		return state.Hit || e.injections.generator.IsExhausted() || state.PointsSeen > pointsPerCycle*(missAfterCycles+e.config.Load.Backlog)
	})
	if !e.checkHit(p) {
		return
	}
	in.paused, in.RecentSteps = p, p.recentSteps
	if !p.after {
		in.PausedStep = p.step
	}
	in.addAffected(p.heldMessages...)
	in.waitFor(overlapDelay, func() bool { return e.LoadStatus().PendingBreakpoints == 0 })
	index := slices.IndexFunc(e.instances, func(i *supervisor.Instance) bool { return i.Name == p.step.Instance && !i.Stopped })
	if index >= 0 {
		p.instance = e.instances[index]
		planned.Inject(loadInjector{e, in}, inject.Breakpoint{ID: id, Instance: inject.Instance(index)})
		e.supervisor.Proxies.CloseDetached(p.step.Instance)
	}
}

func (in *Injection) addAffected(numbers ...int) {
	for _, number := range numbers[:min(len(numbers), maxAffectedMessages-len(in.AffectedMessages))] {
		in.AffectedMessages = append(in.AffectedMessages, number)
		in.deliveriesBefore[number] = in.executor.recorder.DeliveryCount(number)
	}
}

func (in *Injection) areAffectedSettled() bool {
	return !slices.ContainsFunc(in.AffectedMessages, in.executor.recorder.IsUnacked)
}

func (in *Injection) isAffectedRedelivered() bool {
	return slices.ContainsFunc(in.AffectedMessages, func(number int) bool {
		return in.executor.recorder.DeliveryCount(number) > in.deliveriesBefore[number]
	})
}

// record adds a piece of evidence. The first marks the time of the fault.
func (in *Injection) record(entry history.Entry) {
	e := in.executor
	if len(in.Evidence) == 0 {
		e.monitor.withLock(func() { e.monitor.meter.RecordFault(string(in.Fault), entry.At) })
		for _, other := range e.injections.active {
			if other != in && (other.paused != nil || len(other.Evidence) > 0) {
				in.Overlapped, other.Overlapped = true, true
			}
		}
	}
	in.Evidence = append(in.Evidence, entry)
}

// loadOutageDuration covers a few quick retries, while the backlog waits.
const loadOutageDuration = 200 * time.Millisecond

// loadInjector is the inject.Injector of an Injection. It replaces only the Executor's choice of message and its waits,
// which rely on a silence that never comes under load.
type loadInjector struct {
	*Executor
	in *Injection
}

func (l loadInjector) Terminate(b inject.Breakpoint) {
	start := time.Now()
	l.terminate(b, func() time.Duration { return time.Since(start) })
}

// StartReplacement restarts the same instance, at once and without waiting for it.
func (l loadInjector) StartReplacement(i inject.Instance) {
	l.withInstance(i, func(instance *supervisor.Instance) { instance.ScheduleRestart(0) })
	l.monitor.signal()
}

// UnblockWithoutAck need not force a redelivery, since the other instances have taken the partitions meanwhile.
func (l loadInjector) UnblockWithoutAck(i inject.Instance) { l.UnblockBrokerTraffic(i) }

func (l loadInjector) Resume(b inject.Breakpoint) {
	l.withPausedStep(b, func(p *pausedStep) { l.resolve(p, proxy.Forward) })
}

func (l loadInjector) WaitForTakeover(inject.Breakpoint) {
	l.waitUntil("another instance to take over", func() bool {
		status := l.LoadStatus()
		switch {
		case l.in.areAffectedSettled():
			return true
		case status.InFlight > l.countInFlight(l.in.paused.step.Instance):
			return l.clock.SinceActivity >= completion.MinTick && l.isBlockedInStore()
		}
		return status.PausedInstances >= len(l.instances) || l.in.isAffectedRedelivered() && l.isQuiescent()
	})
	if l.in.isAffectedRedelivered() {
		l.recordEvidence("", "another instance received its messages before it resumed")
	}
}

// WaitForHandler lets the instance finish its message before it can notice that the broker has closed its connection.
func (l loadInjector) WaitForHandler(inject.Instance) {
	if p := l.waits.Profile; !l.waits.Semantics.HasSessions {
		l.in.waitFor(p.QuiescenceWindow+p.SlowestBatch, func() bool { return !l.recorder.Instance(l.in.paused.step.Instance).Working })
	}
}

// WaitForRetries counts every message that is held or delivered during the outage as affected.
func (l loadInjector) WaitForRetries(inject.Breakpoint) {
	affected := l.recorder.ListHeld("")
	l.monitor.withLock(func() { l.monitor.onDelivery[l.in] = func(number int) { affected = append(affected, number) } })
	l.in.waitFor(loadOutageDuration, func() bool { return false })
	l.monitor.withLock(func() { delete(l.monitor.onDelivery, l.in) })
	l.in.addAffected(slices.Compact(slices.Sorted(slices.Values(affected)))...)
}

// PublishUnconfirmed publishes the load's next message, once no other publish awaits its retry.
func (l loadInjector) PublishUnconfirmed(inject.Batch) {
	l.in.missed = true
	if l.in.waitFor(unlimited, func() bool { return l.unconfirmed == nil }) {
		if number := l.injections.generator.TakeNextMessage(); number != 0 {
			l.in.missed, l.in.requiresRedelivery = false, !l.config.Scenario.Broker.IdempotentProducer
			l.in.addAffected(number)
			l.publishUnconfirmed([]int{number})
		}
	}
}

// WaitUntilProcessed waits in half of the injections. In the others the copies can race on two instances.
func (l loadInjector) WaitUntilProcessed() {
	if l.in.random < 0.5 {
		l.in.waitFor(l.waits.IdleTimeout(), l.in.areAffectedSettled)
	}
}

func (l loadInjector) RetryPublish() {
	if !l.in.missed {
		l.Executor.RetryPublish()
		l.unconfirmed = nil
	}
}

// Replay chooses any earlier message, however old, which is what exposes a dedupe cache that is too small.
func (l loadInjector) Replay(inject.Batch) {
	if l.highestNumber > 0 {
		number := 1 + int(l.in.random*float64(l.highestNumber))
		l.in.addAffected(number)
		l.in.requiresRedelivery = true
		l.replay([]int{number})
	}
}
