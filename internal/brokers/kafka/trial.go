package kafka

import (
	"context"
	"encoding/json"
	"fmt"
	"math"
	"strings"

	"github.com/twmb/franz-go/pkg/kgo"
	"golang.org/x/sync/errgroup"

	"github.com/mqdup/mqdup/internal/brokers"
	"github.com/mqdup/mqdup/internal/brokers/kafka/admin"
	"github.com/mqdup/mqdup/internal/brokers/kafka/codec"
	"github.com/mqdup/mqdup/internal/brokers/kafka/decoder"
	"github.com/mqdup/mqdup/verify/snapshot"
)

// trial is the content of a namespace between two calls of Reset. It implements decoder.Broker.
type trial struct {
	*decoder.State
	prefix     string
	admin      *admin.Client
	producer   admin.Producer
	cancel     context.CancelFunc // cancels the decoders' calls to the broker
	prepareErr error
}

func (n *namespace) newTrial() *trial {
	ctx, cancel := context.WithCancel(n.server.tasks.Context())
	t := &trial{prefix: n.server.newPrefix(), admin: n.admin, producer: admin.Producer{Client: n.admin}, cancel: cancel}
	t.State = decoder.NewState(ctx, n.layout, t.prefix, t)
	return t
}

// prepareTrial returns a new trial with its input and output topics created, or with prepareErr set.
func (n *namespace) prepareTrial(ctx context.Context) *trial {
	t, inputLeader := n.newTrial(), int32(admin.AnyLeader)
	if t.NodeCount > 1 {
		// All groups have the same coordinator. If its node also leads the inputs, one kill fails over both.
		if _, inputLeader, t.prepareErr = t.findLeaders(ctx, nil); t.prepareErr != nil {
			return t
		}
	}
	var tasks errgroup.Group
	for name := range t.Inputs {
		tasks.Go(func() error { return t.createTopicWithLeader(ctx, name, t.PartitionCount, inputLeader) })
	}
	for name := range t.OutputStores {
		if !t.Inputs[name] {
			tasks.Go(func() error { return t.CreateTopic(ctx, name, t.PartitionCount) })
		}
	}
	t.prepareErr = tasks.Wait()
	return t
}

func (t *trial) CreateTopic(ctx context.Context, name string, partitionCount int32) error {
	return t.createTopicWithLeader(ctx, name, partitionCount, admin.AnyLeader)
}

func (t *trial) createTopicWithLeader(ctx context.Context, name string, partitionCount, leader int32) error {
	topic, err := t.admin.CreateTopic(ctx, t.BrokerTopic(name), partitionCount, t.NodeCount, leader)
	if err != nil {
		return fmt.Errorf("creating topic %s: %w", name, err)
	}
	t.AddTopic(name, topic.TopicID, len(topic.Partitions))
	return nil
}

func (t *trial) ReadRecords(ctx context.Context, tp decoder.TopicPartition, from, to int64, visit func(*kgo.Record)) error {
	options := admin.ReadOptions{From: from, To: to}
	options.ConfirmedEnd, options.CommittedWrites = t.CopyConfirmedWrites(tp)
	if err := t.admin.ReadCommitted(ctx, t.BrokerTopic(tp.Topic), tp.Partition, options, visit); err != nil {
		return fmt.Errorf("reading %s: %w", tp, err)
	}
	return nil
}

// deleteResources deletes the trial's topics and groups, which bounds the broker's storage in a long run.
// They are invisible to later trials, so errors are ignored.
func (t *trial) deleteResources(ctx context.Context) {
	t.cancel()
	_ = t.evictAllInstances(ctx)
	topics, groups := t.ListResources()
	t.admin.DeleteTopicsAndGroups(ctx, topics, groups)
}

func (n *namespace) CountWaiting(ctx context.Context) (int, error) {
	t := n.current.Load()
	var total int64
	for _, tp := range t.ListWrittenPartitions(func(_ string, isConsumed bool) bool { return isConsumed }) {
		backlog, isExact := t.CountBacklog(tp)
		if !isExact {
			end, err := t.admin.FetchEndOffset(ctx, t.BrokerTopic(tp.Topic), tp.Partition)
			if err != nil {
				return 0, fmt.Errorf("counting the backlog of %s: %w", tp, err)
			}
			t.ConfirmEndOffset(tp, end)
			backlog, _ = t.CountBacklog(tp)
		}
		total += backlog
	}
	return int(total), nil
}

func (n *namespace) ListDeadLetters(ctx context.Context) (letters []brokers.DeadLetter, err error) {
	t := n.current.Load()
	isDeadLetterTopic := func(topic string, isConsumed bool) bool { return !isConsumed && t.OutputStores[topic] == "" }
	for _, tp := range t.ListWrittenPartitions(isDeadLetterTopic) {
		err := t.ReadRecords(ctx, tp, 0, math.MaxInt64, func(record *kgo.Record) {
			letters = append(letters, brokers.DeadLetter{Source: tp.Topic, ID: codec.MessageID(record), Body: record.Value})
		})
		if err != nil {
			return nil, err
		}
	}
	return letters, nil
}

func (n *namespace) Snapshot(ctx context.Context, sink snapshot.Sink) error {
	t := n.current.Load()
	for _, store := range t.Outputs {
		columns := snapshot.PublishedColumns()
		sink.Table(snapshot.Table{Store: store.Name, Name: "messages", Layout: snapshot.Published, Columns: columns})
		for _, tp := range t.ListWrittenPartitions(func(topic string, _ bool) bool { return topic == store.Output }) {
			if err := t.ReadRecords(ctx, tp, 0, math.MaxInt64, func(record *kgo.Record) { sink.Row(newRow(record)) }); err != nil {
				return err
			}
		}
	}
	return nil
}

func newRow(record *kgo.Record) snapshot.Row {
	headers := map[string]string{}
	for _, header := range record.Headers {
		headers[header.Key] = string(header.Value)
	}
	delete(headers, codec.IDHeader)
	var headersJSON strings.Builder
	encoder := json.NewEncoder(&headersJSON)
	encoder.SetEscapeHTML(false)
	_ = encoder.Encode(headers) // a map of strings always encodes
	body := snapshot.Null
	if record.Value != nil {
		body = string(record.Value)
	}
	return snapshot.Row{codec.MessageID(record), string(record.Key), strings.TrimSpace(headersJSON.String()), body}
}
