package decoder

import (
	"bufio"
	"bytes"
	"slices"
	"strings"
	"testing"

	"github.com/mqdup/mqdup/inject"
	"github.com/mqdup/mqdup/internal/brokers/rabbitmq/codec"
	"github.com/mqdup/mqdup/internal/protocol"
	"github.com/mqdup/mqdup/scenarios"
)

func TestLoginAndVhostAreReplaced(t *testing.T) {
	v, _ := newTestVhost(newOrdersTopology())
	properties := encodeTable(encodeField("product", encodeString("test")))
	r := newOneByteReader([]byte(protocolHeader),
		encodeMethod(0, codec.ConnectionStartOK, properties, "AMQPLAIN", encodeTable(encodeField("LOGIN", encodeString("app"))), "en_US"),
		encodeMethod(0, codec.ConnectionOpen, "production", "", 1))
	conn := v.NewDecoder(protocol.Peer{})
	for _, expected := range [][]byte{
		[]byte(protocolHeader),
		encodeMethod(0, codec.ConnectionStartOK, properties, "PLAIN", codec.EncodeLongString("\x00admin\x00secret"), "en_US"),
		encodeMethod(0, codec.ConnectionOpen, "sandbox", "", 1),
	} {
		result, err := conn.ReadRequest(r)
		requireNoError(t, err)
		requireEqual(t, "forwarded", result.Bytes, expected)
	}
}

func TestBodyIsSplitToTheClientFrameSize(t *testing.T) {
	c := openConsumer(t, 0)
	tuneOK, err := c.ReadRequest(newOneByteReader(encodeMethod(0, codec.ConnectionTuneOK, uint16(7), uint32(4096), uint16(60))))
	requireNoError(t, err)
	requireEqual(t, "tune-ok", tuneOK.Bytes, encodeMethod(0, codec.ConnectionTuneOK, uint16(7), uint32(8192), uint16(60)))
	body := make([]byte, 5000)
	start := append(encodeMethod(1, codec.BasicDeliver, "tag", uint64(1), 1, "", "orders"), encodeHeader(1, "m-1", len(body))...)
	delivered, err := c.ReadReply(newOneByteReader(start, codec.EncodeFrame(codec.FrameBody, 1, body)))
	requireNoError(t, err)
	expected := slices.Concat(start,
		codec.EncodeFrame(codec.FrameBody, 1, body[:4088]), codec.EncodeFrame(codec.FrameBody, 1, body[4088:]))
	requireEqual(t, "the body is split", bytes.Equal(delivered.Bytes, expected), true)
	requireEqual(t, "redelivered", delivered.BrokerEvents[0].Redelivered, true)
}

func TestQueueIsNotBoundUntilItsDeclarationIsConfirmed(t *testing.T) {
	config := newOrdersTopology()
	config.Broker.Bindings = []scenarios.Binding{{Exchange: "amq.fanout", Queue: "audit"}}
	v, log := newTestVhost(config)
	slow := openConnection(t, v, "A")
	slow.sendRequest(encodeMethod(1, codec.QueueDeclare, uint16(0), "audit", 2, encodeTable()))
	openConnection(t, v, "A").declareQueue("orders", 2)
	requireEqual(t, "after another connection's declaration", len(*log), 0)
	requireNoError(t, v.EnsureBindings())
	requireEqual(t, "when a message needs it", *log, provisionLog{"queue audit", "bind amq.fanout  audit"})
}

func TestFailoverChecksEveryDurableQueue(t *testing.T) {
	c := openConsumer(t, 0)
	c.declareQueue("replies", 0)
	requireEqual(t, "with a transient queue", c.vhost.UnsupportedReason(inject.Failover), "")
	c.declareQueue("receipts", 2, encodeField("x-queue-type", encodeString("classic")))
	requireEqual(t, "with a classic output", c.vhost.UnsupportedReason(inject.Failover),
		"queue receipts is declared as a classic queue, which is not replicated")

	v, _ := newTestVhost(newOrdersTopology())
	c = openConnection(t, v, "A")
	c.declareQueue("audit", 2, encodeField("x-queue-type", encodeString("classic")))
	c.declareQueue("orders", 2, encodeField("x-max-priority", "b\x05"))
	requireEqual(t, "the input comes first", c.vhost.UnsupportedReason(inject.Failover),
		"queue orders is declared with x-max-priority, so it cannot be a quorum queue")
}

func TestDecodeErrorsNameTheUnsupportedInput(t *testing.T) {
	opened := protocolHeader + string(encodeMethod(1, codec.ChannelOpen, ""))
	publish := opened + string(encodeMethod(1, codec.BasicPublish, uint16(0), "", "receipts", 0))
	nested := encodeTable()
	for range codec.MaxDepth {
		nested = encodeTable(encodeField("a", "F"+string(nested)))
	}
	streamArgs := encodeTable(encodeField("x-queue-type", encodeString("stream")))
	for expected, stream := range map[string]string{
		"TLS":            "\x16\x03\x01\x02\x00\x01\x00\x01",
		"AMQP 1.0":       "AMQP\x03\x01\x00\x00",
		"not AMQP 0-9-1": "GET / HTTP/1.1\r\n",
		"stream":         opened + string(encodeMethod(1, codec.QueueDeclare, uint16(0), "q", 2, streamArgs)),
		"nested deeper":  opened + string(encodeMethod(1, codec.QueueDeclare, uint16(0), "q", 2, nested)),
		"64 MiB":         publish + string(encodeHeader(1, "", 100<<20)),
		"out of order":   publish + string(encodeMethod(1, codec.BasicAck, uint64(1), 0)),
		"malformed":      opened + string(encodeMethod(1, codec.BasicAck)),
	} {
		v, _ := newTestVhost(newOrdersTopology())
		conn, r := v.NewDecoder(protocol.Peer{}), newOneByteReader([]byte(stream))
		var err error
		for err == nil {
			_, err = conn.ReadRequest(r)
		}
		if !strings.Contains(err.Error(), expected) {
			t.Errorf("actual error %q, expected it to contain %q", err, expected)
		}
	}
}

func TestInterleavedPublishesAreReassembled(t *testing.T) {
	c := openConsumer(t, 0)
	c.sendRequest(encodeMethod(2, codec.ChannelOpen, ""))
	first := [][]byte{
		encodeMethod(1, codec.BasicPublish, uint16(0), "", "receipts", 0), encodeHeader(1, "", 4),
		codec.EncodeFrame(codec.FrameBody, 1, []byte("ab")), codec.EncodeFrame(codec.FrameBody, 1, []byte("cd")),
	}
	second := [][]byte{encodeMethod(2, codec.BasicPublish, uint16(0), "", "receipts", 0), encodeHeader(2, "", 0)}
	heartbeat := codec.EncodeFrame(codec.FrameHeartbeat, 0, nil)
	r := newOneByteReader(first[0], second[0], first[1], first[2], heartbeat, second[1], first[3])
	var last protocol.Frame
	for _, expected := range [][]byte{heartbeat, slices.Concat(second...), slices.Concat(first...)} {
		var err error
		last, err = c.ReadRequest(r)
		requireNoError(t, err)
		requireEqual(t, "forwarded", last.Bytes, expected)
	}
	requireEqual(t, "call", []any{last.Call.Store, last.Call.Text, last.Call.NoReply}, []any{"out", "publish receipts abcd", true})
}

func TestSettlements(t *testing.T) {
	for name, test := range map[string]struct {
		request               []byte
		events, eventsOnClose string
	}{
		"ack":          {encodeMethod(1, codec.BasicAck, uint64(2), 0), "settled#2 acknowledged", "returned#1 returned#3"},
		"ack multiple": {encodeMethod(1, codec.BasicAck, uint64(2), 1), "settled#1 acknowledged settled#2 acknowledged", "returned#3"},
		"unknown tag":  {encodeMethod(1, codec.BasicAck, uint64(9), 1), "", "returned#1 returned#2 returned#3"},
		"nack all":     {encodeMethod(1, codec.BasicNack, uint64(0), 3), "returned#1 returned#2 returned#3", ""},
		"nack":         {encodeMethod(1, codec.BasicNack, uint64(1), 0), "settled#1 rejected", "returned#2 returned#3"},
		"reject":       {encodeMethod(1, codec.BasicReject, uint64(3), 1), "returned#3", "returned#1 returned#2"},
		"recover":      {encodeMethod(1, codec.BasicRecover, 1), "returned#1 returned#2 returned#3", ""},
	} {
		t.Run(name, func(t *testing.T) {
			c := openConsumer(t, 3)
			requireEqual(t, "events", formatEvents(c.sendRequest(test.request).BrokerEvents), test.events)
			requireEqual(t, "a repeat is a call", c.sendRequest(test.request).Call != nil, false)
			requireEqual(t, "events on close", formatEvents(c.OnClose()), strings.TrimSpace(test.eventsOnClose+" not-ready"))
		})
	}
}

func TestAnAckThatWasNeverForwardedIsReturned(t *testing.T) {
	c := openConsumer(t, 1)
	c.sendRequest(encodeMethod(1, codec.BasicAck, uint64(1), 0))
	requireEqual(t, "events on close", formatEvents(c.OnClose()), "returned#1 not-ready")
}

func TestAcksInATransactionWaitForItsCommit(t *testing.T) {
	c := openConsumer(t, 2)
	c.sendRequest(encodeMethod(1, codec.TxSelect))
	requireEqual(t, "an ack is a call", c.sendRequest(encodeMethod(1, codec.BasicAck, uint64(2), 1)).Call != nil, false)
	requireEqual(t, "rollback", c.sendRequest(encodeMethod(1, codec.TxRollback)).Call.Kind, protocol.Rollback)
	c.sendReply(encodeMethod(1, getReplyMethod(codec.TxRollback)))
	requireEqual(t, "an empty commit is a call", c.sendRequest(encodeMethod(1, codec.TxCommit)).Call != nil, false)
	c.sendReply(encodeMethod(1, getReplyMethod(codec.TxCommit)))
	c.sendRequest(encodeMethod(1, codec.BasicAck, uint64(2), 1))
	commit := c.sendRequest(encodeMethod(1, codec.TxCommit)).Call
	requireEqual(t, "commit", []any{commit.Kind, commit.CopyIDs}, []any{protocol.Ack, []string{"orders#1", "orders#2"}})
	requireEqual(t, "events", formatEvents(c.sendReply(encodeMethod(1, getReplyMethod(codec.TxCommit))).BrokerEvents),
		"settled#1 acknowledged settled#2 acknowledged")
	requireEqual(t, "the publish is in a transaction", c.sendRequest(encodePublish("", "receipts", "r")).Call.InTransaction, true)
	commit = c.sendRequest(encodeMethod(1, codec.TxCommit)).Call
	requireEqual(t, "commit", []any{commit.Kind, commit.Store, commit.Statement},
		[]any{protocol.Commit, "out", "tx.commit publish receipts"})
}

func TestConfirmSequenceIncludesControlMessages(t *testing.T) {
	c := openConsumer(t, 0)
	c.sendRequest(encodeMethod(1, codec.ConfirmSelect, 0))
	first := c.sendRequest(encodePublish("", "receipts", "r")).Call
	requireEqual(t, "an event is a call", c.sendRequest(encodePublish("celeryev", "worker.heartbeat", "{}")).Call != nil, false)
	third := c.sendRequest(encodePublish("", "receipts", "r")).Call
	requireEqual(t, "answers", c.sendReply(encodeMethod(1, codec.BasicAck, uint64(2), 1)).Answers,
		[]protocol.Answer{{Call: first, Text: "confirmed"}})
	closed := c.sendReply(encodeMethod(1, codec.ChannelClose, uint16(404), "NOT_FOUND", uint32(0)))
	requireEqual(t, "answers", closed.Answers, []protocol.Answer{{Call: third, Text: "error 404 NOT_FOUND", Failed: true}})
}

func TestStatementsOmitVariableParts(t *testing.T) {
	c := openConsumer(t, 0)
	for _, test := range [][3]string{
		{"", "amq.gen-Xy", "publish ?"},
		{"", "receipts", "publish receipts"},
		{"events", "order.o-17.paid", "publish events/order.?.paid"},
		{"events", "user.ada", "publish events/user.?"},
		{"amq.fanout", "anything", "publish amq.fanout"},
	} {
		requireEqual(t, "statement", c.sendRequest(encodePublish(test[0], test[1], `{"owner":"ada"}`)).Call.Statement, test[2])
	}
}

func TestReadinessSpansConnections(t *testing.T) {
	config := newOrdersTopology()
	config.Messages = append(config.Messages, scenarios.Envelope{Destination: "refunds"})
	v, log := newTestVhost(config)
	first, second := openConnection(t, v, "A"), openConnection(t, v, "A")
	requireEqual(t, "one of two queues", formatEvents(first.startConsumer("orders", 0).BrokerEvents), "")
	requireEqual(t, "another instance", formatEvents(openConnection(t, v, "B").startConsumer("refunds", 0).BrokerEvents), "")
	subscribe := second.sendRequest(encodeMethod(1, codec.BasicGet, uint16(0), "refunds", 0)).Call
	requireEqual(t, "first poll", subscribe.Kind, protocol.Subscribe)
	requireEqual(t, "both queues", formatEvents(second.sendReply(encodeMethod(1, codec.BasicGetEmpty, "")).BrokerEvents), "ready")
	laterPoll := second.sendRequest(encodeMethod(1, codec.BasicGet, uint16(0), "refunds", 0))
	requireEqual(t, "a later poll is a call", laterPoll.Call != nil, false)
	requireEqual(t, "no prefetch", formatEvents(first.sendReply(encodeDelivery(1)).BrokerEvents), "delivered#1 warning")
	requireEqual(t, "cancel", formatEvents(first.sendRequest(encodeMethod(1, codec.BasicCancel, "tag", 0)).BrokerEvents), "not-ready")
	requireEqual(t, "connections to evict", len(v.ListConsumingPeers("A")), 2)
	requireEqual(t, "provisioner calls", *log, provisionLog{"queue orders", "queue refunds"})
}

func TestAutoAck(t *testing.T) {
	const exclusive, noAck = 4, 2
	for queue, expected := range map[string]string{
		"orders":  "delivered#1 settled#1 acknowledged on delivery warning",
		"replies": "",
	} {
		v, _ := newTestVhost(newOrdersTopology())
		c := openConnection(t, v, "A")
		c.declareQueue(queue, exclusive)
		c.startConsumer(queue, noAck)
		requireEqual(t, queue, formatEvents(c.sendReply(encodeDelivery(1)).BrokerEvents), expected)
	}
}

func TestGracefulClose(t *testing.T) {
	v, _ := newTestVhost(newOrdersTopology())
	handshaking, _ := v.NewDecoder(protocol.Peer{}).(protocol.GracefulCloser)
	requireEqual(t, "mid-handshake", handshaking.CloseRequest(), nil)

	c := openConsumer(t, 1)
	requireEqual(t, "open connection", c.CloseRequest(), encodeMethod(0, codec.ConnectionClose, uint16(200), "mqdup", uint32(0)))
	requireEqual(t, "a delivery that the instance never receives", formatEvents(c.sendReply(encodeDelivery(2)).BrokerEvents), "")
	last := c.sendReply(encodeMethod(0, codec.ConnectionCloseOK))
	requireEqual(t, "the reply", []any{last.EndsClose, formatEvents(last.BrokerEvents), formatEvents(c.OnClose())},
		[]any{true, "returned#1 not-ready", ""})

	c = openConsumer(t, 0)
	c.sendRequest(encodeMethod(0, codec.ConnectionClose, uint16(200), "", uint32(0)))
	requireEqual(t, "already closing", c.CloseRequest(), codec.EncodeFrame(codec.FrameHeartbeat, 0, nil))
	requireEqual(t, "ends the close", c.sendReply(encodeMethod(0, codec.ConnectionCloseOK)).EndsClose, true)
}

func TestUnsupportedFeatures(t *testing.T) {
	const durable, autoDelete, exclusiveConsumer = 2, 8, 4
	failover, competition := []inject.Feature{inject.Failover}, []inject.Feature{inject.Competition}
	allButRestart := []inject.Feature{inject.Handover, inject.Competition, inject.Failover}
	for name, test := range map[string]struct {
		declareFlags, consumeFlags, qosFlags int
		args                                 string
		expected                             []inject.Feature
	}{
		"plain":              {declareFlags: durable},
		"transient":          {expected: failover},
		"classic":            {declareFlags: durable, args: encodeField("x-queue-type", encodeString("classic")), expected: failover},
		"priorities":         {declareFlags: durable, args: encodeField("x-max-priority", "b\x05"), expected: failover},
		"global prefetch":    {declareFlags: durable, qosFlags: 1, expected: failover},
		"single active":      {declareFlags: durable, args: encodeField("x-single-active-consumer", "t\x01"), expected: competition},
		"exclusive consumer": {declareFlags: durable, consumeFlags: exclusiveConsumer, expected: competition},
		"auto-delete":        {declareFlags: durable | autoDelete, expected: allButRestart},
	} {
		v, _ := newTestVhost(newOrdersTopology())
		c := openConnection(t, v, "A")
		c.declareQueue("orders", test.declareFlags, test.args)
		c.sendRequest(encodeMethod(1, codec.BasicQos, uint32(0), uint16(1), test.qosFlags))
		c.startConsumer("orders", test.consumeFlags)
		c.OnClose()
		var actual []inject.Feature
		for _, feature := range []inject.Feature{inject.Handover, inject.Competition, inject.Failover, inject.Restart} {
			if v.UnsupportedReason(feature) != "" {
				actual = append(actual, feature)
			}
		}
		requireEqual(t, name, actual, test.expected)
	}
}

// FuzzDecoder alternates arbitrary requests and replies on a connection that has unacknowledged deliveries.
func FuzzDecoder(f *testing.F) {
	f.Add(slices.Concat(
		encodeMethod(1, codec.ConfirmSelect, 0), encodePublish("receipts", "k", "r"), encodeMethod(1, codec.BasicAck, uint64(2), 1),
	), slices.Concat(
		encodeDelivery(3), encodeMethod(1, codec.BasicNack, uint64(1), 1),
		encodeMethod(1, codec.ChannelClose, uint16(406), "no", uint32(0)),
	))
	f.Add(slices.Concat(
		encodeMethod(1, codec.QueueDeclare, uint16(0), "", 12, encodeTable()),
		encodeMethod(1, codec.QueueBind, uint16(0), "", "e", "#", 0, encodeTable()), encodeMethod(1, codec.QueueDelete, uint16(0), "", 0),
	), slices.Concat(
		encodeMethod(1, getReplyMethod(codec.QueueDeclare), "amq.gen-1", uint64(0)),
		encodeMethod(1, getReplyMethod(codec.QueueBind)), encodeMethod(1, getReplyMethod(codec.QueueDelete), uint32(0)),
	))
	f.Add(slices.Concat(
		encodeMethod(1, codec.TxSelect), encodeMethod(1, codec.BasicReject, uint64(1), 0), encodeMethod(1, codec.TxCommit),
		encodeMethod(1, codec.ExchangeDeclare, uint16(0), "e", "direct", 2, encodeTable()),
	), slices.Concat(
		encodeDelivery(3), encodeDelivery(4), encodeMethod(1, getReplyMethod(codec.TxCommit)), encodeMethod(0, codec.ConnectionCloseOK),
	))
	f.Fuzz(func(t *testing.T, requests, replies []byte) {
		c := openConsumer(t, 2)
		unsettled := map[string]bool{"orders#1": true, "orders#2": true}
		recordEvents := func(events []protocol.BrokerEvent) {
			for _, event := range events {
				if event.CopyID != "" {
					unsettled[event.CopyID] = event.Kind == protocol.Delivered
				}
			}
		}
		decodeFrame := func(read func(*bufio.Reader) (protocol.Frame, error), r *bufio.Reader) bool {
			result, err := read(r)
			recordEvents(result.BrokerEvents)
			if call := result.Call; call != nil {
				requireEqual(t, "the text is within the limit", len(call.Text) <= protocol.MaxTextBytes, true)
				if call.BuildErrorRequest != nil {
					requireEqual(t, "type of the error request", call.BuildErrorRequest()[0], codec.FrameMethod)
				}
			}
			return err == nil
		}
		requestReader, replyReader := newOneByteReader(requests), newOneByteReader(replies)
		for hasRequests, hasReplies := true, true; hasRequests || hasReplies; {
			hasRequests = hasRequests && decodeFrame(c.ReadRequest, requestReader)
			hasReplies = hasReplies && decodeFrame(c.ReadReply, replyReader)
		}
		recordEvents(c.OnClose())
		for name, isUnsettled := range unsettled {
			requireEqual(t, name+" is neither settled nor returned", isUnsettled, false)
		}
	})
}
