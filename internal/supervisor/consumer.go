// Package supervisor runs the consumer's instances behind their proxies: it starts and stops them, decides when to
// restart one, and rejects connections that bypass the proxies.
package supervisor

import (
	"github.com/samber/lo"

	"context"

	"github.com/mqdup/mqdup/internal/history"
	"github.com/mqdup/mqdup/internal/launch"
	"github.com/mqdup/mqdup/internal/protocol"
	"github.com/mqdup/mqdup/internal/proxy"
	"github.com/mqdup/mqdup/scenarios"
)

// SetupError is a mistake in the scenario or on the machine, which prevents every trial.
type SetupError struct{ Err error }

func (e SetupError) Error() string { return e.Err.Error() }

// Unwrap returns Err.
func (e SetupError) Unwrap() error { return e.Err }

// StartError is an instance that did not get as far as subscribing.
type StartError struct{ Err error }

func (e StartError) Error() string { return e.Err.Error() }

// Sandbox is the servers that the proxies forward to.
type Sandbox interface {
	Targets() map[string]protocol.Target
	Address(server string, endpoints []string) scenarios.Address
	Evict(ctx context.Context, instance string, dead bool) error
}

// Consumer is a scenario's consumer, built and ready to start.
type Consumer struct {
	Scenario  *scenarios.Scenario
	Host      *launch.Host
	Toxiproxy *proxy.Toxiproxy
	// Image is empty if the consumer runs as a process.
	Image string
	// The proxies listen on BindHost, and the consumer dials them at AdvertisedHost.
	BindHost, AdvertisedHost string
	Allowlist                Allowlist
	// Warn adds warnings to the scenario's result.
	Warn func(...string)
}

// PinnedPorts returns the fixed port of each server that has one.
func (c Consumer) PinnedPorts() map[string]int {
	ports := lo.SliceToMap(c.Scenario.Stores, func(store scenarios.Store) (string, int) { return store.Name, store.Port })
	ports[history.Broker] = c.Scenario.Broker.Port
	return lo.OmitByValues(ports, []int{0})
}

// ExpandEnv returns consumer.env with its references replaced by the values.
func (c Consumer) ExpandEnv(values scenarios.Values) map[string]string {
	return lo.MapValues(c.Scenario.Consumer.Env, func(value, _ string) string { return c.Scenario.Expand(value, values) })
}

// OpenPassthrough opens proxies that only forward, for a client on this machine that is not an instance.
// It calls onDecodeError for each connection that a proxy closes because it cannot decode it.
func (c Consumer) OpenPassthrough(sandbox Sandbox, onDecodeError func(error)) (map[string]scenarios.Address, func(), error) {
	c.AdvertisedHost = c.BindHost
	s, err := New(c, sandbox, nil, func(event protocol.Event) *proxy.Pause {
		if event.Kind == protocol.DecodeFailed {
			onDecodeError(event.Err)
		}
		return nil
	})
	if err != nil {
		return nil, nil, err
	}
	addresses, err := s.openProxies(history.Setup)
	if err != nil {
		s.Close()
		return nil, nil, err
	}
	return addresses, s.Close, nil
}
