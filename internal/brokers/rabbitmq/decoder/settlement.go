package decoder

import (
	"bytes"
	"cmp"
	"fmt"

	"github.com/mqdup/mqdup/internal/brokers/rabbitmq/codec"
	"github.com/mqdup/mqdup/internal/protocol"
)

// settlement is one ack, nack, reject or recover.
type settlement struct {
	method     string
	requeue    bool
	deliveries []*delivery
}

// transaction holds the operations that take effect at tx.commit.
type transaction struct {
	settlements []settlement
	firstWrite  *protocol.Call
}

func (ch *channel) handleSettlement(cmd command) {
	var s settlement
	switch cmd.Method {
	case codec.BasicAck:
		s = settlement{method: "ack", deliveries: ch.takeUnacked(cmd.args.ReadUint[uint64](), cmd.args.ReadFlags()[0])}
	case codec.BasicNack:
		tag, flags := cmd.args.ReadUint[uint64](), cmd.args.ReadFlags()
		s = settlement{method: "nack", requeue: flags[1], deliveries: ch.takeUnacked(tag, flags[0])}
	case codec.BasicReject:
		s = settlement{method: "reject", deliveries: ch.takeUnacked(cmd.args.ReadUint[uint64](), false), requeue: cmd.args.ReadFlags()[0]}
	default:
		if cmd.args.ReadFlags()[0] { // without requeue, RabbitMQ closes the connection
			s = settlement{method: "recover", requeue: true, deliveries: ch.takeUnacked(0, true)}
		}
	}
	switch {
	case len(s.deliveries) == 0:
	case ch.tx != nil && s.method != "recover":
		ch.tx.settlements = append(ch.tx.settlements, s)
	default:
		cmd.result.Call = &protocol.Call{
			Kind: protocol.Ack, Label: s.method, Statement: s.statement(), Text: protocol.TruncateText(s.String()),
			NoReply: true, CopyIDs: s.copyIDs(),
		}
		if ch.isOpen() {
			s.emitEvents(cmd)
			ch.conn.onForwarded = func() { ch.applySettlement(s) }
		}
	}
}

// takeUnacked moves the deliveries that tag and multiple select from unacked to settling, and returns them.
// An unknown tag selects none, because the broker closes the channel instead.
func (ch *channel) takeUnacked(tag uint64, multiple bool) (selected []*delivery) {
	firstTag := tag
	switch {
	case tag == 0 && multiple:
		firstTag, tag = ch.lowestTag, ch.highestTag
	case ch.unacked[tag] == nil:
		return nil
	case multiple:
		firstTag = ch.lowestTag
	}
	for t := firstTag; t <= tag; t++ {
		if d := ch.unacked[t]; d != nil {
			selected = append(selected, d)
			ch.settling[t] = d
			delete(ch.unacked, t)
		}
	}
	if firstTag == ch.lowestTag {
		ch.lowestTag = tag + 1
	}
	return selected
}

// applySettlement records that the broker has received s.
func (ch *channel) applySettlement(s settlement) {
	for _, d := range s.deliveries {
		delete(ch.settling, d.tag)
		if s.method != "ack" && !s.requeue {
			ch.vhost.ExpectMessage(ch.vhost.RouteDeadLetter(d.queue, d.routingKey))
		}
	}
}

func (s settlement) statement() string {
	if s.requeue {
		return s.method + " requeue"
	}
	return s.method
}

func (s settlement) String() string {
	last := s.deliveries[len(s.deliveries)-1]
	text := s.statement() + " " + cmp.Or(last.messageID, fmt.Sprint("delivery ", last.tag))
	if earlierCount := len(s.deliveries) - 1; earlierCount > 0 {
		text += fmt.Sprintf(" and %d before it", earlierCount)
	}
	return text
}

func (s settlement) copyIDs() []string {
	ids := make([]string, len(s.deliveries))
	for i, d := range s.deliveries {
		ids[i] = d.copyID
	}
	return ids
}

// emitEvents adds one Settled or Returned event for each delivery to the result of cmd.
func (s settlement) emitEvents(cmd command) {
	event := protocol.BrokerEvent{Kind: protocol.Settled, Settlement: protocol.Rejected}
	if s.requeue {
		event = protocol.BrokerEvent{Kind: protocol.Returned}
	} else if s.method == "ack" {
		event.Settlement = protocol.Acked
	}
	for _, d := range s.deliveries {
		event.CopyID = d.copyID
		cmd.emitEvents(event)
	}
}

// endTransaction returns the open transaction, which is empty if there is none, and begins the next.
func (ch *channel) endTransaction() (tx transaction) {
	if ch.tx != nil {
		tx, *ch.tx = *ch.tx, transaction{}
	}
	return tx
}

func (ch *channel) handleCommit(cmd command) {
	tx := ch.endTransaction()
	call := &protocol.Call{Kind: protocol.Commit, Label: "commit", Statement: "tx.commit", Text: "tx.commit"}
	if tx.firstWrite != nil {
		call.Store = tx.firstWrite.Store
		call.Statement += " " + tx.firstWrite.Statement
		// An ack of an unknown tag makes the broker close the channel, as a failed commit does.
		call.BuildErrorRequest = func() []byte {
			return codec.EncodeMethod(cmd.Channel, codec.BasicAck, bytes.Repeat([]byte{0x7F}, 8), []byte{0})
		}
		cmd.result.Call = call
	}
	if len(tx.settlements) > 0 {
		first := tx.settlements[0]
		call.Kind, call.Store = protocol.Ack, ""
		call.Statement += " " + first.statement()
		call.Text = protocol.TruncateText("tx.commit: " + first.String())
		for _, s := range tx.settlements {
			call.CopyIDs = append(call.CopyIDs, s.copyIDs()...)
		}
		cmd.result.Call = call
	}
	ch.pending = append(ch.pending, pendingRequest{cmd.Method, cmd.result.Call, func(reply command) error {
		for _, s := range tx.settlements {
			s.emitEvents(reply)
			ch.applySettlement(s)
		}
		return nil
	}})
}

// handleRollback makes the transaction's deliveries unacknowledged again. The broker does not requeue them.
func (ch *channel) handleRollback(cmd command) {
	tx := ch.endTransaction()
	for _, s := range tx.settlements {
		for _, d := range s.deliveries {
			delete(ch.settling, d.tag)
			ch.unacked[d.tag] = d
			ch.lowestTag = min(ch.lowestTag, d.tag)
		}
	}
	if tx.firstWrite != nil || len(tx.settlements) > 0 {
		cmd.result.Call = &protocol.Call{Kind: protocol.Rollback, Label: "rollback", Statement: "tx.rollback", Text: "tx.rollback"}
	}
	ch.pending = append(ch.pending, pendingRequest{cmd.Method, cmd.result.Call, func(command) error { return nil }})
}
