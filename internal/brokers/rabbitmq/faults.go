package rabbitmq

import (
	"context"
	"fmt"
	"net/http"
	"net/url"
	"slices"

	"github.com/mqdup/mqdup/inject"
	"github.com/mqdup/mqdup/internal/brokers/rabbitmq/admin"
	"github.com/mqdup/mqdup/internal/protocol"
	"github.com/mqdup/mqdup/scenarios"
)

func (n *namespace) UnsupportedReason(feature inject.Feature) string {
	return n.vhost.WithLock(func() string { return n.vhost.UnsupportedReason(feature) })
}

// SimulationNote is always empty: no feature is simulated on RabbitMQ.
func (*namespace) SimulationNote(inject.Feature) string { return "" }

// Evict closes the broker's side of the instance's connections, because RabbitMQ requeues deliveries only then.
func (n *namespace) Evict(_ context.Context, instance string, dead bool) error {
	for _, peer := range n.vhost.WithLock(func() []protocol.Peer { return n.vhost.ListConsumingPeers(instance) }) {
		peer.DetachUpstream()
	}
	if !dead {
		return nil
	}
	return n.vhost.WithLock(func() error { return n.vhost.DeleteOrphanedQueues(instance) })
}

func (n *namespace) Restart(ctx context.Context) error {
	if err := n.killActiveNode(ctx); err != nil {
		return err
	}
	return n.broker.cluster.RestartKilledNodes(ctx, nil)
}

func (n *namespace) killActiveNode(ctx context.Context) error {
	// The model is updated first, because the consumer may reconnect to another node and declare before the kill returns.
	n.vhost.Lock()
	n.vhost.RecordNodeLoss()
	n.vhost.Unlock()
	return n.broker.cluster.KillNode(ctx, n.broker.cluster.ActiveNode())
}

func (n *namespace) KillLeader(ctx context.Context, e scenarios.Envelope) (string, error) {
	queues := n.routeInput(e)
	if len(queues) == 0 {
		return "", fmt.Errorf("message %s is not routed to any queue", e.Name)
	}
	queue := queues[0]
	before, err := n.getReplicas(ctx, queue)
	switch {
	case err != nil:
		return "", err
	case len(before.Members) < 3:
		return "", fmt.Errorf("queue %q is not a quorum queue with a replica on each of three nodes", queue)
	case before.Leader != admin.NodeName(n.broker.cluster.ActiveNode()):
		// An ack that was sent through a surviving node would not be lost with the leader.
		return "", fmt.Errorf("the leader of queue %q is on %s, not on the consumer's node, before the fault", queue, before.Leader)
	}
	if err := n.killActiveNode(ctx); err != nil {
		return "", err
	}
	var after replicaSet
	err = waitUntil(ctx, admin.RequestTimeout, "a new leader of queue "+queue, func() (_ bool, err error) {
		after, err = n.getReplicas(ctx, queue)
		return after.Leader != before.Leader && slices.Contains(after.Online, after.Leader), err
	})
	return fmt.Sprintf("leader of %s moved from %s to %s", queue, before.Leader, after.Leader), err
}

// replicaSet names the nodes of a quorum queue.
type replicaSet struct {
	Leader  string   `json:"leader"`
	Members []string `json:"members"`
	Online  []string `json:"online"`
}

func (n *namespace) getReplicas(ctx context.Context, queue string) (replicas replicaSet, err error) {
	path := "queues/" + n.vhost.Name + "/" + url.PathEscape(queue) + "?disable_stats=true"
	err = admin.CallAPI(ctx, n.broker.cluster.ActiveAddr("admin"), http.MethodGet, path, nil, &replicas)
	return replicas, err
}
