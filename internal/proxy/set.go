// Package proxy is the TCP proxy between consumer instances and servers. It decodes each connection with a protocol.Decoder,
// emits events to an Observer, pauses selected frames, and drops frames through Toxiproxy. It is protocol-independent.
//
//	instance ──► proxy ──────────────────► server
//	               └──► Toxiproxy ──► ✗
package proxy

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/mqdup/mqdup/internal/protocol"
)

const dialTimeout = 30 * time.Second

// Set contains all proxies of one trial.
type Set struct {
	toxiproxy                *Toxiproxy
	observer                 Observer
	bindHost, advertisedHost string
	goroutines               sync.WaitGroup

	mu               sync.Mutex
	closed           bool
	listeners        []net.Listener
	proxies          map[proxyKey]*instanceProxy
	connections      map[*connection]struct{}
	lastConnectionID int
	outages          map[string]bool
}

type proxyKey struct{ instance, server string }

// instanceProxy is the proxy between one instance and one server.
type instanceProxy struct {
	proxyKey
	target    protocol.Target
	addresses []string
	listeners []net.Listener
	unblocked atomic.Pointer[chan struct{}] // nil unless traffic is blocked
}

// NewSet returns a Set whose proxies listen on bindHost, and whose clients dial advertisedHost.
func NewSet(toxiproxy *Toxiproxy, bindHost, advertisedHost string, observer Observer) *Set {
	return &Set{
		toxiproxy: toxiproxy, observer: observer, bindHost: bindHost, advertisedHost: advertisedHost,
		proxies: map[proxyKey]*instanceProxy{}, connections: map[*connection]struct{}{}, outages: map[string]bool{},
	}
}

// Listen opens the proxy between instance and server, and returns the host:port of each endpoint.
func (s *Set) Listen(instance, server string, target protocol.Target) ([]string, error) {
	p := &instanceProxy{instance: instance, server: server, target: target}
	for range target.EndpointCount() {
		listener, err := s.openListener(s.bindHost, 0)
		if err != nil {
			return nil, fmt.Errorf("opening a proxy for %s: %w", server, err)
		}
		p.listeners = append(p.listeners, listener)
		p.addresses = append(p.addresses, net.JoinHostPort(s.advertisedHost, strconv.Itoa(getPort(listener))))
	}
	s.mu.Lock()
	s.proxies[p.proxyKey] = p
	s.mu.Unlock()
	for endpoint, listener := range p.listeners {
		s.startAcceptLoop(listener, func(conn net.Conn) { s.serveClient(conn, p, endpoint) })
	}
	return p.addresses, nil
}

// ListenShared opens a fixed port that all instances share, and returns its host:port. Each connection is served by
// the proxy of the instance whose name findInstance returns.
func (s *Set) ListenShared(server string, port int, findInstance func(net.Conn) string) (string, error) {
	serve := func(conn net.Conn) {
		key := proxyKey{findInstance(conn), server}
		s.mu.Lock()
		p := s.proxies[key]
		s.mu.Unlock()
		if p == nil {
			_ = conn.Close()
			return
		}
		s.serveClient(conn, p, 0)
	}
	// Clients may resolve "localhost" to ::1 first, or only to ::1.
	for _, host := range []string{s.bindHost, "::1"} {
		listener, err := s.openListener(host, port)
		if err == nil {
			s.startAcceptLoop(listener, serve)
		} else if host == s.bindHost || errors.Is(err, syscall.EADDRINUSE) { // otherwise the machine has no IPv6
			return "", fmt.Errorf("%s is pinned to port %d: %w; "+
				"stop the process that listens on that port, so that the consumer cannot connect to it", server, port, err)
		}
	}
	return net.JoinHostPort(s.advertisedHost, strconv.Itoa(port)), nil
}

// IsListening reports whether one of the proxies listens on port.
func (s *Set) IsListening(port int) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.ContainsFunc(s.listeners, func(listener net.Listener) bool { return getPort(listener) == port })
}

func getPort(listener net.Listener) int { return listener.Addr().(*net.TCPAddr).Port }

func (s *Set) openListener(host string, port int) (net.Listener, error) {
	listener, err := net.Listen("tcp", net.JoinHostPort(host, strconv.Itoa(port)))
	if err != nil {
		return nil, err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.closed {
		_ = listener.Close()
		return nil, net.ErrClosed
	}
	s.listeners = append(s.listeners, listener)
	return listener, nil
}

func (s *Set) startAcceptLoop(listener net.Listener, serve func(net.Conn)) {
	s.goroutines.Go(func() {
		for {
			conn, err := listener.Accept()
			if err != nil {
				return
			}
			s.goroutines.Go(func() { serve(conn) })
		}
	})
}

func (s *Set) serveClient(client net.Conn, p *instanceProxy, endpoint int) {
	defer func() { _ = client.Close() }()
	c := &connection{set: s, proxy: p, client: newSocket(client), serverClosed: make(chan struct{}), done: make(chan struct{})}
	c.aborted, c.abortPauses = context.WithCancel(context.Background())
	if err := s.connectUpstream(c, endpoint); errors.Is(err, syscall.ECONNREFUSED) || errors.Is(err, syscall.ECONNRESET) {
		c.refuseClient()
		return
	} else if err != nil {
		c.emit(protocol.Event{Kind: protocol.DecodeFailed, Err: err})
		return
	}
	c.decoder = p.target.NewDecoder(protocol.Peer{Instance: p.instance, Addresses: p.addresses, DetachUpstream: c.detachUpstream})
	c.run()
	s.mu.Lock()
	delete(s.connections, c)
	s.mu.Unlock()
	close(c.done)
}

// connectUpstream dials the server and registers c in s.connections.
func (s *Set) connectUpstream(c *connection, endpoint int) error {
	isUnavailable := func() bool { return s.closed || s.outages[c.proxy.server] }
	s.mu.Lock()
	refused := isUnavailable()
	s.mu.Unlock()
	if refused {
		return syscall.ECONNREFUSED
	}
	server, err := net.DialTimeout("tcp", c.proxy.target.Upstream(endpoint), dialTimeout)
	if err != nil {
		return err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if isUnavailable() { // the state changed during the dial
		_ = server.Close()
		return syscall.ECONNREFUSED
	}
	s.lastConnectionID++
	c.id, c.server, s.connections[c] = s.lastConnectionID, newSocket(server), struct{}{}
	return nil
}

func (s *Set) findConnections(match func(*connection) bool) []*connection {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.DeleteFunc(slices.Collect(maps.Keys(s.connections)), func(c *connection) bool { return !match(c) })
}

func (s *Set) closeConnections(match func(*connection) bool) {
	for _, c := range s.findConnections(match) {
		c.closeSockets()
	}
}

// BlockTraffic delays everything that instance sends to server until unblock is called.
func (s *Set) BlockTraffic(instance, server string) (unblock func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	p, unblocked := s.proxies[proxyKey{instance, server}], make(chan struct{})
	p.unblocked.Store(&unblocked)
	return sync.OnceFunc(func() {
		p.unblocked.Store(nil)
		close(unblocked)
	})
}

// StartOutage closes every connection to server, and refuses new ones until end is called.
func (s *Set) StartOutage(server string) (end func()) {
	setOutage := func(active bool) {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.outages[server] = active
	}
	setOutage(true)
	s.closeConnections(func(c *connection) bool { return c.proxy.server == server })
	return func() { setOutage(false) }
}

// CloseDetached closes the client sockets of instance's detached connections, so that it detects the disconnection.
func (s *Set) CloseDetached(instance string) {
	s.closeConnections(func(c *connection) bool { return c.proxy.instance == instance && c.detached.Load() })
}

// Drain waits for the connections of a killed instance to close. Frames that it sent are forwarded, unless paused or blocked.
func (s *Set) Drain(ctx context.Context, instance string) error {
	connections := s.findConnections(func(c *connection) bool { return c.proxy.instance == instance })
	for _, c := range connections {
		c.abortPauses()
	}
	timeout := time.After(2 * closeTimeout)
	for _, c := range connections {
		select {
		case <-c.done:
		case <-timeout:
			return fmt.Errorf("a connection from %s to %s stayed open after the instance was killed", instance, c.proxy.server)
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
	return nil
}

// RemoveInstance closes the listeners of an instance that has exited.
func (s *Set) RemoveInstance(instance string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for key, p := range s.proxies {
		if key.instance == instance {
			for _, listener := range p.listeners {
				_ = listener.Close()
			}
			s.listeners = slices.DeleteFunc(s.listeners, func(l net.Listener) bool { return slices.Contains(p.listeners, l) })
			delete(s.proxies, key)
		}
	}
}

// Close closes every listener and connection, and waits for their goroutines.
func (s *Set) Close() {
	s.mu.Lock()
	s.closed = true
	for _, listener := range s.listeners {
		_ = listener.Close()
	}
	s.mu.Unlock()
	s.closeConnections(func(*connection) bool { return true })
	s.goroutines.Wait()
}

// LocalAddresses converts addresses that Listen returned to addresses that this process can dial.
func (s *Set) LocalAddresses(addresses []string) []string {
	local := make([]string, len(addresses))
	for i, address := range addresses {
		_, port, _ := net.SplitHostPort(address)
		local[i] = net.JoinHostPort(s.bindHost, port)
	}
	return local
}
