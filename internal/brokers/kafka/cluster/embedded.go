package cluster

import (
	"context"
	"fmt"
	"maps"
	"net"
	"sync"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/mqdup/mqdup/internal/launch"
)

// startEmbedded starts kfake, whose node ids also start at zero.
func startEmbedded(nodeCount int) (*launch.EmbeddedServer, error) {
	var nodes []*EmbeddedNode
	listen := func(network, address string) (net.Listener, error) {
		listener, err := new(net.ListenConfig).Listen(context.Background(), network, address)
		if err != nil {
			return nil, err
		}
		node := &EmbeddedNode{id: int32(len(nodes)), listener: &trackingListener{Listener: listener}}
		nodes = append(nodes, node)
		return node.listener, nil
	}
	fake, err := kfake.NewCluster(kfake.NumBrokers(nodeCount), kfake.ListenFn(listen))
	if err != nil {
		return nil, fmt.Errorf("starting the embedded Kafka: %w", err)
	}
	fake.ControlKey(kmsg.OffsetForLeaderEpoch.Int16(), func(request kmsg.Request) (kmsg.Response, error, bool) {
		fake.KeepControl()
		return buildEpochResponse(fake, request.(*kmsg.OffsetForLeaderEpochRequest)), nil, true
	})
	server := &launch.EmbeddedServer{Version: "kfake", Stop: func() {
		fake.Close()
		for _, node := range nodes {
			node.listener.closeConnections()
		}
	}}
	for _, node := range nodes {
		node.fake, node.peers = fake, nodes
		server.Nodes = append(server.Nodes, node)
	}
	return server, nil
}

// buildEpochResponse reports that no record was truncated, which is always true in kfake. Until a new leader
// is written to, kfake itself reports an unknown offset, which makes the client restart from the first record.
func buildEpochResponse(fake *kfake.Cluster, request *kmsg.OffsetForLeaderEpochRequest) kmsg.Response {
	response := request.ResponseKind().(*kmsg.OffsetForLeaderEpochResponse)
	for _, requested := range request.Topics {
		topic := kmsg.OffsetForLeaderEpochResponseTopic{Topic: requested.Topic}
		for _, part := range requested.Partitions {
			result := kmsg.OffsetForLeaderEpochResponseTopicPartition{Partition: part.Partition, LeaderEpoch: part.LeaderEpoch}
			if info := fake.PartitionInfo(requested.Topic, part.Partition); info != nil {
				result.EndOffset = info.HighWatermark
			} else {
				result.ErrorCode = kerr.UnknownTopicOrPartition.Code
			}
			topic.Partitions = append(topic.Partitions, result)
		}
		response.Topics = append(response.Topics, topic)
	}
	return response
}

// EmbeddedNode is the launch.NodeController of a kfake node.
type EmbeddedNode struct {
	id       int32
	listener *trackingListener
	fake     *kfake.Cluster
	peers    []*EmbeddedNode
}

// Addr returns the address of the node's only port.
func (n *EmbeddedNode) Addr(string) string { return n.listener.Addr().String() }

// Kill closes the node's connections, which simulates a kill and an immediate restart.
func (n *EmbeddedNode) Kill(context.Context) error {
	n.listener.closeConnections()
	return nil
}

// Restart does nothing, because the node never stops.
func (n *EmbeddedNode) Restart(context.Context) error { return nil }

// SimulateFailover moves the partition's leader (n) and the group's coordinator to another node, and closes the
// connections of both previous nodes. kfake chooses the coordinator by a hash of the group name.
func (n *EmbeddedNode) SimulateFailover(topic string, partition int32, group string) error {
	coordinator := n.fake.CoordinatorFor(group)
	for n.fake.CoordinatorFor(group) == coordinator || n.fake.CoordinatorFor(group) == n.id {
		n.fake.RehashCoordinators()
	}
	if err := n.fake.MoveTopicPartition(topic, partition, n.fake.CoordinatorFor(group)); err != nil {
		return err
	}
	n.listener.closeConnections()
	n.peers[coordinator].listener.closeConnections()
	return nil
}

// trackingListener can close every connection that it has accepted.
type trackingListener struct {
	net.Listener
	open sync.Map // the keys are *trackedConn
}

func (l *trackingListener) Accept() (net.Conn, error) {
	conn, err := l.Listener.Accept()
	if err != nil {
		return nil, err
	}
	tracked := &trackedConn{conn, l}
	l.open.Store(tracked, nil)
	return tracked, nil
}

func (l *trackingListener) closeConnections() {
	// Copy first: a client that reconnects during the loop must keep its new connection.
	for conn := range maps.Collect(l.open.Range) {
		_ = conn.(*trackedConn).Close()
	}
}

type trackedConn struct {
	net.Conn
	listener *trackingListener
}

func (c *trackedConn) Close() error {
	c.listener.open.Delete(c)
	return c.Conn.Close()
}
