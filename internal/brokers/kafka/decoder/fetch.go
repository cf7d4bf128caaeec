package decoder

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/mqdup/mqdup/internal/brokers/kafka/codec"
	"github.com/mqdup/mqdup/internal/protocol"
)

// maxFetchWaitMillis caps long polls. The broker responds in request order, so one would delay a commit or a close.
const maxFetchWaitMillis = 100

// partitionFetch is the part of a Fetch request for one partition.
type partitionFetch struct {
	TopicPartition
	offset     int64
	isolation  kgo.IsolationLevel
	assignment *assignment // nil if the instance does not own the partition
	isStart    bool        // offset does not continue from the records that the instance has fetched
	isSeekBack bool        // offset is below this connection's position
}

func (c *connection) handleFetch(x *exchange, request *kmsg.FetchRequest) {
	// Decline a fetch session, as a broker may. The client then lists every partition and offset in every request.
	if request.SessionID == 0 {
		request.SessionEpoch = -1
	}
	request.MaxWaitMillis = min(request.MaxWaitMillis, maxFetchWaitMillis)
	fetches := map[TopicPartition]partitionFetch{}
	for _, topic := range request.Topics {
		for _, part := range topic.Partitions {
			tp := c.resolvePartition(topic.Topic, topic.TopicID, part.Partition)
			c.instance.fetched[tp.Topic] = true
			if !c.instance.subscribed[tp.Topic] {
				c.instance.ensureAssignment(tp)
			}
			fetch := partitionFetch{TopicPartition: tp, offset: part.FetchOffset, assignment: c.instance.assignments[tp]}
			if request.IsolationLevel == 1 {
				fetch.isolation = kgo.ReadCommitted()
			}
			if a := fetch.assignment; a != nil {
				// With several groups, a fetch cannot be attributed to one of them.
				fetch.isStart = c.countGroups(tp.Topic) <= 1 && (!a.hasFetched || fetch.offset > a.nextOffset)
				if position, known := a.positions[c]; !known {
					request.MaxWaitMillis = 0 // the Ready event waits for this response
				} else if fetch.offset < position {
					fetch.isSeekBack, a.positions[c] = true, fetch.offset
				}
			}
			fetches[tp] = fetch
		}
	}
	if !c.instance.started {
		x.call = newSubscribeCall("fetch")
	}
	x.onResponse(func(response *kmsg.FetchResponse) {
		c.instance.started = true
		x.recordError(response.ErrorCode)
		for _, topic := range response.Topics {
			for i, part := range topic.Partitions {
				if fetch, ok := fetches[c.resolvePartition(topic.Topic, topic.TopicID, part.Partition)]; ok {
					x.decodeErr = cmp.Or(c.applyFetchResult(x, fetch, &topic.Partitions[i]), x.decodeErr)
				}
			}
		}
	})
}

func (c *connection) applyFetchResult(x *exchange, fetch partitionFetch, part *kmsg.FetchResponseTopicPartition) error {
	if part.ErrorCode != 0 {
		if fetch.assignment != nil {
			delete(fetch.assignment.positions, c)
		}
		return nil
	}
	records, nextOffset, err := codec.DecodeRecords(part, codec.DecodeOptions{Offset: fetch.offset, IsolationLevel: fetch.isolation})
	if err != nil {
		return fmt.Errorf("fetching from %s: %w", fetch.TopicPartition, err)
	}
	if fetch.isStart {
		if err := c.settleSkipped(x, fetch.TopicPartition, fetch.offset); err != nil {
			return err
		}
	}
	c.reportAborted(x, fetch, part, records)
	c.reportDelivered(x, fetch, records)
	if a := fetch.assignment; a != nil {
		a.hasFetched, a.nextOffset = true, max(a.nextOffset, nextOffset)
		if !c.closed {
			a.positions[c] = nextOffset
		}
	}
	return nil
}

// reportDelivered counts every fetch of a record as a delivery, because a client that seeks back is
// indistinguishable from one that discarded a response.
func (c *connection) reportDelivered(x *exchange, fetch partitionFetch, records []*kgo.Record) {
	if len(records) == 0 {
		return
	}
	tp, groups := fetch.TopicPartition, c.instance.groups[fetch.Topic]
	// A record that the instance has already fetched for another of its groups is not a redelivery.
	var firstNewOffset int64
	if fetch.assignment != nil && len(groups) > 1 && !fetch.isSeekBack {
		for other, position := range fetch.assignment.positions {
			if other != c {
				firstNewOffset = max(firstNewOffset, position)
			}
		}
	}
	log := getOrCreate(c.partitions, tp)
	minCommitted, _ := c.minCommittedOffset(c.instance, tp)
	x.responseEvents = slices.Grow(x.responseEvents, len(records))
	for _, record := range records {
		if record.Offset < firstNewOffset {
			continue
		}
		x.addEvents(newRecordEvent(protocol.Delivered, tp, record))
		if record.Offset < minCommitted {
			// It needs no further commit: the instance was evicted, or did a backward seek.
			x.addEvents(newSettledEvent(tp, record.Offset, protocol.Acked))
		} else {
			log.unsettled.add(record.Offset)
		}
	}
	log.seenEnd = max(log.seenEnd, records[len(records)-1].Offset+1)

	if len(groups) == 0 {
		groups = []string{""}
	}
	for _, group := range groups {
		key := GroupPartition{group, tp}
		uncommitted, committed := getOrCreate(c.instance.uncommitted, key), c.committed[key]
		for _, record := range records {
			if record.Offset >= committed {
				uncommitted.add(record.Offset)
			}
		}
	}
}

// reportAborted reports the records of aborted transactions. The broker lists those only for read_committed.
func (c *connection) reportAborted(x *exchange, fetch partitionFetch, part *kmsg.FetchResponseTopicPartition, visible []*kgo.Record) {
	if len(part.AbortedTransactions) == 0 && len(c.abortingProducers) == 0 {
		return
	}
	all, _, _ := codec.DecodeRecords(part, codec.DecodeOptions{Offset: fetch.offset}) // part has already decoded once
	compareOffset := func(record *kgo.Record, offset int64) int { return cmp.Compare(record.Offset, offset) }
	for _, record := range all {
		_, isVisible := slices.BinarySearchFunc(visible, record.Offset, compareOffset)
		if !isVisible || c.abortingProducers[record.ProducerID] {
			x.addEvents(newRecordEvent(protocol.Aborted, fetch.TopicPartition, record))
		}
	}
}

// settleSkipped settles as Skipped the uncommitted copies below start, the offset of the instance's first fetch.
func (c *connection) settleSkipped(x *exchange, tp TopicPartition, start int64) (err error) {
	// A member that rejoins may continue from its position, and must still commit what was delivered to it.
	for key, uncommitted := range c.instance.uncommitted {
		if key.TopicPartition == tp && len(uncommitted.ranges) > 0 {
			start = min(start, uncommitted.ranges[0].start)
		}
	}
	log := getOrCreate(c.partitions, tp)
	from := log.seenEnd
	if len(log.unsettled.ranges) > 0 {
		from = min(from, log.unsettled.ranges[0].start)
	}
	var records []*kgo.Record
	if from < start {
		c.runUnlocked(func() {
			err = c.broker.ReadRecords(c.ctx, tp, from, start, func(record *kgo.Record) { records = append(records, record) })
		})
		if err != nil {
			return err
		}
	}
	for _, record := range records {
		x.addEvents(c.settleBelow(tp, record.Offset, protocol.Skipped)...) // aborted records that were delivered
		if record.Offset >= log.seenEnd || log.unsettled.contains(record.Offset) {
			event := newRecordEvent(protocol.Settled, tp, record)
			event.Settlement = protocol.Skipped
			x.addEvents(event)
			log.unsettled.removeBelow(record.Offset + 1)
		}
	}
	log.seenEnd = max(log.seenEnd, start)
	x.addEvents(c.settleBelow(tp, start, protocol.Skipped)...)
	return nil
}

func newRecordEvent(kind protocol.BrokerEventKind, tp TopicPartition, record *kgo.Record) protocol.BrokerEvent {
	return protocol.BrokerEvent{
		Kind: kind, CopyID: tp.copyID(record.Offset), Source: tp.Topic, ID: codec.MessageID(record), Body: record.Value,
	}
}
