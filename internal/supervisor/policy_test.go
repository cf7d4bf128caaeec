package supervisor

import (
	"net/netip"
	"testing"
	"time"

	"github.com/mqdup/mqdup/internal/completion"
	"github.com/mqdup/mqdup/internal/history"
	"github.com/mqdup/mqdup/internal/profile"
	"github.com/mqdup/mqdup/internal/protocol"
)

func TestRestartPolicy(t *testing.T) {
	const idle = 6 * time.Second
	queue := completion.Config{Timeout: 30 * time.Second, Profile: profile.Profile{AcksLast: true}}
	group := completion.Config{Timeout: 30 * time.Second, Semantics: protocol.Semantics{HasSessions: true}}
	ready := history.InstanceState{SubscribeRequested: true, WasReady: true, Ready: true}
	unsubscribed := history.InstanceState{SubscribeRequested: true, WasReady: true, BrokerConnections: 1}
	hung, refused := unsubscribed, unsubscribed
	hung.Working, refused.Refused = true, true
	for name, test := range map[string]struct {
		config   completion.Config
		status   Status
		expected Action
	}{
		"consuming":                       {queue, Status{InstanceState: ready, IdleTime: time.Hour}, None},
		"stopped, in its backoff":         {queue, Status{Stopped: true, Exited: true}, None},
		"stopped, and due":                {queue, Status{Stopped: true, Exited: true, RestartDue: true}, StartNext},
		"exits at its first start":        {queue, Status{Exited: true, FaultInjected: true}, FailExited},
		"exits once while idle":           {queue, Status{InstanceState: ready, Exited: true}, RestartExited},
		"exits twice while idle":          {queue, Status{InstanceState: ready, Exited: true, Restarts: 1}, FailExited},
		"exits on a message":              {queue, Status{InstanceState: ready, Exited: true, Restarts: 5, TotalDeliveries: 1}, RestartExited},
		"exits at a restart in an outage": {queue, Status{Exited: true, Restarts: 1, FaultInjected: true}, RestartExited},
		"starts slowly":                   {queue, Status{StartupElapsed: 4 * time.Minute}, None},
		"never subscribes, idle":          {queue, Status{StartupIdle: 61 * time.Second}, FailStartTimeout},
		"never subscribes, busy":          {queue, Status{StartupElapsed: 6 * time.Minute}, FailStartTimeout},
		"may still reconnect":             {queue, Status{InstanceState: unsubscribed, IdleTime: idle / 2}, None},
		"does not reconnect":              {queue, Status{InstanceState: unsubscribed, IdleTime: idle}, RestartUnsubscribed},
		"cannot reconnect while blocked":  {queue, Status{InstanceState: unsubscribed, IdleTime: idle, Blocked: true}, None},
		"hangs after its eviction":        {queue, Status{InstanceState: hung, IdleTime: idle, Evicted: true}, None},
		"waits in a rebalance":            {group, Status{InstanceState: unsubscribed, IdleTime: idle}, None},
		"keeps dialing a dead node":       {group, Status{InstanceState: refused, IdleTime: idle}, RestartUnsubscribed},
	} {
		if actual := Decide(test.config, test.status); actual != test.expected {
			t.Errorf("%s: action = %v, expected %v", name, actual, test.expected)
		}
	}
}

func TestRestartKeepsTheInstanceIDAndChangesTheName(t *testing.T) {
	instance := NewInstance(1)
	first := instance.NextName()
	instance.ScheduleRestart(0)
	if first != "B" || instance.NextName() != "B2" || instance.ID() != "instance-b" {
		t.Errorf("names %s and %s with id %s, expected B, B2 and instance-b", first, instance.NextName(), instance.ID())
	}
}

func TestAllowlistMatchesHostAndPort(t *testing.T) {
	allowlist, err := ResolveAllowlist(t.Context(), []string{"127.0.0.2", "127.0.0.3:25", ":4317"})
	if err != nil {
		t.Fatal(err)
	}
	for peer, expected := range map[string]bool{
		"127.0.0.2:1": true, "127.0.0.3:25": true, "127.0.0.3:26": false, "127.0.0.4:4317": true, "127.0.0.4:25": false,
	} {
		if actual := allowlist.contains(netip.MustParseAddrPort(peer)); actual != expected {
			t.Errorf("contains(%s) = %t, expected %t", peer, actual, expected)
		}
	}
}
