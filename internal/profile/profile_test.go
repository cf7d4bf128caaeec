package profile

import (
	"fmt"
	"testing"
	"time"

	"github.com/mqdup/mqdup/internal/history"
	"github.com/mqdup/mqdup/scenarios"
)

func learnOneMessage(entries ...history.Entry) Profile {
	return addMessage(Profile{}, scenarios.Envelope{}, entries...)
}

func TestWithBatchClassifiesTheAck(t *testing.T) {
	transactionalPublish := newWrite(1, "publish")
	transactionalPublish.Server, transactionalPublish.InTransaction = history.Broker, true
	for name, test := range map[string]struct {
		entries               []history.Entry
		acksLast, canDeferAck bool
	}{
		"immediate":                  {[]history.Entry{newWrite(1, "set"), newAck(3, 1)}, true, false},
		"before a step":              {[]history.Entry{newAck(1, 1), newWrite(3, "set")}, false, false},
		"after a poll":               {[]history.Entry{markPolled(newWrite(1, "lpop")), newAck(3, 1)}, false, false},
		"on a fast timer":            {[]history.Entry{newWrite(1, "set"), newAck(400, 1)}, false, false},
		"on a slow timer":            {[]history.Entry{newWrite(1, "set"), newAck(5000, 1)}, false, true},
		"in a transaction, on timer": {[]history.Entry{transactionalPublish, newAck(5000, 1)}, false, false},
		"absent":                     {[]history.Entry{newWrite(1, "set")}, false, true},
	} {
		t.Run(name, func(t *testing.T) {
			p := learnOneMessage(test.entries...)
			expectEqual(t, "AcksLast", p.AcksLast, test.acksLast)
			expectEqual(t, "CanDeferAck", p.CanDeferAck(), test.canDeferAck)
		})
	}
}

func TestAcksLastRequiresEveryBatch(t *testing.T) {
	p := addMessage(learnOneMessage(newAck(1, 1), newWrite(3, "set")), scenarios.Envelope{}, newWrite(5, "set"), newAck(7, 2))
	expectEqual(t, "AcksLast", p.AcksLast, false)
}

func TestWithBatchCopiesTheTimerAckOfASimilarBatch(t *testing.T) {
	first := learnOneMessage(newWrite(1, "set"), newAck(5000, 1))
	expectSteps(t, addMessage(first, scenarios.Envelope{}, newWrite(1, "set")).Batches[1].Steps, "cache-set ack")
	expectSteps(t, addMessage(first, scenarios.Envelope{}, newWrite(1, "del")).Batches[1].Steps, "cache-del")
	expectEqual(t, "batch count of the receiver", len(first.Batches), 1)
}

func TestMaxRepeatsIsTheMaximumOverBatches(t *testing.T) {
	p := learnOneMessage(newWrite(1, "set"), newWrite(2, "set"), newAck(3, 1))
	ack := newAck(5, 2, 3, 4)
	p = p.WithBatch(p.ReadBatch(2, make([]scenarios.Envelope, 3), []history.Entry{newWrite(4, "set"), ack}), 0)
	expectEqual(t, "MaxRepeats of set", p.MaxRepeats[newStatement("set")], 2)
	expectEqual(t, "MaxRepeats of the ack", p.MaxRepeats[ack.Statement], 3)
}

func TestQuiescenceWindowCoversGapsAndPolls(t *testing.T) {
	p := learnOneMessage(newRead(0, "exists"), newWrite(2001, "set"), newAck(2003, 1))
	expectEqual(t, "window for a gap of 2s", p.QuiescenceWindow, 3*time.Second+Margin)
	p = addMessage(Profile{PollPeriod: time.Second}, scenarios.Envelope{}, markPolled(newWrite(0, "lpop")))
	expectEqual(t, "window for a poll period of 1s", p.QuiescenceWindow, 1500*time.Millisecond+Margin)
}

func TestCheckpointsAreThinnedAfterMaxCheckpoints(t *testing.T) {
	const batchCount, newClassIndex = MaxCheckpoints + 8, MaxCheckpoints + 2
	var p Profile
	for i := range batchCount {
		command := "set"
		if i == newClassIndex {
			command = "del"
		}
		p = p.WithBatch(readBatch(newWrite(1, command)), batchCount-1-i)
		expected := i < MaxCheckpoints || i == newClassIndex || i >= batchCount-2
		expectEqual(t, fmt.Sprint("IsCheckpoint of batch ", i), p.Batches[i].IsCheckpoint, expected)
	}
}

func TestIntersect(t *testing.T) {
	set, ack := newWrite(1, "set"), newAck(2, 1)
	for name, test := range map[string]struct {
		first, second    []history.Entry
		common, unstable string
	}{
		"equal runs":                {[]history.Entry{set, ack}, []history.Entry{set, ack}, "cache-set ack", ""},
		"a step on first use only":  {[]history.Entry{newRead(0, "login"), set}, []history.Entry{set}, "cache-set", "cache-login"},
		"a step of the second run":  {[]history.Entry{set}, []history.Entry{set, newWrite(3, "heartbeat")}, "cache-set", "cache-heartbeat"},
		"fewer repeats":             {[]history.Entry{set, set, set}, []history.Entry{set, set}, "cache-set cache-set.2", "cache-set.3"},
		"a timer that did not fire": {[]history.Entry{set, ack}, []history.Entry{set}, "cache-set ack", ""},
		"an early ack in one run":   {[]history.Entry{ack, set}, []history.Entry{set, ack}, "ack cache-set", ""},
		"an early ack in both runs": {[]history.Entry{ack, set}, []history.Entry{ack, set}, "ack cache-set(after-ack)", ""},
	} {
		t.Run(name, func(t *testing.T) {
			first := learnOneMessage(test.first...)
			intersection, unstable := first.Intersect([]Batch{readBatch(test.second...)})
			expectSteps(t, intersection.Batches[0].Steps, test.common)
			expectSteps(t, unstable, test.unstable)
			expectEqual(t, "step count of the receiver", len(first.Batches[0].Steps), len(test.first))
		})
	}
}

func TestIntersectMergesClassesThatDifferedInAnUnstableStep(t *testing.T) {
	set := newWrite(1, "set")
	p := addMessage(learnOneMessage(newRead(0, "login"), set), scenarios.Envelope{}, set)
	expectEqual(t, "class count before", len(p.Classify().Messages), 2)
	p, _ = p.Intersect([]Batch{readBatch(set), readBatch(set)})
	expectEqual(t, "class count after", len(p.Classify().Messages), 1)
	expectEqual(t, "count of login", p.Batches[0].StepCounts[newStatement("login")], 0)
}

func TestIntersectExtendsTheWaitsToTheSlowerRun(t *testing.T) {
	p, _ := learnOneMessage(newWrite(0, "set"), newAck(2, 1)).Intersect([]Batch{readBatch(newWrite(0, "set"), newAck(401, 1))})
	expectEqual(t, "AckDelay", p.AckDelay, 400*time.Millisecond)
	expectEqual(t, "AcksLast", p.AcksLast, false)
}
