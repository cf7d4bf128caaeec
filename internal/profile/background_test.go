package profile

import (
	"maps"
	"slices"
	"testing"
	"time"

	"github.com/mqdup/mqdup/inject"
	"github.com/mqdup/mqdup/internal/history"
	"github.com/mqdup/mqdup/scenarios"
)

// repeatEvery returns an entry for each multiple of periodMillis within an idle period of 3 s.
func repeatEvery(periodMillis int, newEntry func(millis int) history.Entry) (entries []history.Entry) {
	for millis := periodMillis; millis < 3000; millis += periodMillis {
		entries = append(entries, newEntry(millis))
	}
	return entries
}

func TestWithBackground(t *testing.T) {
	type background = map[inject.Statement]bool
	migration := newWrite(-20, "migrate")
	migration.DuringStartup = true
	for name, test := range map[string]struct {
		idle          IdlePeriod
		background    background
		pollPeriod    time.Duration
		startupWrites []inject.Statement
	}{
		"no requests": {},
		"a poll that finds nothing": {
			idle:       IdlePeriod{Steps: repeatEvery(200, func(millis int) history.Entry { return markEmpty(newRead(millis, "lindex")) })},
			background: background{newStatement("lindex"): false}, pollPeriod: 200 * time.Millisecond,
		},
		"a poll that always returns data": {
			idle:       IdlePeriod{Steps: repeatEvery(40, func(millis int) history.Entry { return newRead(millis, "ping") })},
			background: background{newStatement("ping"): true},
		},
		"a heartbeat": {
			idle:       IdlePeriod{Steps: repeatEvery(900, func(millis int) history.Entry { return newWrite(millis, "set") })},
			background: background{newStatement("set"): true}, startupWrites: []inject.Statement{newStatement("set")},
		},
		"a registration that ends early": {
			idle:          IdlePeriod{Steps: []history.Entry{newWrite(400, "rpush")}},
			startupWrites: []inject.Statement{newStatement("rpush")},
		},
		"writes before and after the subscribe request": {
			idle:          IdlePeriod{EarlierSteps: []history.Entry{migration, newWrite(-10, "rpush")}},
			startupWrites: []inject.Statement{newStatement("rpush")},
		},
		"a long poll, and a request that has just begun": {
			idle:       IdlePeriod{InFlight: []history.Entry{newRead(100, "blpop"), newRead(2900, "get")}},
			background: background{newStatement("blpop"): false},
		},
	} {
		t.Run(name, func(t *testing.T) {
			test.idle.Start, test.idle.End = toTime(0), toTime(3000)
			p := Profile{}.WithBackground(test.idle)
			if p.Background == nil || !maps.Equal(p.Background, test.background) {
				t.Errorf("Background = %#v, expected a non-nil %v", p.Background, test.background)
			}
			if !slices.Equal(p.StartupWrites, test.startupWrites) {
				t.Errorf("StartupWrites = %v, expected %v", p.StartupWrites, test.startupWrites)
			}
			expectEqual(t, "PollPeriod", p.PollPeriod, test.pollPeriod)
		})
	}
}

func TestWithReadOnlyPolls(t *testing.T) {
	poll := markPolled(newRead(1, "get"))
	for name, test := range map[string]struct {
		entries    []history.Entry
		maxRepeats int
		expected   bool
	}{
		"a gauge":                    {[]history.Entry{newWrite(0, "set"), poll, poll, poll}, 0, true},
		"too few polls":              {[]history.Entry{newWrite(0, "set"), poll, poll}, 0, false},
		"a step after the polls":     {[]history.Entry{poll, poll, poll, newWrite(2, "set")}, 0, false},
		"a polled write among them":  {[]history.Entry{poll, markPolled(newWrite(2, "lpop")), poll, poll}, 0, false},
		"a step of an earlier batch": {[]history.Entry{poll, poll, poll}, 1, false},
	} {
		t.Run(name, func(t *testing.T) {
			original := Profile{
				Background: map[inject.Statement]bool{poll.Statement: false},
				MaxRepeats: map[inject.Statement]int{poll.Statement: test.maxRepeats},
			}
			updated, changed := original.WithReadOnlyPolls(test.entries)
			expectEqual(t, "changed", changed, test.expected)
			expectEqual(t, "Background of the result", updated.Background[poll.Statement], test.expected)
			expectEqual(t, "Background of the receiver", original.Background[poll.Statement], false)
		})
	}
}

func TestSecondRunDelay(t *testing.T) {
	const expectedDelay = 520 * time.Millisecond // 5/4 of the 400 ms of work, plus 20 ms
	entries := []history.Entry{newDelivery(0, 1), newWrite(399, "set")}
	p := learnOneMessage(entries...)
	expectEqual(t, "delay with one batch", p.SecondRunDelay(), expectedDelay)
	expectEqual(t, "delay with equal batches", addMessage(p, scenarios.Envelope{}, entries...).SecondRunDelay(), 0)
	expectEqual(t, "delay with different batches", addMessage(p, scenarios.Envelope{}, newWrite(1, "del")).SecondRunDelay(), expectedDelay)
	expectEqual(t, "delay after an idle period", p.WithBackground(IdlePeriod{}).SecondRunDelay(), 0)
}
