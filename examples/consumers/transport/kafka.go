package transport

import (
	"context"
	"errors"
	"log"
	"slices"
	"sync"

	"github.com/twmb/franz-go/pkg/kgo"
)

// groupMember is one Kafka client in the consumer group.
type groupMember struct {
	Consumer
	client      *kgo.Client
	assignments assignments
}

// polledRecord is a record with a context that is cancelled when its partition is revoked or lost.
type polledRecord struct {
	record     *kgo.Record
	assignment context.Context
}

func (c Consumer) consumeKafka(stop context.Context) (err error) {
	m := groupMember{Consumer: c}
	commits := []kgo.Opt{kgo.DisableAutoCommit()}
	if c.CommitInterval > 0 {
		commits = []kgo.Opt{kgo.GreedyAutoCommit(), kgo.AutoCommitInterval(c.CommitInterval)}
	}
	m.client, err = kgo.NewClient(slices.Concat(c.groupOptions(), commits, []kgo.Opt{
		kgo.BlockRebalanceOnPoll(), kgo.OnPartitionsRevoked(m.assignments.revoke), kgo.OnPartitionsLost(m.assignments.revoke),
	})...)
	if err != nil {
		return err
	}
	defer m.client.Close()

	var workers sync.WaitGroup
	defer workers.Wait()
	for stop.Err() == nil {
		if batch := m.pollBatch(stop); c.Parallel {
			workers.Go(func() { m.processBatch(stop, batch) })
		} else {
			m.processBatch(stop, batch)
		}
	}
	return nil
}

func (m *groupMember) pollBatch(stop context.Context) []polledRecord {
	batch := m.pollRecords(stop, m.BatchSize)
	deadline, cancel := context.WithTimeout(stop, m.Linger)
	defer cancel()
	for len(batch) > 0 && len(batch) < m.BatchSize && deadline.Err() == nil {
		batch = append(batch, m.pollRecords(deadline, m.BatchSize-len(batch))...)
	}
	return batch
}

// pollRecords polls for up to n records. It blocks rebalances only until each record has its assignment's context.
func (m *groupMember) pollRecords(ctx context.Context, n int) (polled []polledRecord) {
	defer m.client.AllowRebalance()
	for _, record := range extractRecords(ctx, m.client.PollRecords(ctx, n)) {
		polled = append(polled, polledRecord{record, m.assignments.getContext(record.Partition)})
	}
	return polled
}

func (m *groupMember) processBatch(stop context.Context, batch []polledRecord) {
	switch {
	case m.AckFirst:
		m.commitBatch(stop, batch)
		m.handleBatch(stop, batch)
	case m.handleBatch(stop, batch) && m.CommitInterval == 0:
		m.commitBatch(stop, batch)
	}
}

// handleBatch retries the handler until it succeeds, and reports whether the batch may be committed. Records of a lost
// partition are dropped, since its next owner reads them again.
func (m *groupMember) handleBatch(stop context.Context, batch []polledRecord) bool {
	ctx := context.WithoutCancel(stop)
	for {
		var messages []Message
		for _, c := range batch {
			if c.assignment.Err() == nil {
				messages = append(messages, fromRecord(c.record))
			}
		}
		if len(messages) == 0 {
			return false
		}
		err := m.Handle(ctx, messages)
		if errors.Is(err, ErrReject) {
			err = m.publishDeadLetters(ctx, messages)
		}
		if err == nil || errors.Is(err, ErrSkipAck) || !sleepContext(stop, retryBackoff) {
			return err == nil
		}
	}
}

func (m *groupMember) publishDeadLetters(ctx context.Context, messages []Message) error {
	var deadLetters []*kgo.Record
	for _, message := range messages {
		message.Topic = deadLetterTopic
		deadLetters = append(deadLetters, toRecord(message))
	}
	return m.client.ProduceSync(ctx, deadLetters...).FirstErr()
}

// commitBatch retries only while the partition is assigned. A later commit could rewind the next owner's offset.
func (m *groupMember) commitBatch(stop context.Context, batch []polledRecord) {
	last := map[int32]polledRecord{}
	for _, c := range batch {
		last[c.record.Partition] = c
	}
	for _, c := range last {
		for c.assignment.Err() == nil {
			err := m.client.CommitRecords(c.assignment, c.record)
			if err == nil {
				break
			}
			log.Printf("committing offset %d: %v", c.record.Offset, err)
			if !sleepContext(stop, retryBackoff) {
				return
			}
		}
	}
}
