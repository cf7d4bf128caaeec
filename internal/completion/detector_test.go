package completion

import (
	"slices"
	"testing"
	"time"

	"github.com/mqdup/mqdup/inject"
	"github.com/mqdup/mqdup/internal/history"
	"github.com/mqdup/mqdup/internal/profile"
	"github.com/mqdup/mqdup/internal/protocol"
)

const (
	second = time.Second
	window = 300 * time.Millisecond
)

// With these configs the idle timeout is 6 s, the blocked threshold 2.3 s and the stuck timeout 15 s.
var (
	queue = Config{Timeout: 30 * second, Profile: profile.Profile{Acks: true, AcksLast: true, QuiescenceWindow: window}}
	log   = Config{
		Timeout: queue.Timeout, Profile: queue.Profile,
		Semantics: protocol.Semantics{CumulativeAck: true, SkipsWithoutAck: true, RetainsAcked: true, HasSessions: true},
	}
	timerCommits = Config{Timeout: log.Timeout, Semantics: log.Semantics, Profile: profile.Profile{Acks: true, AckDelay: 5 * second, QuiescenceWindow: window}}
	lateWorker   = Config{Timeout: queue.Timeout, Profile: profile.Profile{Acks: true, QuiescenceWindow: window}}
	poller       = Config{Timeout: queue.Timeout, Profile: profile.Profile{Acks: true, AcksLast: true, QuiescenceWindow: window, Background: map[inject.Statement]bool{{}: false}}}
)

// decideAll returns the actions up to the first that ends an observation. No lease or session is ever found.
func decideAll(detector *Detector, o Observation, backlog int) (actions []Action) {
	o.Now, o.InstanceCount = time.Unix(1e9, 0).Add(o.Elapsed), 1
	for len(actions) < 10 {
		switch action := detector.Decide(o); action {
		case QueryBacklog:
			o.Backlog = &backlog
		case ExpireLeases, EvictSessions:
			actions = append(actions, action)
		default:
			return append(actions, action)
		}
	}
	return actions
}

func TestDetectorDecisions(t *testing.T) {
	type o = Observation
	type load = LoadObservation
	held := history.Progress{UnackedCount: 1, HeldCount: 1, Ready: true, ExpectsSteps: true}
	looping := history.Progress{UnackedCount: 1, HeldCount: 1, Ready: true, Looping: true}
	for name, test := range map[string]struct {
		config      Config
		level       Level
		observation Observation
		backlog     int
		expected    []Action
	}{
		"the ack ends the handler":             {queue, Acked, o{}, 0, []Action{Done}},
		"the broker has more":                  {queue, Acked, o{}, 1, []Action{Wait}},
		"a step is in flight":                  {queue, Acked, o{InFlight: 1}, 0, []Action{Wait}},
		"a step followed the ack":              {queue, Acked, o{Working: true}, 0, []Action{Wait}},
		"a duplicate skips steps":              {queue, Acked, o{MissingSteps: 2}, 0, []Action{Done}},
		"a poller has steps to make":           {poller, Acked, o{MissingSteps: 2}, 0, []Action{Wait}},
		"work may follow the ack":              {lateWorker, Idle, o{ExpectsSteps: true}, 0, []Action{Wait}},
		"no work has followed the ack":         {lateWorker, Idle, o{IdleTime: window}, 0, []Action{Done}},
		"all steps are made":                   {lateWorker, StepsDone, o{ExpectsSteps: true}, 0, []Action{Done}},
		"all steps are made, after a fault":    {lateWorker, StepsDone, o{ExpectsSteps: true, BatchDisturbed: true}, 0, []Action{Wait}},
		"the commit timer is not awaited":      {timerCommits, StepsDone, o{Progress: held}, 0, []Action{Done}},
		"the commit timer is awaited":          {timerCommits, Acked, o{Progress: held, IdleTime: second}, 0, []Action{Wait}},
		"a queue holds an unacked message":     {queue, Acked, o{Progress: held, IdleTime: 14 * second, Elapsed: 14 * second}, 0, []Action{Wait}},
		"and it is never acked":                {queue, Acked, o{Progress: held, IdleTime: 16 * second, Elapsed: 16 * second}, 0, []Action{Stuck}},
		"a queue has lost the message":         {queue, Acked, o{UnackedCount: 1, Ready: true, IdleTime: 7 * second}, 0, []Action{AbandonUnacked}},
		"the message waits in a retry queue":   {queue, Acked, o{UnackedCount: 1, Ready: true, IdleTime: 7 * second}, 1, []Action{Wait}},
		"a log's consumer skips the message":   {log, Acked, o{Progress: held, IdleTime: 7 * second}, 0, []Action{AbandonUnacked}},
		"a loop with no fault":                 {queue, Acked, o{Progress: looping}, 0, []Action{Wait}},
		"a loop may wait for a lease":          {queue, Acked, o{Progress: looping, FaultInjected: true}, 0, []Action{ExpireLeases, Wait}},
		"a loop that does not end":             {log, Acked, o{Progress: looping, Elapsed: 16 * second}, 0, []Action{Stuck}},
		"a stale session may block":            {log, Acked, o{UnackedCount: 1, FaultInjected: true, IdleTime: 6 * second}, 1, []Action{ExpireLeases, EvictSessions, Wait}},
		"requests never stop":                  {lateWorker, Idle, o{Elapsed: 16 * second}, 0, []Action{StillBusy}},
		"a request hangs after the ack":        {lateWorker, Idle, o{InFlight: 1, SinceActivity: 16 * second, Elapsed: 16 * second}, 0, []Action{Stuck}},
		"load: drained":                        {queue, Drained, o{IdleTime: window}, 0, []Action{Done}},
		"load: more is to come":                {queue, Drained, o{IdleTime: window, Load: load{Pending: true}}, 0, []Action{Wait}},
		"load: a retry timer may be pending":   {queue, Drained, o{IdleTime: window, Load: load{HasFaults: true}}, 0, []Action{Wait}},
		"load: a zombie holds an acked copy":   {log, Drained, o{HeldCount: 1, IdleTime: window}, 0, []Action{Done}},
		"load: stalled, within twice stuck":    {log, Drained, o{Progress: held, IdleTime: 29 * second, Elapsed: 29 * second}, 0, []Action{Wait}},
		"load: skipped the last message":       {log, Drained, o{Progress: held, IdleTime: 31 * second, Elapsed: 31 * second}, 0, []Action{AbandonUnacked}},
		"load: stuck, after a lease check":     {queue, Drained, o{Progress: held, FaultInjected: true, Elapsed: 31 * second}, 0, []Action{ExpireLeases, Stuck}},
		"load: a fault's pause is not a stall": {queue, Drained, o{Progress: held, Elapsed: 31 * second, Load: load{Paused: true}}, 0, []Action{Wait}},
		"load: a startup is not a stall":       {queue, Drained, o{Progress: held, Elapsed: 31 * second, Load: load{Starting: true}}, 0, []Action{Wait}},
	} {
		start := test.observation
		start.Elapsed = 0
		if actual := decideAll(NewDetector(test.config, test.level, start), test.observation, test.backlog); !slices.Equal(actual, test.expected) {
			t.Errorf("%s: actions = %v, expected %v", name, actual, test.expected)
		}
	}
}

func TestOnlyProgressPostponesStuck(t *testing.T) {
	start := Observation{UnackedCount: 5, HeldCount: 5, MissingSteps: 5}
	for name, test := range map[string]struct {
		change   func(o *Observation, round int)
		expected Action
	}{
		"nothing":         {func(*Observation, int) {}, Stuck},
		"settlements":     {func(o *Observation, round int) { o.Settlements = round }, Wait},
		"steps":           {func(o *Observation, round int) { o.MissingSteps = 5 - round }, Wait},
		"budgeted writes": {func(o *Observation, round int) { o.BudgetedWrites = round }, Wait},
		"ended faults":    {func(o *Observation, round int) { o.Load.CompletedFaults = round }, Wait},
		"one restart":     {func(o *Observation, round int) { o.Restarts = round / 2 }, Wait},
		"a crash loop":    {func(o *Observation, round int) { o.Restarts = round }, Stuck},
	} {
		detector, actual := NewDetector(queue, Acked, start), Wait
		for round := 1; round <= 3; round++ {
			o := start
			o.Elapsed = time.Duration(round) * 10 * second
			test.change(&o, round)
			actual = decideAll(detector, o, 0)[0]
		}
		if actual != test.expected {
			t.Errorf("%s: action = %v, expected %v", name, actual, test.expected)
		}
	}
}

func TestLeaseExpiriesAndEvictionsAreLimited(t *testing.T) {
	detector, counts := NewDetector(log, Acked, Observation{}), map[Action]int{}
	for round := range 20 {
		o := Observation{UnackedCount: 1, FaultInjected: true, IdleTime: 6 * second, Now: time.Unix(1e9+int64(round), 0)}
		action := detector.Decide(o)
		counts[action]++
		switch action {
		case ExpireLeases:
			detector.LeasesExpired()
		case EvictSessions:
			detector.SessionsEvicted()
		}
	}
	if counts[ExpireLeases] != maxLeaseExpiries || counts[EvictSessions] != 1 {
		t.Errorf("actions = %v, expected %d lease expiries and one eviction", counts, maxLeaseExpiries)
	}
}

func TestDecideHandler(t *testing.T) {
	for name, test := range map[string]struct {
		config      Config
		observation Observation
		expected    Action
	}{
		"acked":                    {queue, Observation{}, Done},
		"working":                  {queue, Observation{Working: true, IdleTime: second}, Wait},
		"blocked":                  {queue, Observation{Working: true, IdleTime: 3 * second}, Done},
		"looping":                  {queue, Observation{Working: true, Looping: true}, Done},
		"request just sent":        {queue, Observation{InFlight: 1}, Wait},
		"request without a reply":  {queue, Observation{InFlight: 1, SinceActivity: MinTick}, QueryLocks},
		"work may follow the ack":  {lateWorker, Observation{}, Wait},
		"no work followed the ack": {lateWorker, Observation{Working: true, IdleTime: window}, Done},
	} {
		if actual := DecideHandler(test.config, test.observation); actual != test.expected {
			t.Errorf("%s: action = %v, expected %v", name, actual, test.expected)
		}
	}
}

func TestRetryWindowIsShortOnlyIfNoRetryIsPossible(t *testing.T) {
	for name, test := range map[string]struct{ actual, expected time.Duration }{
		"acked last":             {queue.RetryWindow(history.Progress{}, false, false), 2 * MinTick},
		"after an error":         {queue.RetryWindow(history.Progress{SawErrorOrRepublish: true}, false, false), 6 * second},
		"after a skipped commit": {log.RetryWindow(history.Progress{}, false, true), 6 * second},
		"with a poller":          {poller.RetryWindow(history.Progress{}, false, false), 6 * second},
		"a duplicate":            {poller.RetryWindow(history.Progress{}, true, false), 2 * MinTick},
	} {
		if test.actual != test.expected {
			t.Errorf("%s: window = %v, expected %v", name, test.actual, test.expected)
		}
	}
}
