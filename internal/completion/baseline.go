package completion

import (
	"slices"

	"github.com/mqdup/mqdup/inject"
	"github.com/mqdup/mqdup/internal/profile"
)

// ProfilingMode is what the first baseline run assumes about the end of a handler, to save waiting.
// Its instance is observed while the trials run, and a request that contradicts the mode restarts the scenario in the next.
type ProfilingMode uint8

// The modes, from the most to the least optimistic.
const (
	AckEndsHandler  ProfilingMode = iota // the consumer does nothing without a message, and nothing after its ack
	StepsEndHandler                      // a message that has made an earlier one's steps is complete
	IdleEndsHandler                      // only the idle timeout ends a handler
)

// BaselineObservation is the state of one batch in the first baseline run, which has no profile to rely on yet.
// Elapsed counts from the batch's publish.
type BaselineObservation struct {
	Observation
	Mode ProfilingMode
	// Batch is derived from the history so far.
	Batch profile.Batch
	// HasRemaining is set if later messages could be published to fill a batch.
	HasRemaining bool
	// DeliveryCount is that of the batch's first message.
	DeliveryCount int
}

// DecideBaseline returns the next action for a batch of the first baseline run.
func DecideBaseline(config Config, o BaselineObservation) Action {
	settled := o.IsSettled()
	_, isFamiliar := config.Profile.FindSimilar(o.Batch)
	isFamiliar = isFamiliar && o.Mode < IdleEndsHandler && (settled || config.Semantics.CumulativeAck && config.Profile.CanDeferAck())
	hasWrites := slices.ContainsFunc(o.Batch.Steps, inject.Step.Mutates)
	isIdle, isOverdue := o.IdleTime >= config.IdleTimeout(), o.IdleTime >= config.Timeout/2
	doneIfNoBacklog := Wait
	if o.Backlog == nil {
		doneIfNoBacklog = QueryBacklog
	} else if *o.Backlog == 0 {
		doneIfNoBacklog = Done
	}
	switch {
	case o.Mode == AckEndsHandler && (o.Elapsed > config.IdleTimeout() || settled && o.Working):
		return LateRequest
	case o.InFlight > 0:
	case o.Mode == AckEndsHandler && (settled || isFamiliar && o.IdleTime >= 5*MinTick):
		return doneIfNoBacklog
	case o.Mode == AckEndsHandler:
		return Wait
	case isFamiliar && o.IdleTime >= config.Profile.QuiescenceWindow, settled && isIdle:
		return doneIfNoBacklog
	case o.HasRemaining && (!hasWrites && isIdle || !config.Semantics.SkipsWithoutAck && isOverdue):
		return PublishRemaining
	case config.Semantics.SkipsWithoutAck && isOverdue:
		return Done
	}
	switch {
	case settled && o.Elapsed > 2*config.Timeout:
		return StillBusy
	case !settled && (isOverdue || o.Elapsed > config.Timeout && o.DeliveryCount > 3):
		return Stuck
	}
	return Wait
}
