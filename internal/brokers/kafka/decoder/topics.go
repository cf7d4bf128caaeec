package decoder

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/mqdup/mqdup/internal/brokers"
	"github.com/mqdup/mqdup/internal/protocol"
	"github.com/mqdup/mqdup/scenarios"
)

// TopicPartition identifies a partition.
type TopicPartition struct {
	Topic     string
	Partition int32
}

func (tp TopicPartition) String() string { return tp.Topic + "/" + strconv.Itoa(int(tp.Partition)) }

func (tp TopicPartition) copyID(offset int64) string {
	return tp.String() + "/" + strconv.FormatInt(offset, 10)
}

func (tp TopicPartition) compare(other TopicPartition) int {
	return cmp.Or(cmp.Compare(tp.Topic, other.Topic), cmp.Compare(tp.Partition, other.Partition))
}

// GroupPartition identifies a committed offset.
type GroupPartition struct {
	Group string
	TopicPartition
}

// Layout describes a scenario's topics. It is immutable, and shared by all trials.
type Layout struct {
	brokers.Topology
	NodeCount, PartitionCount int32
	Inputs                    map[string]bool
	OutputStores              map[string]string // store names by topic
	targets                   []TopicPartition  // the partitions that receive messages
}

// NewLayout returns the layout of topology on a broker with nodeCount nodes.
func NewLayout(topology brokers.Topology, nodeCount int) *Layout {
	l := &Layout{
		Topology:       topology,
		NodeCount:      int32(nodeCount),
		PartitionCount: int32(max(topology.Broker.Partitions, 1)),
		Inputs:         map[string]bool{topology.Broker.Input: true},
		OutputStores:   map[string]string{},
	}
	for _, store := range topology.Outputs {
		l.OutputStores[store.Output] = store.Name
	}
	for _, message := range topology.Messages {
		tp := l.SelectPartition(message)
		l.Inputs[tp.Topic] = true
		if !slices.Contains(l.targets, tp) {
			l.targets = append(l.targets, tp)
		}
	}
	if len(l.targets) == 0 {
		l.targets = []TopicPartition{{Topic: topology.Broker.Input}}
	}
	return l
}

// SelectPartition hashes message.Key as the Java client does. If the key is empty it hashes message.Name,
// so that the partition is the same in every trial.
func (l *Layout) SelectPartition(message scenarios.Envelope) TopicPartition {
	tp := TopicPartition{Topic: cmp.Or(message.Destination, l.Broker.Input)}
	if l.PartitionCount > 1 {
		record := &kgo.Record{Key: []byte(cmp.Or(message.Key, message.Name))}
		tp.Partition = int32(kgo.StickyKeyPartitioner(nil).ForTopic(tp.Topic).Partition(record, int(l.PartitionCount)))
	}
	return tp
}

const maxTopics, maxPartitions = 500, 1000

// handleMetadata creates the requested topics, because the consumer expects them to exist, as they do in production.
func (c *connection) handleMetadata(x *exchange, request *kmsg.MetadataRequest) error {
	partitionCounts := map[string]int32{}
	for _, topic := range request.Topics {
		if topic.Topic != nil {
			partitionCounts[*topic.Topic] = c.PartitionCount
		}
	}
	x.onResponse(func(response *kmsg.MetadataResponse) {
		for _, topic := range response.Topics {
			if topic.Topic != nil && topic.ErrorCode == 0 {
				c.mergeTopic(*topic.Topic, topic.TopicID, len(topic.Partitions))
			}
		}
	})
	return c.createMissingTopics(partitionCounts)
}

// handleCreateTopics creates the topics with this broker's replication factor, not the requested one. It then
// replaces the broker's error for the forwarded request (the topic exists, or a timeout) with success.
func (c *connection) handleCreateTopics(x *exchange, request *kmsg.CreateTopicsRequest) error {
	if request.ValidateOnly {
		return nil
	}
	partitionCounts := map[string]int32{}
	for _, topic := range request.Topics {
		partitionCounts[topic.Topic] = max(topic.NumPartitions, int32(len(topic.ReplicaAssignment)), c.PartitionCount)
	}
	x.onResponse(func(response *kmsg.CreateTopicsResponse) {
		for i := range response.Topics {
			topic := &response.Topics[i]
			if info, exists := c.topics[topic.Topic]; exists {
				topic.ErrorCode, topic.ErrorMessage = 0, nil
				topic.TopicID, topic.NumPartitions, topic.ReplicationFactor = info.id, info.partitionCount, int16(c.NodeCount)
				topic.Configs = []kmsg.CreateTopicsResponseTopicConfig{} // the Java client fails on null
			}
		}
	})
	return c.createMissingTopics(partitionCounts)
}

func (c *connection) createMissingTopics(partitionCounts map[string]int32) error {
	for name, partitionCount := range partitionCounts {
		if _, exists := c.topics[name]; exists || name == "" {
			continue
		}
		if len(c.topics) >= maxTopics || partitionCount > maxPartitions {
			return fmt.Errorf("the consumer requested topic %q, which exceeds mqdup's limit of %d topics of %d partitions: "+
				"configure fewer for this test", protocol.TruncateText(name), maxTopics, maxPartitions)
		}
		// If this fails, for example for an invalid name, the broker's response reports the error to the client.
		c.runUnlocked(func() { _ = c.broker.CreateTopic(c.ctx, name, partitionCount) })
	}
	return nil
}
