package soak

import (
	"fmt"
	"testing"
	"time"

	"github.com/mqdup/mqdup/internal/profile"
	"github.com/mqdup/mqdup/internal/trial"
	"github.com/mqdup/mqdup/scenarios"
	"github.com/mqdup/mqdup/verify/snapshot"
)

func TestPacerMaintainsTheBacklog(t *testing.T) {
	acksLast := profile.Profile{Acks: true, AcksLast: true, QuiescenceWindow: profile.Margin}
	timerCommits := profile.Profile{Acks: true, AckDelay: 5 * time.Second, QuiescenceWindow: profile.Margin}
	type status = trial.LoadStatus
	for name, test := range map[string]struct {
		profile                       profile.Profile
		publishedCount, pendingFaults int
		status                        status
		expected                      int
	}{
		"at the start":                  {acksLast, 0, 0, status{}, 100},
		"backlog above half":            {acksLast, 100, 0, status{UnackedCount: 51}, 0},
		"backlog at half":               {acksLast, 100, 0, status{UnackedCount: 50}, 50},
		"near the end":                  {acksLast, 990, 0, status{}, 10},
		"a fault is due first":          {acksLast, 100, 4, status{}, 0},
		"a breakpoint needs a message":  {acksLast, 100, 4, status{PendingBreakpoints: 1}, breakpointRefill},
		"idle until its commit timer":   {timerCommits, 100, 0, status{UnackedCount: 100, IdleTime: time.Second}, 100},
		"idle only because of a pause":  {timerCommits, 100, 0, status{UnackedCount: 100, IdleTime: time.Second, PausedInstances: 1}, 0},
		"idle with the largest backlog": {timerCommits, 100, 0, status{UnackedCount: maxBacklog, IdleTime: time.Second}, 0},
	} {
		p := pacer{profile: test.profile, totalCount: 1000, backlog: 100, publishedCount: test.publishedCount, plannedFaults: test.pendingFaults}
		if actual := p.countDue(test.status); actual != test.expected {
			t.Errorf("%s: countDue = %d, expected %d", name, actual, test.expected)
		}
	}
}

func TestFaultsAreSpreadOverTheLoad(t *testing.T) {
	counted, timed := pacer{totalCount: 1000, backlog: 100, plannedFaults: 4}, pacer{duration: 50 * time.Second, plannedFaults: 4}
	var counts, seconds []int
	for second := range 1000 {
		counted.publishedCount = second
		if counted.hasPendingFault() && counted.isFaultDue(0) {
			counts = append(counts, counted.publishedCount)
			counted.addedFaults++
		}
		if timed.hasPendingFault() && timed.isFaultDue(time.Duration(second)*time.Second) {
			seconds = append(seconds, second)
			timed.addedFaults++
		}
	}
	if actual, expected := fmt.Sprint(counts, seconds), "[100 300 500 700] [10 20 30 40]"; actual != expected {
		t.Errorf("faults are due at %s, expected %s", actual, expected)
	}
}

func TestLoadIsExhaustedOnlyOnceAllIsDeliveredAndIdle(t *testing.T) {
	p := pacer{profile: profile.Profile{QuiescenceWindow: time.Second}, totalCount: 10, publishedCount: 10, plannedFaults: 1}
	p.countDue(trial.LoadStatus{UndeliveredCount: 1, IdleTime: time.Minute})
	p.countDue(trial.LoadStatus{})
	wasPending := p.hasPendingFault()
	p.countDue(trial.LoadStatus{IdleTime: time.Second})
	if !wasPending || p.hasPendingFault() {
		t.Errorf("a fault was pending before: %t, and after: %t; expected only before", wasPending, p.hasPendingFault())
	}
}

func TestRepeatedProfileNumbersItsMessagesInSequence(t *testing.T) {
	cycle := profile.Profile{Batches: []profile.Batch{{Messages: make([]scenarios.Envelope, 2)}, {Messages: make([]scenarios.Envelope, 1)}}}
	repeated, messages := repeatProfile(cycle, 6, func(number int) scenarios.Envelope { return scenarios.Envelope{Name: fmt.Sprint("m-", number)} })
	var actual []any
	for _, batch := range repeated.Batches {
		actual = append(actual, batch.Messages[0].Name, batch.Numbers())
	}
	if expected := "[m-1 [1 2] m-3 [3] m-4 [4 5] m-6 [6]]"; fmt.Sprint(actual) != expected || len(messages) != 6 {
		t.Errorf("batches = %v with %d messages, expected %s", actual, len(messages), expected)
	}
}

func TestSpoolCanBeScannedRepeatedly(t *testing.T) {
	spool, err := newSpool()
	if err != nil {
		t.Fatal(err)
	}
	defer spool.close()
	spool.Table(snapshot.Table{Name: "empty"})
	spool.Table(snapshot.Table{Name: "orders"})
	spool.Row(snapshot.Row{"o-1", snapshot.Null})
	for range 2 {
		var state snapshot.Snapshot
		if err := spool.scan(&state); err != nil || len(state.Tables) != 2 || state.Tables[1].Rows[0][1] != snapshot.Null {
			t.Errorf("scan returned %v with %+v", err, state.Tables)
		}
	}
}
