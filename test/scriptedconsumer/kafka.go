package main

import (
	"context"
	"net"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
)

const idHeader = "message-id"

// kafkaClient consumes one partition.
type kafkaClient struct {
	*consumer
	client     *kgo.Client
	cancelDial context.CancelFunc

	mu                sync.Mutex
	unfinished        []int64
	highest           int64 // the highest finished offset, plus 1
	stored, committed int64
}

func newKafkaClient(c *consumer, seeds string) *kafkaClient {
	const backoff = 20 * time.Millisecond
	connected, cancelDial := context.WithCancel(context.Background())
	k := &kafkaClient{consumer: c, cancelDial: cancelDial}
	options := []kgo.Opt{
		kgo.Dialer(func(_ context.Context, network, address string) (net.Conn, error) {
			conn, err := new(net.Dialer).DialContext(connected, network, address)
			if err == nil {
				context.AfterFunc(connected, func() { _ = conn.Close() })
			}
			return conn, err
		}),
		kgo.SeedBrokers(strings.Split(seeds, ",")...), kgo.DisableClientMetrics(), kgo.ProducerLinger(0),
		kgo.RetryBackoffFn(func(int) time.Duration { return backoff }), kgo.MetadataMinAge(backoff),
		kgo.FetchMaxWait(300 * time.Millisecond),
	}
	if os.Getenv("READ_UNCOMMITTED") == "" {
		options = append(options, kgo.FetchIsolationLevel(kgo.ReadCommitted()))
	}
	if os.Getenv("NO_GROUP") == "" {
		options = append(options, kgo.ConsumerGroup(inputName), kgo.Balancers(kgo.RangeBalancer()), kgo.DisableAutoCommit(),
			kgo.HeartbeatInterval(100*time.Millisecond), kgo.AdjustFetchOffsetsFn(k.adjustOffsets))
	}
	k.client = must(kgo.NewClient(options...))
	return k
}

// adjustOffsets lets the routine `assigned` choose the start offset, by setting {offset}.
func (k *kafkaClient) adjustOffsets(_ context.Context, offsets map[string]map[int32]kgo.Offset) (map[string]map[int32]kgo.Offset, error) {
	if assigned, ok := offsets[inputName][0]; ok {
		startOffset := max(assigned.EpochOffset().Offset, 0)
		k.mu.Lock()
		k.unfinished, k.highest, k.stored, k.committed = nil, startOffset, startOffset, startOffset
		_, hasRoutine := k.routines["assigned"]
		if hasRoutine {
			k.committed = -1 // so that a commit in the routine is sent
		}
		k.mu.Unlock()
		if hasRoutine {
			startOffset = must(strconv.ParseInt(formatValue(k.runRoutine("assigned", message{offset: startOffset}).values["offset"]), 10, 64))
			offsets[inputName][0] = kgo.NewOffset().At(startOffset)
		}
	}
	return offsets, nil
}

func (k *kafkaClient) consume() {
	k.client.AddConsumeTopics(inputName)
	for {
		fetches := k.client.PollRecords(context.Background(), 1)
		for _, record := range fetches.Records() {
			m := message{body: record.Value, offset: record.Offset}
			for _, header := range record.Headers {
				if header.Key == idHeader {
					m.id = string(header.Value)
				}
			}
			k.mu.Lock()
			k.unfinished = append(k.unfinished, m.offset)
			k.mu.Unlock()
			k.handle(m)
		}
	}
}

func (k *kafkaClient) storeOffset(m message, inOrder bool) {
	k.mu.Lock()
	defer k.mu.Unlock()
	k.unfinished = slices.DeleteFunc(k.unfinished, func(offset int64) bool { return offset == m.offset })
	k.highest = max(k.highest, m.offset+1)
	k.stored = k.highest
	if inOrder && len(k.unfinished) > 0 {
		k.stored = min(k.stored, k.unfinished[0])
	}
}

func (k *kafkaClient) commit() error {
	k.mu.Lock()
	next, hasAdvanced := k.stored, k.stored > k.committed
	k.committed = max(k.committed, next)
	k.mu.Unlock()
	if !hasAdvanced {
		return nil
	}
	return k.client.CommitRecords(context.Background(), &kgo.Record{Topic: inputName, Offset: next - 1, LeaderEpoch: -1})
}

func (k *kafkaClient) nack(message, bool) { panic("Kafka has no nack") }

func (k *kafkaClient) publish(destination, id string, body []byte) error {
	record := &kgo.Record{Topic: destination, Value: body, Headers: []kgo.RecordHeader{{Key: idHeader, Value: []byte(id)}}}
	return k.client.ProduceSync(context.Background(), record).FirstErr()
}

// disconnect closes the client's connections. Client.Close would wait for the callback that this may run in.
func (k *kafkaClient) disconnect() { k.cancelDial() }
