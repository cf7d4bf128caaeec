package topology

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"

	"github.com/mqdup/mqdup/internal/protocol"
)

// Provisioner changes the broker's topology over mqdup's own connection. Anything that the consumer does not declare
// is created only on demand, so that the consumer's own declaration, with its arguments, usually comes first.
type Provisioner interface {
	CreateQueue(name string, d Declaration) error
	CreateExchange(name string, d Declaration) error
	CreateBinding(*Binding) error
	DeleteQueue(name string) error
	DeleteExchange(name string) error
}

// ErrNodeKilled is returned by a Provisioner whose request failed because mqdup killed the node.
var ErrNodeKilled = errors.New("the RabbitMQ node was killed")

// EnsureQueue creates a queue unless it exists. An undeclared queue is created as durable, with no arguments.
func (m *Model) EnsureQueue(name string) error {
	q := m.Queues[name]
	if q == nil && !IsBuiltIn(name) {
		q = &Queue{Durable: true, implicit: true}
		m.Queues[name] = q
	}
	// Only the consumer can recreate a queue that belonged to its connection.
	if q == nil || q.Exclusive || q.HasGeneratedName {
		return nil
	}
	return q.ensureCreated("queue", name, m.provisioner.CreateQueue)
}

// EnsureExchange creates an exchange unless it exists. An undeclared exchange gets the type defaultType.
func (m *Model) EnsureExchange(name, defaultType string) error {
	if IsBuiltIn(name) {
		return nil
	}
	if m.Exchanges[name] == nil {
		m.Exchanges[name] = newImplicitExchange(defaultType)
	}
	return m.Exchanges[name].ensureCreated("exchange", name, m.provisioner.CreateExchange)
}

func (e *Entity) ensureCreated(kind, name string, create func(string, Declaration) error) error {
	if e.isConfirmed() {
		return nil
	}
	if err := create(name, e.Declaration); err != nil {
		return fmt.Errorf("creating %s %q: %w", kind, name, err)
	}
	e.Exists, e.Unconfirmed = true, false
	return nil
}

// EnsureEndpoints creates the source and the target of b. A topic exchange also substitutes for a direct one.
func (m *Model) EnsureEndpoints(b *Binding) error {
	sourceType := "topic"
	if b.Args["x-match"] != nil {
		sourceType = "headers"
	} else if b.Key == "" {
		sourceType = "fanout"
	}
	if err := m.EnsureExchange(b.Source, sourceType); err != nil {
		return err
	}
	if b.ToExchange {
		return m.EnsureExchange(b.Target, "topic")
	}
	return m.EnsureQueue(b.Target)
}

// EnsureBindings creates every binding that the broker lacks, together with its source and target.
func (m *Model) EnsureBindings() error {
	for _, b := range m.Bindings {
		if !b.Exists {
			if err := m.EnsureEndpoints(b); err != nil {
				return err
			}
		}
	}
	return m.RestoreBindings()
}

// RestoreBindings creates the bindings that the broker lacks and whose source and target both exist.
func (m *Model) RestoreBindings() error {
	hasExchange := func(name string) bool {
		return IsBuiltIn(name) || m.Exchanges[name] != nil && m.Exchanges[name].isConfirmed()
	}
	for _, b := range m.Bindings {
		hasTarget := m.Queues[b.Target] != nil && m.Queues[b.Target].isConfirmed()
		if b.ToExchange {
			hasTarget = hasExchange(b.Target)
		}
		if b.Exists || !hasExchange(b.Source) || !hasTarget || m.isLocked(b) {
			continue
		}
		if err := m.provisioner.CreateBinding(b); err != nil {
			return fmt.Errorf("binding %q to exchange %q: %w", b.Target, b.Source, err)
		}
		b.Exists = true
	}
	return nil
}

// isLocked reports whether the target of b is an exclusive queue, which no other connection may bind.
func (m *Model) isLocked(b *Binding) bool {
	q := m.Queues[b.Target]
	return !b.ToExchange && q != nil && q.Exists && q.Exclusive
}

// needsReplacement reports whether e is an unused implicit entity that conflicts with the consumer's declaration d.
func (e *Entity) needsReplacement(d Declaration) bool {
	return e.Exists && e.implicit && !e.Used && e.ConflictsWith(d)
}

// ConflictsWith reports whether d differs from the implicit declaration of e.
func (e *Entity) ConflictsWith(d Declaration) bool {
	return e.ExchangeType != d.ExchangeType || e.Durable != d.Durable || d.IsPerInstance() ||
		!maps.EqualFunc(e.Args, d.Args, reflect.DeepEqual)
}

func (e *Entity) recordDeclaration(d Declaration) (keepImplicit bool) {
	if !e.Exists {
		e.Declaration, e.Exists, e.implicit, e.Unconfirmed = d, true, false, true
	}
	return e.implicit
}

// DeclareQueue records the consumer's declaration, first deleting an unused implicit queue that conflicts with it.
// keepImplicit is true if an implicit queue remains, because it is equivalent or in use.
func (m *Model) DeclareQueue(declarer *protocol.Peer, name string, d Declaration) (keepImplicit bool, err error) {
	if IsBuiltIn(name) && !d.HasGeneratedName {
		return false, nil
	}
	q := cmp.Or(m.Queues[name], &Queue{})
	m.Queues[name] = q
	if q.needsReplacement(d) {
		if err := m.provisioner.DeleteQueue(name); err != nil {
			return false, fmt.Errorf("deleting queue %q so that the consumer can declare it: %w", name, err)
		}
		q.Exists = false
		m.invalidateBindings(matchQueue(name))
	}
	if !q.Exists {
		q.Declarer = declarer
	}
	return q.recordDeclaration(d), nil
}

// DeclareExchange is DeclareQueue for an exchange.
func (m *Model) DeclareExchange(name string, d Declaration) (keepImplicit bool, err error) {
	if IsBuiltIn(name) {
		return false, nil
	}
	e := cmp.Or(m.Exchanges[name], &Entity{})
	m.Exchanges[name] = e
	isLocked := slices.ContainsFunc(m.Bindings, func(b *Binding) bool { return b.Source == name && b.Exists && m.isLocked(b) })
	if e.needsReplacement(d) && !isLocked {
		if err := m.provisioner.DeleteExchange(name); err != nil {
			return false, fmt.Errorf("deleting exchange %q so that the consumer can declare it: %w", name, err)
		}
		e.Exists = false
		m.invalidateBindings(matchExchange(name))
	}
	return e.recordDeclaration(d), nil
}

// DeleteOrphanedQueues deletes the consumed queues whose generated names only a dead instance knew. Nothing will
// consume them again, so their messages are lost and must not count as backlog.
func (m *Model) DeleteOrphanedQueues(instance string) error {
	for name, q := range m.Queues {
		if q.isReadable() && q.Consumed && q.HasGeneratedName && q.Declarer.Instance == instance {
			if err := m.provisioner.DeleteQueue(name); err != nil {
				return fmt.Errorf("deleting queue %q: %w", name, err)
			}
			m.MarkQueueDeleted(name)
		}
	}
	return nil
}

// PrepareOutput creates what is needed for a message that the consumer publishes to reach its output queue.
func (m *Model) PrepareOutput(to Destination) error {
	if err := m.EnsureExchange(to.Exchange, "topic"); err != nil {
		return err
	}
	queues := m.RouteMessage(to)
	for _, store := range m.Outputs {
		isAddressed := to.Exchange == store.Output || to.Exchange != "" && to.Key == store.Output
		if isAddressed && !slices.Contains(queues, store.Output) {
			m.addImplicitBinding(to, store.Output, to.Exchange == store.Output)
		}
	}
	// A queue that only this publish names is not created: it may be the reply queue of an absent client.
	if to.Exchange == "" && m.isScenarioQueue(to.Key) {
		if err := m.EnsureQueue(to.Key); err != nil {
			return err
		}
	}
	return m.EnsureBindings()
}

// addImplicitBinding records a binding from to.Exchange to queue, for to.Key or, with anyKey, for every routing key.
func (m *Model) addImplicitBinding(to Destination, queue string, anyKey bool) {
	if anyKey && m.GetExchangeType(to.Exchange) == "topic" {
		to.Key = "#"
	}
	m.AddBinding(&Binding{Source: to.Exchange, Key: to.Key, Target: queue, implicit: true})
}

// PrepareInput creates what is needed to route one of the scenario's messages, and the output queues.
func (m *Model) PrepareInput(to Destination) error {
	if err := m.EnsureExchange(to.Exchange, "topic"); err != nil {
		return err
	}
	if m.isUnbound(to) {
		m.addImplicitBinding(to, to.queue, true)
	}
	queues := m.RouteMessage(to)
	for _, name := range queues {
		if err := m.EnsureQueue(name); err != nil {
			return err
		}
		if q := m.Queues[name]; q != nil {
			q.ReceivedInput = true
		}
		if err := m.completeDeadLetterRoute(name, to.Key); err != nil {
			return err
		}
	}
	m.MarkUsed(to.Exchange, queues, false)
	for _, store := range m.Outputs {
		if err := m.EnsureQueue(store.Output); err != nil {
			return err
		}
	}
	for _, b := range m.Bindings {
		if !b.Exists && m.isLocked(b) {
			return fmt.Errorf("queue %q is exclusive, so mqdup cannot bind it to exchange %q; bind it in the consumer", b.Target, b.Source)
		}
	}
	return m.EnsureBindings()
}

// completeDeadLetterRoute binds the scenario's dead-letter queue if the dead-letter exchange of queue routes to no queue.
func (m *Model) completeDeadLetterRoute(queue, messageKey string) error {
	to, _, ok := m.getDeadLetterRoute(queue, messageKey)
	if !ok || to.Exchange == "" || m.broker.DeadLetter == "" || len(m.RouteMessage(to)) > 0 {
		return nil
	}
	if err := m.EnsureExchange(to.Exchange, "topic"); err != nil {
		return err
	}
	m.addImplicitBinding(to, m.broker.DeadLetter, true)
	return nil
}
