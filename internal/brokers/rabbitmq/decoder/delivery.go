package decoder

import (
	"errors"
	"strconv"
	"time"

	"github.com/mqdup/mqdup/internal/brokers/rabbitmq/codec"
	"github.com/mqdup/mqdup/internal/protocol"
)

var errStream = errors.New("the consumer uses a RabbitMQ stream, where an ack does not remove a message, so mqdup cannot test it; " +
	"use a classic or quorum queue")

// consumer is one basic.consume, or one basic.get.
type consumer struct {
	queue             string
	autoAck, active   bool
	unlimitedPrefetch bool // it has no per-consumer prefetch limit
}

// delivery is a message copy that the instance has not settled yet.
type delivery struct {
	tag               uint64
	copyID, messageID string
	queue, routingKey string
}

func (ch *channel) handleQos(cmd command) {
	cmd.args.ReadUint[uint32]() // prefetch size
	count, global := cmd.args.ReadUint[uint16](), cmd.args.ReadFlags()[0]
	if global {
		ch.globalPrefetch = count
	} else {
		ch.prefetch = count
	}
}

func (ch *channel) handleConsume(cmd command) error {
	name, tag, flags, args := ch.readQueueName(cmd), cmd.args.ReadShortString(), cmd.args.ReadFlags(), cmd.args.ReadTable()
	autoAck, exclusive, noWait := flags[1], flags[2], flags[3]
	if _, ok := args["x-stream-offset"]; ok {
		return errStream
	}
	if err := ch.vhost.EnsureQueue(name); err != nil {
		return err
	}
	c := &consumer{queue: name, autoAck: autoAck, unlimitedPrefetch: ch.prefetch == 0, active: true}
	if ch.vhost.isWorkConsumer(c) {
		cmd.result.Call = ch.newSubscribeCall("consume", name)
		cmd.result.Call.NoReply = noWait
	}
	return ch.expectReply(cmd, noWait, func(reply command) error {
		if !noWait {
			tag = reply.args.ReadShortString()
		}
		ch.consumers[tag] = c
		ch.markConsumed(c)
		if q := ch.vhost.Queues[name]; q != nil {
			q.ConsumerCount++
			q.HasExclusiveConsumer = q.HasExclusiveConsumer || exclusive
			q.HasGlobalPrefetch = q.HasGlobalPrefetch || ch.globalPrefetch > 0
		}
		return nil
	})
}

func (ch *channel) handleGet(cmd command) error {
	c := &consumer{queue: ch.readQueueName(cmd), autoAck: cmd.args.ReadFlags()[0]}
	if err := ch.vhost.EnsureQueue(c.queue); err != nil {
		return err
	}
	p := poll{ch.conn.peer.Instance, c.queue}
	if ch.vhost.isWorkConsumer(c) && ch.vhost.polls[p] == nil {
		cmd.result.Call = ch.newSubscribeCall("get", c.queue)
	}
	return ch.expectReply(cmd, false, func(reply command) error {
		if ch.vhost.polls[p] != ch.conn && ch.vhost.isWorkConsumer(c) {
			ch.vhost.polls[p] = ch.conn
			ch.markConsumed(c)
		}
		if reply.Method == codec.BasicGetEmpty {
			return nil
		}
		return ch.handleDelivery(reply, c)
	})
}

func (ch *channel) newSubscribeCall(method, queue string) *protocol.Call {
	statement := method + " " + ch.vhost.NormalizeQueueName(queue)
	return &protocol.Call{Kind: protocol.Subscribe, Label: method, Statement: statement, Text: protocol.TruncateText(statement)}
}

func (ch *channel) markConsumed(c *consumer) {
	ch.vhost.dirty[ch.conn.peer.Instance] = true
	if q := ch.vhost.Queues[c.queue]; q != nil {
		q.Used, q.Consumed = true, ch.vhost.isWorkConsumer(c) || q.Consumed
	}
}

// cancelConsumer keeps the entry in ch.consumers, because deliveries may still be in transit.
func (ch *channel) cancelConsumer(tag string) {
	c, v := ch.consumers[tag], ch.vhost
	if c == nil || !c.active {
		return
	}
	c.active = false
	v.dirty[ch.conn.peer.Instance] = true
	if q := v.Queues[c.queue]; q != nil && v.connections[ch.conn] {
		q.ConsumerCount--
		if q.ConsumerCount == 0 && q.AutoDelete {
			v.MarkQueueDeleted(c.queue)
		}
	}
}

// handleDelivery handles basic.deliver or basic.get-ok. cmd.args must be positioned at the delivery tag.
func (ch *channel) handleDelivery(cmd command, c *consumer) error {
	tag, redelivered := cmd.args.ReadUint[uint64](), cmd.args.ReadFlags()[0]
	_, routingKey := cmd.args.ReadShortString(), cmd.args.ReadShortString()
	if tag != ch.highestTag+1 {
		return codec.ErrMalformed
	}
	ch.highestTag = tag
	v := ch.vhost
	// Once the proxy has closed the connection, the instance never receives the message, and the broker requeues it if it can.
	if !v.isWorkConsumer(c) || ch.conn.closedByProxy && !c.autoAck {
		return nil
	}
	properties, err := cmd.ReadProperties()
	if err != nil {
		return err
	}
	v.deliveryCount++
	v.LastRoutedAt = time.Time{}
	copyID := c.queue + "#" + strconv.FormatUint(v.deliveryCount, 10)
	cmd.emitEvents(protocol.BrokerEvent{
		Kind: protocol.Delivered, CopyID: copyID, Source: c.queue, ID: properties.MessageID, Body: cmd.Body, Redelivered: redelivered,
	})
	if c.autoAck {
		cmd.emitEvents(protocol.BrokerEvent{Kind: protocol.Settled, CopyID: copyID, Settlement: protocol.AutoAcked})
		v.warnOnce(cmd, c.queue, "is consumed with auto-ack, so a crash loses unprocessed messages; ack each one after processing it")
		return nil
	}
	ch.unacked[tag] = &delivery{tag: tag, copyID: copyID, messageID: properties.MessageID, queue: c.queue, routingKey: routingKey}
	if c.unlimitedPrefetch && ch.globalPrefetch == 0 {
		v.warnOnce(cmd, c.queue, "is consumed with no prefetch limit, so one instance receives the whole backlog "+
			"and a crash redelivers all of it; set a limit with basic.qos")
	}
	return nil
}
