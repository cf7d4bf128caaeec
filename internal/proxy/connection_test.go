package proxy_test

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"net"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/mqdup/mqdup/internal/protocol"
	"github.com/mqdup/mqdup/internal/proxy"
)

func TestBytesAreForwardedUnchangedForAnySegmentation(t *testing.T) {
	f := newFixture(t)
	address := f.OpenInstance("A")[0]
	line := rapid.Custom(func(t *rapid.T) []byte {
		return fmt.Appendf(nil, "say %s\n", bytes.ReplaceAll(rapid.SliceOf(rapid.Byte()).Draw(t, "line"), []byte("\n"), nil))
	})
	blob := rapid.Custom(func(t *rapid.T) []byte {
		// Some bodies exceed the proxy's buffer size.
		pattern := rapid.SliceOfN(rapid.Byte(), 0, 40).Draw(t, "pattern")
		body := bytes.Repeat(pattern, rapid.IntRange(1, 2000).Draw(t, "repeatCount"))
		return fmt.Appendf(nil, "blob %d\n%s", len(body), body)
	})
	rapid.Check(t, func(t *rapid.T) {
		sent := slices.Concat(rapid.SliceOfN(rapid.OneOf(line, blob), 1, 8).Draw(t, "frames")...)
		splitOffsets := rapid.SliceOfN(rapid.IntRange(0, len(sent)), 0, 20).Draw(t, "splitOffsets")
		slices.Sort(splitOffsets)
		c := f.dial(address)
		go func() {
			start := 0
			for _, end := range append(splitOffsets, len(sent)) {
				_, _ = c.Write(sent[start:end]) // a write error is detected as a truncated echo
				start = end
			}
		}()
		echoed := make([]byte, len(sent))
		_, err := io.ReadFull(c, echoed)
		_ = c.Close()
		<-f.peers
		if received := <-f.received; err != nil || !bytes.Equal(echoed, sent) || received != string(sent) {
			t.Fatalf("sent %q, the server received %q, and the client received %q (%v)", sent, received, echoed, err)
		}
	})
	if failures := f.ListEvents(protocol.DecodeFailed); len(failures) > 0 {
		t.Error(failures[0].Err)
	}
}

func TestFrameActions(t *testing.T) {
	const request = "blob 4\nbody"
	for name, c := range map[string]struct {
		pauseAt protocol.EventKind
		action  proxy.FrameAction
		// received is what the server reads, and reply what the client reads; empty means that the connection is closed.
		received, reply string
	}{
		"forward request":       {protocol.Requested, proxy.Forward, request, request},
		"discard request":       {protocol.Requested, proxy.Discard, "", ""},
		"drop request":          {protocol.Requested, proxy.Drop, "", ""},
		"drop reply to request": {protocol.Requested, proxy.DropReply, request, ""},
		"inject error":          {protocol.Requested, proxy.InjectError, "error\n", "error\n"},
		"forward reply":         {protocol.Answered, proxy.Forward, request, request},
		"discard reply":         {protocol.Answered, proxy.Discard, request, ""},
		"drop paused reply":     {protocol.Answered, proxy.Drop, request, ""},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t)
			a, other := f.connect("A"), f.connect("B")
			pause := f.pauseAtCall(c.pauseAt, "blob 4")
			a.send(request)
			f.waitForCall(c.pauseAt, "blob 4")
			other.expectEcho("a pause affects only one connection\n")
			pause.Resolve(c.action)
			if c.reply == "" {
				a.expectClosed()
			} else {
				a.expectReply(c.reply)
			}
			requireNoError(t, a.Close())
			f.expectServerReceived("hello\n" + c.received)
			other.expectEcho("an action affects only one connection\n")

			expectedKind := protocol.Sent
			if c.received == "" {
				expectedKind = protocol.Dropped
			}
			f.waitForCall(expectedKind, "blob 4")
			emitted := slices.ContainsFunc(f.ListEvents(protocol.BrokerEventSeen), func(e protocol.Event) bool {
				return e.BrokerEvent.CopyID == "blob 4"
			})
			if emitted != (c.received == request) {
				t.Errorf("the request's broker event was emitted: %t, but the server received %q", emitted, c.received)
			}
			if failures := f.ListEvents(protocol.DecodeFailed); len(failures) > 0 {
				t.Error(failures[0].Err)
			}
		})
	}
}

func TestPausedFrameBlocksLaterFrames(t *testing.T) {
	f := newFixture(t)
	a := f.connect("A")
	pause := f.pauseAtCall(protocol.Requested, "second")
	a.send("first\nsecond\nthird\n")
	a.expectReply("first\n")
	f.waitForCall(protocol.Requested, "second")
	pause.Resolve(proxy.Discard)
	pause.Resolve(proxy.Forward) // ignored: already resolved
	f.expectServerReceived("hello\nfirst\n")
}

func TestDecodeFailureIsReportedAndClosesConnection(t *testing.T) {
	for line, expected := range map[string]string{"garbage\n": "unsupported command", "panic\n": "a bug in the decoder"} {
		f := newFixture(t)
		a := f.connect("A")
		a.send(line)
		if e := f.waitForEvent(protocol.DecodeFailed); e.Instance != "A" || !strings.Contains(e.Err.Error(), expected) {
			t.Errorf("event is %+v, expected instance A and %q", e, expected)
		}
		a.expectClosed()
		f.expectServerReceived("hello\n")
		f.connect("B")
	}
}

func TestDisconnectWithinFrameIsNotDecodeFailure(t *testing.T) {
	f := newFixture(t)
	a := f.connect("A")
	a.send("incomplete line")
	requireNoError(t, a.Close())
	f.waitForEvent(protocol.Closed)
	f.expectServerReceived("hello\n")
	if failures := f.ListEvents(protocol.DecodeFailed); len(failures) > 0 {
		t.Error(failures[0].Err)
	}
}

// A client may try the next node only after an error, and not after an orderly close.
func TestUnavailableServerResetsClientConnection(t *testing.T) {
	for name, stopServer := range map[string]func(*fixture){
		"server refuses": func(f *fixture) { requireNoError(t, f.listener.Close()) },
		"server accepts and closes": func(f *fixture) {
			requireNoError(t, f.listener.Close())
			forwarder, err := net.Listen("tcp", f.Upstream(0))
			requireNoError(t, err)
			go func() {
				defer forwarder.Close()
				if conn, err := forwarder.Accept(); err == nil {
					_ = conn.Close()
				}
			}()
		},
	} {
		f := newFixture(t)
		stopServer(f)
		if err := dialAndRead(f.OpenInstance("A")[0]); !errors.Is(err, syscall.ECONNRESET) {
			t.Errorf("%s: the client received %v, expected a reset", name, err)
		}
	}
}

// dialAndRead returns the error of the first read, or of the dial if the reset arrives before the dial returns.
func dialAndRead(address string) error {
	conn, err := net.Dial("tcp", address)
	if err != nil {
		return err
	}
	defer conn.Close()
	if err = conn.SetDeadline(time.Now().Add(waitTimeout)); err == nil {
		_, err = conn.Read(make([]byte, 1))
	}
	return err
}

func TestDetachedClientStaysConnectedUntilSendOrCloseDetached(t *testing.T) {
	for name, triggerClose := range map[string]func(*fixture, client){
		"by sending":       func(_ *fixture, a client) { a.send("late\n") },
		"by CloseDetached": func(f *fixture, _ client) { f.CloseDetached("A") },
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t)
			a := f.connect("A")
			(<-f.peers).DetachUpstream()
			if len(f.ListEvents(protocol.Closed)) != 1 {
				t.Error("DetachUpstream returned before the server side had closed")
			}
			f.expectServerReceived("hello\n")
			f.CloseDetached("B")
			a.expectNoData()
			triggerClose(f, a)
			a.expectClosed()
		})
	}
}
