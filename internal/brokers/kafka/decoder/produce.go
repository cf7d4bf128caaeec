package decoder

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/mqdup/mqdup/internal/brokers/kafka/codec"
	"github.com/mqdup/mqdup/internal/protocol"
)

func (c *connection) handleProduce(x *exchange, request *kmsg.ProduceRequest) error {
	call := &protocol.Call{Kind: protocol.Write, NoReply: request.Acks == 0}
	errorResponse := request.ResponseKind().(*kmsg.ProduceResponse)
	recordCounts := map[TopicPartition]int64{}
	var topics, texts []string
	for _, topic := range request.Topics {
		errorTopic := kmsg.ProduceResponseTopic{Topic: topic.Topic, TopicID: topic.TopicID}
		for _, part := range topic.Partitions {
			tp := c.resolvePartition(topic.Topic, topic.TopicID, part.Partition)
			batches := &kmsg.FetchResponseTopicPartition{RecordBatches: part.Records}
			records, _, err := codec.DecodeRecords(batches, codec.DecodeOptions{})
			if err != nil {
				return fmt.Errorf("producing to %s: %w", tp, err)
			}
			recordCounts[tp] = int64(len(records))
			getOrCreate(c.partitions, tp).unconfirmedWrites++
			topics = append(topics, tp.Topic)
			if len(records) > 0 {
				call.InTransaction = call.InTransaction || records[0].Attrs.IsTransactional()
				texts = append(texts, formatRecords(tp.Topic, records[0].Value, len(records)))
			}
			errorPart := kmsg.NewProduceResponseTopicPartition()
			errorPart.Partition, errorPart.ErrorCode, errorPart.BaseOffset = part.Partition, kerr.NotEnoughReplicas.Code, -1
			errorTopic.Partitions = append(errorTopic.Partitions, errorPart)
		}
		errorResponse.Topics = append(errorResponse.Topics, errorTopic)
	}
	slices.Sort(topics)
	topics = slices.Compact(topics)
	for _, topic := range topics {
		call.Store = cmp.Or(call.Store, c.OutputStores[topic])
	}
	call.Statement = "produce to " + strings.Join(topics, ", ")
	call.Label = "produce-" + strings.Join(topics, "-")
	call.Text = protocol.TruncateText("produce to " + strings.Join(texts, "; "))
	if !call.NoReply {
		call.BuildErrorRequest = func() []byte {
			c.mu.Lock()
			defer c.mu.Unlock()
			x.injected = errorResponse
			return encodeNoOp(x.CorrelationID)
		}
	}
	x.call, x.changesState = call, true

	var txn *transaction
	if call.InTransaction && request.TransactionID != nil {
		txn = c.instance.ensureTransaction(*request.TransactionID)
		txn.firstWrite = cmp.Or(txn.firstWrite, call)
	}
	x.onResponse(func(response *kmsg.ProduceResponse) {
		for _, topic := range response.Topics {
			for _, part := range topic.Partitions {
				if x.recordError(part.ErrorCode) {
					continue // the write stays unconfirmed: after some errors, such as a timeout, the records are in the log
				}
				tp := c.resolvePartition(topic.Topic, topic.TopicID, part.Partition)
				log := getOrCreate(c.partitions, tp)
				log.unconfirmedWrites--
				log.end = max(log.end, part.BaseOffset+recordCounts[tp])
				if txn != nil {
					txn.lastBatchOffsets[tp] = part.BaseOffset
				}
			}
		}
	})
	return nil
}

func formatRecords(topic string, firstValue []byte, count int) string {
	firstValue = firstValue[:min(len(firstValue), protocol.MaxTextBytes)]
	if count == 1 {
		return fmt.Sprintf("%s %s", topic, firstValue)
	}
	return fmt.Sprintf("%s (%d records) %s", topic, count, firstValue)
}

// transaction is what an instance has sent with one transactional id since its last EndTxn.
type transaction struct {
	firstWrite       *protocol.Call
	lastBatchOffsets map[TopicPartition]int64
	commits          map[GroupPartition]int64
}

func (inst *instance) ensureTransaction(id string) *transaction {
	if inst.transactions[id] == nil {
		inst.transactions[id] = &transaction{lastBatchOffsets: map[TopicPartition]int64{}, commits: map[GroupPartition]int64{}}
	}
	return inst.transactions[id]
}

func (c *connection) handleInitProducerID(x *exchange, request *kmsg.InitProducerIDRequest) {
	if request.TransactionalID == nil || *request.TransactionalID == "" {
		return
	}
	id := *request.TransactionalID
	x.changesState = true
	// This request fences the id's current producer, so a standby instance must be paused here.
	if !c.instance.started {
		x.call = newSubscribeCall("claim transactional id " + id)
	}
	x.onResponse(func(response *kmsg.InitProducerIDResponse) {
		if !x.recordError(response.ErrorCode) {
			c.transactionOwners[id] = c.instance
			delete(c.instance.transactions, id)
		}
	})
}

func (c *connection) handleTxnOffsetCommit(x *exchange, request *kmsg.TxnOffsetCommitRequest) {
	txn, group := c.instance.ensureTransaction(request.TransactionalID), request.Group
	commits := map[GroupPartition]int64{}
	for _, topic := range request.Topics {
		for _, part := range topic.Partitions {
			commits[GroupPartition{group, c.resolvePartition(topic.Topic, topic.TopicID, part.Partition)}] = part.Offset
		}
	}
	x.changesState = true
	x.call = &protocol.Call{
		Kind: protocol.Write, InTransaction: true, Statement: "add offsets to transaction", Label: "add-offsets",
		Text: protocol.TruncateText("add to transaction " + formatCommits(commits)),
	}
	x.onResponse(func(response *kmsg.TxnOffsetCommitResponse) {
		for _, topic := range response.Topics {
			for _, part := range topic.Partitions {
				key := GroupPartition{group, c.resolvePartition(topic.Topic, topic.TopicID, part.Partition)}
				if offset, ok := commits[key]; ok && !x.recordError(part.ErrorCode) {
					txn.commits[key] = offset
				}
			}
		}
	})
}

func (c *connection) handleEndTxn(x *exchange, request *kmsg.EndTxnRequest) {
	id := request.TransactionalID
	txn := c.instance.ensureTransaction(id)
	x.changesState = true
	if request.Commit {
		c.detectAck(x, maps.Clone(txn.commits))
	}
	if x.call == nil {
		x.call = txn.newEndCall(request.Commit)
	} else {
		x.call.Text = protocol.TruncateText("commit transaction with " + formatCommits(txn.commits))
	}
	x.onResponse(func(response *kmsg.EndTxnResponse) {
		if x.recordError(response.ErrorCode) {
			return
		}
		delete(c.instance.transactions, id)
		if !request.Commit {
			return
		}
		for tp, offset := range txn.lastBatchOffsets {
			log := getOrCreate(c.partitions, tp)
			if log.committedWrites == nil {
				log.committedWrites = map[int64]int64{}
			}
			log.committedWrites[request.ProducerID] = offset
		}
		for _, key := range sortCommitKeys(txn.commits) {
			c.applyCommit(x, key, txn.commits[key])
		}
	})
}

// newEndCall returns the call for an EndTxn that is not an Ack.
func (txn *transaction) newEndCall(commit bool) *protocol.Call {
	call := &protocol.Call{Kind: protocol.Rollback, Statement: "abort transaction", Label: "abort", Text: "abort transaction"}
	if commit {
		call = &protocol.Call{Kind: protocol.Commit, Statement: "commit transaction", Label: "commit", Text: "commit transaction"}
	}
	if txn.firstWrite != nil {
		call.Store = txn.firstWrite.Store
		call.Statement += ": " + txn.firstWrite.Statement
	}
	return call
}
