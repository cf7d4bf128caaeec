package environment

import (
	"github.com/samber/lo"

	"context"
	"net"

	"golang.org/x/sync/errgroup"

	"github.com/mqdup/mqdup/internal/brokers"
	"github.com/mqdup/mqdup/internal/history"
	"github.com/mqdup/mqdup/internal/protocol"
	"github.com/mqdup/mqdup/internal/stores"
	"github.com/mqdup/mqdup/scenarios"
	"github.com/mqdup/mqdup/verify"
	"github.com/mqdup/mqdup/verify/snapshot"
)

// Sandbox is one namespace in each of a scenario's servers. One trial uses it at a time.
type Sandbox struct {
	Broker brokers.Namespace
	Stores []NamedStore // in the scenario's order
}

// NamedStore is a store's namespace with its name in the scenario.
type NamedStore struct {
	Name string
	stores.Namespace
}

// Store returns a store's namespace, or nil for an output queue or topic.
func (s *Sandbox) Store(name string) stores.Namespace {
	store, _ := lo.Find(s.Stores, func(store NamedStore) bool { return store.Name == name })
	return store.Namespace
}

// Targets returns what the proxies forward to, by server name.
func (s *Sandbox) Targets() map[string]protocol.Target {
	targets := map[string]protocol.Target{history.Broker: s.Broker}
	for _, store := range s.Stores {
		targets[store.Name] = store.Namespace
	}
	return targets
}

// Address returns the values of ${NAME.url} and its siblings for a server whose proxy listens at the endpoints.
func (s *Sandbox) Address(server string, endpoints []string) scenarios.Address {
	if server == history.Broker {
		return s.Broker.Address(endpoints)
	}
	host, port, _ := net.SplitHostPort(endpoints[0])
	return s.Store(server).Address(host, port)
}

// Evict makes the broker take an instance's messages from it; see brokers.Namespace.
func (s *Sandbox) Evict(ctx context.Context, instance string, dead bool) error {
	return WrapError("evicting instance "+instance, s.Broker.Evict(ctx, instance, dead))
}

// Reset returns every server to its state after the setup.
func (s *Sandbox) Reset(ctx context.Context) error {
	var group errgroup.Group
	group.Go(func() error { return WrapError("resetting the broker", s.Broker.Reset(ctx)) })
	for _, store := range s.Stores {
		group.Go(func() error { return WrapError("resetting "+store.Name, store.Reset(ctx)) })
	}
	return group.Wait()
}

// Scan sends the contents of every store to the sink.
func (s *Sandbox) Scan(ctx context.Context, sink snapshot.Sink) error {
	for _, store := range s.Stores {
		if err := store.Snapshot(ctx, sink); err != nil {
			return WrapError("reading "+store.Name, err)
		}
	}
	return WrapError("reading the outputs", s.Broker.Snapshot(ctx, sink))
}

// NewQueryFunc returns the function that runs the queries of invariants.
func (s *Sandbox) NewQueryFunc(ctx context.Context) verify.QueryFunc {
	return func(probe verify.Probe) ([]snapshot.Row, error) { return s.Store(probe.Store).Query(ctx, probe.Query) }
}

func (s *Sandbox) close() {
	if s.Broker != nil {
		s.Broker.Close()
	}
	for _, store := range s.Stores {
		if store.Namespace != nil {
			store.Close()
		}
	}
}
