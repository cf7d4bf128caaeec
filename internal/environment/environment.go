// Package environment starts the servers of a run, and leases isolated sandboxes in them to trials.
package environment

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/mqdup/mqdup/inject"
	"github.com/mqdup/mqdup/internal/brokers"
	"github.com/mqdup/mqdup/internal/history"
	"github.com/mqdup/mqdup/internal/launch"
	"github.com/mqdup/mqdup/internal/proxy"
	"github.com/mqdup/mqdup/internal/resources"
	"github.com/mqdup/mqdup/internal/stores"
	"github.com/mqdup/mqdup/scenarios"
)

// ServerTimeout is the deadline of any one operation on a server, a restart or a large snapshot included.
const ServerTimeout = 3 * time.Minute

// Environment owns what the scenarios of one run share. It is safe for concurrent use.
type Environment struct {
	Host      *launch.Host
	Toxiproxy *proxy.Toxiproxy
	resources.LoadMonitor

	ctx    context.Context // servers start under it, so that they outlive the scenario that requested them
	cancel context.CancelFunc
	cpus   resources.CPUPool

	brokerDrivers map[string]brokers.Driver
	storeDrivers  map[string]stores.Driver
	brokers       serverCache[brokers.Server]
	stores        serverCache[stores.Server]
	priorityCount atomic.Int32 // calls of WithPriority in progress
}

// New returns an Environment that starts servers with the given runtime and drivers.
func New(runtime launch.Runtime, brokerDrivers map[string]brokers.Driver, storeDrivers map[string]stores.Driver) (*Environment, error) {
	host, err := launch.NewHost(runtime)
	if err != nil {
		return nil, err
	}
	toxiproxy, err := proxy.StartToxiproxy()
	if err != nil {
		return nil, errors.Join(err, host.Close())
	}
	e := &Environment{Host: host, Toxiproxy: toxiproxy, cpus: resources.NewCPUPool(), brokerDrivers: brokerDrivers, storeDrivers: storeDrivers}
	e.ctx, e.cancel = context.WithCancel(context.Background())
	return e, nil
}

// Close cancels any startup, waits for the sandboxes that are closing, and stops every server.
func (e *Environment) Close(closingSandboxes *sync.WaitGroup) error {
	e.cancel()
	closingSandboxes.Wait()
	e.brokers.close()
	e.stores.close()
	e.Toxiproxy.Close()
	return e.Host.Close()
}

// WithPriority calls startBroker while YieldToPriority delays the trials of every scenario.
func (e *Environment) WithPriority(ctx context.Context, startBroker func(context.Context) error) error {
	e.priorityCount.Add(1)
	defer e.priorityCount.Add(-1)
	return startBroker(ctx)
}

// YieldToPriority blocks while a dedicated broker is starting and the load factor is above 1, or until ctx is done.
// That broker's trial then waits for elections and client backoff while the other trials compute, not after them.
func (e *Environment) YieldToPriority(ctx context.Context) {
	for e.priorityCount.Load() > 0 && e.LoadFactor() > 1 && ctx.Err() == nil {
		select {
		case <-time.After(resources.SampleInterval):
		case <-ctx.Done():
		}
	}
}

// driverConnection is what brokers.Server and stores.Server have in common.
type driverConnection interface {
	Version() string
	Close()
}

// server is a broker or store that starts in the background and is shared by every scenario.
type server[C driverConnection] struct {
	started    chan struct{}
	err        error
	cluster    *launch.Cluster
	connection C
	// exclusive is full while a trial that kills nodes is using the server.
	exclusive chan struct{}
}

type serverKey struct {
	serverType, image string
	dedicatedNodes    int // zero for a server whose nodes are never killed
}

// serverCache starts each server once.
type serverCache[C driverConnection] struct {
	mu      sync.Mutex
	servers map[serverKey]*server[C]
}

func (c *serverCache[C]) start(ctx context.Context, host *launch.Host, key serverKey, spec launch.Spec,
	connect func(context.Context, *launch.Cluster) (C, error),
) *server[C] {
	c.mu.Lock()
	defer c.mu.Unlock()
	if s := c.servers[key]; s != nil {
		return s
	}
	if c.servers == nil {
		c.servers = map[serverKey]*server[C]{}
	}
	s := &server[C]{started: make(chan struct{}), exclusive: make(chan struct{}, 1)}
	c.servers[key] = s
	go func() {
		defer close(s.started)
		if s.cluster, s.err = host.StartCluster(ctx, spec); s.err == nil {
			s.connection, s.err = connect(ctx, s.cluster)
		}
	}()
	return s
}

func (c *serverCache[C]) close() {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, s := range c.servers {
		<-s.started
		if s.err == nil {
			s.connection.Close()
		}
	}
}

func (s *server[C]) waitUntilStarted(ctx context.Context) error {
	select {
	case <-s.started:
		return s.err
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

// ServerInfo describes a running server.
type ServerInfo struct {
	launch.Info
	NodeCount int
}

func (s *server[C]) describe() ServerInfo {
	info := ServerInfo{s.cluster.Info, len(s.cluster.Nodes)}
	info.Version = s.connection.Version()
	return info
}

func (s *server[C]) checkAlive(name string) error {
	return WrapError("the server of "+name+" died", s.cluster.Err())
}

// WrapError prefixes err with what was being done. It returns nil if err is nil.
func WrapError(action string, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%s: %w", action, err)
}

// Servers are the broker and the stores of one scenario.
type Servers struct {
	*Environment
	topology brokers.Topology
	broker   *server[brokers.Server]
	stores   []storeServer // in the scenario's order, without output queues and topics
}

type storeServer struct {
	scenarios.Store
	*server[stores.Server]
}

// StartServers starts, in the background, those of a scenario's servers that are not running yet.
func (e *Environment) StartServers(scenario *scenarios.Scenario) *Servers {
	s := &Servers{Environment: e, topology: brokers.Topology{Broker: scenario.Broker, Messages: scenario.Envelopes()}}
	s.broker = s.startBroker(0)
	for _, store := range scenario.Stores {
		driver, hasServer := e.storeDrivers[store.Type]
		if !hasServer {
			s.topology.Outputs = append(s.topology.Outputs, store)
			continue
		}
		started := e.stores.start(e.ctx, e.Host, serverKey{store.Type, store.Image, 0}, driver.Spec(store.Image), driver.Connect)
		s.stores = append(s.stores, storeServer{store, started})
	}
	return s
}

func (s *Servers) startBroker(dedicatedNodes int) *server[brokers.Server] {
	broker := s.topology.Broker
	driver, key := s.brokerDrivers[broker.Type], serverKey{broker.Type, broker.Image, dedicatedNodes}
	return s.brokers.start(s.ctx, s.Host, key, driver.Spec(broker.Image, dedicatedNodes), driver.Connect)
}

// WaitUntilStarted returns the error of the first server that fails to start. The other methods require its success.
func (s *Servers) WaitUntilStarted(ctx context.Context) error {
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error { return s.broker.waitUntilStarted(ctx) })
	for _, store := range s.stores {
		group.Go(func() error { return store.waitUntilStarted(ctx) })
	}
	return group.Wait()
}

// Describe returns each server by its name in the scenario.
func (s *Servers) Describe() map[string]ServerInfo {
	described := map[string]ServerInfo{history.Broker: s.broker.describe()}
	for _, store := range s.stores {
		described[store.Name] = store.describe()
	}
	return described
}

// CheckAlive returns an error if a server has died.
func (s *Servers) CheckAlive() error {
	err := s.broker.checkAlive(history.Broker)
	for _, store := range s.stores {
		err = cmp.Or(err, store.checkAlive(store.Name))
	}
	return err
}

// CountDedicatedNodes returns the size of the dedicated broker that a trial with these requirements needs, or zero.
// A trial that kills a node has a broker to itself, so that the other trials can run beside it.
func CountDedicatedNodes(required []inject.Feature) int {
	switch {
	case slices.Contains(required, inject.Failover):
		return 3
	case slices.Contains(required, inject.Restart):
		return 1
	}
	return 0
}

// PrestartDedicatedBroker starts, in the background, the dedicated broker that the requirements need, if any.
func (s *Servers) PrestartDedicatedBroker(required []inject.Feature) {
	s.startBroker(CountDedicatedNodes(required))
}

// openDedicatedBroker waits for exclusive use of a dedicated broker, and opens a namespace in it.
func (s *Servers) openDedicatedBroker(ctx context.Context, broker *server[brokers.Server]) (brokers.Namespace, error) {
	if err := s.WithPriority(ctx, broker.waitUntilStarted); err != nil {
		return nil, err
	}
	select {
	case broker.exclusive <- struct{}{}:
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	}
	namespace, err := broker.connection.Open(ctx, s.topology)
	if err == nil {
		// The reset restarts the node that the previous trial killed.
		if err = s.WithPriority(ctx, namespace.Reset); err != nil {
			namespace.Close()
		}
	}
	if err != nil {
		<-broker.exclusive
		return nil, WrapError("preparing the dedicated broker", err)
	}
	return namespace, nil
}

// OpenSandbox opens a sandbox whose stores are clones of the template's, or are empty if template is nil.
func (s *Servers) OpenSandbox(ctx context.Context, template *Sandbox) (*Sandbox, error) {
	ctx, cancel := context.WithTimeout(ctx, ServerTimeout)
	defer cancel()
	sandbox := &Sandbox{Stores: make([]NamedStore, len(s.stores))}
	var group errgroup.Group
	group.Go(func() error {
		namespace, err := s.broker.connection.Open(ctx, s.topology)
		if err == nil {
			sandbox.Broker = namespace
		}
		return WrapError("preparing the broker", err)
	})
	for i, store := range s.stores {
		group.Go(func() error {
			var original stores.Namespace
			if template != nil {
				original = template.Stores[i].Namespace
			}
			namespace, err := store.connection.Open(ctx, store.Store, original)
			if err == nil {
				sandbox.Stores[i] = NamedStore{store.Name, namespace}
			}
			return WrapError("preparing "+store.Name, err)
		})
	}
	if err := group.Wait(); err != nil {
		sandbox.close()
		return nil, err
	}
	return sandbox, nil
}
