package trial

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/mqdup/mqdup/inject"
	"github.com/mqdup/mqdup/internal/breakpoint"
	"github.com/mqdup/mqdup/internal/completion"
	"github.com/mqdup/mqdup/internal/history"
	"github.com/mqdup/mqdup/internal/proxy"
	"github.com/mqdup/mqdup/internal/supervisor"
)

const (
	// signalReactionTime is the idle time after SIGTERM in which an instance can close its connections.
	signalReactionTime = 5 * completion.MinTick
	// An outage outlasts the ten attempts after which common error handlers give up.
	outageRedeliveries = 12
	outageRefusals     = 500
)

// pausedStep is the executor's side of a breakpoint.
type pausedStep struct {
	breakpoint *breakpoint.Breakpoint
	// The following are set once the breakpoint has been hit.
	hit
	step     history.Entry
	after    bool
	instance *supervisor.Instance
	elapsed  func() time.Duration
	// signaled is set once the instance got SIGTERM, which is a reason to give up on the step.
	signaled, resolved bool
}

// String describes the injection point.
func (p *pausedStep) String() string {
	if p.after {
		return fmt.Sprintf("awaiting the reply to  %s %s", p.step.Store, p.step.Text)
	}
	return fmt.Sprintf("before  %s %s", p.step.Store, p.step.Text)
}

func (e *Executor) addBreakpoint(spec breakpoint.Spec) (id int) {
	p := &pausedStep{after: spec.Point.After}
	e.monitor.withLock(func() { p.breakpoint = e.monitor.breakpoints.Add(spec) })
	e.pausedSteps = append(e.pausedSteps, p)
	return len(e.pausedSteps) - 1
}

// checkHit reports whether the breakpoint has been hit, and then fills in p.
func (e *Executor) checkHit(p *pausedStep) bool {
	state, hit := e.monitor.inspect(p.breakpoint)
	if state.Hit {
		p.hit, p.step, p.elapsed = hit, state.Step, e.startStopwatch()
	}
	return state.Hit
}

// withPausedStep calls operation unless the trial has ended.
func (e *Executor) withPausedStep(b inject.Breakpoint, operation func(*pausedStep)) {
	if e.err == nil {
		operation(e.pausedSteps[b.ID])
	}
}

func (e *Executor) SetBreakpoint(i inject.Instance, point inject.Point) (b inject.Breakpoint) {
	e.withInstance(i, func(instance *supervisor.Instance) {
		b = inject.Breakpoint{ID: e.addBreakpoint(breakpoint.Spec{Point: point, Instance: instance.Name}), Instance: i}
		e.pausedSteps[b.ID].instance = instance
		// A commit timer could otherwise fire by chance before the point is reached.
		if e.waits.Semantics.CumulativeAck && !e.waits.Profile.AcksLast && !point.AfterAck && !point.IsAck() {
			e.monitor.setGate(instance.Name, gate{withholdAcks: true})
		}
	})
	return b
}

func (e *Executor) WaitForBreakpoint(b inject.Breakpoint) {
	e.withPausedStep(b, func(p *pausedStep) {
		point, elapsed := p.breakpoint.Point, e.startStopwatch()
		e.waitUntil("the handler to reach "+point.String(), func() bool {
			isHit := e.checkHit(p)
			if !isHit && elapsed() > e.waits.StuckTimeout() {
				e.fail(fmt.Errorf("the handler did not reach %s this time, so the fault was not injected; "+
					"its steps must be the same whenever it receives the same messages", point))
			}
			return isHit
		})
	})
}

// resolve ends the pause. Callers record the fault first, so that it precedes its effects in the history.
func (e *Executor) resolve(p *pausedStep, action proxy.FrameAction) {
	p.resolved = true
	p.pause.Resolve(action)
	e.monitor.openGate(p.step.Instance)
}

func (e *Executor) Kill(b inject.Breakpoint) {
	e.withPausedStep(b, func(p *pausedStep) {
		e.recordFault(p.instance.Name, "killed %s", p)
		e.StopInstance(b.Instance)
	})
}

func (e *Executor) Terminate(b inject.Breakpoint) { e.terminate(b, e.idleTime) }

func (e *Executor) terminate(b inject.Breakpoint, getReactionTime func() time.Duration) {
	e.withPausedStep(b, func(p *pausedStep) {
		p.instance.Unsupervised, p.signaled = true, true
		e.recordFault(p.instance.Name, "received SIGTERM %s", p)
		e.fail(p.instance.Terminate())
		e.waitUntil("the instance to react to SIGTERM", func() bool { return p.instance.HasExited() || getReactionTime() >= signalReactionTime })
		if p.instance.HasExited() {
			e.stopProcess(p.instance) // which discards the paused frame
		}
	})
}

func (e *Executor) EvictInstance(b inject.Breakpoint) {
	e.withPausedStep(b, func(p *pausedStep) {
		if p.instance.Name == p.step.Instance && !p.instance.Stopped {
			e.evict(p.instance, false)
			e.recorder.ReleaseDeliveries(p.instance.Name)
			p.instance.Evicted = true
		}
		if !p.resolved {
			e.recordFault(p.step.Instance, "paused %s, and loses the message", p)
		}
	})
}

func (e *Executor) Resume(b inject.Breakpoint) {
	e.withPausedStep(b, func(p *pausedStep) {
		duration, abandoned := p.pause.Duration()
		switch {
		case e.recorder.Instance(p.step.Instance).Stopped:
		case !abandoned:
			e.recordNote(p.step.Instance, "resumes")
		default:
			duration = duration.Round(time.Millisecond)
			e.recordEvidence(p.step.Instance, "had given up on the reply after %v", duration)
			// The client's timeout is its own behavior, unless the pause was that long only because of CPU contention.
			if !p.signaled && p.elapsed() < duration/2 {
				e.inconclusiveErr = fmt.Errorf("instance %s timed out after %v at breakpoint %s (load factor %.1f), so the race was not tested; "+
					"run again, with a lower --jobs if this recurs", p.step.Instance, duration, p.breakpoint.Point, e.config.Servers.LoadFactor())
			}
		}
		e.resolve(p, proxy.Forward)
	})
}

func (e *Executor) DropFrame(b inject.Breakpoint) {
	e.withPausedStep(b, func(p *pausedStep) {
		e.recordFault(p.step.Instance, "lost its connection %s", p)
		e.recorder.RecordError()
		e.resolve(p, proxy.Drop)
		isClosed := func() bool { return !e.recorder.IsOpen(p.step.Connection) }
		e.waitUntil("Toxiproxy to close the connection", isClosed)
		e.requireEffect(isClosed, "the connection stayed open")
	})
}

func (e *Executor) InjectError(b inject.Breakpoint) {
	e.withPausedStep(b, func(p *pausedStep) {
		e.recordFault(p.step.Instance, "received an injected error for  %s %s", p.step.Store, p.step.Text)
		e.recorder.RecordError()
		e.resolve(p, proxy.InjectError)
		e.waitUntil("the consumer to receive the error", func() bool {
			return !slices.ContainsFunc(e.recorder.InFlight(), func(step history.Entry) bool { return step.ID == p.step.ID })
		})
		e.requireEffect(func() bool {
			state, _ := e.monitor.inspect(p.breakpoint)
			return !state.Step.HasReply() || state.Step.Failed
		}, "the step succeeded although it was to fail")
	})
}

// requireEffect ends the trial unless the fault had its effect. Under load, the fault is just not counted.
func (e *Executor) requireEffect(hadEffect func() bool, problem string) {
	if injection := e.injections.current; injection != nil {
		injection.missed = injection.missed || !hadEffect()
	} else if !hadEffect() {
		e.fail(errors.New(problem + ", so the fault was not injected"))
	}
}

func (e *Executor) StartOutage(b inject.Breakpoint) (end func()) {
	end = func() {}
	e.withPausedStep(b, func(p *pausedStep) {
		e.recordFault("", "%s went down %s", p.step.Server, p)
		refusedBefore := e.recorder.Progress().RefusedConnections
		endOutage := e.supervisor.Proxies.StartOutage(p.step.Server)
		e.resolve(p, proxy.Discard)
		end = func() {
			endOutage()
			e.recordEvidence("", "%s came back; connections refused meanwhile: %d", p.step.Server, e.recorder.Progress().RefusedConnections-refusedBefore)
			e.recorder.RecordError()
		}
	})
	return end
}

func (e *Executor) WaitForRetries(b inject.Breakpoint) {
	e.withPausedStep(b, func(p *pausedStep) {
		p.instance.Unsupervised = true // it could not start again before the store is back
		elapsed := e.startStopwatch()
		e.waitUntil("the consumer to retry", func() bool {
			progress := e.recorder.Progress()
			gaveUp := p.instance.HasExited() || progress.IsSettled() && e.waits.Profile.AcksLast
			retried := e.recorder.DeliveryCount(e.currentNumber()) > outageRedeliveries || progress.RefusedConnections > outageRefusals
			return gaveUp || retried || elapsed() > e.waits.GracePeriod()
		})
		p.instance.Unsupervised = false
	})
}

func (e *Executor) Stall(b inject.Breakpoint) {
	e.withPausedStep(b, func(p *pausedStep) {
		e.monitor.openGate(p.step.Instance)
		idleAtStart, elapsed := e.clock.TotalIdle, e.startStopwatch()
		limit := max(e.waits.IdleTimeout(), e.waits.Profile.SlowestBatch)
		e.waitUntil("later messages and commit timers to run", func() bool {
			return e.recorder.Progress().IsSettled() && e.isQuiescent() || e.clock.TotalIdle-idleAtStart >= limit || elapsed() > 2*limit
		})
		// A step that overtook the paused write has changed the order, which alone is not a violation.
		e.outcome.reordered = slices.ContainsFunc(e.recorder.StepsSince(0), func(step history.Entry) bool {
			return step.ID != p.step.ID && step.At.After(p.step.At) && !step.IsAck()
		})
	})
}
