// Package decoder decodes a consumer's Kafka connections into calls and broker events, and tracks the group
// memberships, offsets and transactions that they reveal. It uses the consumer's names, without the trial's prefix.
package decoder

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"sync"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/mqdup/mqdup/internal/brokers/kafka/codec"
	"github.com/mqdup/mqdup/internal/protocol"
)

// Broker performs the I/O that decoding requires. Its methods may call those of State.
type Broker interface {
	// CreateTopic creates a topic and calls State.AddTopic.
	CreateTopic(ctx context.Context, name string, partitionCount int32) error
	// ReadRecords calls visit for each committed record with an offset in [from, to).
	ReadRecords(ctx context.Context, tp TopicPartition, from, to int64, visit func(*kgo.Record)) error
}

// State is shared by all connections of one trial. Its exported methods lock mu; the others need it held.
type State struct {
	*Layout
	broker Broker
	ctx    context.Context // for calls to broker

	mu         sync.Mutex // guards the fields below, and those of every connection
	names      codec.NameMapper
	topics     map[string]topicInfo
	topicNames map[[16]byte]string // by topic id
	partitions map[TopicPartition]*partitionState
	committed  map[GroupPartition]int64
	instances  map[string]*instance
	// transactionOwners maps each transactional id to the instance that initialized it last.
	transactionOwners map[string]*instance
	// abortingProducers contains the producer ids with which mqdup writes transactions that it aborts.
	abortingProducers map[int64]bool
}

type topicInfo struct {
	id             [16]byte
	partitionCount int32
}

type partitionState struct {
	end               int64           // the offset after the last record that the broker has acknowledged
	unconfirmedWrites int             // writes with an unknown outcome; if there are any, end may be too low
	seenEnd           int64           // the offset after the last record that was delivered or skipped
	unsettled         offsetSet       // delivered to any instance, and not settled
	resumeOffset      int64           // where a new instance is expected to start
	committedWrites   map[int64]int64 // by producer id, the offset of the last batch of a committed transaction
}

// NewState returns the state of a new trial, whose names in the broker start with prefix.
func NewState(ctx context.Context, layout *Layout, prefix string, broker Broker) *State {
	return &State{
		Layout: layout, broker: broker, ctx: ctx,
		names:             codec.NameMapper{Prefix: prefix, TopicPrefixes: map[string]string{}},
		topics:            map[string]topicInfo{},
		topicNames:        map[[16]byte]string{},
		partitions:        map[TopicPartition]*partitionState{},
		committed:         map[GroupPartition]int64{},
		instances:         map[string]*instance{},
		transactionOwners: map[string]*instance{},
		abortingProducers: map[int64]bool{},
	}
}

// getOrCreate returns m[key], after setting it to a new zero value if it is nil.
func getOrCreate[K comparable, V any](m map[K]*V, key K) *V {
	if m[key] == nil {
		m[key] = new(V)
	}
	return m[key]
}

// resolvePartition identifies the topic by name or, in newer protocol versions, by id.
func (s *State) resolvePartition(name string, id [16]byte, partition int32) TopicPartition {
	return TopicPartition{cmp.Or(name, s.topicNames[id]), partition}
}

// mergeTopic never discards known metadata: old protocol versions have no topic id, and a node's metadata may be stale.
func (s *State) mergeTopic(name string, id [16]byte, partitionCount int) {
	merged := topicInfo{cmp.Or(id, s.topics[name].id), max(int32(partitionCount), s.topics[name].partitionCount)}
	s.topics[name] = merged
	s.topicNames[merged.id] = name
}

// runUnlocked releases mu during a call to the broker, so that other connections are not blocked.
func (s *State) runUnlocked(call func()) {
	s.mu.Unlock()
	defer s.mu.Lock()
	call()
}

// countGroups returns the number of groups in which the consumer reads topic. It is the maximum over all
// instances, because a new instance joins its groups one at a time.
func (s *State) countGroups(topic string) int {
	count := 0
	for _, inst := range s.instances {
		count = max(count, len(inst.groups[topic]))
	}
	return count
}

// minCommittedOffset returns the lowest committed offset of inst's groups, or false until it has joined them all.
func (s *State) minCommittedOffset(inst *instance, tp TopicPartition) (offset int64, known bool) {
	groups := inst.groups[tp.Topic]
	if len(groups) == 0 || len(groups) < s.countGroups(tp.Topic) {
		return 0, false
	}
	offset = s.committed[GroupPartition{groups[0], tp}]
	for _, group := range groups[1:] {
		offset = min(offset, s.committed[GroupPartition{group, tp}])
	}
	return offset, true
}

// settleBelow settles the unsettled copies with an offset below end.
func (s *State) settleBelow(tp TopicPartition, end int64, settlement protocol.Settlement) (events []protocol.BrokerEvent) {
	log := getOrCreate(s.partitions, tp)
	for _, offset := range log.unsettled.listBetween(0, end) {
		events = append(events, newSettledEvent(tp, offset, settlement))
	}
	log.unsettled.removeBelow(end)
	log.resumeOffset = end
	return events
}

func newSettledEvent(tp TopicPartition, offset int64, settlement protocol.Settlement) protocol.BrokerEvent {
	return protocol.BrokerEvent{Kind: protocol.Settled, CopyID: tp.copyID(offset), Source: tp.Topic, Settlement: settlement}
}

// BrokerTopic returns the broker's name for topic.
func (s *State) BrokerTopic(topic string) string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.names.BrokerTopic(topic)
}

// TopicID returns the id of topic, or zero if it is unknown.
func (s *State) TopicID(topic string) [16]byte {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.topics[topic].id
}

// AddTopic records a topic that mqdup has created.
func (s *State) AddTopic(name string, id [16]byte, partitionCount int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.mergeTopic(name, id, partitionCount)
}

// AddAbortingProducer marks all records of producerID as aborted.
func (s *State) AddAbortingProducer(producerID int64) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.abortingProducers[producerID] = true
}

// ConfirmEndOffset records that the broker has acknowledged all offsets below end.
func (s *State) ConfirmEndOffset(tp TopicPartition, end int64) {
	s.mu.Lock()
	defer s.mu.Unlock()
	log := getOrCreate(s.partitions, tp)
	log.end = max(log.end, end)
}

// CopyConfirmedWrites returns the acknowledged end offset of tp and, by producer id, the offset of the last committed batch.
func (s *State) CopyConfirmedWrites(tp TopicPartition) (confirmedEnd int64, committedWrites map[int64]int64) {
	s.mu.Lock()
	defer s.mu.Unlock()
	log := getOrCreate(s.partitions, tp)
	return log.end, maps.Clone(log.committedWrites)
}

// ListWrittenPartitions returns, sorted, the partitions that may contain records. Every write passes through a decoder
// or is mqdup's own, so this needs no request. match selects topics; isConsumed is true for inputs and topics that are read.
func (s *State) ListWrittenPartitions(match func(topic string, isConsumed bool) bool) (written []TopicPartition) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for tp, log := range s.partitions {
		isRead := hasValue(s.instances, func(i *instance) bool { return i.subscribed[tp.Topic] || i.fetched[tp.Topic] })
		exists := tp.Partition < s.topics[tp.Topic].partitionCount
		if (log.end > 0 || log.unconfirmedWrites > 0) && exists && match(tp.Topic, isRead || s.Inputs[tp.Topic]) {
			written = append(written, tp)
		}
	}
	slices.SortFunc(written, TopicPartition.compare)
	return written
}

// CountBacklog returns the number of offsets between the consumer's position and the end of tp.
// If isExact is false, a write is unconfirmed and count may be too low.
func (s *State) CountBacklog(tp TopicPartition) (count int64, isExact bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	log := getOrCreate(s.partitions, tp)
	position, isOwned := log.resumeOffset, false
	for _, inst := range s.instances {
		if offset, known := inst.fetchPosition(tp); known && (!isOwned || offset < position) {
			position, isOwned = offset, true
		}
	}
	return max(log.end-position, 0), log.unconfirmedWrites == 0
}

// RewindInputs resets the offsets of the input topics to 0, and returns the offsets that the caller must commit.
func (s *State) RewindInputs() map[GroupPartition]int64 {
	s.mu.Lock()
	defer s.mu.Unlock()
	offsets := map[GroupPartition]int64{}
	for key := range s.committed {
		if s.Inputs[key.Topic] {
			offsets[key] = 0
		}
	}
	for tp, log := range s.partitions {
		if s.Inputs[tp.Topic] {
			log.seenEnd, log.resumeOffset = 0, 0
			for _, inst := range s.instances {
				for _, group := range inst.groups[tp.Topic] {
					offsets[GroupPartition{group, tp}] = 0 // a commit may have succeeded without a decoded response
				}
			}
		}
	}
	maps.Copy(s.committed, offsets)
	return offsets
}

// ReplaceTopic maps the topic of truncated to a new broker topic with the given prefix, which will contain
// logs. It returns the partition count of that topic, and the offsets that the caller must commit.
func (s *State) ReplaceTopic(
	truncated TopicPartition, prefix string, logs map[TopicPartition][]*kgo.Record,
) (int32, map[GroupPartition]int64) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.names.TopicPrefixes[truncated.Topic] = prefix
	log, end := getOrCreate(s.partitions, truncated), int64(len(logs[truncated]))
	*log = partitionState{end: end, seenEnd: min(log.seenEnd, end), resumeOffset: min(log.resumeOffset, end)}
	offsets := map[GroupPartition]int64{}
	for key, offset := range s.committed {
		if key.Topic == truncated.Topic {
			offsets[key] = min(offset, int64(len(logs[key.TopicPartition])))
		}
	}
	maps.Copy(s.committed, offsets)
	return s.topics[truncated.Topic].partitionCount, offsets
}

// ListResources returns the broker's names of all topics and groups of the trial.
func (s *State) ListResources() (topics, groups []string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for topic := range s.topics {
		topics = append(topics, s.names.Prefix+topic)
		if prefix, ok := s.names.TopicPrefixes[topic]; ok {
			topics = append(topics, prefix+topic)
		}
	}
	for _, inst := range s.instances {
		for _, group := range slices.Concat(slices.Collect(maps.Values(inst.groups))...) {
			groups = append(groups, s.names.Prefix+group)
		}
	}
	slices.Sort(groups)
	return topics, slices.Compact(groups)
}
