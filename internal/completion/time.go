// Package completion decides when a consumer has finished its messages, is waiting, or is stuck.
// It does no I/O and reads no clock: its caller passes observations in and carries the decisions out.
package completion

import (
	"time"

	"github.com/mqdup/mqdup/internal/history"
	"github.com/mqdup/mqdup/internal/profile"
	"github.com/mqdup/mqdup/internal/protocol"
)

// Config is what the decisions know about the scenario, the broker and the consumer.
type Config struct {
	// Timeout is the scenario's `timeout`.
	Timeout   time.Duration
	Semantics protocol.Semantics
	Profile   profile.Profile
	// ExtraStuckTime extends StuckTimeout, as by a broker's downtime, which a client's backoff may repeat.
	ExtraStuckTime time.Duration
}

// IdleTimeout is the idle time after which no more work is expected. Its default covers the five-second timers
// on which clients commit and flush.
func (c Config) IdleTimeout() time.Duration { return c.Timeout / 5 }

// StuckTimeout is how long a message may stay unsettled with no progress.
func (c Config) StuckTimeout() time.Duration {
	return c.Timeout/2 + 2*c.Profile.SlowestBatch + c.ExtraStuckTime
}

// BlockedThreshold is the idle time after which an unfinished handler counts as blocked.
func (c Config) BlockedThreshold() time.Duration {
	return c.Profile.QuiescenceWindow + c.IdleTimeout()/3
}

// GracePeriod is how long an instance gets to finish its message and react to a fault.
func (c Config) GracePeriod() time.Duration { return c.IdleTimeout() + c.Profile.SlowestBatch }

// RetryWindow returns the idle time to wait before differences in the stores are final. It is minimal if no retry can
// fix them: if isIrreparable is set, as for a duplicate, or if the handler acked last with no error and has no worker.
func (c Config) RetryWindow(progress history.Progress, isIrreparable, skippedCommit bool) time.Duration {
	p := c.Profile
	hasWorker := len(p.Background)+len(p.StartupWrites) > 0
	if isIrreparable || p.AcksLast && !hasWorker && !skippedCommit && !progress.SawErrorOrRepublish {
		return 2 * MinTick
	}
	return max(c.IdleTimeout(), p.QuiescenceWindow)
}

// MinTick and MaxTick bound the interval between two observations.
const (
	MinTick = 10 * time.Millisecond
	MaxTick = 250 * time.Millisecond
)

// Clock holds the durations that a trial's waits use. None is wall time, because under CPU contention a consumer may be
// silent only while it waits for a processor.
type Clock struct {
	// Elapsed excludes instance startups and mqdup's own work on the servers, and is divided by the load factor.
	Elapsed time.Duration
	// TotalIdle is how long all instances have been idle in total. The load factor does not scale it, because it is
	// compared with the consumer's timers.
	TotalIdle time.Duration
	// SinceActivity is the time since the last activity, and Idle the part of it in which no instance was computing.
	SinceActivity, Idle time.Duration

	lastTick, lastSample, lastActivity time.Time
}

// Tick is the input of Clock.Advance.
type Tick struct {
	Now, LastActivity time.Time
	// LoadFactor is how many times slower than usual the machine is; at least 1.
	LoadFactor float64
	// Starting is set while an instance has not yet subscribed.
	Starting bool
	// IsBusy reports whether an instance is computing. It is expensive, so it is called only at intervals.
	IsBusy func() bool
}

// Scale divides a duration by the load factor.
func (t Tick) Scale(d time.Duration) time.Duration { return time.Duration(float64(d) / t.LoadFactor) }

// NewClock returns a clock that starts at now.
func NewClock(now time.Time) Clock { return Clock{lastTick: now, lastSample: now, lastActivity: now} }

// Advance brings the clock up to tick.Now.
func (c *Clock) Advance(tick Tick) {
	// Contention delays the next step by a bounded time, so only the beginning of a silence is scaled.
	extend := func(silence, by time.Duration) time.Duration {
		if silence < 2*profile.Margin {
			by = tick.Scale(by)
		}
		return silence + by
	}
	passed := tick.Now.Sub(c.lastTick)
	if !tick.Starting {
		c.Elapsed += tick.Scale(passed)
	}
	c.lastTick, c.SinceActivity = tick.Now, extend(c.SinceActivity, passed)
	if tick.LastActivity.After(c.lastActivity) {
		c.lastActivity, c.Idle, c.SinceActivity = tick.LastActivity, 0, tick.Scale(tick.Now.Sub(tick.LastActivity))
	}
	if unsampled := tick.Now.Sub(c.lastSample); unsampled >= max(c.Interval(), 2*MinTick) {
		c.lastSample = tick.Now
		if !tick.IsBusy() {
			// One sample covers only a few intervals, since mqdup itself may have been starved for the rest.
			unsampled = min(unsampled, 4*c.Interval())
			c.TotalIdle += unsampled
			c.Idle = min(extend(c.Idle, unsampled), c.SinceActivity)
		}
	}
}

// Exclude leaves a duration that has just passed out of the clock.
func (c *Clock) Exclude(d time.Duration) { c.lastTick = c.lastTick.Add(d) }

// IdleTime is how long nothing has happened. A consumer that busy-waits is never idle, so time since the last activity
// counts too once it exceeds idleTimeout.
func (c *Clock) IdleTime(idleTimeout time.Duration) time.Duration {
	return max(c.Idle, c.SinceActivity-idleTimeout)
}

// Interval is how long to wait for an event before the next observation.
func (c *Clock) Interval() time.Duration {
	return min(max(c.lastTick.Sub(c.lastActivity)/3, MinTick), MaxTick)
}
