package decoder

import (
	"bufio"
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/mqdup/mqdup/internal/brokers"
	"github.com/mqdup/mqdup/internal/brokers/kafka/codec"
	"github.com/mqdup/mqdup/internal/protocol"
	"github.com/mqdup/mqdup/scenarios"
)

// stubBroker cannot create topics, and has an empty record at each offset below recordCount.
type stubBroker struct{ recordCount int64 }

func (stubBroker) CreateTopic(context.Context, string, int32) error { return errors.New("no broker") }

func (b stubBroker) ReadRecords(_ context.Context, _ TopicPartition, from, to int64, visit func(*kgo.Record)) error {
	for offset := from; offset < min(to, b.recordCount); offset++ {
		visit(&kgo.Record{Offset: offset})
	}
	return nil
}

// newTestConnection returns a connection of instance A, in a new trial with the prefix "p1." and the input topups.
func newTestConnection() *connection {
	layout := NewLayout(brokers.Topology{Broker: scenarios.Broker{Input: "topups"}}, 1)
	state := NewState(context.Background(), layout, "p1.", stubBroker{recordCount: 10})
	return state.NewDecoder(protocol.Peer{Instance: "A", Addresses: []string{"127.0.0.1:7"}}).(*connection)
}

func requireNoError(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func requireEqual[T comparable](t *testing.T, name string, actual []T, expected ...T) {
	t.Helper()
	if !slices.Equal(actual, expected) {
		t.Fatalf("%s: expected %v, actual %v", name, expected, actual)
	}
}

func newReader(frame []byte) *bufio.Reader { return bufio.NewReader(bytes.NewReader(frame)) }

func addLengthPrefix(body []byte) []byte {
	return append(binary.BigEndian.AppendUint32(nil, uint32(len(body))), body...)
}

func encodeRequest(request kmsg.Request) []byte {
	return codec.EncodeRequest(nil, codec.Header{}, request)
}

func withVersion[R kmsg.Request](version int16, request R) R {
	request.SetVersion(version)
	return request
}

func sendRequest(t *testing.T, c *connection, request kmsg.Request) protocol.Frame {
	t.Helper()
	frame, err := c.ReadRequest(newReader(encodeRequest(request)))
	requireNoError(t, err)
	return frame
}

func sendResponse(t *testing.T, c *connection, response kmsg.Response) protocol.Frame {
	t.Helper()
	frame, err := c.ReadReply(newReader(codec.EncodeResponse(nil, 0, response)))
	requireNoError(t, err)
	return frame
}

// roundTrip returns response as the client receives it.
func roundTrip(t *testing.T, c *connection, request kmsg.Request, response kmsg.Response) kmsg.Response {
	t.Helper()
	sendRequest(t, c, request)
	forwarded, err := codec.DecodeResponse(sendResponse(t, c, response).Bytes[8:], request)
	requireNoError(t, err)
	return forwarded
}

func TestUnsupportedTrafficIsRejected(t *testing.T) {
	fetch := encodeRequest(withVersion(12, kmsg.NewPtrFetchRequest()))
	for expected, frame := range map[string][]byte{
		"TLS":                           {0x16, 0x03, 0x01, 0x02, 0x00},
		"SASL":                          encodeRequest(kmsg.NewPtrSASLHandshakeRequest()),
		"ShareFetch":                    encodeRequest(kmsg.NewPtrShareFetchRequest()),
		"version 99":                    encodeRequest(withVersion(99, kmsg.NewPtrMetadataRequest())),
		"Fetch request does not decode": addLengthPrefix(fetch[4 : len(fetch)-9]),
		`"GET "`:                        []byte("GET / HTTP/1.1\r\n"),
	} {
		if _, err := newTestConnection().ReadRequest(newReader(frame)); err == nil || !strings.Contains(err.Error(), expected) {
			t.Errorf("expected an error that contains %s, actual %v", expected, err)
		}
	}
}

func TestVersionsAreClamped(t *testing.T) {
	offered := &kmsg.ApiVersionsResponse{ApiKeys: []kmsg.ApiVersionsResponseApiKey{
		{ApiKey: kmsg.Fetch.Int16(), MaxVersion: 99}, {ApiKey: kmsg.ShareFetch.Int16()},
		{ApiKey: kmsg.PushTelemetry.Int16()}, {ApiKey: 999},
	}}
	for version, code := range map[int16]int16{0: 0, 99: kerr.UnsupportedVersion.Code} {
		request := withVersion(version, kmsg.NewPtrApiVersionsRequest())
		actual := roundTrip(t, newTestConnection(), request, offered).(*kmsg.ApiVersionsResponse)
		requireEqual(t, "error code, API count and maximum version",
			[]int16{actual.ErrorCode, int16(len(actual.ApiKeys)), actual.ApiKeys[0].MaxVersion},
			code, 1, kmsg.NewPtrFetchRequest().MaxVersion())
	}
}

func TestEveryAddressIsRewritten(t *testing.T) {
	const host = "broker.invalid"
	for _, test := range []struct {
		version  int16
		response kmsg.Response
	}{
		{12, &kmsg.MetadataResponse{Brokers: []kmsg.MetadataResponseBroker{{Host: host}}}},
		{2, &kmsg.FindCoordinatorResponse{Host: host}},
		{4, &kmsg.FindCoordinatorResponse{Coordinators: []kmsg.FindCoordinatorResponseCoordinator{{Host: host}}}},
		{0, &kmsg.DescribeClusterResponse{Brokers: []kmsg.DescribeClusterResponseBroker{{Host: host}}}},
		{16, &kmsg.FetchResponse{Brokers: []kmsg.FetchResponseBroker{{Host: host}}}},
		{10, &kmsg.ProduceResponse{Brokers: []kmsg.ProduceResponseBroker{{Host: host}}}},
	} {
		test.response.SetVersion(test.version)
		request := test.response.RequestKind()
		if produce, ok := request.(*kmsg.ProduceRequest); ok {
			produce.Acks = 1
		}
		actual := roundTrip(t, newTestConnection(), request, test.response).AppendTo(nil)
		if !bytes.Contains(actual, []byte("127.0.0.1\x00\x00\x00\x07")) {
			t.Errorf("%T does not contain the proxy address: %q", test.response, actual)
		}
	}
}

func TestOldMetadataVersionUpdatesPartitionCount(t *testing.T) {
	c := newTestConnection()
	c.AddTopic("out", [16]byte{1}, 1)
	topic := kmsg.MetadataResponseTopic{Topic: new("p1.out"), Partitions: make([]kmsg.MetadataResponseTopicPartition, 3)}
	roundTrip(t, c, kmsg.NewPtrMetadataRequest(), &kmsg.MetadataResponse{Topics: []kmsg.MetadataResponseTopic{topic}})
	requireEqual(t, "topic", []topicInfo{c.topics["out"]}, topicInfo{id: [16]byte{1}, partitionCount: 3})
}

// The hashes are those of the Java client's murmur2.
func TestPartitionerMatchesJavaClient(t *testing.T) {
	const partitionCount = 1000
	layout := NewLayout(brokers.Topology{Broker: scenarios.Broker{Input: "topups", Partitions: partitionCount}}, 1)
	for key, hash := range map[string]int32{"21": -973932308, "foobar": -790332482, "abc": 479470107} {
		requireEqual(t, key, []int32{layout.SelectPartition(scenarios.Envelope{Key: key}).Partition}, hash&0x7fffffff%partitionCount)
	}
}

func FuzzDecoder(f *testing.F) {
	addSeed := func(request kmsg.Request, response kmsg.Response) {
		response.SetVersion(request.GetVersion())
		f.Add(encodeRequest(request)[4:], codec.EncodeResponse(nil, 0, response)[4:])
	}
	for key := range kmsg.Key(kmsg.MaxKey + 1) {
		if codec.IsSupported(key) {
			addSeed(key.Request(), key.Response())
			addSeed(withVersion(key.Request().MaxVersion(), key.Request()), key.Response())
		}
	}
	addSeed(newFetch(0, 1))
	addSeed(newProduce(0))
	addSeed(newCommit(1, 0))

	f.Fuzz(func(t *testing.T, request, response []byte) {
		c := newTestConnection()
		defer c.OnClose()
		frame, err := c.ReadRequest(newReader(addLengthPrefix(request)))
		if err != nil {
			return
		}
		_, forwarded, err := codec.DecodeRequest(frame.Bytes[4:])
		if err != nil {
			t.Fatalf("the forwarded request does not decode: %v", err)
		}
		if frame.Call != nil && len(frame.Call.Text) > protocol.MaxTextBytes {
			t.Fatalf("Call.Text has %d bytes, more than %d", len(frame.Call.Text), protocol.MaxTextBytes)
		}
		if frame, err := c.ReadReply(newReader(addLengthPrefix(response))); err == nil && !frame.EndsClose {
			if _, err := codec.DecodeResponse(frame.Bytes[8:], forwarded); err != nil {
				t.Fatalf("the forwarded response does not decode: %v", err)
			}
		}
	})
}
