package completion

import (
	"time"

	"github.com/mqdup/mqdup/internal/history"
)

// Level is how complete the handling must be.
type Level uint8

// The levels.
const (
	StepsDone Level = iota // the current batch made all its steps, though a commit timer may not have fired
	Idle                   // and no request has followed them
	Acked                  // and the broker has the ack
	Drained                // under load: all is published and settled, and no timer can still be pending
)

// Action is what the caller must do next.
type Action uint8

// The actions.
const (
	Wait             Action = iota // observe again after the next event or tick
	Done                           // the wait is over
	QueryBacklog                   // ask the broker, and decide again with Observation.Backlog set
	QueryLocks                     // the wait is over if a session of a store waits for a lock
	ExpireLeases                   // expire the retried leases, call LeasesExpired if there were any, and decide again
	EvictSessions                  // evict stale sessions; call SessionsEvicted if there were any, or else decide again
	AbandonUnacked                 // the consumer has skipped the unsettled messages; the wait is over
	PublishRemaining               // the consumer waits for a larger batch
	LateRequest                    // the consumer did what the profiling mode rules out
	StillBusy                      // all is settled, but the requests do not stop; the trial is inconclusive
	Stuck                          // a message will not be settled
)

const (
	// maxLeaseExpiries limits how often one wait, or under load one instance, has its leases expired without progress.
	maxLeaseExpiries = 3
	// CrashLoopRestarts is the number of restarts from which an instance is in a crash loop, and its startups count as time.
	CrashLoopRestarts = 3
)

// Observation is the state of a trial at one time.
type Observation struct {
	history.Progress
	// Now is wall time; the durations come from the Clock.
	Now                              time.Time
	Elapsed, IdleTime, SinceActivity time.Duration
	InstanceCount, Restarts          int
	// FaultInjected is set after any fault, and BatchDisturbed after one that concerns the current batch.
	FaultInjected, BatchDisturbed bool
	// Backlog counts the messages that the broker has yet to deliver. It is nil until QueryBacklog is carried out.
	Backlog *int
	Load    LoadObservation
}

// LoadObservation is the part of an Observation that only Drained uses.
type LoadObservation struct {
	// Pending is set while messages or faults are still to come, and HasFaults if the load has any faults.
	Pending, HasFaults bool
	// Paused is set while a fault has an instance paused, and Starting while an instance has not subscribed.
	Paused, Starting bool
	CompletedFaults  int
}

// Detector is the state machine of one wait for completion.
type Detector struct {
	config Config
	level  Level

	last        Observation   // at the last progress
	lastElapsed time.Duration // at the last observation
	stalled     time.Duration // since the last progress

	lastLeaseCheck, lastEviction time.Time
	leaseExpiries                int
	sessionsEvicted              bool
}

// NewDetector returns the detector of a wait that begins at the given observation.
func NewDetector(config Config, level Level, start Observation) *Detector {
	return &Detector{config: config, level: level, last: start, lastElapsed: start.Elapsed}
}

// Stalled is how long there has been no progress.
func (d *Detector) Stalled() time.Duration { return d.stalled }

// LeasesExpired reports that ExpireLeases removed a lease.
func (d *Detector) LeasesExpired() {
	d.leaseExpiries++
	if d.level == Drained {
		d.stalled = 0
	}
}

// SessionsEvicted reports that EvictSessions was carried out.
func (d *Detector) SessionsEvicted() { d.sessionsEvicted, d.stalled = true, 0 }

// MinLeaseAccesses is how often a key must have been accessed for ExpireLeases to expire it. Expiring a lease before a
// retry has met it would hide a consumer that takes a dead holder's lease for finished work. Under load one handler's
// two accesses prove no retry, so a third is required until the stuck timeout.
func (d *Detector) MinLeaseAccesses() int {
	if d.level == Drained && !d.isOverdue() {
		return 3
	}
	return 2
}

// Decide returns the next action. Several calls may pass the same observation, as the actions describe.
func (d *Detector) Decide(o Observation) Action {
	d.trackProgress(o)
	isIdle := o.InFlight == 0 && !o.Looping
	isComplete, hasSkipped := d.isComplete(o), isIdle && d.hasSkipped(o)
	switch {
	case isComplete && o.Backlog == nil:
		return QueryBacklog
	case isComplete && *o.Backlog == 0:
		return Done
	case d.isRetrying(o) && d.mayExpireLeases(o):
		d.lastLeaseCheck = o.Now
		return ExpireLeases
	case isIdle && d.mayEvictSessions(o):
		d.lastEviction = o.Now
		return EvictSessions
	case !hasSkipped && !d.isOverdue():
		return Wait
	case o.Backlog == nil:
		return QueryBacklog
	case hasSkipped && *o.Backlog == 0:
		return AbandonUnacked
	case !d.isOverdue():
		return Wait
	}
	isHung := o.InFlight > 0 && o.SinceActivity >= d.config.BlockedThreshold()
	if (d.isSettled(o) || !d.config.Profile.Acks) && !isHung && !o.Looping && *o.Backlog == 0 {
		return StillBusy
	}
	return Stuck
}

// trackProgress counts steps as progress too, since a consumer may ack its whole backlog before it does the work.
func (d *Detector) trackProgress(o Observation) {
	isCrashLoop := o.Restarts-d.last.Restarts >= CrashLoopRestarts*o.InstanceCount
	if !o.Load.Paused && (!o.Load.Starting || isCrashLoop) {
		d.stalled += o.Elapsed - d.lastElapsed
	}
	d.lastElapsed = o.Elapsed
	madeProgress := o.Settlements > d.last.Settlements || o.MissingSteps < d.last.MissingSteps ||
		o.BudgetedWrites > d.last.BudgetedWrites || o.Load.CompletedFaults > d.last.Load.CompletedFaults
	isFirstRestart := o.Restarts > 0 && d.last.Restarts == 0
	if madeProgress || isFirstRestart {
		d.last, d.stalled = o, 0
	}
	if madeProgress && d.level == Drained {
		d.leaseExpiries, d.sessionsEvicted = 0, false
	}
}

// isSettled ignores, under load, held copies that were delivered again after their ack and need no other.
func (d *Detector) isSettled(o Observation) bool {
	return o.IsSettled() || d.level == Drained && o.UnackedCount == 0 && d.config.Semantics.RetainsAcked
}

// isComplete decides from evidence where it can: an ack that ends the handler, or every step of the baseline made again.
// Otherwise it requires an idle time longer than any in the baseline run.
func (d *Detector) isComplete(o Observation) bool {
	p := d.config.Profile
	if d.level == Drained {
		window := p.QuiescenceWindow
		if o.Load.HasFaults || !p.AcksLast || len(p.Background) > 0 {
			window = max(window, d.config.IdleTimeout())
		}
		return !o.Load.Pending && d.isSettled(o) && o.InFlight == 0 && o.IdleTime >= window
	}
	madeAllSteps := !o.BatchDisturbed && o.MissingSteps == 0
	mayDeferAck := d.config.Semantics.CumulativeAck && (!p.Acks || p.CanDeferAck() && madeAllSteps && d.level < Acked)
	switch {
	case o.InFlight > 0 || !o.IsSettled() && (!mayDeferAck || !o.Ready):
		return false
	case p.AcksLast && !o.Working && (o.MissingSteps == 0 || len(p.Background) == 0):
		return true
	case d.level == StepsDone && madeAllSteps && o.ExpectsSteps:
		return true
	}
	return o.IdleTime >= p.QuiescenceWindow
}

func (d *Detector) isOverdue() bool {
	if d.level == Drained {
		return d.stalled > 2*d.config.StuckTimeout()
	}
	return d.stalled > d.config.StuckTimeout()
}

// isRetrying reports whether the consumer seems to wait for something. Under load, repeats are normal and only the
// lack of progress shows that.
func (d *Detector) isRetrying(o Observation) bool {
	threshold := d.config.BlockedThreshold() + d.config.Profile.AckDelay
	if d.level == Drained {
		return d.isOverdue() || o.UnackedCount > 0 && d.stalled > threshold
	}
	return !o.IsSettled() && (o.Looping || o.InFlight == 0 && o.IdleTime >= threshold)
}

func (d *Detector) mayExpireLeases(o Observation) bool {
	limit, interval := maxLeaseExpiries, MaxTick
	if d.level == Drained {
		limit *= o.InstanceCount
	}
	if d.level == Drained && d.isOverdue() {
		interval = 0 // the last check before the verdict
	}
	return o.FaultInjected && d.leaseExpiries < limit && o.Now.Sub(d.lastLeaseCheck) > interval
}

// mayEvictSessions reports whether a client that reconnected after an error may be blocked by the group member or
// the transaction that it left behind.
func (d *Detector) mayEvictSessions(o Observation) bool {
	applies := d.config.Semantics.HasSessions && o.FaultInjected && !o.Load.Paused && !d.sessionsEvicted
	return applies && !d.isSettled(o) && o.IdleTime >= d.config.IdleTimeout() && o.Now.After(d.lastEviction)
}

// hasSkipped reports whether the consumer has moved past the unsettled messages without an ack, or the broker has
// lost them. Neither is stuck, and the stores show whether an effect is missing.
func (d *Detector) hasSkipped(o Observation) bool {
	if d.level == Drained && (o.Load.Pending || !d.isOverdue()) {
		return false
	}
	canSkip := d.config.Semantics.SkipsWithoutAck || o.HeldCount == 0
	return o.Ready && canSkip && o.IdleTime >= d.config.IdleTimeout()+d.config.Profile.QuiescenceWindow
}

// DecideHandler decides whether one instance has finished its current message or cannot continue.
// Progress.InFlight and Progress.Working must be that instance's alone, and Elapsed counts from the start of the wait.
func DecideHandler(config Config, o Observation) Action {
	switch {
	case o.Looping || o.IdleTime >= config.BlockedThreshold() || o.Elapsed > config.StuckTimeout()/2:
		return Done
	case o.InFlight > 0 && o.SinceActivity >= MinTick/2:
		return QueryLocks
	case o.InFlight > 0:
		return Wait
	case config.Profile.AcksLast && !o.Working, !config.Profile.AcksLast && o.IdleTime >= config.Profile.QuiescenceWindow:
		return Done
	}
	return Wait
}
