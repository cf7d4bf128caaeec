package trial

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/samber/lo"

	"github.com/mqdup/mqdup/internal/completion"
	"github.com/mqdup/mqdup/internal/environment"
	"github.com/mqdup/mqdup/internal/history"
	"github.com/mqdup/mqdup/internal/stores"
	"github.com/mqdup/mqdup/internal/supervisor"
)

// waitUntil supervises the instances until isDone returns true or the trial ends. The description completes
// "timed out waiting for". In an Injection it yields to the load's own wait instead, for at most the grace period.
func (e *Executor) waitUntil(description string, isDone func() bool) {
	if injection := e.injections.current; injection != nil {
		injection.waitFor(e.waits.GracePeriod(), isDone)
		return
	}
	timer := time.NewTimer(completion.MaxTick)
	defer timer.Stop()
	for e.supervise() && !isDone() && e.err == nil {
		if e.clock.Elapsed > e.budget {
			e.fail(fmt.Errorf("timed out waiting for %s; if the consumer is that slow, raise `timeout`", description))
			return
		}
		if e.clock.Idle >= 2*completion.MinTick {
			e.lease.CPU.Release()
		}
		timer.Reset(e.clock.Interval())
		select {
		case <-e.monitor.wake:
		case <-timer.C:
		case <-e.ctx.Done():
			e.fail(context.Cause(e.ctx))
		}
	}
}

// startStopwatch returns a function that returns the trial's elapsed time since this call.
func (e *Executor) startStopwatch() func() time.Duration {
	start := e.clock.Elapsed
	return func() time.Duration { return e.clock.Elapsed - start }
}

func (e *Executor) idleTime() time.Duration { return e.clock.IdleTime(e.waits.IdleTimeout()) }

func (e *Executor) isQuiescent() bool { return e.idleTime() >= e.waits.Profile.QuiescenceWindow }

// waitForIdle waits until the instances have been idle for the duration in total, or until isDone, if not nil,
// returns true. The wait does not count against the trial's budget.
func (e *Executor) waitForIdle(duration time.Duration, isDone func() bool) {
	idleAtStart, elapsed, budget := e.clock.TotalIdle, e.startStopwatch(), e.budget
	e.budget = unlimited
	e.waitUntil("the consumer to be idle", func() bool {
		return isDone != nil && isDone() || e.clock.TotalIdle-idleAtStart >= duration || elapsed() >= 2*duration
	})
	e.budget = budget
	e.extendBudget(elapsed())
}

func (e *Executor) extendBudget(by time.Duration) { e.budget += min(by, unlimited-e.budget) }

func (e *Executor) hasStepSince(index int) bool { return len(e.recorder.StepsSince(index)) > 0 }

// observe returns the input of the completion decisions.
func (e *Executor) observe() completion.Observation {
	return completion.Observation{
		Progress: e.recorder.Progress(), Now: time.Now(),
		Elapsed: e.clock.Elapsed, IdleTime: e.idleTime(), SinceActivity: e.clock.SinceActivity,
		InstanceCount: len(e.instances), Restarts: e.CountRestarts(), FaultInjected: e.faultInjected, BatchDisturbed: e.batchDisturbed,
	}
}

// countInFlight counts the steps of one process that wait for a reply.
func (e *Executor) countInFlight(process string) int {
	return lo.CountBy(e.recorder.InFlight(), func(step history.Entry) bool { return !step.Polled && step.Instance == process })
}

// countBacklog counts the messages that the broker has yet to deliver.
func (e *Executor) countBacklog() (count int) {
	e.callServer("querying the broker's backlog", func(ctx context.Context) (err error) {
		count, err = e.sandbox.Broker.CountWaiting(ctx)
		return err
	})
	return count
}

// isBlockedIn reports whether a session of the named server waits for a lock or an open transaction.
func (e *Executor) isBlockedIn(server string) (blocked bool) {
	if inspector, ok := e.sandbox.Targets()[server].(stores.LockInspector); ok {
		e.callServer("querying the locks of "+server, func(ctx context.Context) (err error) {
			blocked, err = inspector.IsBlocked(ctx)
			return err
		})
	}
	return blocked
}

func (e *Executor) isBlockedInStore() bool {
	return slices.ContainsFunc(e.sandbox.Stores, func(store environment.NamedStore) bool { return e.isBlockedIn(store.Name) })
}

func (e *Executor) getState(instance *supervisor.Instance) history.InstanceState {
	return e.recorder.Instance(instance.Name)
}

// maxNamedMessages limits the messages that a finding names.
const maxNamedMessages = 5

// waitForCompletion waits until the consumer has handled all that was published, to the given level, or is stuck.
func (e *Executor) waitForCompletion(level completion.Level) { e.runDetector(level, e.observe) }

// runDetector carries out the actions of a completion.Detector until it ends the wait.
func (e *Executor) runDetector(level completion.Level, observe func() completion.Observation) {
	for _, instance := range e.instances {
		if !instance.IsBlocked() {
			e.supervisor.Proxies.CloseDetached(instance.Name)
		}
	}
	e.recorder.ResetLoops()
	detector := completion.NewDetector(e.waits, level, e.observe())
	e.waitUntil("the consumer to finish", func() bool {
		for o := observe(); e.err == nil; {
			switch detector.Decide(o) {
			case completion.QueryBacklog:
				o.Backlog = new(e.countBacklog())
				continue
			case completion.ExpireLeases:
				if e.expireLeases(detector.MinLeaseAccesses()) {
					detector.LeasesExpired()
					e.recorder.ResetLoops()
				}
				continue
			case completion.EvictSessions:
				if o.Ready && !e.isBlockedIn(history.Broker) {
					continue
				}
				e.evictSessions()
				detector.SessionsEvicted()
				return false
			case completion.Wait:
				return false
			case completion.AbandonUnacked:
				e.abandonUnacked(o)
			case completion.StillBusy:
				e.inconclusiveErr = e.newStillBusyError(detector.Stalled())
			case completion.Stuck:
				e.reportStuck(o, detector.Stalled().Round(time.Second))
			}
			break
		}
		return true
	})
}

// evictSessions does at once what the broker's session and transaction timeouts would do within a minute.
func (e *Executor) evictSessions() {
	for _, instance := range e.instances {
		if !instance.Stopped {
			e.evict(instance, true)
		}
	}
	e.extendBudget(e.waits.IdleTimeout())
	e.recordNote("", "the consumer's sessions and transactions were timed out early, to save waiting for them")
}

func (e *Executor) evict(instance *supervisor.Instance, dead bool) {
	e.recorder.MarkNotReady(instance.Name, false)
	e.callServer("injecting a session timeout", func(ctx context.Context) error { return e.sandbox.Evict(ctx, instance.Name, dead) })
}

func (e *Executor) abandonUnacked(o completion.Observation) {
	e.outcome.skippedCommit = e.outcome.skippedCommit || e.waits.Semantics.SkipsWithoutAck
	if e.waits.Profile.Acks && !o.BatchDisturbed && o.HeldCount > 0 && !o.HasAppliedSteps {
		e.outcome.unhandledMessage = e.getMessageName(e.currentNumber())
	}
	e.recorder.AbandonUnacked()
}

func (e *Executor) reportStuck(o completion.Observation, waited time.Duration) {
	numbers := e.recorder.ListHeld("")
	if len(numbers) == 0 && e.config.Load == nil {
		numbers = []int{e.currentNumber()}
	} else if len(numbers) == 0 {
		numbers = e.recorder.ListUnacked()
	}
	e.outcome.stuckMessages = numbers[:min(len(numbers), maxNamedMessages)]
	names := lo.Map(e.outcome.stuckMessages, func(number, _ int) string { return e.getMessageName(number) })
	subject, actual := strings.Join(names, ", "), fmt.Sprintf("not settled after %v", waited)
	switch {
	case len(numbers) == 0:
		subject = fmt.Sprintf("%d messages in the broker", *o.Backlog)
	case e.recorder.DeliveryCount(numbers[0]) > 2 && (o.Looping || e.config.Load != nil):
		actual = fmt.Sprintf("delivered %d times in %v, and never settled", e.recorder.DeliveryCount(numbers[0]), waited)
	case o.Looping:
		actual = fmt.Sprintf("the handler repeated its steps for %v", waited)
	}
	e.failStuck(subject, "settled", actual)
}

func (e *Executor) newStillBusyError(waited time.Duration) error {
	lastStep := ""
	if steps := e.recorder.StepsSince(0); len(steps) > 0 {
		lastStep = " (`" + steps[len(steps)-1].Text + "`)"
	}
	return fmt.Errorf("the consumer was still making requests %v after its messages were settled%s; "+
		"if that is a background job, disable it or lower its frequency", waited.Round(time.Second), lastStep)
}
