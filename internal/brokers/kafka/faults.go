package kafka

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/mqdup/mqdup/internal/brokers/kafka/admin"
	"github.com/mqdup/mqdup/internal/brokers/kafka/cluster"
	"github.com/mqdup/mqdup/internal/brokers/kafka/decoder"
	"github.com/mqdup/mqdup/scenarios"
)

// joinTimeout is how long Evict waits for an unanswered join to create a member in the broker.
// After that, the proxy is assumed to have paused or dropped the request.
const joinTimeout = 250 * time.Millisecond

func (n *namespace) Evict(ctx context.Context, instance string, dead bool) error {
	t := n.current.Load()
	if !slices.Contains(t.ListInstances(), instance) {
		return nil
	}
	if err := t.evictInstance(ctx, instance, dead); err != nil {
		return fmt.Errorf("evicting instance %s: %w", instance, err)
	}
	return nil
}

// evictAllInstances requires that no instance is running.
func (t *trial) evictAllInstances(ctx context.Context) error {
	for _, instance := range t.ListInstances() {
		if err := t.evictInstance(ctx, instance, true); err != nil {
			return err
		}
	}
	return nil
}

func (t *trial) evictInstance(ctx context.Context, instance string, dead bool) error {
	deadline := time.Now().Add(joinTimeout)
	for _, joining := range t.ListUnansweredMembers(instance) {
		err := admin.Retry(ctx, "looking up a joining member", func(ctx context.Context) error {
			listed, err := t.admin.ListMembers(ctx, t.prefix+joining.Group)
			if err == nil && !t.ResolveMember(instance, joining, listed, !time.Now().Before(deadline)) {
				return errors.New("the join request has not reached the coordinator")
			}
			return err
		})
		if err != nil {
			return err
		}
	}
	members, transactionalIDs := t.MarkEvicted(instance, dead)
	// Abort transactions first, because the next member cannot fetch its offsets while one is open.
	for _, id := range transactionalIDs {
		if err := t.admin.FenceProducer(ctx, t.prefix+id); err != nil {
			return fmt.Errorf("aborting the transaction of %s: %w", id, err)
		}
	}
	for _, member := range members {
		if err := t.admin.RemoveMember(ctx, t.prefix+member.Group, member.ID, member.InstanceID, member.IsKIP848); err != nil {
			return fmt.Errorf("removing a member of %s: %w", member.Group, err)
		}
	}
	return nil
}

func (n *namespace) Restart(ctx context.Context) error {
	if err := n.server.cluster.KillNode(ctx, 0); err != nil {
		return err
	}
	return n.server.cluster.RestartKilledNodes(ctx, n.waitForRecovery)
}

// waitForRecovery returns once the cluster can tolerate the loss of a node again.
func (n *namespace) waitForRecovery(ctx context.Context) error {
	if err := n.admin.WaitForCoordinators(ctx); err != nil || n.layout.NodeCount == 1 {
		return err
	}
	return n.admin.WaitForReplicas(ctx)
}

func (n *namespace) KillLeader(ctx context.Context, message scenarios.Envelope) (string, error) {
	t := n.current.Load()
	if t.NodeCount == 1 {
		return "", errors.New("a single-node broker has no node to fail over to")
	}
	tp := t.SelectPartition(message)
	leader, coordinator, err := t.findLeaders(ctx, &tp)
	if err != nil {
		return "", err
	}
	if embedded, ok := n.server.cluster.Nodes[leader].NodeController.(*cluster.EmbeddedNode); ok {
		err = embedded.SimulateFailover(t.BrokerTopic(tp.Topic), tp.Partition, t.prefix+t.FindGroup(tp))
	} else {
		err = n.server.cluster.KillNode(ctx, int(leader))
	}
	if err != nil {
		return "", fmt.Errorf("failing over %s: %w", tp, err)
	}

	var newLeader, newCoordinator int32
	err = admin.Retry(ctx, "waiting for a new leader", func(ctx context.Context) (err error) {
		newLeader, newCoordinator, err = t.findLeaders(ctx, &tp)
		if err == nil && (newLeader == leader || coordinator == leader && newCoordinator == leader) {
			return fmt.Errorf("node %d is still the leader or the coordinator", leader)
		}
		return err
	})
	if err != nil {
		return "", err
	}
	if leader == coordinator && newLeader == newCoordinator {
		return fmt.Sprintf("leader of %s and the group coordinator moved from node %d to node %d", tp, leader, newLeader), nil
	}
	evidence := fmt.Sprintf("leader of %s moved from node %d to node %d", tp, leader, newLeader)
	if newCoordinator != coordinator {
		evidence += fmt.Sprintf(", and the group coordinator from node %d to node %d", coordinator, newCoordinator)
	}
	return evidence, nil
}

// findLeaders returns the node ids of the leader of tp and of its group's coordinator, once both serve requests.
// If tp is nil, it finds only the coordinator, of an arbitrary group.
func (t *trial) findLeaders(ctx context.Context, tp *decoder.TopicPartition) (leader, coordinator int32, err error) {
	group := t.prefix
	if tp != nil {
		group += t.FindGroup(*tp)
	}
	err = admin.Retry(ctx, "finding the leader and the coordinator", func(ctx context.Context) (err error) {
		if tp != nil {
			if _, err = t.admin.FetchEndOffset(ctx, t.BrokerTopic(tp.Topic), tp.Partition); err != nil {
				return err
			}
			if leader, _, err = t.admin.FindLeader(ctx, t.BrokerTopic(tp.Topic), tp.Partition); err != nil {
				return err
			}
		}
		if _, err = t.admin.ListMembers(ctx, group); err != nil {
			return err
		}
		coordinator, err = t.admin.FindCoordinator(ctx, admin.GroupKey, group)
		return err
	})
	return leader, coordinator, err
}

// Rewind resets only the offsets of the input topics, as an operator who replays a topic would.
func (n *namespace) Rewind(ctx context.Context) error {
	t := n.current.Load()
	return t.commitOffsets(ctx, t.RewindInputs())
}

// Truncate replaces the topic with a copy that lacks the last record, because no Kafka API removes the end of a log.
func (n *namespace) Truncate(ctx context.Context, next scenarios.Envelope) (string, error) {
	t := n.current.Load()
	target := t.SelectPartition(next)
	logs := map[decoder.TopicPartition][]*kgo.Record{}
	for _, tp := range t.ListWrittenPartitions(func(topic string, _ bool) bool { return topic == target.Topic }) {
		collect := func(record *kgo.Record) { logs[tp] = append(logs[tp], record) }
		if err := t.ReadRecords(ctx, tp, 0, math.MaxInt64, collect); err != nil {
			return "", err
		}
		if count := len(logs[tp]); count > 0 && logs[tp][count-1].Offset != int64(count-1) {
			return "", fmt.Errorf("%s contains transactions, so its records cannot keep their offsets in a new log", tp)
		}
	}
	lastOffset := len(logs[target]) - 1
	if lastOffset < 0 {
		return "", fmt.Errorf("%s has no record to truncate", target)
	}
	logs[target] = logs[target][:lastOffset]

	partitionCount, offsets := t.ReplaceTopic(target, n.server.newPrefix(), logs)
	if err := t.CreateTopic(ctx, target.Topic, partitionCount); err != nil {
		return "", err
	}
	for tp, records := range logs {
		if err := t.appendRecords(ctx, tp, records); err != nil {
			return "", err
		}
	}
	return fmt.Sprintf("offset %d of %s", lastOffset, target), t.commitOffsets(ctx, offsets)
}

// commitOffsets first evicts all instances, because the broker accepts a non-member's commit only for an empty group.
func (t *trial) commitOffsets(ctx context.Context, offsets map[decoder.GroupPartition]int64) error {
	if err := t.evictAllInstances(ctx); err != nil {
		return err
	}
	for key, offset := range offsets {
		err := t.admin.CommitOffset(ctx, t.prefix+key.Group, t.BrokerTopic(key.Topic), t.TopicID(key.Topic), key.Partition, offset)
		if err != nil {
			return fmt.Errorf("setting the offset of group %s in %s: %w", key.Group, key.TopicPartition, err)
		}
	}
	return nil
}
