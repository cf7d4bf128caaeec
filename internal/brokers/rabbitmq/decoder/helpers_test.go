package decoder

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"testing"
	"testing/iotest"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/mqdup/mqdup/internal/brokers"
	"github.com/mqdup/mqdup/internal/brokers/rabbitmq/codec"
	"github.com/mqdup/mqdup/internal/brokers/rabbitmq/topology"
	"github.com/mqdup/mqdup/internal/protocol"
	"github.com/mqdup/mqdup/scenarios"
)

const protocolHeader = "AMQP\x00\x00\x09\x01"

func requireNoError(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func requireEqual[T any](t testing.TB, description string, actual, expected T) {
	t.Helper()
	if !reflect.DeepEqual(actual, expected) {
		t.Fatalf("%s: actual %+v, expected %+v", description, actual, expected)
	}
}

func newOrdersTopology() brokers.Topology {
	return brokers.Topology{
		Broker:   scenarios.Broker{Input: "orders"},
		Outputs:  []scenarios.Store{{Name: "out", Output: "receipts"}},
		Messages: []scenarios.Envelope{{Destination: "orders"}},
	}
}

// provisionLog is a topology.Provisioner that only records its calls.
type provisionLog []string

func (l *provisionLog) recordCall(words ...string) error {
	*l = append(*l, strings.Join(words, " "))
	return nil
}

func (l *provisionLog) CreateQueue(name string, _ topology.Declaration) error {
	return l.recordCall("queue", name)
}

func (l *provisionLog) CreateExchange(name string, d topology.Declaration) error {
	return l.recordCall(d.ExchangeType, name)
}

func (l *provisionLog) CreateBinding(b *topology.Binding) error {
	return l.recordCall("bind", b.Source, b.Key, b.Target)
}

func (l *provisionLog) DeleteQueue(name string) error    { return l.recordCall("delete", name) }
func (l *provisionLog) DeleteExchange(name string) error { return l.recordCall("delete", name) }

// encodeMethod returns a method frame. It encodes a string as a short string, and an int as one byte of flags.
func encodeMethod(channel uint16, m codec.Method, values ...any) []byte {
	var args []byte
	for _, value := range values {
		switch value := value.(type) {
		case string:
			args = append(args, codec.EncodeShortString(value)...)
		case int:
			args = append(args, byte(value))
		default:
			args, _ = binary.Append(args, binary.BigEndian, value)
		}
	}
	return codec.EncodeMethod(channel, m, args)
}

// getReplyMethod returns the "-ok" method of request.
func getReplyMethod(request codec.Method) codec.Method { return request + 1 }

func encodeTable(entries ...string) []byte { return codec.EncodeLongString(strings.Join(entries, "")) }

func encodeField(name, value string) string { return string(codec.EncodeShortString(name)) + value }

func encodeString(s string) string { return "S" + string(codec.EncodeLongString(s)) }

func encodeHeader(channel uint16, id string, size int) []byte {
	prefix := binary.BigEndian.AppendUint64([]byte{0, 60, 0, 0}, uint64(size))
	properties := slices.Concat([]byte{0x20, 0x80}, encodeTable(encodeField("n", "s\xFF\xFE")), codec.EncodeShortString(id))
	return codec.EncodeFrame(codec.FrameHeader, channel, append(prefix, properties...))
}

func encodeContent(id, body string) []byte {
	return append(encodeHeader(1, id, len(body)), codec.EncodeFrame(codec.FrameBody, 1, []byte(body))...)
}

func encodePublish(exchange, key, body string) []byte {
	return append(encodeMethod(1, codec.BasicPublish, uint16(0), exchange, key, 0), encodeContent("", body)...)
}

func encodeDelivery(tag uint64) []byte {
	deliver := encodeMethod(1, codec.BasicDeliver, "tag", tag, 0, "", "orders")
	return append(deliver, encodeContent(fmt.Sprint("m-", tag), "body")...)
}

// newOneByteReader returns one byte for each read, which splits the stream at every offset.
func newOneByteReader(stream ...[]byte) *bufio.Reader {
	return bufio.NewReader(iotest.OneByteReader(bytes.NewReader(slices.Concat(stream...))))
}

// testConnection passes frames to a decoder and checks that they are forwarded unchanged. Its helpers use channel 1.
type testConnection struct {
	*connection
	t testing.TB
}

func newTestVhost(config brokers.Topology) (*Vhost, *provisionLog) {
	log := new(provisionLog)
	return NewVhost("sandbox", &amqp.PlainAuth{Username: "admin", Password: "secret"}, config, log), log
}

func openConnection(t testing.TB, v *Vhost, instance string) testConnection {
	t.Helper()
	conn, _ := v.NewDecoder(protocol.Peer{Instance: instance}).(*connection)
	c := testConnection{conn, t}
	c.sendRequest([]byte(protocolHeader))
	c.sendReply(encodeMethod(0, codec.ConnectionOpenOK, ""))
	c.sendRequest(encodeMethod(1, codec.ChannelOpen, ""))
	return c
}

func openConsumer(t testing.TB, deliveryCount uint64) testConnection {
	t.Helper()
	v, _ := newTestVhost(newOrdersTopology())
	c := openConnection(t, v, "A")
	c.sendRequest(encodeMethod(1, codec.BasicQos, uint32(0), uint16(10), 0))
	c.startConsumer("orders", 0)
	for tag := range deliveryCount {
		c.sendReply(encodeDelivery(tag + 1))
	}
	return c
}

func (c testConnection) forwardFrame(read func(*bufio.Reader) (protocol.Frame, error), stream []byte) protocol.Frame {
	c.t.Helper()
	result, err := read(newOneByteReader(stream))
	requireNoError(c.t, err)
	requireEqual(c.t, "forwarded", result.Bytes, stream)
	return result
}

func (c testConnection) sendRequest(stream []byte) protocol.Frame {
	c.t.Helper()
	return c.forwardFrame(c.ReadRequest, stream)
}

func (c testConnection) sendReply(stream []byte) protocol.Frame {
	c.t.Helper()
	return c.forwardFrame(c.ReadReply, stream)
}

func (c testConnection) startConsumer(queue string, flags int) protocol.Frame {
	c.t.Helper()
	c.sendRequest(encodeMethod(1, codec.BasicConsume, uint16(0), queue, "", flags, encodeTable()))
	return c.sendReply(encodeMethod(1, getReplyMethod(codec.BasicConsume), "tag"))
}

func (c testConnection) declareQueue(queue string, flags int, args ...string) {
	c.t.Helper()
	c.sendRequest(encodeMethod(1, codec.QueueDeclare, uint16(0), queue, flags, encodeTable(args...)))
	c.sendReply(encodeMethod(1, getReplyMethod(codec.QueueDeclare), queue, uint64(0)))
}

func formatEvents(events []protocol.BrokerEvent) string {
	names := map[protocol.BrokerEventKind]string{
		protocol.Ready: "ready", protocol.NotReady: "not-ready", protocol.Delivered: "delivered",
		protocol.Settled: "settled", protocol.Returned: "returned", protocol.Warning: "warning",
	}
	var words []string
	for _, event := range events {
		words = append(words, names[event.Kind]+strings.TrimPrefix(event.CopyID, "orders"))
		if event.Kind == protocol.Settled {
			words = append(words, string(event.Settlement))
		}
	}
	return strings.Join(words, " ")
}
