package profile

import (
	"slices"
	"testing"
	"time"

	"github.com/mqdup/mqdup/inject"
	"github.com/mqdup/mqdup/internal/history"
	"github.com/mqdup/mqdup/internal/history/historytest"
	"github.com/mqdup/mqdup/scenarios"
)

// Each fixture is one message of a real baseline run. Package historytest says how to record it again.
func TestReadBatchOfRecordedHistories(t *testing.T) {
	for fixture, test := range map[string]struct {
		steps        string
		durableSteps string
		endsInAck    bool
	}{
		"repeats":      {"cache-exists cache-set cache-set.2 cache-set.3 commit-offset", "cache-set cache-set.2 cache-set.3", true},
		"transaction":  {"db-begin db-insert-inbox db-insert-orders db-insert-lines db-commit commit-offset", "db-commit", true},
		"commit-timer": {"cache-script commit-offset", "cache-script", true},
		"ack-first":    {"commit-offset cache-script(after-ack)", "cache-script(after-ack)", false},
		"relay": {
			"commit-offset cache-rpush(after-ack) cache-lpop(after-ack) api-post-charges(after-ack)",
			"cache-rpush(after-ack) cache-lpop(after-ack) api-post-charges(after-ack)", false,
		},
	} {
		t.Run(fixture, func(t *testing.T) {
			batch := readBatch(historytest.ReadFixture(t, fixture)...)
			expectSteps(t, batch.Steps, test.steps)
			expectSteps(t, slices.DeleteFunc(batch.Steps, func(step inject.Step) bool { return !step.Durable }), test.durableSteps)
			expectEqual(t, "Acks", batch.Acks, true)
			expectEqual(t, "EndsInAck", batch.EndsInAck, test.endsInAck)
		})
	}
}

func TestReadBatchSelectsSteps(t *testing.T) {
	autoAcked, resent, dropped := newDelivery(0, 1), newWrite(1, "script"), newWrite(1, "set")
	autoAcked.AutoAcked, resent.NeedsResend, dropped.Dropped = true, true, true
	note := history.Entry{Kind: history.Note, At: toTime(1)}
	for name, test := range map[string]struct {
		entries  []history.Entry
		expected string
	}{
		"only the first of a timer's acks": {[]history.Entry{newWrite(1, "set"), newAck(400, 1), newAck(800, 1)}, "cache-set ack"},
		"no ack of an earlier batch":       {[]history.Entry{newAck(1, 7), newWrite(2, "set"), newAck(3, 7, 1)}, "cache-set ack"},
		"no ack that covers no message":    {[]history.Entry{newAck(1), newWrite(2, "set")}, "cache-set"},
		"the ack of a republished message": {[]history.Entry{newDelivery(0, 0), newWrite(1, "set"), newAck(2, 0)}, "cache-set ack"},
		"auto-ack precedes every step":     {[]history.Entry{autoAcked, newWrite(1, "set")}, "cache-set(after-ack)"},
		"a new delivery is not yet acked": {
			[]history.Entry{newDelivery(0, 1), newAck(1, 1), newDelivery(2, 0), newWrite(3, "set")}, "ack cache-set",
		},
		"a resent request counts once": {[]history.Entry{resent, newWrite(3, "script")}, "cache-script"},
		"no dropped request":           {[]history.Entry{dropped, newWrite(3, "set")}, "cache-set"},
		"no note":                      {[]history.Entry{note, newWrite(3, "set")}, "cache-set"},
		"names are valid in trial ids": {[]history.Entry{newWrite(1, "POST /v1/Charges/")}, "cache-post-v1-charges"},
	} {
		t.Run(name, func(t *testing.T) { expectSteps(t, readBatch(test.entries...).Steps, test.expected) })
	}
}

func TestReadBatchCountsOccurrencesByStatement(t *testing.T) {
	sameLabel := newWrite(2, "set")
	sameLabel.Pattern = "set other"
	batch := readBatch(newWrite(1, "set"), sameLabel, newWrite(3, "set"), newAck(4, 1))
	expectSteps(t, batch.Steps, "cache-set cache-set.2 cache-set.3 ack")
	for i, expected := range []int{1, 1, 2, 1} {
		expectEqual(t, "Occurrence of "+batch.Steps[i].Name, batch.Steps[i].Occurrence, expected)
	}
	expectEqual(t, "count of set", batch.StepCounts[newStatement("set")], 2)
	expectEqual(t, "len(StepCounts)", len(batch.StepCounts), 2)
}

func TestReadBatchKeepsOnlyPollsThatFindNothingWhenIdle(t *testing.T) {
	p := Profile{Background: map[inject.Statement]bool{newStatement("gauge"): true, newStatement("lindex"): false}}
	entries := []history.Entry{markPolled(newRead(1, "gauge")), markPolled(newRead(2, "lindex"))}
	steps := p.ReadBatch(1, make([]scenarios.Envelope, 1), entries).Steps
	expectSteps(t, steps, "cache-lindex")
	expectEqual(t, "Polled", steps[0].Polled, true)
}

func TestReadBatchMeasuresDelays(t *testing.T) {
	batch := readBatch(newDelivery(100, 1), newRead(130, "exists"), newWrite(331, "set"), newAck(732, 1))
	expectEqual(t, "FirstStepDelay", batch.FirstStepDelay, 30*time.Millisecond)
	expectEqual(t, "MaxGap", batch.MaxGap, 200*time.Millisecond)
	expectEqual(t, "AckDelay", batch.AckDelay, 400*time.Millisecond)
	expectEqual(t, "Duration", batch.Duration, 633*time.Millisecond)
}
