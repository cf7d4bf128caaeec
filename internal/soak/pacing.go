package soak

import (
	"time"

	"github.com/mqdup/mqdup/internal/completion"
	"github.com/mqdup/mqdup/internal/profile"
	"github.com/mqdup/mqdup/internal/trial"
)

const (
	// defaultBacklog keeps every instance busy, and the lag below the level at which operators get an alert.
	defaultBacklog = 500
	// maxBacklog is how far the backlog grows for a consumer that commits on a timer or waits for a large batch.
	maxBacklog = 50_000
	// breakpointRefill is how many messages are published past the limit for a breakpoint that waits for one.
	breakpointRefill = 4
)

// pacer decides how many messages to publish and when the next fault is due. It does no I/O and reads no clock.
type pacer struct {
	profile                             profile.Profile
	totalCount, publishedCount, backlog int
	// duration, until it has passed, limits the load in place of totalCount.
	duration                   time.Duration
	plannedFaults, addedFaults int
	// exhausted is set once no message is left that could reach a breakpoint.
	exhausted bool
}

func (p *pacer) hasPendingFault() bool { return p.addedFaults < p.plannedFaults && !p.exhausted }

// isFaultDue spreads the faults evenly over the load.
func (p *pacer) isFaultDue(elapsed time.Duration) bool {
	if p.duration != 0 {
		return elapsed >= p.duration/time.Duration(p.plannedFaults+1)*time.Duration(p.addedFaults+1)
	}
	return p.publishedCount >= p.publishLimit()
}

// publishLimit is how many messages may be published before the next fault is added, so that a fast consumer cannot
// finish the load ahead of its faults.
func (p *pacer) publishLimit() int {
	if !p.hasPendingFault() || p.duration != 0 {
		return p.totalCount
	}
	return p.backlog + (p.totalCount-2*p.backlog)*p.addedFaults/p.plannedFaults
}

// countDue returns how many messages to publish now to maintain the backlog.
func (p *pacer) countDue(status trial.LoadStatus) int {
	// The lag says nothing about a consumer that does not ack as it works, so that one gets more whenever it is idle.
	idleThreshold := p.profile.QuiescenceWindow
	if !p.profile.AcksLast {
		idleThreshold += 2*completion.MinTick - profile.Margin
	}
	lag := status.UnackedCount
	allDelivered := status.UndeliveredCount == 0 && status.PausedInstances == 0 && status.InFlight == 0
	isStarved := allDelivered && (lag == 0 && p.profile.Acks || status.IdleTime >= idleThreshold) && lag < maxBacklog
	isAckOverdue := status.IdleTime >= p.profile.QuiescenceWindow+p.profile.AckDelay
	switch allowed := min(p.publishLimit(), p.totalCount) - p.publishedCount; {
	case p.publishedCount == p.totalCount:
		p.exhausted = p.exhausted || allDelivered && isAckOverdue
	case allowed > 0 && p.profile.Acks && lag <= p.backlog/2:
		return min(allowed, p.backlog-lag)
	case allowed > 0 && isStarved:
		return min(allowed, p.backlog)
	case isStarved && status.PendingBreakpoints > 0 && (lag == 0 || isAckOverdue):
		return min(breakpointRefill, p.totalCount-p.publishedCount)
	}
	return 0
}
