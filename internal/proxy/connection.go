package proxy

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"github.com/Shopify/toxiproxy/v2/stream"

	"github.com/mqdup/mqdup/internal/protocol"
)

// closeTimeout is how long a server may take to close a connection after its client has disconnected.
const closeTimeout = 5 * time.Second

// connection is one proxied connection. One goroutine forwards its requests and another its replies.
type connection struct {
	set            *Set
	proxy          *instanceProxy
	id             int
	decoder        protocol.Decoder
	client, server *socket

	closing                    atomic.Bool // no more frames are forwarded in either direction
	detached                   atomic.Bool // the server socket is closed, and the client socket stays open
	replyPaused, dropNextReply atomic.Bool

	aborted          context.Context // ends when paused and blocked frames must be discarded
	abortPauses      context.CancelFunc
	serverClosedOnce sync.Once
	serverClosed     chan struct{} // closed after the Closed event
	done             chan struct{} // closed when both goroutines have returned
}

func (c *connection) run() {
	c.emit(protocol.Event{Kind: protocol.Opened})
	var replies sync.WaitGroup
	replies.Go(func() {
		c.forwardFrames(c.server, c.client, c.decoder.ReadReply, c.handleReply)
		// A container engine's published port accepts connections for a dead node, and then closes them.
		refused := !c.server.hasReceived && !c.closing.Load()
		_ = c.server.Close()
		c.markServerClosed()
		if refused {
			c.refuseClient()
		} else if !c.detached.Load() {
			_ = c.client.Close()
		}
	})
	c.forwardFrames(c.client, c.server, c.decoder.ReadRequest, c.handleRequest)
	c.closeUpstream()
	c.abortPauses()
	_ = c.client.Close()
	replies.Wait()
}

// forwardFrames reads frames from source until read fails or handle returns false.
func (c *connection) forwardFrames(source, destination *socket,
	read func(*bufio.Reader) (protocol.Frame, error), handle func(protocol.Frame, *io.LimitedReader) bool) {
	defer func() {
		if value := recover(); value != nil {
			c.fail(fmt.Errorf("the decoder panicked: %v", value))
		}
	}()
	defer destination.flush()
	input := &flushingReader{source: source, destination: destination}
	reader := bufio.NewReaderSize(input, bufferSize)
	for {
		frame, err := read(reader)
		if err != nil {
			disconnected := input.err != nil && (errors.Is(err, input.err) || errors.Is(err, io.ErrUnexpectedEOF))
			if !disconnected {
				c.fail(err)
			}
			return
		}
		if !handle(frame, &io.LimitedReader{R: reader, N: frame.RemainingBytes}) {
			return
		}
	}
}

func (c *connection) handleRequest(frame protocol.Frame, remainder *io.LimitedReader) bool {
	action := Forward
	if frame.Call != nil {
		action = c.waitForAction(c.emit(protocol.Event{Kind: protocol.Requested, Call: frame.Call}), c.server)
	}
	if action == Discard || action != Drop && !c.waitUntilUnblocked() || !c.sendRequest(frame, remainder, action) {
		if frame.Call != nil {
			c.emit(protocol.Event{Kind: protocol.Dropped, Call: frame.Call})
		}
		if action == Drop {
			c.waitForServerClose()
		}
		return false
	}
	return len(frame.DirectReply) == 0 || c.client.writeAndFlush(frame.DirectReply)
}

// sendRequest applies action to a request, and reports whether it was written to the server socket.
func (c *connection) sendRequest(frame protocol.Frame, remainder *io.LimitedReader, action FrameAction) bool {
	c.server.Lock()
	defer c.server.Unlock()
	if c.closing.Load() {
		return false
	}
	switch action {
	case Drop:
		c.server.flushLocked()
		c.dropFrame(stream.Upstream, frame, c.server)
		return false
	case DropReply:
		c.dropNextReply.Store(true)
	case InjectError:
		c.server.flushLocked()
		_, _ = io.Copy(io.Discard, remainder)
		frame.Bytes, frame.BrokerEvents = frame.Call.BuildErrorRequest(), nil
	}
	c.emitBrokerEvents(frame.BrokerEvents)
	if frame.Call != nil {
		c.emit(protocol.Event{Kind: protocol.Sent, Call: frame.Call})
	}
	return c.server.writeFrameLocked(frame.Bytes, remainder)
}

func (c *connection) dropFrame(direction stream.Direction, frame protocol.Frame, destination *socket) {
	if err := c.set.toxiproxy.dropFrame(direction, frame.Bytes, destination.Conn); err != nil {
		c.fail(err)
	}
}

func (c *connection) handleReply(frame protocol.Frame, remainder *io.LimitedReader) bool {
	if c.dropNextReply.Load() {
		c.client.flush()
		c.dropFrame(stream.Downstream, frame, c.client)
		<-c.aborted.Done() // Toxiproxy closes the client socket, which ends the request loop, which aborts
		return false
	}
	for _, event := range frame.BrokerEvents {
		if !c.emitReplyEvent(protocol.Event{Kind: protocol.BrokerEventSeen, BrokerEvent: event}) {
			break
		}
	}
	for _, answer := range frame.Answers {
		c.emitReplyEvent(protocol.Event{Kind: protocol.Answered, Call: answer.Call, Answer: answer})
	}
	if c.closing.Load() || !c.client.writeFrame(frame.Bytes, remainder) {
		_, _ = io.Copy(io.Discard, remainder)
		return !frame.EndsClose
	}
	return len(frame.DirectReply) == 0 || c.server.writeAndFlush(frame.DirectReply)
}

// emitReplyEvent emits an event of a reply, waits if the observer pauses it, and reports whether to forward the reply.
func (c *connection) emitReplyEvent(event protocol.Event) bool {
	pause := c.emit(event)
	c.replyPaused.Store(pause != nil)
	action := c.waitForAction(pause, c.client)
	c.replyPaused.Store(false)
	if action != Forward {
		// A paused reply does not pass through Toxiproxy: the proxy itself drops it and closes the connection.
		c.closeUpstream()
		_ = c.client.Close()
	}
	return action == Forward
}

func (c *connection) emitBrokerEvents(events []protocol.BrokerEvent) {
	for _, event := range events {
		c.emit(protocol.Event{Kind: protocol.BrokerEventSeen, BrokerEvent: event})
	}
}

func (c *connection) emit(event protocol.Event) *Pause {
	event.At, event.Instance, event.Server, event.Connection = time.Now(), c.proxy.instance, c.proxy.server, c.id
	return c.set.observer(event)
}

// waitForAction flushes destination and blocks until pause is resolved. For a nil pause it returns Forward.
func (c *connection) waitForAction(pause *Pause, destination *socket) FrameAction {
	if pause == nil {
		return Forward
	}
	destination.flush()
	select {
	case <-pause.resolved:
	case <-c.aborted.Done():
		pause.Resolve(Discard)
	}
	return pause.action
}

// waitUntilUnblocked blocks while [Set.BlockTraffic] is in effect. It returns false if the connection is aborted first.
func (c *connection) waitUntilUnblocked() bool {
	unblocked := c.proxy.unblocked.Load()
	if unblocked == nil {
		return true
	}
	c.server.flush()
	select {
	case <-*unblocked:
		return true
	case <-c.aborted.Done():
		return false
	}
}

func (c *connection) waitForServerClose() {
	_ = c.server.SetReadDeadline(time.Now().Add(closeTimeout))
	select {
	case <-c.serverClosed:
	case <-c.aborted.Done():
	}
}

// closeUpstream closes the server socket. With a GracefulCloser it sends the close request instead, and the reply
// goroutine discards the remaining replies and then closes the socket.
func (c *connection) closeUpstream() {
	_ = c.server.SetDeadline(time.Now().Add(closeTimeout))
	c.server.Lock()
	defer c.server.Unlock()
	if c.closing.Swap(true) {
		return
	}
	var request []byte
	if closer, ok := c.decoder.(protocol.GracefulCloser); ok {
		request = closer.CloseRequest()
	}
	if !c.server.writeFrameLocked(request, nil) || !c.server.flushLocked() || len(request) == 0 || c.replyPaused.Load() {
		_ = c.server.Close()
	}
}

func (c *connection) detachUpstream() {
	c.detached.Store(true)
	c.closeUpstream()
	if c.replyPaused.Load() {
		c.markServerClosed()
	}
	<-c.serverClosed
}

func (c *connection) markServerClosed() {
	c.serverClosedOnce.Do(func() {
		c.closing.Store(true)
		if observer, ok := c.decoder.(protocol.CloseObserver); ok {
			c.emitBrokerEvents(observer.OnClose())
		}
		c.emit(protocol.Event{Kind: protocol.Closed})
		close(c.serverClosed)
	})
}

// refuseClient closes the client socket with a TCP RST, the closest equivalent of a refused connection once it has been
// accepted. Some clients treat an orderly close as coming from a live server, and never try another node.
func (c *connection) refuseClient() {
	c.emit(protocol.Event{Kind: protocol.Refused})
	if tcp, ok := c.client.Conn.(*net.TCPConn); ok {
		_ = tcp.SetLinger(0)
	}
	_ = c.client.Close()
}

func (c *connection) fail(err error) {
	c.emit(protocol.Event{Kind: protocol.DecodeFailed, Err: err})
	c.closeSockets()
}

func (c *connection) closeSockets() {
	c.abortPauses()
	_ = c.client.Close()
	_ = c.server.Close()
}
