package admin

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// AnyLeader lets the broker choose the leaders of a new topic.
const AnyLeader = -1

// CreateTopic creates a topic, unless it exists, with a replica on each of nodeCount nodes. It returns once every
// partition has a working leader, so that no client gets an error and backs off.
func (c *Client) CreateTopic(
	ctx context.Context, name string, partitionCount, nodeCount, leader int32,
) (topic kmsg.MetadataResponseTopic, err error) {
	spec := kmsg.CreateTopicsRequestTopic{Topic: name, NumPartitions: partitionCount, ReplicationFactor: int16(nodeCount)}
	if leader != AnyLeader {
		spec.NumPartitions, spec.ReplicationFactor = -1, -1
		replicas := make([]int32, nodeCount)
		for i := range nodeCount {
			replicas[i] = (leader + i) % nodeCount
		}
		for partition := range partitionCount {
			spec.ReplicaAssignment = append(spec.ReplicaAssignment,
				kmsg.CreateTopicsRequestTopicReplicaAssignment{Partition: partition, Replicas: replicas})
		}
	}
	request := kmsg.NewPtrCreateTopicsRequest()
	request.Topics = []kmsg.CreateTopicsRequestTopic{spec}
	create := func(ctx context.Context) error { return sendRequest(ctx, c.kafka, request, checkTopicCreated) }
	if err := Retry(ctx, "sending CreateTopics", create); err != nil {
		return topic, err
	}
	err = Retry(ctx, "waiting for the topic's metadata", func(ctx context.Context) (err error) {
		topic, err = c.DescribeTopic(ctx, name)
		return err
	})
	for i := 0; err == nil && i < len(topic.Partitions); i++ {
		_, err = c.FetchEndOffset(ctx, name, topic.Partitions[i].Partition)
	}
	return topic, err
}

func checkTopicCreated(response *kmsg.CreateTopicsResponse) error {
	if len(response.Topics) == 0 {
		return errEmptyResponse
	}
	code := response.Topics[0].ErrorCode
	if code == kerr.InvalidReplicationFactor.Code || code == kerr.InvalidReplicaAssignment.Code {
		return errors.New("a node is fenced because its heartbeat was late") // retriable: the next heartbeat unfences it
	}
	return checkErrorCode(code, kerr.TopicAlreadyExists)
}

// DeleteTopicsAndGroups makes one attempt to delete each, and ignores errors.
func (c *Client) DeleteTopicsAndGroups(ctx context.Context, topics, groups []string) {
	client := kadm.NewClient(c.kafka)
	_, _ = client.DeleteGroups(ctx, groups...)
	_, _ = client.DeleteTopics(ctx, topics...)
}

// DescribeTopic returns the metadata of a topic. It does not retry.
func (c *Client) DescribeTopic(ctx context.Context, name string) (topic kmsg.MetadataResponseTopic, err error) {
	request := kmsg.NewPtrMetadataRequest()
	request.Topics = []kmsg.MetadataRequestTopic{{Topic: &name}}
	response, err := request.RequestWith(ctx, c.kafka)
	if err != nil || len(response.Topics) == 0 {
		return topic, cmp.Or(err, errEmptyResponse)
	}
	return response.Topics[0], kerr.ErrorForCode(response.Topics[0].ErrorCode)
}

// FindLeader returns the node id of a partition's leader, and the topic id. It does not retry.
func (c *Client) FindLeader(ctx context.Context, topic string, partition int32) (nodeID int32, topicID [16]byte, err error) {
	metadata, err := c.DescribeTopic(ctx, topic)
	for _, part := range metadata.Partitions {
		if part.Partition == partition && part.Leader >= 0 {
			return part.Leader, metadata.TopicID, err
		}
	}
	return 0, topicID, cmp.Or(err, error(kerr.LeaderNotAvailable))
}

// retryOnLeader retries attempt, and passes it the partition's current leader and the topic id.
func (c *Client) retryOnLeader(
	ctx context.Context, topic string, partition int32, attempt func(context.Context, *kgo.Broker, [16]byte) error,
) error {
	return Retry(ctx, "sending a request to the partition leader", func(ctx context.Context) error {
		nodeID, topicID, err := c.FindLeader(ctx, topic, partition)
		if err != nil {
			return err
		}
		return attempt(ctx, c.kafka.Broker(int(nodeID)), topicID)
	})
}

// FetchEndOffset returns the offset after a partition's last record. It waits until the leader serves requests.
func (c *Client) FetchEndOffset(ctx context.Context, topic string, partition int32) (endOffset int64, err error) {
	err = c.retryOnLeader(ctx, topic, partition, func(ctx context.Context, leader *kgo.Broker, _ [16]byte) error {
		part := kmsg.NewListOffsetsRequestTopicPartition()
		part.Partition, part.Timestamp = partition, -1
		request := kmsg.NewPtrListOffsetsRequest()
		request.Topics = []kmsg.ListOffsetsRequestTopic{{Topic: topic, Partitions: []kmsg.ListOffsetsRequestTopicPartition{part}}}
		response, err := request.RequestWith(ctx, leader)
		if err != nil || len(response.Topics) == 0 || len(response.Topics[0].Partitions) == 0 {
			return cmp.Or(err, errEmptyResponse)
		}
		endOffset = response.Topics[0].Partitions[0].Offset
		return kerr.ErrorForCode(response.Topics[0].Partitions[0].ErrorCode)
	})
	return endOffset, err
}

// WaitForReplicas waits until all replicas of the internal topics are in sync.
func (c *Client) WaitForReplicas(ctx context.Context) error {
	return Retry(ctx, "waiting for in-sync replicas", func(ctx context.Context) error {
		for _, name := range []string{"__consumer_offsets", "__transaction_state"} {
			topic, err := c.DescribeTopic(ctx, name)
			if err != nil {
				return err
			}
			for _, part := range topic.Partitions {
				if len(part.ISR) < len(part.Replicas) {
					return fmt.Errorf("only nodes %v of %s are in sync", part.ISR, name)
				}
			}
		}
		return nil
	})
}
