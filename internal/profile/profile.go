// Package profile learns a consumer's steps, timing, background requests and message classes from the history of
// its baseline runs. It does no I/O and reads no clock.
package profile

import (
	"maps"
	"slices"
	"time"

	"github.com/samber/lo"

	"github.com/mqdup/mqdup/inject"
	"github.com/mqdup/mqdup/internal/history"
)

const (
	// Margin is added to every idle time that is taken to mean that the handler is done.
	Margin = 250 * time.Millisecond
	// immediateAckDelay is the longest time from a handler's last step to an ack that the handler itself is taken to send.
	immediateAckDelay = 100 * time.Millisecond
	// TimerAckDelay is the shortest such time at which a trial continues without waiting for the ack.
	TimerAckDelay = time.Second
	// MaxCheckpoints is the number of batches after each of which the stores are read. After later ones they are
	// read only where a trial needs it.
	MaxCheckpoints = 16
)

// Profile is the consumer's behavior in the baseline runs. It is immutable: methods return changed copies.
type Profile struct {
	Batches []Batch
	// Background holds the statements that the consumer makes with no message, and whether they return data then.
	// It is nil if no idle instance was observed.
	Background map[inject.Statement]bool
	PollPeriod time.Duration
	// StartupWrites are the writes that an instance makes after it has subscribed, with no message.
	StartupWrites []inject.Statement
	// MaxRepeats is the most times that one batch makes each statement.
	MaxRepeats map[inject.Statement]int
	// DeliveryCounts, by message number, and DeadLetters are those of the first baseline run.
	DeliveryCounts map[int]int
	DeadLetters    []DeadLetter

	Acks bool
	// AckCommitsWork is set if the handler publishes in the transaction that its ack commits.
	AckCommitsWork bool
	// AcksLast is set if the ack is the handler's last request and follows its work immediately.
	AcksLast bool
	// QuiescenceWindow is an idle time longer than any within the handling of a message.
	QuiescenceWindow                                  time.Duration
	AckDelay, SlowestBatch, Duration, StartupDuration time.Duration
}

// DeadLetter is one of the scenario's messages in a queue or topic that nothing consumes.
type DeadLetter struct {
	Source string
	Number int
}

// CanDeferAck reports whether the work is complete and visible long before the ack, if there is one.
func (p Profile) CanDeferAck() bool {
	return !p.Acks || p.AckDelay >= TimerAckDelay && !p.AckCommitsWork
}

// FindSimilar returns an earlier batch that made the same statements as often.
func (p Profile) FindSimilar(batch Batch) (Batch, bool) {
	return lo.Find(p.Batches, func(earlier Batch) bool {
		return len(batch.StepCounts) > 0 && maps.Equal(earlier.StepCounts, batch.StepCounts)
	})
}

// WithBatch returns the profile with the next batch of the first baseline run, which remainingCount messages follow.
func (p Profile) WithBatch(batch Batch, remainingCount int) Profile {
	if earlier, ok := p.FindSimilar(batch); ok && !batch.Acks && earlier.Acks {
		// The run did not wait for this batch's commit timer, so its ack is copied from the earlier batch.
		acks := slices.DeleteFunc(slices.Clone(earlier.Steps), func(step inject.Step) bool { return !step.IsAck() })
		batch.Steps = slices.Concat(batch.Steps, acks)
	}
	batch.classKey = batch.computeClassKey()
	isNewClass := !slices.ContainsFunc(p.Batches, func(earlier Batch) bool { return earlier.classKey == batch.classKey })
	batch.IsCheckpoint = len(p.Batches) < MaxCheckpoints || remainingCount <= 1 || isNewClass

	maxRepeats := maps.Clone(batch.StepCounts)
	for _, step := range batch.Steps {
		if step.IsAck() {
			maxRepeats[step.Statement] = max(maxRepeats[step.Statement], len(batch.Messages))
		}
	}
	for statement, count := range p.MaxRepeats {
		maxRepeats[statement] = max(maxRepeats[statement], count)
	}
	p.AcksLast = p.AcksLast || len(p.Batches) == 0
	p.Batches, p.MaxRepeats = append(slices.Clip(p.Batches), batch), maxRepeats
	p.Duration += batch.Duration
	return p.withTiming(batch)
}

// withTiming returns the profile with its waits extended to cover a batch.
func (p Profile) withTiming(batch Batch) Profile {
	polls := slices.ContainsFunc(batch.Steps, func(s inject.Step) bool { return s.Polled })
	publishesInTransaction := slices.ContainsFunc(batch.Steps, func(s inject.Step) bool { return s.Publishes && s.Mutates() && !s.Durable })
	p.Acks = p.Acks || batch.Acks
	p.AckCommitsWork = p.AckCommitsWork || publishesInTransaction
	p.AcksLast = p.AcksLast && batch.EndsInAck && batch.AckDelay < immediateAckDelay && !polls
	p.AckDelay, p.SlowestBatch = max(p.AckDelay, batch.AckDelay), max(p.SlowestBatch, batch.Duration)
	p.QuiescenceWindow = max(p.QuiescenceWindow, batch.MaxGap*3/2+Margin)
	if !p.AcksLast {
		p.QuiescenceWindow = max(p.QuiescenceWindow, p.PollPeriod*3/2+Margin)
	}
	return p
}

// Intersect returns the profile with only the steps that the second baseline run made too, and the steps that only
// one of the runs made.
func (p Profile) Intersect(second []Batch) (_ Profile, unstable []inject.Step) {
	isMissingFrom := func(other Batch, step inject.Step) bool {
		return !step.IsAck() && step.Occurrence > other.StepCounts[step.Statement]
	}
	p.Batches = slices.Clone(p.Batches)
	for i, repeated := range second {
		p = p.withTiming(repeated)
		first, common := p.Batches[i], &p.Batches[i]
		common.Steps, common.StepCounts = nil, map[inject.Statement]int{}
		for _, step := range first.Steps {
			if isMissingFrom(repeated, step) {
				unstable = append(unstable, step)
				continue
			}
			// An ack that preceded a step in only one run came from a commit timer.
			for _, other := range repeated.Steps {
				if other.Statement == step.Statement && other.Occurrence == step.Occurrence {
					step.AfterAck = step.AfterAck && other.AfterAck
				}
			}
			common.Steps = append(common.Steps, step)
		}
		for _, step := range repeated.Steps {
			if isMissingFrom(first, step) {
				unstable = append(unstable, step)
			}
		}
		for statement, count := range first.StepCounts {
			common.StepCounts[statement] = min(count, repeated.StepCounts[statement])
		}
		common.classKey = common.computeClassKey()
	}
	return p, unstable
}

// Order returns the indexes of the batches in publish order.
func (p Profile) Order() []int { return lo.Range(len(p.Batches)) }

// readOnlyPollCount is how often a poll must return data, with no write after it, to be taken for a gauge.
const readOnlyPollCount = 3

// IdlePeriod is the history of an instance that had no message between Start and End.
type IdlePeriod struct {
	Start, End time.Time
	// EarlierSteps were made before Start, and Steps after it. InFlight had no reply at End.
	EarlierSteps, Steps, InFlight []history.Entry
}

// WithBackground returns the profile with the background requests, poll period and startup writes of an idle instance.
func (p Profile) WithBackground(idle IdlePeriod) Profile {
	p.Background, p.StartupWrites = map[inject.Statement]bool{}, nil
	for _, step := range slices.Concat(idle.EarlierSteps, idle.Steps) {
		if step.IsAppliedWrite() && !step.DuringStartup && !slices.Contains(p.StartupWrites, step.Statement) {
			p.StartupWrites = append(p.StartupWrites, step.Statement)
		}
	}
	times, returnsData := map[inject.Statement][]time.Time{}, map[inject.Statement]bool{}
	for _, step := range idle.Steps {
		times[step.Statement] = append(times[step.Statement], step.At)
		returnsData[step.Statement] = returnsData[step.Statement] || !step.Empty && (step.HasReply() || step.NoReply)
	}
	length := idle.End.Sub(idle.Start)
	for statement, requestTimes := range times {
		if requestTimes[len(requestTimes)-1].Sub(idle.Start) < length/3 {
			continue // it stopped early, so it was part of the startup
		}
		p.Background[statement] = returnsData[statement]
		previous := idle.Start
		for _, at := range append(requestTimes, idle.End) {
			if !returnsData[statement] {
				p.PollPeriod = max(p.PollPeriod, at.Sub(previous))
			}
			previous = at
		}
	}
	for _, step := range idle.InFlight {
		if idle.End.Sub(step.At) > length/2 { // a long poll
			p.Background[step.Statement] = returnsData[step.Statement]
		}
	}
	return p
}

// WithReadOnlyPolls returns the profile with the polls at the end of entries reclassified as background requests if
// they only read what the messages wrote, as a gauge of a table's rows does. It reports whether there were any.
func (p Profile) WithReadOnlyPolls(entries []history.Entry) (_ Profile, changed bool) {
	counts := map[inject.Statement]int{}
	for _, entry := range slices.Backward(entries) {
		if !entry.Polled || entry.Operation == inject.Write || entry.Operation == inject.Commit {
			break
		}
		counts[entry.Statement]++
		if counts[entry.Statement] == readOnlyPollCount && p.MaxRepeats[entry.Statement] == 0 {
			p.Background, changed = maps.Clone(p.Background), true
			p.Background[entry.Statement] = true
		}
	}
	return p, changed
}

// SecondRunDelay is how long the second baseline run delays its messages if the first never observed an idle instance.
// A request that comes at a fixed time after startup then falls into another batch, and Intersect removes it.
// If several batches all make the same steps, there is no such request and the delay is zero.
func (p Profile) SecondRunDelay() (delay time.Duration) {
	const slack = 20 * time.Millisecond
	differs := func(batch Batch) bool { return !maps.Equal(batch.StepCounts, p.Batches[0].StepCounts) }
	if p.Background != nil || len(p.Batches) > 1 && !slices.ContainsFunc(p.Batches, differs) {
		return 0
	}
	for _, batch := range p.Batches {
		delay = max(delay, (batch.Duration-batch.AckDelay)*5/4+slack)
	}
	return delay
}
