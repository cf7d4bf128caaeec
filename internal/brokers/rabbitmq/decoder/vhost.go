// Package decoder decodes the AMQP 0-9-1 connections of one virtual host into calls and broker events.
// It redirects every connection to that virtual host, and keeps the topology model up to date.
package decoder

import (
	"maps"
	"slices"
	"strings"
	"sync"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/mqdup/mqdup/internal/brokers"
	"github.com/mqdup/mqdup/internal/brokers/rabbitmq/topology"
	"github.com/mqdup/mqdup/internal/protocol"
)

// Vhost is the state that all connections to one virtual host share. Its mutex guards the model and the connections.
// Callers must hold it for every method except NewDecoder and WithLock.
type Vhost struct {
	sync.Mutex
	*topology.Model
	Name          string
	login         amqp.Authentication
	deliveryCount uint64 // never reset, because copy ids contain it

	connections map[*connection]bool
	polls       map[poll]*connection // the connection that polled last
	ready       map[string]bool      // by instance, as last reported
	dirty       map[string]bool      // the instances whose readiness must be recomputed
	warned      map[string]bool      // by queue name and warning text
}

// poll is a queue that an instance reads with basic.get. It survives a graceful close, as some clients reconnect for each poll.
type poll struct{ instance, queue string }

// NewVhost returns the state for the virtual host called name. login replaces the credentials of every client.
func NewVhost(name string, login amqp.Authentication, t brokers.Topology, p topology.Provisioner) *Vhost {
	v := &Vhost{Name: name, login: login}
	v.Model = topology.New(t, p, v.invalidateReadiness)
	v.Reset()
	return v
}

// WithLock calls f with the mutex held, and returns its result.
func (v *Vhost) WithLock[T any](f func() T) T {
	v.Lock()
	defer v.Unlock()
	return f()
}

// Reset discards the state of the previous trial.
func (v *Vhost) Reset() {
	v.connections, v.polls = map[*connection]bool{}, map[poll]*connection{}
	v.ready, v.dirty, v.warned = map[string]bool{}, map[string]bool{}, map[string]bool{}
	v.Model.Reset()
}

// NewDecoder returns the decoder for a new connection.
func (v *Vhost) NewDecoder(peer protocol.Peer) protocol.Decoder {
	v.Lock()
	defer v.Unlock()
	c := &connection{vhost: v, peer: peer, channels: map[uint16]*channel{}}
	v.connections[c] = true
	return c
}

// warnOnce emits a warning about queue, at most once in a trial.
func (v *Vhost) warnOnce(cmd command, queue, text string) {
	if !v.warned[queue+text] {
		v.warned[queue+text] = true
		cmd.emitEvents(protocol.BrokerEvent{Kind: protocol.Warning, Text: v.DescribeQueue(queue) + " " + text})
	}
}

// isWorkConsumer is false for a client library's internal consumers, such as those of RPC replies and Celery's control messages.
func (v *Vhost) isWorkConsumer(c *consumer) bool {
	if strings.HasPrefix(c.queue, "amq.rabbitmq.reply-to") { // the pseudo-queue for direct replies
		return false
	}
	q := v.Queues[c.queue]
	return q == nil || q.Consumed || !c.autoAck || !q.IsPerInstance() || v.IsInput(c.queue)
}

// invalidateReadiness is called when a binding changes, which may change the readiness of any instance.
func (v *Vhost) invalidateReadiness() {
	for c := range v.connections {
		v.dirty[c.peer.Instance] = true
	}
}

func (c *connection) hasActiveConsumer(match func(*consumer) bool) bool {
	for _, ch := range c.channels {
		for _, candidate := range ch.consumers {
			if candidate.active && match(candidate) {
				return true
			}
		}
	}
	return false
}

func (v *Vhost) isConsuming(instance, queue string) bool {
	for conn := range v.connections {
		if conn.peer.Instance == instance && conn.hasActiveConsumer(func(c *consumer) bool { return c.queue == queue }) {
			return true
		}
	}
	return v.polls[poll{instance, queue}] != nil
}

// canReceive reports whether instance consumes every queue that a message reaches, except other instances' per-instance queues.
func (v *Vhost) canReceive(instance string, to topology.Destination) bool {
	consumesAny := false
	for _, name := range v.RouteInput(to) {
		if v.isConsuming(instance, name) {
			consumesAny = true
		} else if q := v.Queues[name]; q == nil || !q.IsPerInstance() || q.Declarer.Instance == instance {
			return false
		}
	}
	return consumesAny
}

// updateReadiness returns a Ready or NotReady event if the readiness of instance has changed since the last one.
func (v *Vhost) updateReadiness(instance string) []protocol.BrokerEvent {
	delete(v.dirty, instance)
	ready := !slices.ContainsFunc(v.InputDestinations, func(to topology.Destination) bool { return !v.canReceive(instance, to) })
	if ready == v.ready[instance] {
		return nil
	}
	v.ready[instance] = ready
	if ready {
		return []protocol.BrokerEvent{{Kind: protocol.Ready}}
	}
	return []protocol.BrokerEvent{{Kind: protocol.NotReady}}
}

// ListConsumingPeers returns the connections of instance that consume, poll or have unsettled deliveries.
func (v *Vhost) ListConsumingPeers(instance string) (peers []protocol.Peer) {
	for c := range v.connections {
		isConsuming := c.hasActiveConsumer(v.isWorkConsumer) || slices.Contains(slices.Collect(maps.Values(v.polls)), c)
		for _, ch := range c.channels {
			isConsuming = isConsuming || !ch.closed && len(ch.unacked)+len(ch.settling) > 0
		}
		if isConsuming && c.peer.Instance == instance {
			peers = append(peers, c.peer)
		}
	}
	return peers
}
