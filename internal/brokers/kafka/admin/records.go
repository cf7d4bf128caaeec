package admin

import (
	"cmp"
	"context"
	"math"
	"slices"
	"sync"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/mqdup/mqdup/internal/brokers/kafka/codec"
)

// maxBatchBytes is well below the broker's default limit of 1 MB.
const maxBatchBytes = 256 << 10

type topicPartition struct {
	topic     string
	partition int32
}

// Producer is an idempotent producer: it assigns sequence numbers, so the broker discards a batch that is sent twice.
type Producer struct {
	Client *Client

	mu        sync.Mutex // serializes Append
	id        int64
	epoch     int16
	sequences map[topicPartition]int32 // nil until the broker has assigned id and epoch
}

// Append writes records exactly once despite retries. After each batch it passes the new end offset to confirm.
func (p *Producer) Append(ctx context.Context, topic string, partition int32, records []*kgo.Record, confirm func(int64)) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	for len(records) > 0 {
		count := countBatchRecords(records)
		batch, err := p.EncodeBatch(ctx, topic, partition, records[:count])
		if err != nil {
			return err
		}
		var baseOffset int64
		err = p.Client.retryOnLeader(ctx, topic, partition, func(ctx context.Context, leader *kgo.Broker, id [16]byte) (err error) {
			baseOffset, err = sendProduce(ctx, leader, topic, id, partition, batch)
			return err
		})
		if err != nil {
			p.sequences = nil // the broker's sequence number is now unknown, so use a new producer id
			return err
		}
		confirm(baseOffset + int64(count))
		records = records[count:]
	}
	return nil
}

// countBatchRecords returns how many leading records fit in maxBatchBytes, and at least 1.
func countBatchRecords(records []*kgo.Record) int {
	const overhead = 16
	size := 0
	for i, record := range records {
		size += overhead + len(record.Key) + len(record.Value)
		for _, header := range record.Headers {
			size += overhead + len(header.Key) + len(header.Value)
		}
		if size > maxBatchBytes && i > 0 {
			return i
		}
	}
	return len(records)
}

// EncodeBatch encodes records with the partition's next sequence numbers. It is not safe for concurrent use.
func (p *Producer) EncodeBatch(ctx context.Context, topic string, partition int32, records []*kgo.Record) ([]byte, error) {
	if p.sequences == nil {
		err := Retry(ctx, "requesting a producer id", func(ctx context.Context) error {
			return sendRequest(ctx, p.Client.kafka, kmsg.NewPtrInitProducerIDRequest(), func(r *kmsg.InitProducerIDResponse) error {
				p.id, p.epoch = r.ProducerID, r.ProducerEpoch
				return kerr.ErrorForCode(r.ErrorCode)
			})
		})
		if err != nil {
			return nil, err
		}
		p.sequences = map[topicPartition]int32{}
	}
	key := topicPartition{topic, partition}
	batch := codec.EncodeBatch(records, p.id, p.epoch, p.sequences[key])
	p.sequences[key] += int32(len(records))
	return batch, nil
}

// SendBatchOnce waits for the partition to have a leader, and sends it exactly one Produce request.
func (c *Client) SendBatchOnce(ctx context.Context, topic string, partition int32, batch []byte) error {
	var sendErr error
	leaderErr := c.retryOnLeader(ctx, topic, partition, func(_ context.Context, leader *kgo.Broker, topicID [16]byte) error {
		_, sendErr = sendProduce(ctx, leader, topic, topicID, partition, batch) // bounded by ctx, not by requestTimeout
		return nil
	})
	return cmp.Or(leaderErr, sendErr)
}

// sendProduce returns the offset of the batch's first record.
func sendProduce(ctx context.Context, leader *kgo.Broker, topic string, id [16]byte, partition int32, batch []byte) (int64, error) {
	parts := []kmsg.ProduceRequestTopicPartition{{Partition: partition, Records: batch}}
	request := kmsg.NewPtrProduceRequest()
	request.Acks, request.Topics = -1, []kmsg.ProduceRequestTopic{{Topic: topic, TopicID: id, Partitions: parts}}
	response, err := request.RequestWith(ctx, leader)
	if err != nil || len(response.Topics) == 0 || len(response.Topics[0].Partitions) == 0 {
		return 0, cmp.Or(err, errEmptyResponse)
	}
	result := response.Topics[0].Partitions[0]
	return result.BaseOffset, kerr.ErrorForCode(result.ErrorCode)
}

// ProduceAborted writes record in a transaction and aborts it. It passes the producer id to begin
// before the write, and the new end offset to confirm after it.
func (c *Client) ProduceAborted(ctx context.Context, transactionalID string, record *kgo.Record, begin, confirm func(int64)) error {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	client, err := kgo.NewClient(slices.Concat(c.options, []kgo.Opt{
		kgo.TransactionalID(transactionalID), kgo.RecordPartitioner(kgo.ManualPartitioner()), kgo.ProducerLinger(0),
	})...)
	if err != nil {
		return err
	}
	defer client.Close()
	producerID, _, err := client.ProducerID(ctx)
	if err != nil {
		return err
	}
	begin(producerID)
	if err := client.BeginTransaction(); err != nil {
		return err
	}
	if err := client.ProduceSync(ctx, record).FirstErr(); err != nil {
		return err
	}
	confirm(record.Offset + 1)
	return client.EndTransaction(ctx, kgo.TryAbort)
}

const maxFetchBytes = 1 << 20

// ReadOptions selects the offsets in [From, To), and describes writes that the broker may not expose yet.
type ReadOptions struct {
	From, To        int64
	ConfirmedEnd    int64           // the offset after the last acknowledged write
	CommittedWrites map[int64]int64 // by producer id, the offset of the last batch of a committed transaction
}

// ReadCommitted calls visit for each committed record in the selected range of a partition.
//
// It resolves transactions itself. With read_committed, the broker would stop at the first open transaction, and
// would omit a committed one until its marker is written, which happens after the producer gets its response.
func (c *Client) ReadCommitted(ctx context.Context, topic string, partition int32, o ReadOptions, visit func(*kgo.Record)) error {
	open := map[int64][]*kgo.Record{} // the records of open transactions, by producer id
	endTransaction := func(producerID int64, commit bool) {
		if commit {
			for _, record := range open[producerID] {
				visit(record)
			}
		}
		delete(open, producerID)
	}
	for offset, end := o.From, int64(math.MaxInt64); offset < end && (offset < o.To || len(open) > 0); {
		// A write that only the leader has acknowledged becomes readable once the followers have replicated it.
		part, err := c.fetchPartition(ctx, topic, partition, offset, offset < o.ConfirmedEnd)
		if err != nil {
			return err
		}
		records, nextOffset, err := codec.DecodeRecords(part, codec.DecodeOptions{Offset: offset, KeepControlRecords: true})
		if err != nil {
			return err
		}
		for _, record := range records {
			switch {
			case record.Attrs.IsControl():
				endTransaction(record.ProducerID, isCommitMarker(record))
			case record.Offset >= o.To:
			case record.Attrs.IsTransactional():
				open[record.ProducerID] = append(open[record.ProducerID], record)
			default:
				visit(record)
			}
		}
		if nextOffset == offset {
			break
		}
		offset, end = nextOffset, min(end, max(part.HighWatermark, o.ConfirmedEnd))
	}
	for producerID, records := range open {
		lastCommitted, ok := o.CommittedWrites[producerID]
		endTransaction(producerID, ok && records[0].Offset <= lastCommitted)
	}
	return nil
}

func isCommitMarker(record *kgo.Record) bool {
	var key kmsg.ControlRecordKey
	return key.ReadFrom(record.Key) == nil && key.Type == kmsg.ControlRecordKeyTypeCommit
}

// fetchPartition fetches from offset. It waits for records only if longPoll is set.
func (c *Client) fetchPartition(
	ctx context.Context, topic string, partition int32, offset int64, longPoll bool,
) (result *kmsg.FetchResponseTopicPartition, err error) {
	err = c.retryOnLeader(ctx, topic, partition, func(ctx context.Context, leader *kgo.Broker, topicID [16]byte) error {
		parts := []kmsg.FetchRequestTopicPartition{kmsg.NewFetchRequestTopicPartition()}
		parts[0].Partition, parts[0].FetchOffset, parts[0].PartitionMaxBytes = partition, offset, maxFetchBytes
		request := kmsg.NewPtrFetchRequest()
		request.Topics = []kmsg.FetchRequestTopic{{Topic: topic, TopicID: topicID, Partitions: parts}}
		if longPoll {
			request.MinBytes, request.MaxWaitMillis = 1, 1000
		}
		response, err := request.RequestWith(ctx, leader)
		if err != nil || len(response.Topics) == 0 || len(response.Topics[0].Partitions) == 0 {
			return cmp.Or(err, errEmptyResponse)
		}
		result = &response.Topics[0].Partitions[0]
		if result.ErrorCode == kerr.OffsetOutOfRange.Code && offset < result.LogStartOffset {
			offset = result.LogStartOffset // the consumer has deleted records, so retry from the first remaining one
			return errEmptyResponse
		}
		return kerr.ErrorForCode(result.ErrorCode)
	})
	return result, err
}
