// Package netguard lists the TCP connections of a consumer instance and, on Linux, rejects disallowed ones before they open.
package netguard

import (
	"net"
	"net/netip"
	"slices"
	"sync/atomic"
)

// socket is a TCP socket of a process.
type socket struct {
	pid           int
	local, remote netip.AddrPort
	listening     bool
}

// Monitor inspects the TCP sockets of one instance.
type Monitor struct {
	listSockets  func() []socket // nil if the sockets are not observable
	guarded      bool            // every connect is checked, so Peers does not need to list the sockets
	firstRefused atomic.Pointer[netip.AddrPort]
}

// EnforcePolicy answers the connect calls on guardFD, from [StartGuarded], in the background until done is closed.
// It refuses a connection unless allow accepts the peer, or the peer is one of the instance's own listeners.
func (m *Monitor) EnforcePolicy(guardFD int, allow func(netip.AddrPort) bool, done <-chan struct{}) {
	m.guarded = true
	go answerConnects(guardFD, func(peer netip.AddrPort) bool {
		allowed := allow(peer) || m.isOwnListener(peer)
		if !allowed {
			m.firstRefused.CompareAndSwap(nil, &peer)
		}
		return allowed
	}, done)
}

func (m *Monitor) isOwnListener(peer netip.AddrPort) bool {
	isLocal := peer.Addr().IsLoopback() || peer.Addr().IsUnspecified()
	return slices.ContainsFunc(m.listSockets(), func(s socket) bool {
		return s.listening && s.local.Port() == peer.Port() && (isLocal || s.local == peer)
	})
}

// IsObservable reports whether the sockets can be listed from this process.
func (m *Monitor) IsObservable() bool { return m.listSockets != nil }

// listOutbound omits listeners, the connections that they accepted, and the instance's connections to its own listeners.
func (m *Monitor) listOutbound() []socket {
	if !m.IsObservable() {
		return nil
	}
	sockets, listening := m.listSockets(), map[uint16]bool{}
	for _, s := range sockets {
		if s.listening {
			listening[s.local.Port()] = true
		}
	}
	return slices.DeleteFunc(sockets, func(s socket) bool {
		return listening[s.local.Port()] || s.remote.Port() == 0 || listening[s.remote.Port()] && s.remote.Addr() == s.local.Addr()
	})
}

// FindConnectedPIDs returns the set of processes that have an outbound connection.
func (m *Monitor) FindConnectedPIDs() map[int]bool {
	pids := map[int]bool{}
	for _, s := range m.listOutbound() {
		pids[s.pid] = true
	}
	return pids
}

// Peers returns the remote addresses of the outbound connections or, after EnforcePolicy, only the first refused address.
func (m *Monitor) Peers() (peers []netip.AddrPort) {
	if refused := m.firstRefused.Load(); refused != nil {
		return []netip.AddrPort{*refused}
	} else if m.guarded {
		return nil
	}
	for _, s := range m.listOutbound() {
		peers = append(peers, s.remote)
	}
	slices.SortFunc(peers, netip.AddrPort.Compare)
	return slices.Compact(peers)
}

// Owns reports whether the instance is the client of the accepted connection that has these addresses.
func (m *Monitor) Owns(local, remote net.Addr) bool {
	server, client := parseTCPAddr(local), parseTCPAddr(remote)
	return slices.ContainsFunc(m.listOutbound(), func(s socket) bool { return s.local == client && s.remote == server })
}

func parseTCPAddr(addr net.Addr) netip.AddrPort {
	tcp, ok := addr.(*net.TCPAddr)
	if !ok {
		return netip.AddrPort{}
	}
	return newAddrPort(tcp.IP, uint16(tcp.Port))
}

// newAddrPort unmaps an IPv4-mapped IPv6 address, so that addresses from IPv4 and IPv6 sockets compare equal.
func newAddrPort(ip net.IP, port uint16) netip.AddrPort {
	addr, _ := netip.AddrFromSlice(ip)
	return netip.AddrPortFrom(addr.Unmap(), port)
}
