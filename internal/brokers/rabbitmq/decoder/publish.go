package decoder

import (
	"bytes"
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/mqdup/mqdup/internal/brokers/rabbitmq/codec"
	"github.com/mqdup/mqdup/internal/brokers/rabbitmq/topology"
	"github.com/mqdup/mqdup/internal/protocol"
	"github.com/mqdup/mqdup/scenarios"
)

// NackExchange is where a publish is redirected to inject an error. It must be bound to a queue that rejects every message.
const NackExchange = "mqdup.nack"

type unconfirmedPublish struct {
	sequenceNumber uint64
	call           *protocol.Call
}

func (ch *channel) handlePublish(cmd command) error {
	cmd.args.ReadUint[uint16]() // reserved
	properties, err := cmd.ReadProperties()
	if err != nil {
		return err
	}
	to := topology.Destination{Exchange: cmd.args.ReadShortString(), Key: cmd.args.ReadShortString(), Headers: properties.Headers}
	if ch.confirmMode {
		ch.publishCount++
	}
	if to.Exchange == "celeryev" || strings.HasSuffix(to.Exchange, ".pidbox") { // control traffic between Celery workers
		if !ch.isOpen() {
			return nil
		}
		return ch.vhost.EnsureExchange(to.Exchange, "topic")
	}
	if ch.isOpen() {
		if err := ch.vhost.PrepareOutput(to); err != nil {
			return err
		}
	}
	queues := ch.vhost.RouteMessage(to)
	call := ch.vhost.newPublishCall(to, queues, cmd.Body)
	call.NoReply, call.InTransaction = !ch.confirmMode, ch.tx != nil
	cmd.result.Call = call
	ch.vhost.MarkUsed(to.Exchange, queues, properties.HasExpiration)
	if ch.tx != nil {
		ch.tx.firstWrite = cmp.Or(ch.tx.firstWrite, call)
		return nil
	}
	if ch.confirmMode {
		ch.unconfirmed = append(ch.unconfirmed, unconfirmedPublish{ch.publishCount, call})
	}
	ch.conn.onForwarded = func() { ch.vhost.ExpectMessage(queues) }
	call.BuildErrorRequest = func() []byte {
		ch.vhost.Lock()
		defer ch.vhost.Unlock()
		ch.conn.onForwarded = nil
		// The broker itself sends the nack, so the channel's sequence numbers remain correct.
		return cmd.EncodeWithArgs([]byte{0, 0}, codec.EncodeShortString(NackExchange), codec.EncodeShortString(""), []byte{0})
	}
	return nil
}

func (ch *channel) handleConfirm(cmd command) {
	number, multiple := cmd.args.ReadUint[uint64](), cmd.args.ReadFlags()[0]
	answer := protocol.Answer{Text: "confirmed"}
	if cmd.Method == codec.BasicNack {
		answer = protocol.Answer{Text: "nack", Failed: true}
	}
	ch.unconfirmed = slices.DeleteFunc(ch.unconfirmed, func(publish unconfirmedPublish) bool {
		isAnswered := publish.sequenceNumber == number || multiple && (publish.sequenceNumber < number || number == 0)
		if isAnswered {
			answer.Call = publish.call
			cmd.emitAnswer(answer)
		}
		return isAnswered
	})
}

func (v *Vhost) newPublishCall(to topology.Destination, queues []string, body []byte) *protocol.Call {
	text := fmt.Sprintf("publish %s %s", strings.Trim(to.Exchange+"/"+to.Key, "/"), body[:min(len(body), protocol.MaxTextBytes)])
	call := &protocol.Call{
		Kind: protocol.Write, Label: "publish", Text: protocol.TruncateText(text),
		Statement: "publish " + strings.Trim(to.Exchange+"/"+v.normalizeRoutingKey(to, body), "/"),
	}
	if i := slices.IndexFunc(v.Outputs, func(s scenarios.Store) bool { return slices.Contains(queues, s.Output) }); i >= 0 {
		call.Store = v.Outputs[i].Name
	}
	return call
}

// normalizeRoutingKey returns to.Key without the parts that may differ between messages or between runs.
func (v *Vhost) normalizeRoutingKey(to topology.Destination, body []byte) string {
	if to.Exchange == "" && (v.Queues[to.Key] != nil || strings.HasPrefix(to.Key, "amq.")) {
		return v.NormalizeQueueName(to.Key)
	}
	if exchangeType := v.GetExchangeType(to.Exchange); exchangeType == "fanout" || exchangeType == "headers" {
		return ""
	}
	words := strings.Split(to.Key, ".")
	for i, word := range words {
		if strings.ContainsAny(word, "0123456789") || bytes.Contains(body, []byte(`"`+word+`"`)) {
			words[i] = "?"
		}
	}
	return strings.Join(words, ".")
}
