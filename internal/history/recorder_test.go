package history

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/mqdup/mqdup/inject"
	"github.com/mqdup/mqdup/internal/protocol"
)

// fixture feeds a Recorder with the events of instance A on connection 1, one millisecond apart.
type fixture struct {
	*Recorder
	now      time.Time
	instance string
}

func newFixture(options Options) *fixture {
	options.MessageName = func(number int) string { return fmt.Sprint("m-", number) }
	f := &fixture{now: time.Unix(1e9, 0), instance: "A"}
	f.Recorder = NewRecorder(options, f.now)
	for _, name := range []string{"A", "B"} {
		f.AddInstance(name, f.now)
	}
	f.recordBrokerEvent(protocol.BrokerEvent{Kind: protocol.Ready})
	return f
}

func (f *fixture) record(event protocol.Event) Update {
	f.now = f.now.Add(time.Millisecond)
	event.At, event.Instance, event.Connection = f.now, f.instance, 1
	if event.Server == "" {
		event.Server = "db"
	}
	return f.Record(event)
}

func (f *fixture) recordBrokerEvent(event protocol.BrokerEvent) Update {
	return f.record(protocol.Event{Kind: protocol.BrokerEventSeen, Server: Broker, BrokerEvent: event})
}

func (f *fixture) publish(number, copyCount int) {
	f.ExpectDeliveries(number, fmt.Sprint("m-", number), []byte("body"), copyCount, f.now)
}

func (f *fixture) deliver(number int, copyID string) Update {
	return f.recordBrokerEvent(protocol.BrokerEvent{
		Kind: protocol.Delivered, CopyID: copyID, Source: "orders", ID: fmt.Sprint("m-", number), Body: []byte("body"),
	})
}

func (f *fixture) settle(copyID string) Update {
	return f.recordBrokerEvent(protocol.BrokerEvent{Kind: protocol.Settled, CopyID: copyID, Settlement: protocol.Acked})
}

func (f *fixture) send(call protocol.Call) *protocol.Call {
	call.Text = call.Statement
	f.record(protocol.Event{Kind: protocol.Requested, Call: &call})
	f.record(protocol.Event{Kind: protocol.Sent, Call: &call})
	return &call
}

func (f *fixture) complete(call protocol.Call, answer protocol.Answer) Update {
	return f.record(protocol.Event{Kind: protocol.Answered, Call: f.send(call), Answer: answer})
}

func (f *fixture) listTexts() (texts []string) {
	for _, entry := range f.EntriesSince(0) {
		texts = append(texts, entry.Text)
	}
	return texts
}

func assertEqual(t *testing.T, name string, actual, expected any) {
	t.Helper()
	if fmt.Sprint(actual) != fmt.Sprint(expected) {
		t.Errorf("%s = %v, expected %v", name, actual, expected)
	}
}

var (
	insert          = protocol.Call{Kind: protocol.Write, Statement: "INSERT", Keys: []string{"k"}}
	poll            = protocol.Call{Kind: protocol.Read, Statement: "POLL"}
	insertStatement = inject.Statement{Store: "db", Pattern: "INSERT"}
	pollStatement   = inject.Statement{Store: "db", Pattern: "POLL"}
)

func TestMessageIsSettledOnlyWhenEveryCopyIs(t *testing.T) {
	f := newFixture(Options{})
	f.publish(1, 2)
	assertEqual(t, "undelivered", f.Progress().UndeliveredCount, 1)
	f.deliver(1, "billing#1")
	f.settle("billing#1")
	assertEqual(t, "settled after one copy", f.Progress().IsSettled(), false)
	f.deliver(1, "shipping#1")
	assertEqual(t, "held", f.ListHeld("A"), []int{1})
	f.settle("shipping#1")
	progress := f.Progress()
	assertEqual(t, "settled, settlements, undelivered", []any{progress.IsSettled(), progress.Settlements, progress.UndeliveredCount}, []any{true, 2, 0})
}

func TestSettlingACopyAgainDoesNotSettleAnother(t *testing.T) {
	f := newFixture(Options{})
	f.publish(1, 1)
	f.deliver(1, "orders/0/0")
	f.settle("orders/0/0")
	f.publish(1, 1) // a replay, at offset 1
	f.deliver(1, "orders/0/0")
	assertEqual(t, "update", f.settle("orders/0/0").Kind, Released)
	assertEqual(t, "unacked", f.ListUnacked(), []int{1})
	assertEqual(t, "held", f.Progress().HeldCount, 0)
}

func TestRepublishedCopyDoesNotSettleALaterMessage(t *testing.T) {
	f := newFixture(Options{})
	f.publish(1, 1)
	f.publish(2, 1)
	for _, copyID := range []string{"orders#1", "retry#1"} {
		f.deliver(1, copyID)
		f.settle(copyID)
	}
	assertEqual(t, "unacked", f.ListUnacked(), []int{2})
}

func TestMessagesWithEqualContentAreAllSettled(t *testing.T) {
	f := newFixture(Options{})
	for number := 1; number <= 2; number++ {
		f.ExpectDeliveries(number, "m-1", []byte("body"), 1, f.now)
	}
	for _, copyID := range []string{"orders#1", "orders#2"} {
		assertEqual(t, "settled before "+copyID, f.Progress().IsSettled(), false)
		f.deliver(1, copyID)
		f.settle(copyID)
	}
	assertEqual(t, "settled", f.Progress().IsSettled(), true)
}

func TestSkippedCopyIsSettledWithoutADelivery(t *testing.T) {
	f := newFixture(Options{})
	f.publish(1, 1)
	f.recordBrokerEvent(protocol.BrokerEvent{Kind: protocol.Settled, CopyID: "orders/0/0", ID: "m-1", Body: []byte("body"), Settlement: protocol.Skipped})
	progress := f.Progress()
	assertEqual(t, "settled, undelivered, deliveries", []any{progress.IsSettled(), progress.UndeliveredCount, f.DeliveryCount(1)}, []any{true, 0, 0})
}

func TestAnotherInstanceSettlesAReleasedCopy(t *testing.T) {
	f := newFixture(Options{})
	f.publish(1, 1)
	f.deliver(1, "orders/0/0")
	f.ReleaseDeliveries("A")
	assertEqual(t, "held and unacked", []int{f.Progress().HeldCount, f.Progress().UnackedCount}, []int{0, 1})
	f.instance = "B"
	assertEqual(t, "redelivered", f.deliver(1, "orders/0/0").Entry.Redelivered, true)
	f.settle("orders/0/0")
	f.deliver(99, "retry/0/0")
	assertEqual(t, "unacked", f.Progress().UnackedCount, 0)
	assertEqual(t, "entries", f.listTexts(), []string{"received m-1", "received m-1 again", "received a message from orders"})
}

func TestRewindReopensSettledCopies(t *testing.T) {
	f := newFixture(Options{})
	for range 2 {
		f.ReopenCopies()
		f.publish(1, 1)
		f.deliver(1, "orders/0/0")
		assertEqual(t, "update", f.settle("orders/0/0").Kind, Settled)
	}
}

func TestMissingStepsCountsOnlyAppliedSteps(t *testing.T) {
	f := newFixture(Options{})
	f.BeginBatch()
	f.ExpectSteps(map[inject.Statement]int{insertStatement: 2})
	f.complete(insert, protocol.Answer{NeedsResend: true})
	call := f.send(insert)
	assertEqual(t, "missing and in flight", []int{f.Progress().MissingSteps, f.Progress().InFlight}, []int{2, 1})
	f.record(protocol.Event{Kind: protocol.Answered, Call: call})
	assertEqual(t, "missing and in flight", []int{f.Progress().MissingSteps, f.Progress().InFlight}, []int{1, 0})
}

func TestPollIsAStepOnlyWhenItFindsWork(t *testing.T) {
	for name, test := range map[string]struct {
		returnsDataWhenIdle bool
		answer              protocol.Answer
		expected            UpdateKind
	}{
		"empty":               {false, protocol.Answer{Empty: true}, IdlePoll},
		"failed":              {false, protocol.Answer{Failed: true}, IdlePoll},
		"finds a row":         {false, protocol.Answer{}, StepAnswered},
		"always returns data": {true, protocol.Answer{}, IdlePoll},
	} {
		f := newFixture(Options{Background: map[inject.Statement]bool{pollStatement: test.returnsDataWhenIdle}})
		before := f.Progress().LastActivity
		assertEqual(t, name+": update", f.complete(poll, test.answer).Kind, test.expected)
		isStep := test.expected == StepAnswered
		assertEqual(t, name+": logged, active", []bool{len(f.StepsSince(0)) == 1, f.Progress().LastActivity.After(before)}, []bool{isStep, isStep})
	}
}

func TestLongPollIsNotInFlightOnceItIsBackground(t *testing.T) {
	f := newFixture(Options{})
	f.send(poll)
	f.SetBackground(map[inject.Statement]bool{pollStatement: false})
	assertEqual(t, "in flight", f.Progress().InFlight, 0)
}

func TestErrorsAndRepublishesMayLeaveARetryPending(t *testing.T) {
	for name, test := range map[string]struct {
		act      func(*fixture)
		expected bool
	}{
		"a step that succeeds": {func(f *fixture) { f.complete(insert, protocol.Answer{}) }, false},
		"a step that fails":    {func(f *fixture) { f.complete(insert, protocol.Answer{Failed: true}) }, true},
		"an idle connection":   {func(f *fixture) { f.record(protocol.Event{Kind: protocol.Closed}) }, false},
		"an interrupted step": {func(f *fixture) {
			f.send(insert)
			f.record(protocol.Event{Kind: protocol.Closed})
		}, true},
		"a reject": {func(f *fixture) {
			f.recordBrokerEvent(protocol.BrokerEvent{Kind: protocol.Settled, Settlement: protocol.Rejected})
		}, true},
		"a republish": {func(f *fixture) { f.record(protocol.Event{Kind: protocol.Requested, Server: Broker, Call: &insert}) }, true},
	} {
		f := newFixture(Options{})
		test.act(f)
		assertEqual(t, name, f.Progress().SawErrorOrRepublish, test.expected)
	}
}

func TestLoopDetectionScalesWithTheMessages(t *testing.T) {
	for name, test := range map[string]struct {
		messageCount, stepCount int
		expected                bool
	}{
		"one message handled twice":     {1, 2, false},
		"one message retried six times": {1, 6, true},
		"a backlog of six":              {6, 12, false},
	} {
		f := newFixture(Options{MaxRepeats: map[inject.Statement]int{insertStatement: 1}})
		for number := 1; number <= test.messageCount; number++ {
			f.publish(number, 1)
			f.deliver(number, fmt.Sprint(number))
		}
		for range test.stepCount {
			f.complete(insert, protocol.Answer{})
		}
		assertEqual(t, name, f.Progress().Looping, test.expected)
		f.ResetLoops()
		assertEqual(t, name+", after a reset", f.Progress().Looping, false)
	}
}

func TestStepDroppedAtABreakpointIsNotLogged(t *testing.T) {
	f := newFixture(Options{})
	for _, isPaused := range []bool{true, false} {
		call := insert
		update := f.record(protocol.Event{Kind: protocol.Requested, Call: &call})
		if isPaused {
			f.RecordPause(update.Entry.ID)
		}
		f.record(protocol.Event{Kind: protocol.Dropped, Call: &call})
	}
	if steps := f.StepsSince(0); len(steps) != 1 || !steps[0].Dropped || steps[0].ID != 2 {
		t.Errorf("steps = %+v, expected only the second, dropped", steps)
	}
}

func TestDecodeFailureCountsUnlessTheInstanceIsStopped(t *testing.T) {
	f := newFixture(Options{})
	f.MarkNotReady("A", true)
	f.record(protocol.Event{Kind: protocol.DecodeFailed, Err: errors.New("truncated")})
	assertEqual(t, "error", f.Progress().DecodeErr, nil)
	f.instance = Producer
	f.record(protocol.Event{Kind: protocol.DecodeFailed, Err: errors.New("bad frame")})
	assertEqual(t, "error", f.Progress().DecodeErr, "the traffic between the producer and db could not be decoded: bad frame")
}

func TestAccessedKeysAreTakenOnce(t *testing.T) {
	f := newFixture(Options{})
	f.complete(insert, protocol.Answer{})
	assertEqual(t, "after one access", f.TakeAccessedKeys(2)["db"], map[string]int{})
	f.complete(insert, protocol.Answer{})
	assertEqual(t, "after two", f.TakeAccessedKeys(2)["db"], map[string]int{"k": 2})
	assertEqual(t, "again", f.TakeAccessedKeys(1)["db"], map[string]int{})
}

func TestPathsDifferByOutcomeAndRedelivery(t *testing.T) {
	f := newFixture(Options{})
	f.publish(1, 1)
	var paths []string
	for _, answer := range []protocol.Answer{{}, {}, {Empty: true}, {Empty: true}} {
		f.deliver(1, "orders/0/0")
		f.complete(insert, answer)
		paths = append(paths, f.CurrentPaths()...)
	}
	assertEqual(t, "paths and distinct paths", []int{len(paths), len(slices.Compact(slices.Clone(paths)))}, []int{4, 3})
}

func TestMemoryIsBoundedUnderLoad(t *testing.T) {
	f := newFixture(Options{Load: &LoadOptions{WritesPerMessage: 1}})
	for number := 1; number <= maxClosedCopies+100; number++ {
		f.publish(number, 1)
		f.deliver(number, fmt.Sprint(number))
		if number <= 100 {
			f.complete(insert, protocol.Answer{})
		}
		f.settle(fmt.Sprint(number))
	}
	actual := []int{len(f.deliveries.copies), len(f.entries), len(f.RecentSteps("A")), len(f.deliveries.unackedByMessage)}
	assertEqual(t, "copies, entries, recent steps, unacked", actual, []int{maxClosedCopies, 0, recentStepCount, 0})
}

func TestLoopUnderLoadExhaustsTheWriteBudget(t *testing.T) {
	f := newFixture(Options{Load: &LoadOptions{WritesPerMessage: 1}})
	f.publish(1, 1)
	f.deliver(1, "orders#1")
	for range 100 {
		f.complete(insert, protocol.Answer{})
	}
	assertEqual(t, "writes that count as progress", f.Progress().BudgetedWrites, 5)
}

func TestConsumerWithNoAcksSettlesOnDeliveryUnderLoad(t *testing.T) {
	f := newFixture(Options{Load: &LoadOptions{SettleOnDelivery: true}})
	f.publish(1, 1)
	assertEqual(t, "settled on delivery", f.deliver(1, "orders/0/0").SettledOnDelivery, true)
	assertEqual(t, "settled, held", []any{f.Progress().IsSettled(), f.ListHeld("A")}, []any{true, []int{1}})
}

func TestJSONLinesHoldOneObjectForEachEntry(t *testing.T) {
	f := newFixture(Options{})
	f.publish(1, 1)
	f.deliver(1, "orders#1")
	f.complete(protocol.Call{Kind: protocol.Write, Statement: "SET a\nb", Keys: []string{"\xff"}}, protocol.Answer{Text: "OK"})
	text, err := MarshalJSONLines(f.EntriesSince(0))
	lines := strings.Split(strings.TrimSuffix(string(text), "\n"), "\n")
	if err != nil || len(lines) != 2 {
		t.Fatalf("MarshalJSONLines = %q, %v; expected two lines", text, err)
	}
	var step map[string]any
	assertEqual(t, "error", json.Unmarshal([]byte(lines[1]), &step), nil)
	actual := []any{step["kind"], step["store"], step["statement"], step["operation"], step["reply"]}
	assertEqual(t, "fields", actual, []any{"step", "db", "SET a\nb", "write", "OK"})
}
