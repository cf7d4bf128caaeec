package proxy_test

import (
	"bufio"
	"errors"
	"io"
	"net"
	"os"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/mqdup/mqdup/internal/protocol"
	"github.com/mqdup/mqdup/internal/proxy"
	"github.com/mqdup/mqdup/internal/proxy/proxytest"
)

const waitTimeout = time.Minute

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// lineDecoder decodes the protocol of an echo server. Each line is a call, and "blob N" is followed by N more bytes.
// The line "garbage" causes a decode error, and "panic" a panic.
type lineDecoder struct {
	calls chan *protocol.Call
}

func readLine(r *bufio.Reader) (frame protocol.Frame, line string, err error) {
	if frame.Bytes, err = r.ReadBytes('\n'); err != nil {
		return frame, "", err
	}
	line = strings.TrimSuffix(string(frame.Bytes), "\n")
	if size, ok := strings.CutPrefix(line, "blob "); ok {
		frame.RemainingBytes, err = strconv.ParseInt(size, 10, 64)
	}
	return frame, line, err
}

func (d lineDecoder) ReadRequest(r *bufio.Reader) (protocol.Frame, error) {
	frame, line, err := readLine(r)
	switch {
	case err != nil:
		return frame, err
	case line == "garbage":
		return frame, errors.New("unsupported command: garbage")
	case line == "panic":
		panic("a bug in the decoder")
	}
	frame.Call = &protocol.Call{Text: line, BuildErrorRequest: func() []byte { return []byte("error\n") }}
	frame.BrokerEvents = []protocol.BrokerEvent{{Kind: protocol.Settled, CopyID: line}}
	d.calls <- frame.Call
	return frame, nil
}

func (d lineDecoder) ReadReply(r *bufio.Reader) (protocol.Frame, error) {
	frame, line, err := readLine(r)
	if err == nil {
		frame.Answers = []protocol.Answer{{Call: <-d.calls, Text: line}}
	}
	return frame, err
}

// fixture is an echo server behind a proxy.
type fixture struct {
	*proxytest.Proxy
	t        *testing.T
	listener net.Listener
	peers    chan protocol.Peer
	// received yields all bytes that the server read from a connection, once that has closed.
	received chan string
}

func newFixture(t *testing.T) *fixture {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	requireNoError(t, err)
	const maxConnections = 16
	f := &fixture{
		t: t, listener: listener,
		peers: make(chan protocol.Peer, maxConnections), received: make(chan string, maxConnections),
	}
	var serving sync.WaitGroup
	serving.Go(func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			serving.Go(func() {
				var received strings.Builder
				_, _ = io.Copy(io.MultiWriter(&received, conn), conn)
				_ = conn.Close()
				f.received <- received.String()
			})
		}
	})
	t.Cleanup(func() {
		_ = listener.Close()
		serving.Wait()
	})
	f.Proxy = proxytest.New(t, f)
	return f
}

func (f *fixture) EndpointCount() int  { return 1 }
func (f *fixture) Upstream(int) string { return f.listener.Addr().String() }

func (f *fixture) NewDecoder(peer protocol.Peer) protocol.Decoder {
	f.peers <- peer
	return lineDecoder{calls: make(chan *protocol.Call, 64)}
}

func (f *fixture) pauseAtCall(kind protocol.EventKind, text string) *proxy.Pause {
	return f.PauseNext(matchCall(kind, text))
}

func (f *fixture) waitForCall(kind protocol.EventKind, text string) protocol.Event {
	f.t.Helper()
	return f.WaitForEvent("an event for call "+text, matchCall(kind, text))
}

func (f *fixture) waitForEvent(kind protocol.EventKind) protocol.Event {
	f.t.Helper()
	return f.WaitForEvent("a connection event", func(e protocol.Event) bool { return e.Kind == kind })
}

func matchCall(kind protocol.EventKind, text string) func(protocol.Event) bool {
	return func(e protocol.Event) bool { return e.Kind == kind && e.Call.Text == text }
}

func (f *fixture) expectServerReceived(expected string) {
	f.t.Helper()
	select {
	case actual := <-f.received:
		if actual != expected {
			f.t.Errorf("the server received %q, expected %q", actual, expected)
		}
	case <-time.After(waitTimeout):
		f.t.Fatal("the server side of the connection was not closed")
	}
}

type client struct {
	net.Conn
	t *testing.T
}

func (f *fixture) dial(address string) client {
	f.t.Helper()
	conn, err := net.Dial("tcp", address)
	requireNoError(f.t, err)
	requireNoError(f.t, conn.SetDeadline(time.Now().Add(waitTimeout)))
	f.t.Cleanup(func() { _ = conn.Close() })
	return client{conn, f.t}
}

// connect opens a connection for instance and exchanges "hello".
func (f *fixture) connect(instance string) client {
	f.t.Helper()
	c := f.dial(f.OpenInstance(instance)[0])
	c.expectEcho("hello\n")
	return c
}

func (c client) send(text string) {
	c.t.Helper()
	_, err := io.WriteString(c, text)
	requireNoError(c.t, err)
}

func (c client) expectReply(expected string) {
	c.t.Helper()
	actual := make([]byte, len(expected))
	if _, err := io.ReadFull(c, actual); err != nil || string(actual) != expected {
		c.t.Fatalf("the client received %q (%v), expected %q", actual, err, expected)
	}
}

func (c client) expectEcho(text string) {
	c.t.Helper()
	c.send(text)
	c.expectReply(text)
}

func (c client) expectClosed() {
	c.t.Helper()
	actual, err := io.ReadAll(c)
	if timeout, ok := errors.AsType[net.Error](err); len(actual) > 0 || ok && timeout.Timeout() {
		c.t.Fatalf("the client received %q (%v), expected a closed connection", actual, err)
	}
}

func requireNoError(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// expectNoData cannot fail spuriously; on a slow machine it can only miss a defect.
func (c client) expectNoData() {
	c.t.Helper()
	requireNoError(c.t, c.SetReadDeadline(time.Now().Add(20*time.Millisecond)))
	if n, err := c.Read(make([]byte, 1)); !errors.Is(err, os.ErrDeadlineExceeded) {
		c.t.Fatalf("the client read %d bytes (%v), expected an open connection with no data", n, err)
	}
	requireNoError(c.t, c.SetReadDeadline(time.Now().Add(waitTimeout)))
}
