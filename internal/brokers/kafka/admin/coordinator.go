package admin

import (
	"cmp"
	"context"
	"fmt"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// The key types of FindCoordinator.
const (
	GroupKey       int8 = 0
	TransactionKey int8 = 1
)

// leaveEpoch is the member epoch with which a KIP-848 heartbeat leaves the group.
const leaveEpoch = -1

// FindCoordinator returns the node id of the coordinator of a group or transactional id. It does not retry.
func (c *Client) FindCoordinator(ctx context.Context, keyType int8, key string) (int32, error) {
	request := kmsg.NewPtrFindCoordinatorRequest()
	request.CoordinatorType, request.CoordinatorKeys = keyType, []string{key}
	response, err := request.RequestWith(ctx, c.kafka)
	if err != nil || len(response.Coordinators) == 0 {
		return 0, cmp.Or(err, errEmptyResponse)
	}
	return response.Coordinators[0].NodeID, kerr.ErrorForCode(response.Coordinators[0].ErrorCode)
}

// retryOnCoordinator sends request to the current coordinator of key until handle accepts the response.
func (c *Client) retryOnCoordinator[R kmsg.Response](
	ctx context.Context, keyType int8, key string, request kmsg.Request, handle func(R) error,
) error {
	return Retry(ctx, "sending a request to the coordinator", func(ctx context.Context) error {
		nodeID, err := c.FindCoordinator(ctx, keyType, key)
		if err != nil {
			return err
		}
		return sendRequest(ctx, c.kafka.Broker(int(nodeID)), request, handle)
	})
}

// WaitForCoordinators makes the broker create its internal topics now, instead of while a consumer backs off.
func (c *Client) WaitForCoordinators(ctx context.Context) error {
	_, err := c.ListMembers(ctx, "mqdup")
	if err == nil {
		err = c.FenceProducer(ctx, "mqdup")
	}
	if err != nil {
		return fmt.Errorf("waiting for Kafka's coordinators: %w", err)
	}
	return nil
}

// ListMembers returns the members of a classic group. It waits until the coordinator has loaded its groups.
func (c *Client) ListMembers(ctx context.Context, group string) (members []kmsg.DescribeGroupsResponseGroupMember, err error) {
	request := &kmsg.DescribeGroupsRequest{Groups: []string{group}}
	err = c.retryOnCoordinator(ctx, GroupKey, group, request, func(response *kmsg.DescribeGroupsResponse) error {
		if len(response.Groups) == 0 {
			return errEmptyResponse
		}
		members = response.Groups[0].Members
		return checkErrorCode(response.Groups[0].ErrorCode, kerr.GroupIDNotFound)
	})
	return members, err
}

// RemoveMember removes a member from group, if it is still there. A static member is identified by both memberID
// and instanceID, so that a newer member with the same group.instance.id is not removed.
func (c *Client) RemoveMember(ctx context.Context, group, memberID string, instanceID *string, isKIP848 bool) error {
	alreadyRemoved := []*kerr.Error{kerr.UnknownMemberID, kerr.GroupIDNotFound, kerr.FencedInstanceID}
	if isKIP848 {
		request := kmsg.NewPtrConsumerGroupHeartbeatRequest()
		request.Group, request.MemberID, request.MemberEpoch = group, memberID, leaveEpoch
		return c.retryOnCoordinator(ctx, GroupKey, group, request, func(response *kmsg.ConsumerGroupHeartbeatResponse) error {
			return checkErrorCode(response.ErrorCode, alreadyRemoved...)
		})
	}
	members := []kmsg.LeaveGroupRequestMember{{MemberID: memberID, InstanceID: instanceID}}
	request := &kmsg.LeaveGroupRequest{Group: group, Members: members}
	return c.retryOnCoordinator(ctx, GroupKey, group, request, func(response *kmsg.LeaveGroupResponse) error {
		if response.ErrorCode == 0 && len(response.Members) > 0 {
			return checkErrorCode(response.Members[0].ErrorCode, alreadyRemoved...)
		}
		return checkErrorCode(response.ErrorCode, alreadyRemoved...)
	})
}

// CommitOffset commits as a non-member, which the broker allows only if group is empty.
func (c *Client) CommitOffset(ctx context.Context, group, topic string, topicID [16]byte, partition int32, offset int64) error {
	parts := []kmsg.OffsetCommitRequestTopicPartition{kmsg.NewOffsetCommitRequestTopicPartition()}
	parts[0].Partition, parts[0].Offset = partition, offset
	request := kmsg.NewPtrOffsetCommitRequest()
	request.Group, request.Topics = group, []kmsg.OffsetCommitRequestTopic{{Topic: topic, TopicID: topicID, Partitions: parts}}
	return c.retryOnCoordinator(ctx, GroupKey, group, request, func(response *kmsg.OffsetCommitResponse) error {
		if len(response.Topics) == 0 || len(response.Topics[0].Partitions) == 0 {
			return errEmptyResponse
		}
		return kerr.ErrorForCode(response.Topics[0].Partitions[0].ErrorCode)
	})
}

// FenceProducer initializes transactionalID, which fences its producer and aborts its open transaction.
func (c *Client) FenceProducer(ctx context.Context, transactionalID string) error {
	request := kmsg.NewPtrInitProducerIDRequest()
	request.TransactionalID, request.TransactionTimeoutMillis = &transactionalID, int32(requestTimeout.Milliseconds())
	return c.retryOnCoordinator(ctx, TransactionKey, transactionalID, request, func(response *kmsg.InitProducerIDResponse) error {
		return kerr.ErrorForCode(response.ErrorCode)
	})
}
