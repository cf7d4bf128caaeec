// Package kafka is the broker driver for Apache Kafka. It combines the packages cluster, admin, codec and decoder.
//
// Trials share a broker. The decoder adds a per-trial prefix to the consumer's topics, groups and transactional
// ids, so a reset only has to switch to the next prefix.
package kafka

import (
	"context"
	"crypto/rand"
	"fmt"
	"net"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/mqdup/mqdup/inject"
	"github.com/mqdup/mqdup/internal/brokers"
	"github.com/mqdup/mqdup/internal/brokers/kafka/admin"
	"github.com/mqdup/mqdup/internal/brokers/kafka/cluster"
	"github.com/mqdup/mqdup/internal/brokers/kafka/decoder"
	"github.com/mqdup/mqdup/internal/launch"
	"github.com/mqdup/mqdup/internal/protocol"
	"github.com/mqdup/mqdup/internal/taskgroup"
	"github.com/mqdup/mqdup/scenarios"
)

// Driver returns the driver for Kafka.
func Driver() brokers.Driver { return brokers.Driver{Spec: cluster.NewSpec, Connect: connectServer} }

// server implements brokers.Server.
type server struct {
	cluster     *brokers.Cluster
	runID       string // distinguishes prefixes from those of earlier runs on the same broker
	prefixCount atomic.Int64
	tasks       *taskgroup.Group // creates and deletes topics in the background
}

func connectServer(ctx context.Context, running *launch.Cluster) (brokers.Server, error) {
	client, err := admin.NewClient(cluster.ClientOptions(running.Nodes)...)
	if err != nil {
		return nil, err
	}
	defer client.Close()
	if err := client.WaitForCoordinators(ctx); err != nil {
		return nil, err
	}
	nodeName := func(index int) string { return fmt.Sprint("Kafka node ", index) }
	return &server{cluster: brokers.NewCluster(running, nodeName), runID: rand.Text()[:4], tasks: taskgroup.New()}, nil
}

func (s *server) newPrefix() string { return fmt.Sprintf("%s%d.", s.runID, s.prefixCount.Add(1)) }

func (s *server) Version() string { return s.cluster.Version }

func (s *server) Open(_ context.Context, topology brokers.Topology) (brokers.Namespace, error) {
	client, err := admin.NewClient(cluster.ClientOptions(s.cluster.Nodes)...)
	if err != nil {
		return nil, err
	}
	n := &namespace{server: s, admin: client, layout: decoder.NewLayout(topology, len(s.cluster.Nodes))}
	n.current.Store(n.newTrial())
	n.prepareNextTrial()
	return n, nil
}

func (s *server) Close() { s.tasks.Close() }

// namespace implements brokers.Namespace and brokers.Log.
type namespace struct {
	server *server
	admin  *admin.Client
	layout *decoder.Layout

	current        atomic.Pointer[trial]
	next           chan *trial    // prepared while current runs; nil on a multi-node broker
	tasks          sync.WaitGroup // prepares and deletes trials
	previousGroups []string       // the input groups of one instance in an earlier trial
}

func (n *namespace) EndpointCount() int { return int(n.layout.NodeCount) }

func (*namespace) Semantics() protocol.Semantics {
	return protocol.Semantics{CumulativeAck: true, SkipsWithoutAck: true, RetainsAcked: true, HasSessions: true, Partitioned: true}
}

func (n *namespace) Upstream(endpoint int) string {
	return n.server.cluster.Nodes[endpoint].Addr("client")
}

func (n *namespace) NewDecoder(peer protocol.Peer) protocol.Decoder {
	return n.current.Load().NewDecoder(peer)
}

func (n *namespace) Address(endpoints []string) scenarios.Address {
	host, port, _ := net.SplitHostPort(endpoints[0])
	return scenarios.Address{URL: strings.Join(endpoints, ","), Host: host, Port: port}
}

func (n *namespace) CountCopies(scenarios.Envelope) int { return 1 }

// prepareNextTrial does nothing on a multi-node broker, where the coordinator may move before the next trial.
func (n *namespace) prepareNextTrial() {
	if n.layout.NodeCount == 1 {
		next := make(chan *trial, 1)
		n.next = next
		n.tasks.Go(func() { next <- n.prepareTrial(n.server.tasks.Context()) })
	}
}

func (n *namespace) Reset(ctx context.Context) error {
	if err := n.server.cluster.RestartKilledNodes(ctx, n.waitForRecovery); err != nil {
		return err
	}
	var next *trial
	if n.next == nil {
		next = n.prepareTrial(ctx)
	} else {
		select {
		case next = <-n.next:
			n.prepareNextTrial()
		case <-ctx.Done():
			return fmt.Errorf("waiting for the trial's topics: %w", ctx.Err())
		}
	}
	previous := n.current.Swap(next)
	if groups := previous.ListInputGroups(); len(groups) > 0 {
		n.previousGroups = groups[0]
	}
	n.tasks.Go(func() { previous.deleteResources(n.server.tasks.Context()) })
	return next.prepareErr
}

func (n *namespace) Close() {
	n.server.tasks.Go(func(ctx context.Context) {
		defer n.admin.Close()
		n.current.Load().deleteResources(ctx)
		n.tasks.Wait()
		if n.next != nil {
			(<-n.next).deleteResources(ctx)
		}
	})
}

// IsBlocked reports whether an instance cannot start reading until another one ends its transaction.
// This is Kafka's lock: the new owner of a partition must not repeat work that the previous owner may still commit.
func (n *namespace) IsBlocked(context.Context) (bool, error) {
	return n.current.Load().HasBlockedInstance(), nil
}

func (n *namespace) UnsupportedReason(feature inject.Feature) string {
	if feature == inject.Competition {
		return "Kafka assigns each partition to one instance at a time"
	}
	if feature != inject.Handover && feature != inject.Groups {
		return ""
	}
	t := n.current.Load()
	if topic := t.FindManuallyAssignedInput(); topic != "" {
		return "the consumer assigns itself the partitions of " + topic + ", so no group moves them between instances"
	}
	groupsByInstance := t.ListInputGroups()
	if n.previousGroups != nil {
		groupsByInstance = append(groupsByInstance, n.previousGroups)
	}
	for _, groups := range groupsByInstance {
		if !slices.ContainsFunc(groups, func(group string) bool { return slices.Contains(groupsByInstance[0], group) }) {
			return "each instance joins a group of its own, so partitions are never reassigned between instances"
		}
	}
	return ""
}

func (n *namespace) SimulationNote(feature inject.Feature) string {
	embedded := n.server.cluster.Runtime == launch.Embedded
	switch {
	case feature == inject.Truncation:
		return "the remaining records are copied to a new log with the same name; there is no leader election"
	case feature == inject.Failover && embedded:
		return "the embedded broker has no replication: its connections are dropped and leadership is moved"
	case feature == inject.Restart && embedded:
		return "the embedded broker keeps running on its data: only its connections are dropped"
	}
	return ""
}
