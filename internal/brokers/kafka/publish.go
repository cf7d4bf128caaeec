package kafka

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"sync"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/mqdup/mqdup/internal/brokers"
	"github.com/mqdup/mqdup/internal/brokers/kafka/admin"
	"github.com/mqdup/mqdup/internal/brokers/kafka/codec"
	"github.com/mqdup/mqdup/internal/brokers/kafka/decoder"
	"github.com/mqdup/mqdup/scenarios"
)

func newRecord(message scenarios.Envelope) (record *kgo.Record, err error) {
	record = &kgo.Record{Value: message.Body}
	if message.Key != "" {
		record.Key = []byte(message.Key)
	}
	if message.ID != "" && !slices.ContainsFunc(message.Headers, func(h scenarios.Header) bool { return h.Name == codec.IDHeader }) {
		record.Headers = []kgo.RecordHeader{{Key: codec.IDHeader, Value: []byte(message.ID)}}
	}
	for _, header := range message.Headers {
		var value []byte
		switch typed := header.Value.(type) {
		case nil:
		case string:
			value = []byte(typed)
		case []byte:
			value = typed
		default:
			if value, err = json.Marshal(typed); err != nil {
				return nil, fmt.Errorf("header %s of message %s: %w", header.Name, message.Name, err)
			}
		}
		record.Headers = append(record.Headers, kgo.RecordHeader{Key: header.Name, Value: value})
	}
	return record, nil
}

func (n *namespace) Publish(ctx context.Context, messages ...scenarios.Envelope) error {
	t := n.current.Load()
	var order []decoder.TopicPartition
	records := map[decoder.TopicPartition][]*kgo.Record{}
	for _, message := range messages {
		record, err := newRecord(message)
		if err != nil {
			return err
		}
		tp := t.SelectPartition(message)
		if records[tp] == nil {
			order = append(order, tp)
		}
		records[tp] = append(records[tp], record)
	}
	for _, tp := range order {
		if err := t.appendRecords(ctx, tp, records[tp]); err != nil {
			return err
		}
	}
	return nil
}

func (t *trial) appendRecords(ctx context.Context, tp decoder.TopicPartition, records []*kgo.Record) error {
	confirm := func(end int64) { t.ConfirmEndOffset(tp, end) }
	if err := t.producer.Append(ctx, t.BrokerTopic(tp.Topic), tp.Partition, records, confirm); err != nil {
		return fmt.Errorf("publishing to %s: %w", tp, err)
	}
	return nil
}

func (n *namespace) PublishAborted(ctx context.Context, message scenarios.Envelope) error {
	t := n.current.Load()
	tp := t.SelectPartition(message)
	record, err := newRecord(message)
	if err != nil {
		return err
	}
	record.Topic, record.Partition = t.BrokerTopic(tp.Topic), tp.Partition
	confirm := func(end int64) { t.ConfirmEndOffset(tp, end) }
	if err := t.admin.ProduceAborted(ctx, n.server.newPrefix(), record, t.AddAbortingProducer, confirm); err != nil {
		return fmt.Errorf("publishing %s in an aborted transaction: %w", message.Name, err)
	}
	return nil
}

// proxiedProducer implements brokers.Producer. It connects through the proxies, so it uses the consumer's names.
type proxiedProducer struct {
	layout    *decoder.Layout
	clientErr error // from admin.NewClient

	mu          sync.Mutex
	producer    admin.Producer
	unconfirmed map[string][]byte // by message name, the batch that a retry must resend
}

func (n *namespace) NewProducer(endpoints []string) brokers.Producer {
	client, err := admin.NewClient(kgo.SeedBrokers(endpoints...))
	return &proxiedProducer{
		layout: n.layout, clientErr: err, producer: admin.Producer{Client: client}, unconfirmed: map[string][]byte{},
	}
}

func (p *proxiedProducer) Send(ctx context.Context, message scenarios.Envelope) (err error) {
	if p.clientErr != nil {
		return p.clientErr
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	tp := p.layout.SelectPartition(message)
	if p.unconfirmed[message.Name] == nil {
		if p.unconfirmed[message.Name], err = p.encodeMessage(ctx, tp, message); err != nil {
			return err
		}
	}
	if err := p.producer.Client.SendBatchOnce(ctx, tp.Topic, tp.Partition, p.unconfirmed[message.Name]); err != nil {
		return fmt.Errorf("sending %s to %s: %w", message.Name, tp, err)
	}
	delete(p.unconfirmed, message.Name)
	return nil
}

func (p *proxiedProducer) encodeMessage(ctx context.Context, tp decoder.TopicPartition, message scenarios.Envelope) ([]byte, error) {
	record, err := newRecord(message)
	if err != nil {
		return nil, err
	}
	if p.layout.Broker.IdempotentProducer {
		return p.producer.EncodeBatch(ctx, tp.Topic, tp.Partition, []*kgo.Record{record})
	}
	return codec.EncodeBatch([]*kgo.Record{record}, -1, -1, -1), nil
}

func (p *proxiedProducer) Close() {
	if p.clientErr == nil {
		p.producer.Client.Close()
	}
}
