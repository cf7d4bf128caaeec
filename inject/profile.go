// Package inject defines the faults. Each fault plans its trials from the steps of the baseline run, and scripts
// them as calls on a Harness. The package does no I/O.
package inject

import (
	"github.com/samber/lo"
)

// HandlerProfile is the consumer's behavior in the baseline run, as far as planning needs it.
type HandlerProfile struct {
	// Batches are the messages in publish order, one in each batch unless the consumer waits for several.
	Batches []Batch
	// Representatives holds the first batch of each message class. A class shares its trials.
	Representatives []Batch
	// UsesExpiringKeys is set if the handler uses a store whose keys can expire.
	UsesExpiringKeys bool
	// OncePerOffset is set if the consumer promises only Kafka's own guarantee: an idempotent producer feeds it,
	// and its only effect is to publish in the transaction that commits its offsets.
	OncePerOffset bool
	// SelectedByName is set if the user named the faults.
	SelectedByName bool
	// UnsupportedReasons holds the reason for each feature that the broker or the consumer lacks.
	UnsupportedReasons map[Feature]string
}

// Batch is one or more messages that are published together, and the steps that they cause.
type Batch struct {
	Index   int
	Message string // the name of the first message
	HasID   bool
	IsLast  bool
	Steps   []Step
}

// Operation is what a step does.
type Operation string

// The operations.
const (
	Read     Operation = "read"
	Write    Operation = "write"
	Begin    Operation = "begin"
	Commit   Operation = "commit"
	Rollback Operation = "rollback"
	Ack      Operation = "ack"
)

// Statement identifies a request without its values, so it is equal in every run and for every message.
type Statement struct {
	Store   string `json:"store,omitzero"`
	Pattern string `json:"statement,omitzero"`
}

// Step is one request that an instance makes because of a message. Statement and Occurrence identify it.
type Step struct {
	Statement
	Occurrence int // from 1, within the batch

	Operation Operation
	Name      string // unique within the batch: "cache-set"
	Text      string
	// Publishes is set if the step goes to the broker and is not an ack.
	Publishes bool
	// Durable is set if the step's change survives the instance: a commit, or a write outside a transaction.
	Durable bool
	// NoReply is set if the server never replies, so the step has no injection point after it.
	NoReply bool
	// Polled is set if the step looks like an idle poll until its reply, so it has no injection point before it.
	Polled bool
	// CanInjectError is set if the proxy can turn the step into a transient error.
	CanInjectError bool
	// AfterAck is set if the broker has the message's ack before the step is made.
	AfterAck bool
}

// Mutates reports whether the step can change its store.
func (s Step) Mutates() bool { return s.Operation == Write || s.Operation == Commit }

// IsAck reports whether the step is an ack, a reject or an offset commit.
func (s Step) IsAck() bool { return s.Operation == Ack }

// Point is an injection point: before a step reaches its server, or after the server applied it and before
// the reply arrives.
type Point struct {
	Batch Batch
	Step
	After bool
}

// String returns the point's part of a trial id.
func (p Point) String() string {
	if p.After {
		return "after-" + p.Name
	}
	return "before-" + p.Name
}

// Points lists the batch's injection points in order.
func (b Batch) Points() (points []Point) {
	for _, step := range b.Steps {
		if !step.Polled {
			points = append(points, Point{Batch: b, Step: step})
		}
		if !step.NoReply {
			points = append(points, Point{Batch: b, Step: step, After: true})
		}
	}
	return points
}

// findPointBefore returns the point before the first step that matches.
func (b Batch) findPointBefore(match func(Step) bool) (Point, bool) {
	return lo.Find(b.Points(), func(p Point) bool { return !p.After && match(p.Step) })
}

// listPoints lists the injection points of every message class.
func (h HandlerProfile) listPoints() []Point {
	return lo.FlatMap(h.Representatives, func(batch Batch, _ int) []Point { return batch.Points() })
}

func (h HandlerProfile) lastBatch() Batch { return h.Batches[len(h.Batches)-1] }

func (h HandlerProfile) supports(feature Feature) bool { return h.UnsupportedReasons[feature] == "" }

// Feature is a capability that a fault requires and that not every broker or consumer has.
type Feature uint8

// The features.
const (
	Handover     Feature = iota // the broker moves unacknowledged messages from one instance to another
	Groups                      // an instance that joins triggers an orderly rebalance
	Competition                 // two instances consume from one queue at the same time
	Failover                    // the input survives the loss of its leader node
	Restart                     // the broker can be killed and restarted on the same data
	Offsets                     // acknowledged messages stay in a log, which can be rewound
	Truncation                  // the log can lose its last records
	Transactions                // a producer can abort what it wrote
)

// Features lists every feature.
func Features() []Feature {
	return []Feature{Handover, Groups, Competition, Failover, Restart, Offsets, Truncation, Transactions}
}
