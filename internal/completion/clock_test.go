package completion

import (
	"testing"
	"time"
)

var start = time.Unix(1e9, 0)

// advanceSilently returns a clock after ten seconds with no activity, observed every 20 ms.
func advanceSilently(tick Tick, busy bool) Clock {
	clock := NewClock(start)
	tick.LastActivity, tick.IsBusy = start, func() bool { return busy }
	for tick.Now = start; tick.Now.Sub(start) <= 10*second; tick.Now = tick.Now.Add(20 * time.Millisecond) {
		clock.Advance(tick)
	}
	return clock
}

func TestClockDurations(t *testing.T) {
	idle, busy := advanceSilently(Tick{LoadFactor: 1}, false), advanceSilently(Tick{LoadFactor: 1}, true)
	contended, starting := advanceSilently(Tick{LoadFactor: 4}, false), advanceSilently(Tick{LoadFactor: 1, Starting: true}, false)
	for name, test := range map[string]struct{ actual, expected time.Duration }{
		"idle: elapsed":    {idle.Elapsed, 10 * second},
		"idle: idle time":  {idle.IdleTime(6 * second), 10 * second},
		"busy: total idle": {busy.TotalIdle, 0},
		"busy: counts only after the idle timeout": {busy.IdleTime(6 * second), 4 * second},
		"starting: elapsed":                        {starting.Elapsed, 0},
		"contended: elapsed is scaled":             {contended.Elapsed, 2500 * time.Millisecond},
		"contended: total idle is not":             {contended.TotalIdle, 10 * second},
		"contended: the first 500 ms are":          {contended.SinceActivity, 8500 * time.Millisecond},
	} {
		if (test.actual - test.expected).Abs() > MaxTick+2*MinTick {
			t.Errorf("%s = %v, expected %v within one sample", name, test.actual, test.expected)
		}
	}
}

func TestActivityResetsIdleTimeButNotTheTotal(t *testing.T) {
	clock := advanceSilently(Tick{LoadFactor: 1}, false)
	total, now := clock.TotalIdle, start.Add(10*second)
	clock.Advance(Tick{Now: now, LastActivity: now, LoadFactor: 1, IsBusy: func() bool { return true }})
	if clock.IdleTime(6*second) != 0 || clock.TotalIdle != total || clock.Interval() != MinTick {
		t.Errorf("clock = %+v, expected no idle time, a total of %v and the shortest interval", clock, total)
	}
}

func TestExcludedTimeDoesNotElapse(t *testing.T) {
	clock := NewClock(start)
	clock.Exclude(9 * second)
	clock.Advance(Tick{Now: start.Add(10 * second), LastActivity: start, LoadFactor: 1, IsBusy: func() bool { return true }})
	if clock.Elapsed != second {
		t.Errorf("Elapsed = %v, expected 1s", clock.Elapsed)
	}
}
