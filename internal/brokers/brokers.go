// Package brokers defines the interfaces of a broker driver. Each subdirectory is the driver for one type of broker.
package brokers

import (
	"context"

	"github.com/mqdup/mqdup/inject"
	"github.com/mqdup/mqdup/internal/launch"
	"github.com/mqdup/mqdup/internal/protocol"
	"github.com/mqdup/mqdup/scenarios"
	"github.com/mqdup/mqdup/verify/snapshot"
)

// Driver supports one type of broker.
type Driver struct {
	// Spec describes how to launch the broker. dedicatedNodes is 1 or 3 for a broker whose nodes may be killed,
	// and 0 for a shared single-node broker. An empty image selects the pinned image.
	Spec func(image string, dedicatedNodes int) launch.Spec
	// Connect connects to a broker that was started from Spec.
	Connect func(context.Context, *launch.Cluster) (Server, error)
}

// Server is a running broker, shared by all sandboxes and scenarios. It is safe for concurrent use.
type Server interface {
	// Version returns the version that the broker reports.
	Version() string
	// Open creates the namespace of one sandbox, in which the consumer uses the same names as in production.
	Open(context.Context, Topology) (Namespace, error)
	Close()
}

// Topology describes the queues or topics that a scenario requires.
type Topology struct {
	Broker   scenarios.Broker
	Outputs  []scenarios.Store
	Messages []scenarios.Envelope // only their destinations are used
}

// Namespace is the isolated part of a broker that one sandbox uses. Its methods connect directly to the broker,
// not through a proxy. They are safe for concurrent use, except Reset and Close.
type Namespace interface {
	protocol.Target
	// Semantics returns the broker's delivery semantics, which are constant.
	Semantics() protocol.Semantics
	// Address returns the values of the ${broker.*} variables. endpoints contains the host:port of each proxy.
	Address(endpoints []string) scenarios.Address
	// Reset is called before every trial, including the first, with no instance connected. It removes the messages,
	// offsets, members and declarations of earlier trials, and restarts killed nodes.
	Reset(context.Context) error

	// Publish sends messages in order and returns once the broker has confirmed them.
	Publish(context.Context, ...scenarios.Envelope) error
	// CountCopies returns the number of copies that the consumer must settle for one publish of the message.
	CountCopies(scenarios.Envelope) int
	// NewProducer returns a publisher that connects through the proxies at the given endpoints.
	NewProducer(endpoints []string) Producer
	// CountWaiting counts messages not yet delivered to the consumer, including those in its retry queues or topics.
	CountWaiting(context.Context) (int, error)
	// ListDeadLetters returns the messages in queues or topics that are neither outputs nor read by the consumer.
	ListDeadLetters(context.Context) ([]DeadLetter, error)
	// Snapshot sends to the sink the committed messages published to each output store since Reset.
	// It may be called repeatedly.
	Snapshot(context.Context, snapshot.Sink) error

	// Evict makes the broker revoke the messages and partitions of instance immediately, as it would after a
	// timeout, without notifying the instance. If dead is true, its open transactions are also aborted.
	// The instance is not Ready again until the decoder sees it resubscribe or rejoin.
	Evict(ctx context.Context, instance string, dead bool) error
	// KillLeader kills the node that leads the message's queue, or its partition and the consumer's group.
	// It returns once there is a new leader, with evidence text that names the previous and the new leader.
	KillLeader(context.Context, scenarios.Envelope) (string, error)
	// Restart kills the broker's only node and restarts it with the same data. No other trial may be using it.
	Restart(context.Context) error
	// UnsupportedReason returns why a feature does not apply to this broker, or to the consumer as observed since Reset.
	// It returns "" if the feature applies.
	UnsupportedReason(inject.Feature) string
	// SimulationNote describes how a feature is simulated on this broker. It returns "" if it is not simulated.
	SimulationNote(inject.Feature) string
	Close()
}

// Log is a Namespace that retains settled messages and addresses them by offset.
// An uncommitted offset does not block later messages.
type Log interface {
	// Rewind resets the consumer's offsets to the start. No instance may be running.
	Rewind(context.Context) error
	// Truncate removes the last record of the partition of next, as an unclean leader election does, so that next
	// reuses its offset. It returns evidence text that names the offset. No instance may be running.
	Truncate(ctx context.Context, next scenarios.Envelope) (string, error)
	// PublishAborted writes the message in a transaction and aborts it.
	PublishAborted(context.Context, scenarios.Envelope) error
}

// Producer publishes as an application does, through a proxy that can drop the confirm.
type Producer interface {
	// Send makes one attempt, which the proxy sees as one Write call, and waits for the confirm until the
	// context is done. After a failed attempt, the next Send of that message is the producer's retry.
	Send(context.Context, scenarios.Envelope) error
	Close()
}

// DeadLetter is a message in a queue or topic that nothing consumes.
type DeadLetter struct {
	Source string // the queue or topic
	ID     string
	Body   []byte
}
