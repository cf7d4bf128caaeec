package trial

import (
	"github.com/samber/lo"

	"slices"
	"time"

	"github.com/mqdup/mqdup/inject"
	"github.com/mqdup/mqdup/internal/completion"
	"github.com/mqdup/mqdup/internal/diagnosis"
	"github.com/mqdup/mqdup/internal/history"
	"github.com/mqdup/mqdup/internal/profile"
	"github.com/mqdup/mqdup/internal/supervisor"
	"github.com/mqdup/mqdup/scenarios"
	"github.com/mqdup/mqdup/verify"
)

const (
	// keptProcessCount is the number of stopped processes whose output is kept under load.
	keptProcessCount = 16
	redriveChunkSize = 500
)

// Load configures an Executor for many messages, several instances and overlapping faults.
type Load struct {
	// Message returns a message by its number, from 1.
	Message func(number int) scenarios.Envelope
	Index   diagnosis.MessageIndex
	// Backlog is the number of unsettled copies that the Generator maintains. It publishes more at half of that.
	Backlog   int
	HasFaults bool
}

// Generator supplies the messages and the faults of a load.
type Generator interface {
	// Generate publishes the messages and adds the injections that are due. It reports whether more are to come.
	Generate() (pending bool)
	// TakeNextMessage reserves the next message for a fault to publish. It returns 0 if none is left.
	TakeNextMessage() (number int)
	// IsExhausted reports whether no message is left that could reach a breakpoint.
	IsExhausted() bool
}

// LoadStatus is what a Generator decides by.
type LoadStatus struct {
	history.Progress
	IdleTime time.Duration
	// PendingBreakpoints wait for an instance, and PausedInstances have hit one.
	PendingBreakpoints, PausedInstances, ActiveInjections int
}

// LoadResult is what RunLoad observed.
type LoadResult struct {
	history.Counts
	// Findings and StuckMessages are set if the consumer got stuck.
	Findings      []verify.Finding
	StuckMessages []int
	// RedriveCounts is the number of redriven dead letters from each queue or topic.
	RedriveCounts map[string]int
	DeliveryCount func(number int) int
}

func newLoadOptions(p profile.Profile) *history.LoadOptions {
	options := &history.LoadOptions{WritesPerMessage: 1, SettleOnDelivery: !p.Acks}
	for _, batch := range p.Batches {
		options.WritesPerMessage = max(options.WritesPerMessage, lo.CountBy(batch.Steps, func(step inject.Step) bool { return step.Durable }))
	}
	return options
}

// LoadStatus returns the current state.
func (e *Executor) LoadStatus() LoadStatus {
	status := LoadStatus{Progress: e.recorder.Progress(), IdleTime: e.idleTime(), ActiveInjections: len(e.injections.active)}
	e.monitor.withLock(func() { status.PendingBreakpoints, status.PausedInstances = e.monitor.breakpoints.Count() })
	return status
}

// StartInstances starts instances one after another, as a rolling deploy does, since two first startups at once could
// both run the migrations.
func (e *Executor) StartInstances(count int) {
	e.StartInstance()
	for e.err == nil && len(e.instances) < count {
		e.addInstance(false, e.waitUntilSubscribed)
	}
}

// RunLoad calls the generator until the consumer has handled the whole load or is stuck, and then stops the instances.
func (e *Executor) RunLoad(generator Generator) LoadResult {
	e.faultInjected, e.batchDisturbed = true, true // so that an instance that exits is restarted
	e.injections.generator = generator
	observe := func() completion.Observation {
		for _, injection := range e.injections.active {
			injection.Advance()
		}
		pending := generator.Generate()
		e.supervisor.Prune(keptProcessCount)
		o := e.observe()
		o.Load = completion.LoadObservation{
			Pending: pending || len(e.injections.active) > 0, HasFaults: e.config.Load.HasFaults,
			Paused: e.LoadStatus().PausedInstances > 0, CompletedFaults: e.injections.completedCount,
			Starting: slices.ContainsFunc(e.instances, func(i *supervisor.Instance) bool { return !e.getState(i).SubscribeRequested }),
		}
		return o
	}
	e.runDetector(completion.Drained, observe)
	result := LoadResult{RedriveCounts: map[string]int{}, DeliveryCount: e.recorder.DeliveryCount}
	var numbers []int
	for _, letter := range e.takeRedrivable() {
		numbers = append(numbers, letter.Number)
		result.RedriveCounts[letter.Source]++
	}
	if len(numbers) > 0 {
		for chunk := range slices.Chunk(slices.Sorted(slices.Values(numbers)), redriveChunkSize) {
			e.PublishMessages(chunk...)
		}
		e.runDetector(completion.Drained, observe)
	}
	e.fail(e.inconclusiveErr)
	for _, injection := range e.injections.active {
		injection.stop()
	}
	e.stopAllInstances()
	e.config.Warn(e.recorder.Warnings()...)
	result.Counts, result.Findings, result.StuckMessages = e.recorder.Progress().Counts, e.outcome.findings, e.outcome.stuckMessages
	return result
}
