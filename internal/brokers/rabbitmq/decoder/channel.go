package decoder

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"github.com/mqdup/mqdup/internal/brokers/rabbitmq/codec"
	"github.com/mqdup/mqdup/internal/protocol"
)

// channel mirrors the broker's state for one AMQP channel, as far as the traffic reveals it.
type channel struct {
	conn      *connection
	vhost     *Vhost
	closed    bool
	pending   []pendingRequest // oldest first
	lastQueue string           // the last declared queue, to which an empty queue name refers

	prefetch, globalPrefetch uint16
	consumers                map[string]*consumer // by consumer tag

	unacked               map[uint64]*delivery // by delivery tag
	lowestTag, highestTag uint64               // the bounds of the keys of unacked
	settling              map[uint64]*delivery // their settlement was decoded, but may never be forwarded or committed

	confirmMode  bool
	publishCount uint64
	unconfirmed  []unconfirmedPublish

	tx *transaction // nil unless the channel is in transaction mode
}

// pendingRequest is a synchronous method that the broker has not answered yet.
type pendingRequest struct {
	method  codec.Method
	call    *protocol.Call // may be nil
	onReply func(command) error
}

func newChannel(c *connection) *channel {
	return &channel{
		conn: c, vhost: c.vhost, lowestTag: 1,
		consumers: map[string]*consumer{}, unacked: map[uint64]*delivery{}, settling: map[uint64]*delivery{},
	}
}

// isOpen reports whether the broker will process the channel's next request.
func (ch *channel) isOpen() bool { return !ch.closed && !ch.conn.detached }

func (ch *channel) handleRequest(cmd command) error {
	// These methods are handler steps, which are reported even if the broker will not process them.
	switch cmd.Method {
	case codec.BasicPublish:
		return ch.handlePublish(cmd)
	case codec.BasicAck, codec.BasicNack, codec.BasicReject, codec.BasicRecover, codec.BasicRecoverAsync:
		ch.handleSettlement(cmd)
	case codec.TxCommit:
		ch.handleCommit(cmd)
	case codec.TxRollback:
		ch.handleRollback(cmd)
	}
	if !ch.isOpen() {
		return nil
	}
	// These methods configure the channel, its consumers or the topology.
	switch cmd.Method {
	case codec.ConfirmSelect:
		ch.confirmMode = true
	case codec.TxSelect:
		ch.tx = cmp.Or(ch.tx, &transaction{})
	case codec.BasicQos:
		ch.handleQos(cmd)
	case codec.BasicConsume:
		return ch.handleConsume(cmd)
	case codec.BasicGet:
		return ch.handleGet(cmd)
	case codec.BasicCancel:
		ch.cancelConsumer(cmd.args.ReadShortString())
	case codec.QueueDeclare:
		return ch.handleQueueDeclare(cmd)
	case codec.ExchangeDeclare:
		return ch.handleExchangeDeclare(cmd)
	case codec.QueueBind, codec.QueueUnbind, codec.ExchangeBind, codec.ExchangeUnbind:
		return ch.handleBinding(cmd)
	case codec.QueuePurge:
		return ch.handlePurge(cmd)
	case codec.QueueDelete, codec.ExchangeDelete:
		return ch.handleDelete(cmd)
	}
	return nil
}

func (ch *channel) handleReply(cmd command) error {
	switch cmd.Method {
	case codec.ChannelClose:
		ch.close(cmd, readCloseReason(cmd.args))
	case codec.ChannelCloseOK:
		ch.close(cmd, "channel closed")
	case codec.BasicDeliver:
		if c := ch.consumers[cmd.args.ReadShortString()]; c != nil {
			return ch.handleDelivery(cmd, c)
		}
		return codec.ErrMalformed
	case codec.BasicCancel:
		ch.cancelConsumer(cmd.args.ReadShortString())
	case codec.BasicAck, codec.BasicNack:
		ch.handleConfirm(cmd)
	default:
		if len(ch.pending) > 0 && cmd.Method.IsReplyTo(ch.pending[0].method) {
			request := ch.pending[0]
			ch.pending = ch.pending[1:]
			cmd.emitAnswer(protocol.Answer{Call: request.call, Text: "OK"})
			return request.onReply(cmd)
		}
	}
	return nil
}

// expectReply runs onReply when the broker answers cmd, or immediately if noWait is set.
func (ch *channel) expectReply(cmd command, noWait bool, onReply func(command) error) error {
	if noWait {
		return onReply(cmd)
	}
	ch.pending = append(ch.pending, pendingRequest{method: cmd.Method, call: cmd.result.Call, onReply: onReply})
	return nil
}

// close fails the unanswered calls and reports the deliveries as returned. It keeps their tags, to decode a late ack.
func (ch *channel) close(cmd command, reason string) {
	if ch.closed {
		return
	}
	ch.closed = true
	for _, request := range ch.pending {
		cmd.emitAnswer(protocol.Answer{Call: request.call, Text: reason, Failed: true})
	}
	for _, publish := range ch.unconfirmed {
		cmd.emitAnswer(protocol.Answer{Call: publish.call, Text: reason, Failed: true})
	}
	ch.pending, ch.unconfirmed = nil, nil
	for _, deliveries := range []map[uint64]*delivery{ch.settling, ch.unacked} {
		for _, tag := range slices.Sorted(maps.Keys(deliveries)) {
			cmd.emitEvents(protocol.BrokerEvent{Kind: protocol.Returned, CopyID: deliveries[tag].copyID})
		}
	}
	for tag := range ch.consumers {
		ch.cancelConsumer(tag)
	}
}

func readCloseReason(args *codec.Reader) string {
	return protocol.TruncateText(fmt.Sprintf("error %d %s", args.ReadUint[uint16](), args.ReadShortString()))
}
