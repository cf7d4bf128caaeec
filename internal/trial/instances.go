package trial

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/samber/lo"

	"github.com/mqdup/mqdup/inject"
	"github.com/mqdup/mqdup/internal/completion"
	"github.com/mqdup/mqdup/internal/history"
	"github.com/mqdup/mqdup/internal/supervisor"
)

// withInstance calls operation unless the trial has ended.
func (e *Executor) withInstance(i inject.Instance, operation func(*supervisor.Instance)) {
	if e.err == nil {
		operation(e.instances[i])
	}
}

// addInstance starts a new instance and calls wait with it.
func (e *Executor) addInstance(standby bool, wait func(*supervisor.Instance)) inject.Instance {
	index := len(e.instances)
	instance := supervisor.NewInstance(index)
	if e.err == nil {
		e.startProcess(instance, standby)
	}
	if e.err == nil {
		e.instances = append(e.instances, instance)
		wait(instance)
	}
	return inject.Instance(index)
}

func (e *Executor) StartInstance() inject.Instance {
	return e.addInstance(false, func(instance *supervisor.Instance) {
		elapsed := e.startStopwatch()
		e.waitUntil("the consumer to subscribe", func() bool {
			wasReady := e.getState(instance).WasReady
			if !wasReady && instance.Restarts == 0 && elapsed() > e.waits.StuckTimeout() {
				e.fail(supervisor.StartError{Err: fmt.Errorf("the consumer subscribes, but not to %s; check the names in the scenario, "+
					"and list under `stores` any other queue that the messages reach%s",
					strings.Join(e.config.Rules.Inputs, " and "), instance.FormatOutputTail())})
			}
			// An instance that keeps crashing on a message is left to the wait for that message.
			return wasReady || instance.Restarts >= completion.CrashLoopRestarts
		})
	})
}

// StartReplacement implements inject.Injector. The replacement has a new instance id.
func (e *Executor) StartReplacement(inject.Instance) { e.StartInstance() }

func (e *Executor) StartStandby() inject.Instance {
	e.fail(e.config.SingleInstanceErr)
	return e.addInstance(true, func(instance *supervisor.Instance) {
		e.waitUntil("a second instance to send its subscribe request", func() bool { return e.getState(instance).SubscribeRequested })
	})
}

func (e *Executor) AllowSubscribe(i inject.Instance) {
	e.withInstance(i, func(instance *supervisor.Instance) {
		e.monitor.openGate(instance.Name)
		e.waitUntilSubscribed(instance)
	})
}

func (e *Executor) waitUntilSubscribed(instance *supervisor.Instance) {
	e.waitUntil("instance "+instance.Letter+" to subscribe", func() bool { return e.getState(instance).Subscribed })
}

func (e *Executor) StopInstance(i inject.Instance) {
	e.withInstance(i, func(instance *supervisor.Instance) {
		instance.Unsupervised = true
		e.stopProcess(instance)
	})
}

func (e *Executor) stopAllInstances() {
	for i := range e.instances {
		e.StopInstance(inject.Instance(i))
	}
}

func (e *Executor) WaitForExit(i inject.Instance) {
	e.withInstance(i, func(instance *supervisor.Instance) {
		elapsed := e.startStopwatch()
		e.waitUntil("the instance to exit", func() bool { return instance.HasExited() || elapsed() > e.waits.GracePeriod() })
		if instance.HasExited() {
			e.recordEvidence(instance.Name, "ended (%s)", instance.ExitStatus())
		} else {
			e.recordEvidence(instance.Name, "was still running after the grace period, and was killed")
		}
		e.stopProcess(instance)
	})
}

func (e *Executor) BlockBrokerTraffic(i inject.Instance) { e.withInstance(i, e.supervisor.Block) }

func (e *Executor) UnblockBrokerTraffic(i inject.Instance) {
	e.withInstance(i, (*supervisor.Instance).Unblock)
}

// UnblockWithoutAck implements inject.Injector. Some clients rejoin the group and continue without fetching the message
// again, which would leave nothing tested; such an instance is restarted before it can commit.
func (e *Executor) UnblockWithoutAck(i inject.Instance) {
	if !e.waits.Semantics.HasSessions {
		e.UnblockBrokerTraffic(i)
		return
	}
	e.withInstance(i, func(instance *supervisor.Instance) {
		process, duplicates := instance.Process, e.countDuplicates()
		e.monitor.setGate(process.Name, gate{withholdAcks: true, evicted: e.getState(instance).Joined})
		defer e.monitor.openGate(process.Name)
		instance.Unblock()
		var skipsMessage bool
		e.waitUntil("the message to be redelivered", func() bool {
			if process.Stopped || e.countDuplicates() > duplicates || e.recorder.Progress().IsSettled() {
				return true
			}
			hasPausedAck := len(e.monitor.getGate(process.Name).paused) > 0
			skipsMessage = e.isQuiescent() && (hasPausedAck || e.getState(instance).Ready && e.countBacklog() == 0)
			return skipsMessage || e.idleTime() >= e.waits.IdleTimeout()
		})
		if skipsMessage {
			e.recordEvidence(instance.Name, "continued without fetching the message again, and was restarted before it could commit")
			e.restart(instance)
		}
	})
}

func (e *Executor) WaitUntilReady(i inject.Instance) {
	e.withInstance(i, func(instance *supervisor.Instance) {
		elapsed := e.startStopwatch()
		e.waitUntil("instance "+instance.Letter+" to subscribe", func() bool {
			state := e.getState(instance)
			if !state.Ready && elapsed() > e.waits.StuckTimeout() && (state.WasReady || instance.Restarts > 0) {
				e.failStuck("instance "+instance.Letter, "able to consume", "it never subscribed again")
			}
			return state.Ready
		})
	})
}

func (e *Executor) WaitUntilJoined(i inject.Instance) {
	e.withInstance(i, func(instance *supervisor.Instance) {
		e.waitUntil("the second instance to join the group", func() bool { return e.getState(instance).Joined })
		e.recordFault(instance.Name, "joined the group while a commit was in flight")
	})
}

// WaitForTakeover implements inject.Injector. The standby takes over.
func (e *Executor) WaitForTakeover(inject.Breakpoint) {
	standby := inject.Instance(slices.IndexFunc(e.instances, func(instance *supervisor.Instance) bool {
		return e.monitor.getGate(instance.Name).standby
	}))
	e.AllowSubscribe(standby)
	e.withInstance(standby, e.waitForDelivery)
	e.WaitForHandler(standby)
}

// waitForDelivery waits until the instance has the current message, or has shown that it does not need it.
func (e *Executor) waitForDelivery(instance *supervisor.Instance) {
	if !e.waits.Profile.AcksLast && e.recorder.Progress().IsSettled() {
		e.recordEvidence(instance.Name, "ran concurrently; the message was already acknowledged")
		return
	}
	var blocked bool
	e.waitUntil("the second instance to receive the message", func() bool {
		skipped := e.waits.Semantics.SkipsWithoutAck && e.getState(instance).Ready && e.isQuiescent() && e.countBacklog() == 0
		blocked = e.clock.SinceActivity >= completion.MinTick && e.isBlockedIn(history.Broker)
		return skipped || blocked || e.supervisor.CountDeliveries(instance) > 0
	})
	if blocked {
		e.recordEvidence(instance.Name, "took over, and waits for an open transaction to end")
	} else if e.supervisor.CountDeliveries(instance) == 0 {
		e.recordEvidence(instance.Name, "took over at an offset past the message")
	}
}

func (e *Executor) WaitForHandler(i inject.Instance) {
	e.withInstance(i, func(instance *supervisor.Instance) {
		process, elapsed := instance.Process, e.startStopwatch()
		e.recorder.ResetLoops()
		e.waitUntil("instance "+instance.Letter+" to finish its message", func() bool {
			o := e.observe()
			o.InFlight, o.Elapsed = e.countInFlight(process.Name), elapsed()
			o.Working = e.getState(instance).Working
			action := completion.DecideHandler(e.waits, o)
			return process.Stopped || action == completion.Done || action == completion.QueryLocks && e.isBlockedInStore()
		})
	})
}

// The intervals between checks for connections that bypass the proxies. The first baseline run has the short one,
// because it is the first to take each path of the handler.
const (
	firstRunConnectionCheck = 10 * time.Millisecond
	trialConnectionCheck    = 500 * time.Millisecond
)

// supervise does the work that continues during every wait, and reports whether the trial continues.
func (e *Executor) supervise() bool {
	progress := e.recorder.Progress()
	if !e.fail(progress.DecodeErr) {
		return false
	}
	tick := completion.Tick{
		Now: time.Now(), LastActivity: progress.LastActivity, LoadFactor: e.config.Servers.LoadFactor(), IsBusy: e.supervisor.IsBusy,
		Starting: slices.ContainsFunc(e.instances, func(instance *supervisor.Instance) bool {
			return !instance.Stopped && !e.getState(instance).SubscribeRequested && instance.Restarts < completion.CrashLoopRestarts
		}),
	}
	e.clock.Advance(tick)
	e.fail(e.config.Servers.CheckAlive())
	interval := lo.Ternary(len(e.config.Profile.Batches) == 0, firstRunConnectionCheck, trialConnectionCheck)
	if time.Since(e.lastConnectionCheck) >= interval {
		e.fail(e.supervisor.CheckConnections())
		e.lastConnectionCheck = time.Now()
	}
	for _, instance := range e.instances {
		if e.err == nil && !instance.Unsupervised {
			e.applyRestartPolicy(instance, tick)
		}
	}
	return e.err == nil
}

func (e *Executor) applyRestartPolicy(instance *supervisor.Instance, tick completion.Tick) {
	status := e.supervisor.Status(instance)
	status.FaultInjected, status.IdleTime = e.faultInjected, e.idleTime()
	status.StartupIdle, status.StartupElapsed = tick.Scale(e.clock.TotalIdle-instance.IdleAtStart), tick.Scale(time.Since(instance.StartedAt))
	// A refused connection is the likelier cause of an exit, so it is reported first.
	if status.Exited && !status.Stopped && !e.fail(e.supervisor.CheckConnections()) {
		return
	}
	switch supervisor.Decide(e.waits, status) {
	case supervisor.None:
	case supervisor.StartNext:
		e.startProcess(instance, e.monitor.getGate(instance.Name).standby)
	case supervisor.RestartExited:
		e.recordNote(instance.Name, "ended (%s), and was restarted", instance.ExitStatus())
		e.restart(instance)
	case supervisor.RestartUnsubscribed:
		e.recordNote(instance.Name, "did not subscribe again, and was restarted")
		e.config.Warn("The consumer neither subscribes again nor exits after it loses the broker, so mqdup restarted it. " +
			"In production it would stop consuming: reconnect, or exit and let a supervisor restart it.")
		e.restart(instance)
	case supervisor.FailExited:
		err := fmt.Errorf("the consumer ended (%s) before it had a message%s", instance.ExitStatus(), instance.FormatOutputTail())
		if e.monitor.getGate(instance.Name).standby {
			err = NewSingleInstanceError(err)
		}
		e.fail(supervisor.StartError{Err: err})
	case supervisor.FailStartTimeout:
		problem := "connected to the broker but never subscribed"
		if status.BrokerConnections == 0 {
			problem = "never connected to the broker; check that it reads the address that consumer.env gives it"
		}
		e.fail(supervisor.StartError{Err: fmt.Errorf("the consumer %s (a slower start needs a longer `timeout`)%s", problem, instance.FormatOutputTail())})
	}
}

// NewSingleInstanceError explains why trials with two instances cannot run.
func NewSingleInstanceError(cause error) error {
	return errors.Join(errors.New("two instances cannot run at once; if the consumer listens on a port, give it ${instance.port}"), cause)
}

func (e *Executor) startProcess(instance *supervisor.Instance, standby bool) {
	start := time.Now()
	e.fail(e.lease.CPU.Acquire(e.ctx))
	e.clock.Exclude(time.Since(start))
	if standby {
		e.monitor.setGate(instance.NextName(), gate{standby: true})
	}
	if e.callServer("starting instance "+instance.NextName(), func(ctx context.Context) error { return e.supervisor.Start(ctx, instance) }) {
		instance.IdleAtStart = e.clock.TotalIdle
		go func(exited <-chan struct{}) {
			<-exited
			e.monitor.signal()
		}(instance.Done())
	}
}

func (e *Executor) stopProcess(instance *supervisor.Instance) {
	if !instance.Stopped {
		e.fail(e.supervisor.CheckConnections()) // its connections cannot be listed once it is dead
		e.callServer("stopping instance "+instance.Name, func(ctx context.Context) error { return e.supervisor.Stop(ctx, instance) })
	}
}

func (e *Executor) restart(instance *supervisor.Instance) {
	e.stopProcess(instance)
	instance.ScheduleRestart(supervisor.ComputeBackoff(instance.Restarts))
}

// CountRestarts counts the restarts of all instances.
func (e *Executor) CountRestarts() int {
	return lo.SumBy(e.instances, func(instance *supervisor.Instance) int { return instance.Restarts })
}
