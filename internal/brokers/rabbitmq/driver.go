// Package rabbitmq is the RabbitMQ driver. It gives each sandbox a virtual host, and implements brokers.Namespace
// on top of its subpackages: launchspec starts the broker, admin controls it, decoder and codec decode the consumer's
// traffic, and topology models the queues, exchanges and bindings.
package rabbitmq

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"sync"
	"sync/atomic"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
	"golang.org/x/sync/errgroup"

	"github.com/mqdup/mqdup/internal/brokers"
	"github.com/mqdup/mqdup/internal/brokers/rabbitmq/admin"
	"github.com/mqdup/mqdup/internal/brokers/rabbitmq/decoder"
	"github.com/mqdup/mqdup/internal/brokers/rabbitmq/launchspec"
	"github.com/mqdup/mqdup/internal/brokers/rabbitmq/topology"
	"github.com/mqdup/mqdup/internal/launch"
	"github.com/mqdup/mqdup/internal/protocol"
	"github.com/mqdup/mqdup/internal/taskgroup"
	"github.com/mqdup/mqdup/scenarios"
)

// Driver returns the RabbitMQ driver.
func Driver() brokers.Driver { return brokers.Driver{Spec: launchspec.New, Connect: connectBroker} }

// broker implements brokers.Server.
type broker struct {
	cluster    *brokers.Cluster
	vhostCount atomic.Int64
	background *taskgroup.Group
}

func connectBroker(_ context.Context, cluster *launch.Cluster) (brokers.Server, error) {
	return &broker{cluster: brokers.NewCluster(cluster, admin.NodeName), background: taskgroup.New()}, nil
}

func (b *broker) Version() string { return b.cluster.Version }
func (b *broker) Close()          { b.background.Close() }

// namespace implements brokers.Namespace with one virtual host.
type namespace struct {
	vhost   *decoder.Vhost
	config  scenarios.Broker
	broker  *broker
	session *admin.Session
	// browseMu prevents one reader from finding a queue empty while another holds its messages unacknowledged.
	browseMu sync.Mutex
}

func (b *broker) Open(ctx context.Context, t brokers.Topology) (brokers.Namespace, error) {
	name := fmt.Sprint("sandbox-", b.vhostCount.Add(1))
	session := &admin.Session{Cluster: b.cluster, Vhost: name}
	n := &namespace{vhost: decoder.NewVhost(name, admin.Login, t, session), config: t.Broker, broker: b, session: session}
	if err := admin.CreateVhost(ctx, b.cluster, name, n.vhost.ListDeadLetterSources()); err != nil {
		return nil, fmt.Errorf("creating a RabbitMQ virtual host: %w", err)
	}
	if err := session.SendRequest(ctx, declareNackExchange); err != nil {
		n.Close()
		return nil, fmt.Errorf("preparing a RabbitMQ virtual host: %w", err)
	}
	return n, nil
}

// declareNackExchange binds decoder.NackExchange to a queue of length 0, so that the broker nacks every publish to it.
func declareNackExchange(ch *amqp.Channel) error {
	const name = decoder.NackExchange
	args := amqp.Table{"x-queue-type": "classic", "x-max-length": 0, "x-overflow": "reject-publish"}
	if _, err := ch.QueueDeclare(name, true, false, false, false, args); err != nil {
		return err
	}
	if err := ch.ExchangeDeclare(name, "fanout", true, false, false, false, nil); err != nil {
		return err
	}
	return ch.QueueBind(name, "", name, false, nil)
}

func (*namespace) EndpointCount() int                            { return 1 }
func (*namespace) Semantics() protocol.Semantics                 { return protocol.Semantics{HasTransientQueues: true} }
func (n *namespace) Upstream(int) string                         { return n.broker.cluster.ActiveAddr("client") }
func (n *namespace) NewDecoder(p protocol.Peer) protocol.Decoder { return n.vhost.NewDecoder(p) }

// Close deletes the virtual host, which would otherwise slow down every later restart of the broker.
func (n *namespace) Close() {
	n.broker.background.Go(func(ctx context.Context) {
		n.session.Close()
		// If this fails, the virtual host is deleted with the server.
		_ = admin.CallAPI(ctx, n.broker.cluster.ActiveAddr("admin"), http.MethodDelete, "vhosts/"+n.vhost.Name, nil, nil)
	})
}

// Address can return any login and virtual host, because the decoder replaces those that the consumer sends.
func (n *namespace) Address(endpoints []string) scenarios.Address {
	a := scenarios.Address{
		User: cmp.Or(n.config.User, "guest"), Password: cmp.Or(n.config.Password, "guest"), Database: cmp.Or(n.config.Database, "/"),
	}
	a.Host, a.Port, _ = net.SplitHostPort(endpoints[0])
	a.URL = "amqp://" + url.UserPassword(a.User, a.Password).String() + "@" + endpoints[0] + "/" + url.PathEscape(a.Database)
	return a
}

func (n *namespace) Reset(ctx context.Context) error {
	if err := n.broker.cluster.RestartKilledNodes(ctx, nil); err != nil {
		return err
	}
	n.vhost.Lock()
	defer n.vhost.Unlock()
	if err := n.deleteTopology(ctx); err != nil {
		return fmt.Errorf("resetting RabbitMQ: %w", err)
	}
	n.vhost.Reset()
	return nil
}

// deleteTopology deletes everything that was declared in the trial. Deleting what no longer exists is not an error.
// The deletions run concurrently, so that the broker can batch its disk writes.
func (n *namespace) deleteTopology(ctx context.Context) error {
	var deletions errgroup.Group
	deletions.SetLimit(16)
	for name := range n.vhost.Queues {
		deletions.Go(func() error {
			// An exclusive queue is locked until the broker has detected that its connection is closed.
			return waitUntil(ctx, admin.RequestTimeout, "queue "+name+" to be deleted", func() (bool, error) {
				if err := n.session.DeleteQueue(name); !admin.HasReplyCode(err, amqp.ResourceLocked) {
					return true, err
				}
				return false, nil
			})
		})
	}
	for name := range n.vhost.Exchanges {
		deletions.Go(func() error { return n.session.DeleteExchange(name) })
	}
	for _, b := range n.vhost.Bindings {
		if b.ToExchange && topology.IsBuiltIn(b.Source) && topology.IsBuiltIn(b.Target) {
			unbind := func(ch *amqp.Channel) error { return ch.ExchangeUnbind(b.Target, b.Key, b.Source, false, b.Args) }
			deletions.Go(func() error { return n.session.SendRequest(ctx, unbind) })
		}
	}
	return deletions.Wait()
}

var errTimeout = errors.New("RabbitMQ: timed out")

// waitUntil polls condition with exponential backoff, for changes about which the broker sends no notification.
func waitUntil(ctx context.Context, timeout time.Duration, description string, condition func() (bool, error)) error {
	deadline := time.Now().Add(timeout)
	for delay := time.Millisecond; ; delay = min(2*delay, 50*time.Millisecond) {
		if ok, err := condition(); ok || err != nil {
			return err
		}
		if time.Now().After(deadline) {
			return fmt.Errorf("%w after %v waiting for %s", errTimeout, timeout, description)
		}
		select {
		case <-ctx.Done():
			return fmt.Errorf("waiting for %s: %w", description, context.Cause(ctx))
		case <-time.After(delay):
		}
	}
}
