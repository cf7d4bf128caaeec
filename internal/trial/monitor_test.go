package trial

import (
	"testing"
	"time"

	"github.com/mqdup/mqdup/inject"
	"github.com/mqdup/mqdup/internal/breakpoint"
	"github.com/mqdup/mqdup/internal/history"
	"github.com/mqdup/mqdup/internal/metrics"
	"github.com/mqdup/mqdup/internal/protocol"
	"github.com/mqdup/mqdup/internal/proxy"
)

var (
	subscribeCall = protocol.Call{Kind: protocol.Subscribe}
	insertCall    = protocol.Call{Kind: protocol.Write, Statement: "INSERT"}
	pollCall      = protocol.Call{Kind: protocol.Read, Statement: "POLL"}
	ackCall       = protocol.Call{Kind: protocol.Ack, Statement: "commit"}
	beforeInsert  = inject.Point{Store: "db", Pattern: "INSERT", Occurrence: 1}
)

func newTestMonitor() *monitor {
	recorder := history.NewRecorder(history.Options{Background: map[inject.Statement]bool{{Store: "db", Pattern: "POLL"}: false}}, time.Now())
	recorder.AddInstance("A", time.Now())
	recorder.AddInstance("B", time.Now())
	return newMonitor(recorder, (&metrics.Collector{}).NewMeter(), nil)
}

func sendRequest(m *monitor, client string, call protocol.Call) *proxy.Pause {
	return m.observe(protocol.Event{Kind: protocol.Requested, At: time.Now(), Instance: client, Server: "db", Call: &call})
}

func isPaused(pause *proxy.Pause) bool {
	if pause == nil {
		return false
	}
	_, ended := pause.Duration()
	return !ended
}

func TestTwoInstancesArePausedAtOnceAndResumedSeparately(t *testing.T) {
	m := newTestMonitor()
	first := m.breakpoints.Add(breakpoint.Spec{Instance: "A", Point: beforeInsert})
	m.breakpoints.Add(breakpoint.Spec{Instance: "B", Point: beforeInsert})
	a, b := sendRequest(m, "A", insertCall), sendRequest(m, "B", insertCall)
	if !isPaused(a) || !isPaused(b) {
		t.Fatalf("paused: A %t, B %t; expected both", isPaused(a), isPaused(b))
	}
	m.removeBreakpoint(first)
	if isPaused(a) || !isPaused(b) {
		t.Errorf("paused: A %t, B %t; expected only B", isPaused(a), isPaused(b))
	}
}

func TestStoppedInstanceHitsNoBreakpoint(t *testing.T) {
	m := newTestMonitor()
	m.breakpoints.Add(breakpoint.Spec{Point: beforeInsert})
	m.recorder.MarkNotReady("A", true)
	if isPaused(sendRequest(m, "A", insertCall)) || !isPaused(sendRequest(m, "B", insertCall)) {
		t.Error("expected the breakpoint to skip the stopped A and to pause B")
	}
}

func TestStandbyMayStartButNotSubscribeOrPoll(t *testing.T) {
	m := newTestMonitor()
	m.setGate("B", gate{standby: true})
	if isPaused(sendRequest(m, "B", pollCall)) || isPaused(sendRequest(m, "B", insertCall)) {
		t.Error("a request of the startup is paused")
	}
	subscribe, poll := sendRequest(m, "B", subscribeCall), sendRequest(m, "B", pollCall)
	if !isPaused(subscribe) || !isPaused(poll) || isPaused(sendRequest(m, "A", subscribeCall)) {
		t.Error("expected the standby's subscribe request and poll to be paused, and no request of A")
	}
	m.openGate("B")
	if isPaused(subscribe) || isPaused(poll) || isPaused(sendRequest(m, "B", pollCall)) {
		t.Error("a request is paused after openGate")
	}
}

func TestAcksOfAnEvictedMemberAreWithheldOnlyOnceItRejoins(t *testing.T) {
	m := newTestMonitor()
	m.setGate("A", gate{withholdAcks: true, evicted: true})
	if isPaused(sendRequest(m, "A", ackCall)) {
		t.Error("the ack that the broker is to reject is paused")
	}
	m.observe(protocol.Event{Kind: protocol.BrokerEventSeen, Instance: "A", BrokerEvent: protocol.BrokerEvent{Kind: protocol.Joined}})
	if !isPaused(sendRequest(m, "A", ackCall)) || isPaused(sendRequest(m, "A", insertCall)) {
		t.Error("expected only the ack to be paused after the rejoin")
	}
}

func TestPausedDeliveryIsNotRecorded(t *testing.T) {
	m := newTestMonitor()
	m.pauseDeliveries = true
	pause := m.observe(protocol.Event{Kind: protocol.BrokerEventSeen, Instance: "A", BrokerEvent: protocol.BrokerEvent{Kind: protocol.Delivered}})
	if count := m.recorder.Instance("A").DeliveryCount; !isPaused(pause) || count != 0 {
		t.Errorf("paused %t with %d deliveries, expected a pause and none", isPaused(pause), count)
	}
}

func TestIdlePollDoesNotWakeTheExecutor(t *testing.T) {
	m := newTestMonitor()
	sendRequest(m, "A", pollCall)
	afterPoll := len(m.wake)
	sendRequest(m, "A", insertCall)
	if afterPoll != 0 || len(m.wake) != 1 {
		t.Errorf("%d wakeups after a poll and %d after a step, expected 0 and 1", afterPoll, len(m.wake))
	}
}
