package trial

import (
	"github.com/samber/lo"

	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/mqdup/mqdup/internal/completion"
	"github.com/mqdup/mqdup/internal/history"
	"github.com/mqdup/mqdup/internal/profile"
	"github.com/mqdup/mqdup/verify"
	"github.com/mqdup/mqdup/verify/snapshot"
)

// ErrLateRequest is a request that the profiling mode rules out.
var ErrLateRequest = errors.New("the consumer made a request after its handler was considered complete")

// LateEffectError is an effect that came after a longer idle time than the scenario's `timeout` allows for.
type LateEffectError struct{ error }

// LearnProfile makes the first baseline run, and returns the consumer's profile and the stores' states.
// It calls onSlow, from another goroutine, if the messages take long.
func (e *Executor) LearnProfile(mode completion.ProfilingMode, onSlow func()) (_ profile.Profile, run verify.BaselineRun) {
	p, start := &e.waits.Profile, time.Now()
	e.StartInstance()
	p.StartupDuration = time.Since(start)
	defer time.AfterFunc(profile.TimerAckDelay, onSlow).Stop()
	if mode > completion.AckEndsHandler {
		e.learnBackground()
	}
	run.Before = e.TakeSnapshot()
	for remaining := len(e.config.Messages); remaining > 0 && e.err == nil; {
		size := 1
		// One message at a time would take too long with a consumer that flushes on a timer.
		if delay := lo.LastOrEmpty(p.Batches).FirstStepDelay; delay > time.Second && delay*time.Duration(remaining) > e.waits.Timeout {
			size = remaining
		}
		batch := e.learnBatch(mode, len(e.config.Messages)-remaining, size)
		remaining -= len(batch.Messages)
		*p = p.WithBatch(batch, remaining)
		run.After = append(run.After, e.takeCheckpoint(len(p.Batches)-1))
	}
	p.DeadLetters, p.DeliveryCounts = e.findDeadLetters(), map[int]int{}
	for number := 1; number <= e.highestNumber; number++ {
		p.DeliveryCounts[number] = e.recorder.DeliveryCount(number)
	}
	e.config.Paths.add(e.recorder.CurrentPaths()) // ObserveLateWork confirms that they end here
	e.config.Warn(e.recorder.Warnings()...)
	return *p, run
}

func (e *Executor) takeCheckpoint(batchIndex int) *snapshot.Snapshot {
	if !e.waits.Profile.Batches[batchIndex].IsCheckpoint {
		return nil
	}
	return e.TakeSnapshot()
}

// learnBackground observes an instance that has no message.
func (e *Executor) learnBackground() {
	idle := profile.IdlePeriod{Start: time.Now()}
	earlierCount := len(e.recorder.StepsSince(0))
	e.waitForIdle(e.waits.IdleTimeout(), nil)
	steps := e.recorder.StepsSince(0)
	idle.End, idle.EarlierSteps, idle.Steps, idle.InFlight = time.Now(), steps[:earlierCount], steps[earlierCount:], e.recorder.InFlight()
	e.waits.Profile = e.waits.Profile.WithBackground(idle)
	e.recorder.SetBackground(e.waits.Profile.Background)
}

// learnBatch publishes size messages after the first offset ones, or all the rest if the consumer waits for more.
func (e *Executor) learnBatch(mode completion.ProfilingMode, offset, size int) profile.Batch {
	p, messages := &e.waits.Profile, e.config.Messages[offset:]
	if e.hasLateRequest() && len(p.Batches) > 0 && mode < completion.IdleEndsHandler {
		e.fail(ErrLateRequest)
	}
	start, entryCount := e.learnedEntries, -1
	batch := profile.Batch{Messages: messages[:0], FirstNumber: offset + 1}
	var elapsed func() time.Duration
	publishUpTo := func(size int) {
		publishedCount := len(batch.Messages)
		batch.Messages = messages[:size]
		e.PublishMessages(batch.Numbers()[publishedCount:]...)
		elapsed, e.budget = e.startStopwatch(), e.clock.Elapsed+2*e.waits.Timeout
	}
	publishUpTo(size)
	e.waitUntil("the consumer to finish "+messages[0].Name, func() bool {
		o := completion.BaselineObservation{Observation: e.observe(), Mode: mode, HasRemaining: len(batch.Messages) < len(messages)}
		if o.InFlight == 0 && o.EntryCount != entryCount {
			entries := e.recorder.EntriesSince(start)
			if updated, changed := p.WithReadOnlyPolls(entries); changed {
				*p = updated
				e.recorder.SetBackground(p.Background)
			}
			batch, entryCount = p.ReadBatch(batch.FirstNumber, batch.Messages, entries), o.EntryCount
		}
		o.Batch, o.Elapsed, o.DeliveryCount = batch, elapsed(), e.recorder.DeliveryCount(batch.FirstNumber)
		action := completion.DecideBaseline(e.waits, o)
		if action == completion.QueryBacklog {
			o.Backlog = new(e.countBacklog())
			action = completion.DecideBaseline(e.waits, o)
		}
		switch action {
		case completion.LateRequest:
			e.fail(ErrLateRequest)
		case completion.PublishRemaining:
			publishUpTo(len(messages))
		case completion.StillBusy:
			e.fail(e.newStillBusyError(o.Elapsed))
		case completion.Stuck:
			e.failStuck(messages[0].Name, "settled", "not settled after "+o.Elapsed.Round(time.Second).String())
		}
		return action == completion.Done
	})
	entries := e.recorder.EntriesSince(start)
	batch, e.learnedEntries = p.ReadBatch(batch.FirstNumber, batch.Messages, entries), start+len(entries)
	if mode == completion.AckEndsHandler && (batch.Acks && !batch.EndsInAck || len(batch.StepCounts) == 0 && len(p.Batches) == 0) {
		e.fail(ErrLateRequest)
	}
	return batch
}

// hasLateRequest reports whether a step, other than a timer's ack, has come since the last batch was considered complete.
// It continues exactly where that batch ended, because a step can follow the ack within microseconds.
func (e *Executor) hasLateRequest() bool {
	entries := e.recorder.EntriesSince(e.learnedEntries)
	e.learnedEntries += len(entries)
	return slices.ContainsFunc(entries, func(entry history.Entry) bool { return entry.IsStep() && (!entry.IsAck() || !e.waits.Profile.Acks) })
}

// ObserveLateWork keeps the first baseline run's instance under observation while the trials run. For minDuration,
// any step is an ErrLateRequest. After that, until trialsDone ends or the pool needs the sandbox, a change to
// finalState is a LateEffectError: a slow timer shows here first, since this instance is the oldest.
func (e *Executor) ObserveLateWork(trialsDone context.Context, minDuration time.Duration, finalState *snapshot.Snapshot) {
	defer context.AfterFunc(trialsDone, e.monitor.signal)()
	if minDuration > 0 {
		e.lease.CPU.Release()
		e.waitForIdle(minDuration, func() bool { return e.hasLateRequest() && !e.fail(ErrLateRequest) })
	}
	start, startedAt := e.recorder.Progress().EntryCount, e.instances[0].StartedAt
	e.budget = unlimited
	e.waitUntil("the trials to end", func() bool {
		entries := e.recorder.EntriesSince(start)
		if i := slices.IndexFunc(entries, history.Entry.IsDurableChange); i >= 0 {
			start += len(entries)
			if state := e.TakeSnapshot(); state != nil && verify.HasEffect(e.config.Rules, finalState, state) {
				delay := entries[i].At.Sub(startedAt).Round(time.Second)
				e.fail(LateEffectError{fmt.Errorf("the consumer changed %s %v after it started, when it had seemed to be done (`%s`); "+
					"set `timeout: %v` to have that work tested", entries[i].Store, delay, entries[i].Text, 7*max(delay, time.Second))})
			}
		}
		return trialsDone.Err() != nil || !e.config.Pool.CanSpareOne()
	})
}

// RepeatBaseline makes a baseline run with the profile's batches in the given order, and returns the stores' states and
// the batches as they were handled this time.
func (e *Executor) RepeatBaseline(order []int) (run verify.BaselineRun, batches []profile.Batch) {
	p := e.waits.Profile
	e.StartInstance()
	e.waitForStartupWrites()
	if delay := p.SecondRunDelay(); delay > 0 {
		e.waitForIdle(min(delay, e.waits.IdleTimeout()), nil)
	}
	run.Before = e.TakeSnapshot()
	for position, index := range order {
		e.PublishMessages(e.beginBatch(index)...)
		e.waitForCompletion(lo.Ternary(position == len(order)-1, completion.Idle, completion.StepsDone))
		batch := p.Batches[index]
		batches = append(batches, p.ReadBatch(batch.FirstNumber, batch.Messages, e.recorder.EntriesSince(e.batchStarts[index])))
		run.After = append(run.After, e.takeCheckpoint(position))
	}
	return run, batches
}

// waitForStartupWrites waits until a new instance has done what the first did before it had a message.
// Otherwise those requests would be taken for steps, and their writes for effects.
func (e *Executor) waitForStartupWrites() {
	p := e.waits.Profile
	if len(p.StartupWrites) > 0 {
		e.waitForIdle(e.waits.IdleTimeout()+profile.Margin, func() bool { return e.recorder.HasCompleted(p.StartupWrites) })
		e.waitForIdle(profile.Margin, nil) // for their commit
	}
	if len(p.Background) > 0 || !p.AcksLast {
		e.waitUntil("the consumer to finish starting", func() bool { return e.idleTime() >= profile.Margin })
	}
}

// ResetStores stops the instances, resets the sandbox and returns its state, or nil if the trial has ended.
func (e *Executor) ResetStores() *snapshot.Snapshot {
	e.stopAllInstances()
	e.callServer("removing the baseline run's effects", e.sandbox.Reset)
	return e.TakeSnapshot()
}
