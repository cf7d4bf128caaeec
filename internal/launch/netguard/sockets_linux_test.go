package netguard

import (
	"encoding/binary"
	"net"
	"net/netip"
	"os"
	"slices"
	"testing"

	"github.com/mdlayher/netlink"
	"golang.org/x/sys/unix"
)

// openLoopbackConnection connects to a new listener, and returns the two sockets as they should be listed.
func openLoopbackConnection(t *testing.T) (listening, outbound socket) {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = listener.Close() })
	conn, err := net.Dial("tcp", listener.Addr().String())
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = conn.Close() })
	address := parseTCPAddr(listener.Addr())
	return socket{local: address, listening: true}, socket{local: parseTCPAddr(conn.LocalAddr()), remote: address}
}

func expectSocket(t *testing.T, sockets []socket, expected socket) {
	t.Helper()
	if !slices.ContainsFunc(sockets, func(s socket) bool {
		return s.local == expected.local && s.listening == expected.listening && (s.listening || s.remote == expected.remote)
	}) {
		t.Errorf("socket %v is not among the %d listed", expected, len(sockets))
	}
}

func TestMonitorListsSocketsOfProcess(t *testing.T) {
	listening, outbound := openLoopbackConnection(t)
	sockets := NewMonitor(func() []int { return []int{os.Getpid()} }).listSockets()
	expectSocket(t, sockets, listening)
	expectSocket(t, sockets, outbound)
}

func TestSocketsAreListedByCgroup(t *testing.T) {
	listening, outbound := openLoopbackConnection(t)
	var sockets []socket
	for _, group := range listSocketsByCgroup() {
		sockets = append(sockets, group...)
	}
	if len(sockets) == 0 {
		t.Skip("the kernel does not report the cgroup of a socket")
	}
	expectSocket(t, sockets, listening)
	expectSocket(t, sockets, outbound)
}

func TestParseDiagMessage(t *testing.T) {
	attributes, err := netlink.MarshalAttributes([]netlink.Attribute{
		{Type: 8, Data: []byte{0}}, {Type: diagCgroupID, Data: binary.NativeEndian.AppendUint64(nil, 42)},
	})
	if err != nil {
		t.Fatal(err)
	}
	message := append(make([]byte, diagMessageSize), attributes...)
	copy(message, []byte{unix.AF_INET, unix.BPF_TCP_ESTABLISHED, 0, 0, 1, 0, 0, 80, 127, 0, 0, 1})
	copy(message[24:], []byte{127, 0, 0, 2})
	if _, cgroupID := parseDiagMessage(message); cgroupID != 0 {
		t.Errorf("cgroup id of a socket with no inode is %d, expected 0", cgroupID)
	}
	binary.NativeEndian.PutUint32(message[68:], 1234)
	expected := socket{local: netip.MustParseAddrPort("127.0.0.1:256"), remote: netip.MustParseAddrPort("127.0.0.2:80")}
	if actual, cgroupID := parseDiagMessage(message); actual != expected || cgroupID != 42 {
		t.Errorf("parsed %v in cgroup %d, expected %v in cgroup 42", actual, cgroupID, expected)
	}
	if _, cgroupID := parseDiagMessage(message[:10]); cgroupID != 0 {
		t.Errorf("cgroup id of a truncated message is %d, expected 0", cgroupID)
	}
}

func TestContainerInOtherPIDNamespaceIsUnobservable(t *testing.T) {
	monitor, pidIsLocal := NewContainerMonitor("no-such-container", os.Getpid(), nil)
	if monitor.IsObservable() || pidIsLocal {
		t.Errorf("observable: %t, pidIsLocal: %t; expected neither", monitor.IsObservable(), pidIsLocal)
	}
}
