package proxy_test

import (
	"errors"
	"net"
	"strings"
	"syscall"
	"testing"

	"github.com/mqdup/mqdup/internal/launch"
	"github.com/mqdup/mqdup/internal/protocol"
	"github.com/mqdup/mqdup/internal/proxy/proxytest"
)

func TestBlockTrafficDelaysOneInstanceUntilUnblocked(t *testing.T) {
	f := newFixture(t)
	a, other := f.connect("A"), f.connect("B")
	unblock := f.BlockTraffic("A", proxytest.ServerName)
	a.send("blocked\n")
	f.waitForCall(protocol.Requested, "blocked")
	other.expectEcho("not blocked\n")
	a.expectNoData()
	unblock()
	unblock()
	a.expectReply("blocked\n")
}

func TestOutageClosesAndRefusesConnectionsUntilEnded(t *testing.T) {
	f := newFixture(t)
	a := f.connect("A")
	f.StartOutage("another server")
	a.expectEcho("unaffected\n")
	end := f.StartOutage(proxytest.ServerName)
	a.expectClosed()
	if err := dialAndRead(a.RemoteAddr().String()); !errors.Is(err, syscall.ECONNRESET) {
		t.Errorf("a new connection returned %v, expected a reset", err)
	}
	if e := f.waitForEvent(protocol.Refused); e.Instance != "A" {
		t.Errorf("instance %q was refused, expected A", e.Instance)
	}
	end()
	f.dial(a.RemoteAddr().String()).expectEcho("recovered\n")
}

func TestDrainForwardsPendingFramesUnlessPausedOrBlocked(t *testing.T) {
	for name, c := range map[string]struct {
		setUp    func(*fixture)
		received string
	}{
		"unimpeded": {func(*fixture) {}, "one\ntwo\n"},
		"paused":    {func(f *fixture) { f.pauseAtCall(protocol.Requested, "two") }, "one\n"},
		"blocked":   {func(f *fixture) { f.BlockTraffic("A", proxytest.ServerName) }, ""},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t)
			a, other := f.connect("A"), f.connect("B")
			c.setUp(f)
			a.send("one\ntwo\n")
			requireNoError(t, a.Close())
			requireNoError(t, f.Drain(t.Context(), "A"))
			if len(f.ListEvents(protocol.Closed)) != 1 {
				t.Error("Drain returned before the connection had closed")
			}
			f.expectServerReceived("hello\n" + c.received)
			other.expectEcho("alive\n")
		})
	}
}

func TestSharedPortRoutesEachInstanceToItsProxy(t *testing.T) {
	f := newFixture(t)
	port, release, err := launch.ReservePort()
	requireNoError(t, err)
	defer release()
	owners := make(chan string, 1)
	address, err := f.ListenShared(proxytest.ServerName, port, func(net.Conn) string { return <-owners })
	requireNoError(t, err)
	if !f.IsListening(port) {
		t.Error("IsListening is false for the shared port")
	}
	for _, instance := range []string{"A", "B"} {
		f.OpenInstance(instance)
		owners <- instance
		f.dial(address).expectEcho(instance + "\n")
		if e := f.waitForCall(protocol.Answered, instance); e.Instance != instance {
			t.Errorf("the call of %s was attributed to %s", instance, e.Instance)
		}
	}
	owners <- "unknown instance"
	f.dial(address).expectClosed()
}

// A consumer that dials "localhost" may use either address, so the proxy must own the port on both.
func TestListenSharedFailsIfPortIsInUse(t *testing.T) {
	for _, host := range []string{"127.0.0.1", "[::1]"} {
		t.Run(host, func(t *testing.T) {
			existing, err := net.Listen("tcp", host+":0")
			if err != nil {
				t.Skipf("this machine has no %s", host)
			}
			defer existing.Close()
			_, err = newFixture(t).ListenShared("db", existing.Addr().(*net.TCPAddr).Port, nil)
			if err == nil || !strings.Contains(err.Error(), "db is pinned to port") {
				t.Errorf("error is %v, expected an error about the pinned port", err)
			}
		})
	}
}

func TestCloseResolvesPausesAndRejectsListen(t *testing.T) {
	f := newFixture(t)
	a := f.connect("A")
	pause := f.pauseAtCall(protocol.Requested, "paused")
	a.send("paused\n")
	f.waitForCall(protocol.Requested, "paused")
	f.Close()
	a.expectClosed()
	f.expectServerReceived("hello\n")
	if _, resolved := pause.Duration(); !resolved {
		t.Error("the pause is unresolved after Close")
	}
	if _, err := f.Listen("B", proxytest.ServerName, f); err == nil {
		t.Error("Listen succeeded after Close")
	}
}
