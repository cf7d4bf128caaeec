package supervisor

import (
	"context"
	"fmt"
	"io"
	"net"
	"net/netip"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/mqdup/mqdup/internal/history"
	"github.com/mqdup/mqdup/internal/launch"
	"github.com/mqdup/mqdup/internal/proxy"
	"github.com/mqdup/mqdup/scenarios"
)

// maxOutputBytes is how much of a process's output is kept.
const maxOutputBytes = 32 << 10

// Supervisor owns the proxies and the consumer's processes of one trial. One goroutine calls its methods.
type Supervisor struct {
	Proxies *proxy.Set

	consumer        Consumer
	sandbox         Sandbox
	recorder        *history.Recorder
	pinnedAddresses map[string]string // by server

	mu        sync.Mutex // held while a process starts, so that identifyClient finds it on its first connection
	processes []*Process
}

// New opens the pinned ports. The observer receives the events of every proxy.
func New(consumer Consumer, sandbox Sandbox, recorder *history.Recorder, observer proxy.Observer) (*Supervisor, error) {
	s := &Supervisor{
		Proxies:  proxy.NewSet(consumer.Toxiproxy, consumer.BindHost, consumer.AdvertisedHost, observer),
		consumer: consumer, sandbox: sandbox, recorder: recorder, pinnedAddresses: map[string]string{},
	}
	for server, port := range consumer.PinnedPorts() {
		address, err := s.Proxies.ListenShared(server, port, s.identifyClient)
		if err != nil {
			s.Close()
			return nil, SetupError{err}
		}
		s.pinnedAddresses[server] = address
	}
	return s, nil
}

// identifyClient returns the name of the process that made a connection to a pinned port.
func (s *Supervisor) identifyClient(conn net.Conn) string {
	running := s.listRunning()
	for _, p := range running {
		if len(running) == 1 || p.Owns(conn.LocalAddr(), conn.RemoteAddr()) {
			return p.Name
		}
	}
	return history.Setup
}

func (s *Supervisor) listRunning() []*Process {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(s.processes), func(p *Process) bool { return p.Stopped })
}

// openProxies opens a client's own proxy to every server, and returns the addresses that the client is given.
func (s *Supervisor) openProxies(client string) (map[string]scenarios.Address, error) {
	addresses := map[string]scenarios.Address{}
	for server, target := range s.sandbox.Targets() {
		endpoints, err := s.Proxies.Listen(client, server, target)
		if err != nil {
			return nil, err
		}
		if pinned, ok := s.pinnedAddresses[server]; ok {
			endpoints = append([]string{pinned}, endpoints[1:]...)
		}
		addresses[server] = s.sandbox.Address(server, endpoints)
	}
	return addresses, nil
}

// Start starts the instance's next process.
func (s *Supervisor) Start(ctx context.Context, instance *Instance) error {
	p := &Process{Name: instance.NextName(), output: launch.NewTail(maxOutputBytes), stderr: launch.NewTail(maxOutputBytes)}
	s.recorder.AddInstance(p.Name, time.Now())
	addresses, err := s.openProxies(p.Name)
	if err != nil {
		return err
	}
	if p.port, p.releasePort, err = launch.ReservePort(); err != nil {
		return err
	}
	scenario := s.consumer.Scenario
	values := scenarios.Values{Servers: addresses, InstanceID: instance.ID(), InstancePort: p.port}
	s.mu.Lock()
	defer s.mu.Unlock()
	p.Instance, err = s.consumer.Host.StartInstance(ctx, launch.InstanceSpec{
		Command: scenario.ExpandCommand(scenario.Consumer.Command, values), Image: s.consumer.Image,
		Dir: scenario.Directory, Env: s.consumer.ExpandEnv(values),
		Stdout: p.output, Stderr: io.MultiWriter(p.output, p.stderr),
		AllowConnection: func(peer netip.AddrPort) bool { return s.allowsConnection(p, peer) },
	})
	if err != nil {
		p.releasePort()
		return SetupError{fmt.Errorf("starting the consumer: %w", err)}
	}
	p.StartedAt = time.Now()
	s.processes = append(s.processes, p)
	if instance.Process != nil {
		instance.earlierDeliveries = s.CountDeliveries(instance)
	}
	instance.Process, instance.Evicted, instance.unblock = p, false, nil
	return nil
}

// Stop kills the instance's process if it is still running, drains its connections and evicts it from the broker.
func (s *Supervisor) Stop(ctx context.Context, instance *Instance) error {
	s.recorder.MarkNotReady(instance.Name, true)
	defer s.recorder.ReleaseDeliveries(instance.Name)
	if err := s.kill(instance.Process); err != nil {
		return fmt.Errorf("killing instance %s: %w", instance.Name, err)
	}
	if err := s.Proxies.Drain(ctx, instance.Name); err != nil {
		return err
	}
	return s.sandbox.Evict(ctx, instance.Name, true)
}

func (s *Supervisor) kill(p *Process) error {
	err := p.Kill()
	p.releasePort()
	s.mu.Lock()
	defer s.mu.Unlock()
	p.Stopped = true
	return err
}

// Block withholds everything that a running instance sends to the broker, until Instance.Unblock.
func (s *Supervisor) Block(instance *Instance) {
	if !instance.IsBlocked() && !instance.Stopped {
		instance.unblock = s.Proxies.BlockTraffic(instance.Name, history.Broker)
	}
}

// CountDeliveries counts the deliveries to all of an instance's processes.
func (s *Supervisor) CountDeliveries(instance *Instance) int {
	return instance.earlierDeliveries + s.recorder.Instance(instance.Name).DeliveryCount
}

// IsBusy reports whether any process is computing or waiting for a processor.
func (s *Supervisor) IsBusy() bool { return slices.ContainsFunc(s.listRunning(), (*Process).IsBusy) }

// Output returns what the processes printed.
func (s *Supervisor) Output() string {
	var text strings.Builder
	for _, p := range s.processes {
		if output := strings.TrimRight(p.output.String(), "\n"); output != "" {
			fmt.Fprintf(&text, "--- instance %s\n%s\n", p.Name, output)
		}
	}
	return text.String()
}

// Prune frees the ports, the output and the recorded state of all but the last keepCount stopped processes.
func (s *Supervisor) Prune(keepCount int) {
	excess := len(s.processes) - len(s.listRunning()) - keepCount
	s.mu.Lock()
	defer s.mu.Unlock()
	s.processes = slices.DeleteFunc(s.processes, func(p *Process) bool {
		if !p.Stopped || excess <= 0 {
			return false
		}
		excess--
		s.Proxies.RemoveInstance(p.Name)
		s.recorder.RemoveInstance(p.Name)
		return true
	})
}

// Close kills every process and closes the proxies. It may be called again.
func (s *Supervisor) Close() {
	running := s.listRunning()
	for _, p := range running {
		s.recorder.MarkNotReady(p.Name, true)
	}
	for _, p := range running {
		_ = s.kill(p) // the host tries again when it closes
	}
	s.Proxies.Close()
}

// Allowlist is consumer.allow with its host names resolved.
type Allowlist []allowlistEntry

// allowlistEntry matches any host if addresses is nil, and any port if port is 0.
type allowlistEntry struct {
	addresses []netip.Addr
	port      uint16
}

// ResolveAllowlist resolves the entries of consumer.allow, each HOST, HOST:PORT or :PORT.
func ResolveAllowlist(ctx context.Context, entries []string) (allowlist Allowlist, err error) {
	for _, entry := range entries {
		host, port, err := net.SplitHostPort(entry)
		if err != nil {
			host = entry
		}
		number, _ := strconv.ParseUint(port, 10, 16)
		resolved := allowlistEntry{port: uint16(number)}
		if host != "" {
			if resolved.addresses, err = net.DefaultResolver.LookupNetIP(ctx, "ip", host); err != nil {
				return nil, fmt.Errorf("consumer.allow: %w", err)
			}
		}
		allowlist = append(allowlist, resolved)
	}
	return allowlist, nil
}

func (a Allowlist) contains(peer netip.AddrPort) bool {
	isPeer := func(address netip.Addr) bool { return address.Unmap() == peer.Addr() }
	return slices.ContainsFunc(a, func(entry allowlistEntry) bool {
		return (entry.port == 0 || entry.port == peer.Port()) && (entry.addresses == nil || slices.ContainsFunc(entry.addresses, isPeer))
	})
}

// allowsConnection reports whether a process may connect to a peer: a proxy, its own port, or an entry of the allowlist.
func (s *Supervisor) allowsConnection(p *Process, peer netip.AddrPort) bool {
	isLocal, port := peer.Addr().IsLoopback() || peer.Addr().IsUnspecified() || s.consumer.Image != "", int(peer.Port())
	return isLocal && (s.Proxies.IsListening(port) || port == p.port) || s.consumer.Allowlist.contains(peer)
}

// CheckConnections kills a process that has a connection that bypasses the proxies, and returns a SetupError.
// Its effects there would not be seen, and the peer may be a real server.
func (s *Supervisor) CheckConnections() error {
	for _, p := range s.listRunning() {
		if !p.IsObservable() {
			s.consumer.Warn("mqdup cannot see this container's connections from here, so it could not check that all of them went to the proxies.")
		}
		for _, peer := range p.Peers() {
			if !s.allowsConnection(p, peer) {
				_ = p.Kill()
				return SetupError{fmt.Errorf("the consumer connected to %s, which is not one of the scenario's servers, and was stopped; "+
					"declare that server under `stores` and point the consumer at it, or list the address under consumer.allow", peer)}
			}
		}
	}
	return nil
}
