// Package diagnosis explains a failure: it names the faulty pattern that a trial's history shows, and finds the messages
// that a soak's findings concern. It does no I/O and reads no clock, and it never changes a verdict.
package diagnosis

import (
	"github.com/samber/lo"

	"slices"
	"strings"

	"github.com/mqdup/mqdup/inject"
	"github.com/mqdup/mqdup/internal/history"
	"github.com/mqdup/mqdup/internal/protocol"
	"github.com/mqdup/mqdup/verify"
	"github.com/mqdup/mqdup/verify/snapshot"
)

// maxConflicts is the number of failed steps in a redelivery above which the consumer is retrying forever.
const maxConflicts = 3

// Input describes a failed trial.
type Input struct {
	Fault     inject.Name
	Point     *inject.Point
	Violation verify.ViolationKind
	// Subject is the row or key of the first finding, and Layout that of its store.
	Subject   string
	Layout    snapshot.Layout
	Semantics protocol.Semantics
	// Steps are those of the trial's message in the baseline run.
	Steps []inject.Step
	// Entries is the history from the publish of that message to the first finding.
	Entries []history.Entry
}

// evidence is an Input with its steps split at the redelivery.
type evidence struct {
	Input
	redelivered   bool
	first, second []history.Entry
	faultIndex    int // in first
	// durableCount is the number of durable steps in the baseline run.
	durableCount int
}

// Diagnose returns the cause that the history shows, or Unknown.
func Diagnose(input Input) Cause {
	e := evidence{Input: input, durableCount: lo.CountBy(input.Steps, func(s inject.Step) bool { return s.Durable })}
	for _, entry := range input.Entries {
		switch {
		case entry.Redelivered:
			e.redelivered = true
		case entry.Kind == history.Fault:
			e.faultIndex = len(e.first)
		case !entry.IsStep() || entry.Dropped || entry.DuringStartup:
		case e.redelivered:
			e.second = append(e.second, entry)
		default:
			e.first = append(e.first, entry)
		}
	}
	switch input.Violation {
	case verify.Duplicated:
		return e.diagnoseDuplicate()
	case verify.Lost:
		return e.diagnoseLoss()
	case verify.Stale:
		return UnguardedUpdate
	case verify.Stuck:
		return e.diagnoseStuck()
	}
	return Unknown
}

func (e evidence) diagnoseDuplicate() Cause {
	firstChanges, secondChanges := lo.CountBy(e.first, history.Entry.IsDurableChange), lo.CountBy(e.second, history.Entry.IsDurableChange)
	checksFirst, detection := e.checksBeforeWriting(), e.findDetection()
	switch {
	case e.Fault == inject.AbortedTransaction:
		return ReadsUncommitted
	case e.Fault == inject.DedupeLoss:
		return VolatileDedupeKey
	case e.Fault == inject.ProducerRestart:
		return DedupesByMessageID
	case e.Layout == snapshot.Calls:
		return CallWithoutKey
	case e.Layout == snapshot.Published:
		return PublishRepeated
	case !e.redelivered:
		if slices.ContainsFunc(e.first, hasUnknownOutcome) || e.Fault == inject.StoreError && firstChanges > e.durableCount {
			return WriteRetried
		}
	case checksFirst && firstChanges == 0 && secondChanges > e.durableCount, e.wroteAfterStaleCheck():
		return CheckThenAct
	case checksFirst && firstChanges > 0 && firstChanges < e.durableCount:
		return DedupeAfterCommit
	case detection >= 0 && slices.ContainsFunc(e.second[detection:], history.Entry.IsAppliedWrite):
		return ConflictIgnored
	case detection < 0 && firstChanges+secondChanges > e.durableCount:
		return NoDedupe
	}
	return Unknown
}

func (e evidence) diagnoseLoss() Cause {
	var faulted inject.Step
	if e.Point != nil {
		faulted = e.Point.Step
	}
	mutatesAfterAck := slices.ContainsFunc(e.Steps, func(s inject.Step) bool { return s.AfterAck && s.Mutates() })
	firstChanges, isStoreError := lo.CountBy(e.first, history.Entry.IsDurableChange), e.Fault == inject.StoreError
	switch {
	case e.Fault == inject.LogTruncation:
		return DedupesByOffset
	case e.Fault == inject.BrokerRestart && !mutatesAfterAck && e.Semantics.HasTransientQueues:
		return TransientQueue
	case e.Fault == inject.Stall && slices.ContainsFunc(e.first, history.Entry.IsAck) && !mutatesAfterAck:
		return AcksUnfinishedWork
	case isStoreError && !e.redelivered && faulted.Publishes && faulted.NoReply && e.Layout == snapshot.Published:
		return PublishUnconfirmed
	case slices.ContainsFunc(e.Steps, func(s inject.Step) bool { return s.Polled }):
		// The message was saved, so the defect is in the poller, not in the ack or the dedupe record.
	case !e.redelivered && e.Fault == inject.Crash && !mutatesAfterAck && !slices.ContainsFunc(e.Steps, inject.Step.IsAck):
		return StartsPastMessage
	case !e.redelivered && mutatesAfterAck && (!isStoreError || faulted.AfterAck):
		return AcksBeforeWork
	case isStoreError && !e.redelivered && !e.restartedHandler() && firstChanges < e.durableCount:
		return ErrorSwallowed
	case (e.redelivered || e.restartedHandler()) && firstChanges+lo.CountBy(e.first, hasUnknownOutcome) > 0 &&
		!slices.ContainsFunc(e.second, history.Entry.IsAppliedWrite):
		if e.Layout == snapshot.Calls || e.Layout == snapshot.Published {
			return NoOutbox
		}
		return DedupeBeforeWork
	}
	return Unknown
}

func (e evidence) diagnoseStuck() Cause {
	switch {
	case lo.CountBy(e.second, func(step history.Entry) bool { return step.Failed }) > maxConflicts:
		return ConflictRetried
	case e.findDetection() >= 0 && lo.CountBy(e.first, history.Entry.IsDurableChange) >= e.durableCount &&
		!slices.ContainsFunc(e.second, history.Entry.IsAck):
		return DuplicateNotAcked
	}
	return Unknown
}

// checksBeforeWriting reports whether the handler looks up its dedupe record before its first write.
// If the steps name no keys, any read may be that lookup.
func (e evidence) checksBeforeWriting() bool {
	leading := e.Steps[:max(0, slices.IndexFunc(e.Steps, inject.Step.Mutates))]
	return slices.ContainsFunc(slices.Concat(e.first, e.second), func(step history.Entry) bool {
		isLeading := slices.ContainsFunc(leading, func(s inject.Step) bool { return s.Statement == step.Statement })
		return isLeading && (step.Operation == inject.Read && step.Keys == nil || e.readsWrittenKey(step))
	})
}

func (e evidence) readsWrittenKey(read history.Entry) bool {
	return read.Operation == inject.Read && slices.ContainsFunc(slices.Concat(e.first, e.second), func(step history.Entry) bool {
		return step.Operation != inject.Read && lo.Some(step.Keys, read.Keys)
	})
}

// wroteAfterStaleCheck reports whether an instance found no dedupe key before the redelivery, and wrote the violated
// key after it.
func (e evidence) wroteAfterStaleCheck() bool {
	isViolated := func(key string) bool { return strings.HasPrefix(e.Subject, key) }
	return e.Fault == inject.Rebalance && slices.ContainsFunc(e.first, func(check history.Entry) bool {
		return check.Empty && e.readsWrittenKey(check) && slices.ContainsFunc(e.second, func(step history.Entry) bool {
			return step.Instance == check.Instance && step.IsAppliedWrite() && slices.ContainsFunc(step.Keys, isViolated)
		})
	})
}

// findDetection returns the index in second of the first write that detected the duplicate, or -1. A write to a key can
// change nothing for other reasons: there was nothing to delete the first time either, or a lock was held for a while.
func (e evidence) findDetection() int {
	return slices.IndexFunc(e.second, func(step history.Entry) bool {
		isApplied := func(other history.Entry) bool { return other.Statement == step.Statement && other.IsAppliedWrite() }
		appliedOnlyFirst := func() bool {
			return slices.ContainsFunc(e.first, isApplied) && !slices.ContainsFunc(e.second, isApplied)
		}
		return step.Operation == inject.Write && (step.Failed || step.Empty && (step.Keys == nil || appliedOnlyFirst()))
	})
}

// restartedHandler reports whether the handler ran again from its first step without a redelivery.
func (e evidence) restartedHandler() bool {
	if len(e.Steps) == 0 {
		return false
	}
	opening := e.Steps[0].Statement
	succeeded := func(step history.Entry) bool { return step.HasReply() && !step.Failed && !step.NeedsResend }
	afterFault := e.first[e.faultIndex:]
	if next := slices.IndexFunc(afterFault, succeeded); e.Fault == inject.StoreError && next >= 0 && afterFault[next].Statement == opening {
		return true
	}
	actual := lo.CountBy(e.first, func(step history.Entry) bool { return step.Statement == opening && succeeded(step) })
	return actual > lo.CountBy(e.Steps, func(s inject.Step) bool { return s.Statement == opening })
}

// hasUnknownOutcome reports whether a durable step got no reply, so the instance cannot know whether it applied.
func hasUnknownOutcome(step history.Entry) bool {
	return step.IsDurable() && !step.NoReply && !step.HasReply()
}
