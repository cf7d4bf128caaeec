// Package topology models the queues, exchanges and bindings of one virtual host. The model is built from decoded
// traffic and from mqdup's own declarations, because RabbitMQ's management API is slow and returns stale data.
package topology

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/mqdup/mqdup/internal/brokers"
	"github.com/mqdup/mqdup/internal/protocol"
	"github.com/mqdup/mqdup/scenarios"
)

// DeadLetterExchange is the exchange to which a policy routes the messages that the consumer rejects.
const DeadLetterExchange = "mqdup.dead-letter"

// Model is the known state of one virtual host. It is not safe for concurrent use.
type Model struct {
	// Constant after New.
	Outputs           []scenarios.Store
	InputDestinations []Destination // the distinct destinations of the scenario's messages
	inputQueues       []string      // the input queues that the scenario names
	broker            scenarios.Broker
	provisioner       Provisioner
	onBindingChange   func()

	// Cleared by Reset.
	Queues    map[string]*Queue
	Exchanges map[string]*Entity
	Bindings  []*Binding
	EverBound map[string]bool // the exchanges that the scenario or the consumer has bound, even if since unbound
	// LastRoutedAt is when a message was last sent to a queue from which the consumer will receive it.
	LastRoutedAt time.Time
}

// Declaration holds the parameters of queue.declare or exchange.declare.
type Declaration struct {
	ExchangeType                             string
	Durable, AutoDelete, Exclusive, Internal bool
	HasGeneratedName                         bool // the name differs each time the consumer starts
	Args                                     amqp.Table
}

// IsPerInstance reports whether the lifetime of a queue is that of the consumer instance that declared it.
func (d Declaration) IsPerInstance() bool { return d.Exclusive || d.AutoDelete || d.HasGeneratedName }

// Entity is the state of an exchange, and the part that a queue has in common with it.
type Entity struct {
	Declaration
	Exists   bool
	Used     bool // a message or a consumer has reached it
	implicit bool // mqdup chose the declaration, because the consumer had not declared it
	// Unconfirmed is set from the consumer's declaration until the broker's reply. Another connection may overtake it.
	Unconfirmed bool
}

func (e *Entity) isConfirmed() bool { return e.Exists && !e.Unconfirmed }

// Queue is the state of a queue.
type Queue struct {
	Entity
	Declarer      *protocol.Peer // identifies the connection that declared it
	ConsumerCount int
	// How the consumer has used it.
	Consumed, HasExclusiveConsumer, HasGlobalPrefetch, hasExpiringMessages bool
	// ReceivedInput is set once one of the scenario's messages has been sent to it.
	ReceivedInput bool
	// ExpectedCount counts the messages that were sent to it with no confirmation of their arrival.
	ExpectedCount int
}

// HasTTL reports whether messages in the queue can expire.
func (q *Queue) HasTTL() bool { return q.hasExpiringMessages || q.Args["x-message-ttl"] != nil }

// New returns the model for a scenario. It calls onBindingChange whenever a binding is added or removed.
func New(t brokers.Topology, p Provisioner, onBindingChange func()) *Model {
	m := &Model{broker: t.Broker, Outputs: t.Outputs, provisioner: p, onBindingChange: onBindingChange}
	seen := map[string]bool{}
	for _, e := range t.Messages {
		to := m.GetDestination(e)
		if id := fmt.Sprint(to); !seen[id] {
			seen[id] = true
			m.InputDestinations = append(m.InputDestinations, to)
			m.inputQueues = appendUnique(m.inputQueues, to.queue)
		}
	}
	if len(m.InputDestinations) == 0 {
		m.InputDestinations = []Destination{m.GetDestination(scenarios.Envelope{})}
	}
	m.inputQueues = slices.DeleteFunc(appendUnique(m.inputQueues, t.Broker.Input), func(name string) bool { return name == "" })
	m.Reset()
	return m
}

// Reset starts a trial. The scenario's exchanges and bindings are only recorded here, and are created on demand.
func (m *Model) Reset() {
	m.Queues, m.Exchanges, m.EverBound = map[string]*Queue{}, map[string]*Entity{}, map[string]bool{}
	m.Bindings, m.LastRoutedAt = nil, time.Time{}
	for _, e := range m.broker.Exchanges {
		if !IsBuiltIn(e.Name) {
			m.Exchanges[e.Name] = newImplicitExchange(cmp.Or(e.Type, "topic"))
		}
	}
	for _, b := range m.broker.Bindings {
		m.AddBinding(&Binding{Source: b.Exchange, Key: b.Key, Target: cmp.Or(b.Queue, m.broker.Input), implicit: true})
		m.EverBound[b.Exchange] = true
	}
	if m.broker.DeadLetter != "" {
		m.Exchanges[DeadLetterExchange] = newImplicitExchange("fanout")
		m.AddBinding(&Binding{Source: DeadLetterExchange, Target: m.broker.DeadLetter, implicit: true})
	}
}

func newImplicitExchange(exchangeType string) *Entity {
	return &Entity{ExchangeType: exchangeType, Durable: true, implicit: true}
}

// IsBuiltIn reports whether only the broker may declare a queue or exchange with this name.
func IsBuiltIn(name string) bool { return name == "" || strings.HasPrefix(name, "amq.") }

func (m *Model) isOutput(queue string) bool {
	return slices.ContainsFunc(m.Outputs, func(s scenarios.Store) bool { return s.Output == queue })
}

// isScenarioQueue reports whether the scenario names queue as an input, an output or the dead-letter queue.
func (m *Model) isScenarioQueue(queue string) bool {
	return slices.Contains(m.inputQueues, queue) || m.isOutput(queue) || queue == m.broker.DeadLetter
}

var randomSegment = regexp.MustCompile(`(?i)(^|[^a-z0-9])[0-9a-f]{8,}([^a-z0-9]|$)`)

// IsGeneratedName guesses whether the consumer built a queue name from a UUID or a timestamp.
// A name that occurs in the scenario is never considered generated.
func (m *Model) IsGeneratedName(queue string) bool {
	isBound := slices.ContainsFunc(m.broker.Bindings, func(b scenarios.Binding) bool { return b.Queue == queue })
	return !isBound && !m.isScenarioQueue(queue) && randomSegment.MatchString(queue)
}

// NormalizeQueueName returns "?" for a queue whose name may differ between runs, and otherwise name.
func (m *Model) NormalizeQueueName(name string) string {
	if q := m.Queues[name]; strings.HasPrefix(name, "amq.") || q != nil && q.IsPerInstance() && !slices.Contains(m.inputQueues, name) {
		return "?"
	}
	return name
}

// DescribeQueue returns a phrase for messages to the user, which is the same in every run.
func (m *Model) DescribeQueue(name string) string {
	if m.NormalizeQueueName(name) != name {
		return "the consumer's queue"
	}
	return "queue " + name
}

// AddBinding records b, or merges it with an equal binding.
func (m *Model) AddBinding(b *Binding) {
	if i := slices.IndexFunc(m.Bindings, b.Equal); i >= 0 {
		m.Bindings[i].Exists = m.Bindings[i].Exists || b.Exists
		return
	}
	m.Bindings = append(m.Bindings, b)
	m.onBindingChange()
}

// RemoveBindings records that the broker has deleted the matching bindings. Implicit ones are kept, to be created again.
func (m *Model) RemoveBindings(match func(*Binding) bool) {
	var sources []string
	m.Bindings = slices.DeleteFunc(m.Bindings, func(b *Binding) bool {
		if !match(b) {
			return false
		}
		sources, b.Exists = append(sources, b.Source), false
		return !b.implicit
	})
	for _, name := range sources {
		isBound := slices.ContainsFunc(m.Bindings, func(b *Binding) bool { return b.Source == name && b.Exists })
		if e := m.Exchanges[name]; e != nil && e.AutoDelete && !isBound {
			e.Exists = false
		}
	}
	m.onBindingChange()
}

// invalidateBindings marks the matching bindings as missing from the broker, so that they are created again.
func (m *Model) invalidateBindings(match func(*Binding) bool) {
	for _, b := range m.Bindings {
		b.Exists = b.Exists && !match(b)
	}
}

// MarkQueueDeleted records that the broker has deleted a queue. Its declaration is kept, to recreate it identically.
func (m *Model) MarkQueueDeleted(name string) {
	if q := m.Queues[name]; q != nil {
		q.Exists, q.ExpectedCount = false, 0
		m.RemoveBindings(matchQueue(name))
	}
}

// MarkExchangeDeleted records that the broker has deleted an exchange.
func (m *Model) MarkExchangeDeleted(name string) {
	if e := m.Exchanges[name]; e != nil {
		e.Exists = false
		m.RemoveBindings(matchExchange(name))
	}
}

// RecordNodeLoss records what is deleted when the node that all clients use is killed.
func (m *Model) RecordNodeLoss() {
	for name, q := range m.Queues {
		q.ExpectedCount = 0
		if !q.Durable || q.Exclusive {
			m.MarkQueueDeleted(name)
		}
	}
	for name, e := range m.Exchanges {
		if !e.Durable {
			// Whether its bindings survive depends on the metadata store, and creating them again is idempotent.
			e.Exists = false
			m.invalidateBindings(matchExchange(name))
		}
	}
}

// MarkUsed records that a message was published through exchange to queues.
func (m *Model) MarkUsed(exchange string, queues []string, hasExpiration bool) {
	if e := m.Exchanges[exchange]; e != nil {
		e.Used = true
	}
	for _, name := range queues {
		if q := m.Queues[name]; q != nil {
			q.Used, q.hasExpiringMessages = true, q.hasExpiringMessages || hasExpiration
		}
	}
}

// ExpectMessage records a message in transit to queues. Its arrival is not ordered with the requests on mqdup's
// own connection, so code that counts or reads these queues must first wait for it.
func (m *Model) ExpectMessage(queues []string) {
	for _, name := range queues {
		switch q := m.Queues[name]; {
		case q == nil || !q.Exists:
		case q.Consumed || q.HasTTL():
			m.LastRoutedAt = time.Now()
		default:
			q.ExpectedCount++
		}
	}
}
