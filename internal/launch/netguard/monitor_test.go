package netguard

import (
	"maps"
	"net"
	"net/netip"
	"slices"
	"testing"
)

func newFakeMonitor() *Monitor {
	parse := netip.MustParseAddrPort
	return &Monitor{listSockets: func() []socket {
		return []socket{
			{pid: 1, local: parse("0.0.0.0:8080"), listening: true},
			{pid: 1, local: parse("127.0.0.1:8080"), remote: parse("127.0.0.1:40001")}, // accepted
			{pid: 2, local: parse("127.0.0.1:40001"), remote: parse("127.0.0.1:8080")}, // to the instance's own listener
			{pid: 2, local: parse("127.0.0.1:40002")},                                  // not connected
			{pid: 3, local: parse("127.0.0.1:40003"), remote: parse("127.0.0.1:6379")},
			{pid: 4, local: parse("127.0.0.1:40004"), remote: parse("127.0.0.1:5432")},
			{pid: 4, local: parse("127.0.0.1:40005"), remote: parse("127.0.0.1:6379")},
		}
	}}
}

func TestMonitorListsOnlyOutboundConnections(t *testing.T) {
	monitor := newFakeMonitor()
	expected := []netip.AddrPort{netip.MustParseAddrPort("127.0.0.1:5432"), netip.MustParseAddrPort("127.0.0.1:6379")}
	if actual := monitor.Peers(); !slices.Equal(actual, expected) {
		t.Errorf("peers are %v, expected %v", actual, expected)
	}
	if actual := slices.Sorted(maps.Keys(monitor.FindConnectedPIDs())); !slices.Equal(actual, []int{3, 4}) {
		t.Errorf("connected pids are %v, expected 3 and 4", actual)
	}
}

func TestOwnsComparesBothAddresses(t *testing.T) {
	// net.IPv4 returns the IPv4-mapped form, as an IPv6 listener does.
	client := &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1), Port: 40003}
	for serverPort, expected := range map[int]bool{6379: true, 5432: false} {
		if actual := newFakeMonitor().Owns(&net.TCPAddr{IP: client.IP, Port: serverPort}, client); actual != expected {
			t.Errorf("Owns for server port %d is %t, expected %t", serverPort, actual, expected)
		}
	}
}

func TestOwnListenerRequiresLocalAddressAndListeningPort(t *testing.T) {
	for peer, expected := range map[string]bool{
		"127.0.0.1:8080": true, "[::1]:8080": true, "192.0.2.1:8080": false, "127.0.0.1:40003": false,
	} {
		if actual := newFakeMonitor().isOwnListener(netip.MustParseAddrPort(peer)); actual != expected {
			t.Errorf("isOwnListener(%s) = %t, expected %t", peer, actual, expected)
		}
	}
}

func TestUnobservableMonitorFindsNothing(t *testing.T) {
	var monitor Monitor
	if monitor.IsObservable() || len(monitor.Peers()) > 0 || len(monitor.FindConnectedPIDs()) > 0 {
		t.Error("a Monitor with no socket source is observable or has connections")
	}
}
