package decoder

import (
	"bufio"
	"encoding/binary"
	"errors"
	"io"
	"maps"
	"slices"

	"github.com/mqdup/mqdup/internal/brokers/rabbitmq/codec"
	"github.com/mqdup/mqdup/internal/brokers/rabbitmq/topology"
	"github.com/mqdup/mqdup/internal/protocol"
)

const (
	protocolMinFrameSize = 4096 // the smallest that AMQP lets a client request
	brokerMinFrameSize   = 8192 // the smallest that RabbitMQ accepts since 4.1
)

type connectionState uint8

const (
	stateOpening connectionState = iota
	stateOpen
	stateClosing // the client has sent connection.close
	stateClosed
)

// connection decodes one AMQP 0-9-1 connection. The vhost's mutex guards the fields from state on.
type connection struct {
	vhost             *Vhost
	peer              protocol.Peer
	hasReadHeader     bool
	requests, replies codec.Assembler

	state    connectionState
	channels map[uint16]*channel
	// clientFrameSize is the frame size that the client requested, if the broker was sent a larger one.
	clientFrameSize int
	// detached is set once requests no longer reach the broker, and closedByProxy if the proxy caused that.
	detached, closedByProxy bool
	// onForwarded runs when the proxy reads the next request, which implies that it forwarded the previous one.
	onForwarded func()
}

type command struct {
	*codec.Command
	args   *codec.Reader
	result *protocol.Frame // returned to the proxy
}

func (cmd command) emitEvents(events ...protocol.BrokerEvent) {
	cmd.result.BrokerEvents = append(cmd.result.BrokerEvents, events...)
}

// emitAnswer ignores the answer to a request that is not a call.
func (cmd command) emitAnswer(answer protocol.Answer) {
	if answer.Call != nil {
		cmd.result.Answers = append(cmd.result.Answers, answer)
	}
}

// argsOffset returns the index in RawArgs of the next unread byte.
func (cmd command) argsOffset() int { return len(cmd.RawArgs) - len(cmd.args.Remaining) }

func (c *connection) ReadRequest(r *bufio.Reader) (protocol.Frame, error) {
	if !c.hasReadHeader {
		c.hasReadHeader = true
		return readProtocolHeader(r)
	}
	c.vhost.Lock()
	if c.onForwarded != nil {
		c.onForwarded()
		c.onForwarded = nil
	}
	c.vhost.Unlock()
	return c.decodeCommand(&c.requests, r, c.handleRequest)
}

func (c *connection) ReadReply(r *bufio.Reader) (protocol.Frame, error) {
	return c.decodeCommand(&c.replies, r, c.handleReply)
}

func (c *connection) decodeCommand(assembler *codec.Assembler, r *bufio.Reader, handle func(command) error) (protocol.Frame, error) {
	next, err := assembler.ReadCommand(r)
	if err != nil {
		return protocol.Frame{}, err
	}
	cmd := command{Command: next, args: &codec.Reader{Remaining: next.RawArgs}, result: &protocol.Frame{Bytes: next.Raw}}
	c.vhost.Lock()
	defer c.vhost.Unlock()
	// If the node was killed, the connection is about to close, and that is all that the client should observe.
	if err := handle(cmd); err != nil && !errors.Is(err, topology.ErrNodeKilled) {
		return protocol.Frame{}, err
	}
	if c.vhost.dirty[c.peer.Instance] {
		cmd.emitEvents(c.vhost.updateReadiness(c.peer.Instance)...)
	}
	return *cmd.result, cmd.args.Err
}

func readProtocolHeader(r *bufio.Reader) (protocol.Frame, error) {
	header := make([]byte, 8)
	if _, err := io.ReadFull(r, header); err != nil {
		return protocol.Frame{}, err
	}
	switch text := string(header); {
	case text == "AMQP\x00\x00\x09\x01", text == "AMQP\x01\x01\x00\x09": // older py-amqp sends the second
		return protocol.Frame{Bytes: header}, nil
	case text[:2] == "\x16\x03":
		return protocol.Frame{}, errors.New("the consumer requested TLS from RabbitMQ, which mqdup cannot decode; " +
			"connect with amqp://, as ${broker.url} does")
	case text[:4] == "AMQP" && text[5:] == "\x01\x00\x00":
		return protocol.Frame{}, errors.New("the consumer uses AMQP 1.0, which mqdup cannot decode; use an AMQP 0-9-1 client")
	}
	return protocol.Frame{}, errors.New("the protocol header that the consumer sent to RabbitMQ is not AMQP 0-9-1; " +
		"mqdup decodes no other protocol (streams, MQTT, STOMP, HTTP), so use an AMQP 0-9-1 client")
}

func (c *connection) handleRequest(cmd command) error {
	switch cmd.Method {
	case codec.ConnectionStartOK:
		cmd.args.ReadLongString()
		clientProperties := cmd.RawArgs[:cmd.argsOffset()]
		cmd.args.ReadShortString() // mechanism
		cmd.args.ReadLongString()  // credentials
		mechanism, credentials := codec.EncodeShortString(c.vhost.login.Mechanism()), codec.EncodeLongString(c.vhost.login.Response())
		cmd.result.Bytes = cmd.EncodeWithArgs(clientProperties, mechanism, credentials, cmd.args.Remaining)
	case codec.ConnectionTuneOK:
		// amqplib before 0.10.7 requests a frame size that the pinned broker rejects but the user's broker may accept.
		channelMax, size := cmd.args.ReadBytes(2), cmd.args.ReadUint[uint32]()
		if size >= protocolMinFrameSize && size < brokerMinFrameSize {
			c.clientFrameSize = int(size)
			cmd.result.Bytes = cmd.EncodeWithArgs(channelMax, binary.BigEndian.AppendUint32(nil, brokerMinFrameSize), cmd.args.Remaining)
		}
	case codec.ConnectionOpen:
		cmd.args.ReadShortString() // virtual host
		cmd.result.Bytes = cmd.EncodeWithArgs(codec.EncodeShortString(c.vhost.Name), cmd.args.Remaining)
	case codec.ConnectionClose:
		if c.state == stateOpen && !c.detached {
			c.state = stateClosing
		}
	case codec.ChannelOpen:
		if ch := c.channels[cmd.Channel]; ch == nil || ch.closed {
			c.channels[cmd.Channel] = newChannel(c)
		}
	default:
		if ch := c.channels[cmd.Channel]; ch != nil {
			return ch.handleRequest(cmd)
		}
	}
	return nil
}

func (c *connection) handleReply(cmd command) error {
	if c.clientFrameSize > 0 && len(cmd.Body) > 0 {
		cmd.result.Bytes = cmd.EncodeWithFrameSize(c.clientFrameSize)
	}
	switch cmd.Method {
	case codec.ConnectionOpenOK:
		c.state = stateOpen
	case codec.ConnectionClose:
		c.close(cmd, readCloseReason(cmd.args))
	case codec.ConnectionCloseOK:
		cmd.result.EndsClose = c.closedByProxy
		c.close(cmd, "connection closed")
	default:
		if ch := c.channels[cmd.Channel]; ch != nil && !ch.closed {
			return ch.handleReply(cmd)
		}
	}
	return nil
}

// close releases the connection's channels, deliveries and exclusive queues.
func (c *connection) close(cmd command, reason string) {
	if c.state != stateClosing && c.state != stateClosed {
		maps.DeleteFunc(c.vhost.polls, func(_ poll, poller *connection) bool { return poller == c })
	}
	c.state, c.detached = stateClosed, true
	for _, number := range slices.Sorted(maps.Keys(c.channels)) {
		c.channels[number].close(cmd, reason)
	}
	delete(c.vhost.connections, c)
	c.vhost.dirty[c.peer.Instance] = true
	for name, q := range c.vhost.Queues {
		if q.Exists && q.Exclusive && q.Declarer == &c.peer {
			c.vhost.MarkQueueDeleted(name)
		}
	}
}

// CloseRequest implements protocol.GracefulCloser. RabbitMQ applies all the requests it has read only on a graceful close.
func (c *connection) CloseRequest() []byte {
	c.vhost.Lock()
	defer c.vhost.Unlock()
	c.detached, c.closedByProxy = true, true
	switch c.state {
	case stateOpen:
		return codec.EncodeMethod(0, codec.ConnectionClose, []byte{0, 200}, codec.EncodeShortString("mqdup"), make([]byte, 4))
	case stateClosing:
		// The broker would answer a second connection.close immediately, before the first had completed.
		return codec.EncodeFrame(codec.FrameHeartbeat, 0, nil)
	}
	return nil
}

// OnClose implements protocol.CloseObserver.
func (c *connection) OnClose() []protocol.BrokerEvent {
	c.vhost.Lock()
	defer c.vhost.Unlock()
	cmd := command{result: &protocol.Frame{}}
	c.close(cmd, "")
	return append(cmd.result.BrokerEvents, c.vhost.updateReadiness(c.peer.Instance)...)
}
