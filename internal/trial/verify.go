package trial

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/samber/lo"

	"github.com/mqdup/mqdup/internal/completion"
	"github.com/mqdup/mqdup/internal/supervisor"
	"github.com/mqdup/mqdup/scenarios"
	"github.com/mqdup/mqdup/verify"
	"github.com/mqdup/mqdup/verify/snapshot"
)

// outcome is what the checks of one trial found.
type outcome struct {
	options      verify.Options
	findings     []verify.Finding
	observations []verify.Observation
	// entryCount is the length of the history at the first finding.
	entryCount int
	// diverged is set once the stores have differed from the baseline. Later differences only follow from that.
	diverged bool
	// skippedCommit is set if the consumer moved past a message without committing its offset.
	skippedCommit bool
	// unhandledMessage was fetched, but led to no step and no commit although no fault affected it.
	unhandledMessage string
	stuckMessages    []int
	// reordered is set if the fault let messages overtake each other.
	reordered  bool
	finalState *snapshot.Snapshot
}

// PathSet holds the handler paths that some trial has observed until they ended. An ack that ends the baseline's path
// says nothing about the others: a duplicate may be acked first and applied afterwards. It is safe for concurrent use.
type PathSet struct{ paths sync.Map }

func (s *PathSet) add(paths []string) {
	for _, path := range paths {
		s.paths.Store(path, true)
	}
}

func (s *PathSet) contains(path string) bool {
	_, found := s.paths.Load(path)
	return found
}

func (e *Executor) recordFindings(findings ...verify.Finding) {
	if len(e.outcome.findings) == 0 {
		e.outcome.entryCount = e.recorder.Progress().EntryCount
	}
	e.outcome.findings = append(e.outcome.findings, findings...)
}

func (e *Executor) WaitUntilProcessed() {
	e.waitForCompletion(completion.Acked)
	e.redriveEach()
}

func (e *Executor) Verify() {
	e.WaitUntilProcessed()
	e.compare()
}

func (e *Executor) CompleteAndVerify() {
	e.Verify()
	if batchCount := len(e.waits.Profile.Batches); e.nextBatch < batchCount {
		e.processBatchesBefore(batchCount)
		e.waitForCompletion(completion.Idle)
		e.redriveEach()
		e.compare()
	}
	e.CheckInvariants(e.config.Baseline, e.outcome.finalState)
	if e.err == nil {
		e.fail(e.supervisor.CheckConnections())
	}
}

// TakeSnapshot reads every store. It returns nil once the trial has ended.
func (e *Executor) TakeSnapshot() *snapshot.Snapshot {
	state := &snapshot.Snapshot{}
	if !e.callServer("taking a snapshot", func(ctx context.Context) error { return e.sandbox.Scan(ctx, state) }) {
		return nil
	}
	return state
}

// compare compares the stores with the baseline after the same batches. The result counts only once the consumer has
// had time to repair a difference, or to cause one.
func (e *Executor) compare() {
	o, p := &e.outcome, e.waits.Profile
	if e.nextBatch > 0 && !p.Batches[e.nextBatch-1].IsCheckpoint {
		return
	}
	for attempt := 0; e.err == nil; attempt++ {
		lastActivity := e.recorder.Progress().LastActivity
		sawActivity := func() bool { return e.recorder.Progress().LastActivity.After(lastActivity) }
		findings := e.findDifferences()
		if o.finalState == nil || o.diverged {
			return
		}
		if len(findings) == 0 {
			if !e.waitForLateRequests(sawActivity) || e.inconclusiveErr != nil {
				return
			}
			e.WaitUntilProcessed()
			continue
		}
		isDuplicate := verify.ClassifyFindings(findings) == verify.Duplicated
		window := e.waits.RetryWindow(e.recorder.Progress(), isDuplicate || o.reordered, o.skippedCommit)
		e.waitUntil("the consumer to retry what is missing", func() bool { return sawActivity() || e.idleTime() >= window })
		// A background write does not count as activity, but may have supplied what was missing.
		if len(p.Background) > 0 && !sawActivity() && e.err == nil && len(e.findDifferences()) == 0 && e.err == nil {
			return
		}
		if !sawActivity() || e.inconclusiveErr != nil || e.err != nil && attempt > 0 && !errors.Is(e.err, ErrStuck) {
			o.diverged = true
			if e.err == nil || isDuplicate {
				e.recordFindings(findings...)
			}
			return
		}
		e.WaitUntilProcessed()
	}
}

// findDifferences reads the stores and returns their differences from the baseline, unless they have diverged before.
func (e *Executor) findDifferences() []verify.Finding {
	o := &e.outcome
	o.finalState = e.TakeSnapshot()
	if o.finalState == nil || o.diverged {
		return nil
	}
	o.options.SnapshotTime = time.Now()
	findings := e.config.Baseline.Compare(e.nextBatch-1, o.finalState, o.options)
	if o.unhandledMessage != "" && len(findings) > 0 && verify.ClassifyFindings(findings) == verify.Lost {
		findings = append(findings, verify.Finding{
			Check: verify.CheckAllSettled, Violation: verify.Stuck, Subject: o.unhandledMessage, Expected: "settled", Actual: "fetched, but never handled",
		})
	}
	return findings
}

// waitForLateRequests waits for the quiescence window, unless some trial has seen the instances' current paths end here.
// It reports whether there was activity.
func (e *Executor) waitForLateRequests(sawActivity func() bool) bool {
	paths, isQuiescent := e.recorder.CurrentPaths(), false
	e.waitUntil("the consumer to be idle", func() bool {
		isQuiescent = e.isQuiescent()
		return sawActivity() || isQuiescent || lo.EveryBy(paths, e.config.Paths.contains)
	})
	if sawActivity() {
		return true
	}
	if isQuiescent {
		e.config.Paths.add(paths)
	}
	return false
}

// recheckReordered compares the final state again, leaving out what a baseline run in another order shows to depend on order.
func (e *Executor) recheckReordered() {
	e.Close()
	other, err := newExecutor(e.ctx, e.config, e.lease)
	if !e.fail(err) {
		return
	}
	defer other.Close()
	order := e.waits.Profile.Order()
	slices.Reverse(order[e.currentBatch:])
	reordered, _ := other.RepeatBaseline(order)
	if other.err != nil {
		return // the consumer cannot handle that order, so the findings stand
	}
	o, last := &e.outcome, len(order)-1
	o.options.Reordered, o.options.SnapshotTime = reordered.After[last], time.Now()
	o.findings = slices.DeleteFunc(o.findings, func(f verify.Finding) bool { return f.Check == verify.CheckMatchesBaseline })
	o.findings = append(e.config.Baseline.Compare(last, o.finalState, o.options), o.findings...)
	e.recordEvidence("", "messages overtook each other, so what depends on their order was not compared")
}

// CheckInvariants evaluates the invariants of Config.Rules on a state and the live stores, and returns the observations.
func (e *Executor) CheckInvariants(baseline *verify.Baseline, state *snapshot.Snapshot) []verify.Observation {
	for _, invariant := range e.config.Rules.Invariants {
		e.callServer(fmt.Sprintf("invariant %q", invariant.Name), func(ctx context.Context) error {
			observation, finding, err := baseline.CheckInvariant(invariant, state, e.sandbox.NewQueryFunc(ctx))
			if err != nil {
				return err
			}
			e.outcome.observations = append(e.outcome.observations, observation)
			if finding != nil {
				e.recordFindings(*finding)
			}
			return nil
		})
	}
	return e.outcome.observations
}

// countDuplicates counts the deliveries beyond those of the baseline run.
func (e *Executor) countDuplicates() (count int) {
	for number := 1; number <= e.highestNumber; number++ {
		count += max(0, e.recorder.DeliveryCount(number)-max(1, e.waits.Profile.DeliveryCounts[number]))
	}
	return count
}

func (e *Executor) RequireRedelivery() {
	switch {
	case e.err != nil || e.countDuplicates() > 0:
	case e.waits.Semantics.SkipsWithoutAck && !e.outcome.skippedCommit:
		e.recordEvidence("", "no second delivery: the consumer stores its own offsets")
	default:
		e.inconclusiveErr = errors.New("the message was not delivered again, so the fault was not injected")
	}
}

func (e *Executor) RequireRetryDelivered() {
	if e.config.Scenario.Broker.IdempotentProducer {
		e.recordEvidence("", "the producer is idempotent, so the broker was left to discard the retry")
	} else {
		e.RequireRedelivery()
	}
}

func (e *Executor) RequireLiveness() {
	if e.err != nil || len(e.outcome.findings) > 0 {
		return
	}
	start, elapsed := e.recorder.Progress().EntryCount, e.startStopwatch()
	e.extendBudget(e.waits.StuckTimeout())
	e.PublishMessages(e.listNumbers(e.currentBatch)...)
	e.waitUntil("the consumer to handle one more message", func() bool {
		reacted := e.hasStepSince(start)
		if !reacted && elapsed() > e.waits.StuckTimeout() {
			e.failStuck("instance "+e.instances[0].Letter, "able to consume", "it did nothing with one more message")
		}
		return reacted
	})
}

// MaxRunDuration bounds the timestamps that the checker takes for this run's.
const MaxRunDuration = 2 * time.Hour

// NewRules converts a scenario, with the given messages and invariants, into the checker's rules for a run that starts now.
func NewRules(scenario *scenarios.Scenario, messages []scenarios.Envelope, invariants []scenarios.Invariant) verify.Rules {
	now := time.Now()
	rules := verify.Rules{Ignore: scenario.Ignore, Guarantees: map[string]string{}, Since: now, Until: now.Add(MaxRunDuration)}
	rules.Messages = lo.Map(messages, func(message scenarios.Envelope, _ int) verify.Message { return ConvertMessage(message) })
	rules.Inputs = lo.Uniq(lo.Map(messages, func(message scenarios.Envelope, _ int) string { return message.Destination }))
	for _, store := range scenario.Stores {
		if store.Guarantee != "" {
			rules.Guarantees[store.Name] = store.Guarantee
		}
	}
	for _, declared := range invariants {
		rules.Invariants = append(rules.Invariants, verify.Invariant{
			Name: declared.Name, Store: declared.Store, Unique: declared.Unique,
			Query: declared.Query, Equals: declared.Equals, Count: declared.Count, Same: (*verify.Probe)(declared.EqualsQuery),
		})
	}
	for index := range supervisor.MaxInstances {
		rules.InstanceIDs = append(rules.InstanceIDs, supervisor.NewInstance(index).ID())
	}
	return rules
}

// ConvertMessage returns a message as the checker sees it.
func ConvertMessage(envelope scenarios.Envelope) verify.Message {
	message := verify.Message{ID: envelope.ID, Key: envelope.Key, Texts: []string{string(envelope.Body)}}
	for _, header := range envelope.Headers {
		if raw, ok := header.Value.([]byte); ok {
			message.Texts = append(message.Texts, string(raw))
		} else {
			message.Texts = append(message.Texts, fmt.Sprint(header.Value))
		}
	}
	message.Texts = append(message.Texts, lo.Values(envelope.Properties)...)
	return message
}
