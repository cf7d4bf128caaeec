package topology

import (
	"cmp"
	"maps"
	"reflect"
	"slices"
	"strings"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/mqdup/mqdup/scenarios"
)

// Destination holds the values that determine how a message is routed.
type Destination struct {
	Exchange, Key string
	Headers       amqp.Table
	queue         string // the queue that the scenario names for the message
}

// Binding routes messages from the exchange Source to the queue or exchange Target.
type Binding struct {
	Source, Target, Key string
	ToExchange          bool
	Args                amqp.Table
	Exists              bool // the broker has it
	implicit            bool // the consumer did not request it
}

// Equal reports whether the broker considers b and other the same binding.
func (b *Binding) Equal(other *Binding) bool {
	return b.Source == other.Source && b.Target == other.Target && b.Key == other.Key && b.ToExchange == other.ToExchange &&
		maps.EqualFunc(b.Args, other.Args, reflect.DeepEqual)
}

func matchQueue(name string) func(*Binding) bool {
	return func(b *Binding) bool { return !b.ToExchange && b.Target == name }
}

func matchExchange(name string) func(*Binding) bool {
	return func(b *Binding) bool { return b.Source == name || b.ToExchange && b.Target == name }
}

// GetDestination returns the destination of one of the scenario's messages. It reads only constant fields.
func (m *Model) GetDestination(e scenarios.Envelope) Destination {
	queue := cmp.Or(e.Destination, m.broker.Input)
	if e.Exchange == "" {
		return Destination{Key: queue, queue: queue}
	}
	return Destination{Exchange: e.Exchange, Key: e.Key, Headers: ConvertHeaders(e.Headers), queue: queue}
}

// ConvertHeaders returns a scenario's headers as an AMQP table.
func ConvertHeaders(headers []scenarios.Header) amqp.Table {
	table := amqp.Table{}
	for _, h := range headers {
		table[h.Name] = convertValue(h.Value)
	}
	return table
}

func convertValue(value any) any {
	switch value := value.(type) {
	case map[string]any:
		table := amqp.Table{}
		for name, v := range value {
			table[name] = convertValue(v)
		}
		return table
	case []any:
		array := make([]any, len(value))
		for i, v := range value {
			array[i] = convertValue(v)
		}
		return array
	default:
		return value
	}
}

// GetExchangeType returns the type of a declared or built-in exchange.
func (m *Model) GetExchangeType(name string) string {
	switch e := m.Exchanges[name]; {
	case e != nil:
		return e.ExchangeType
	case name == "amq.match":
		return "headers"
	default:
		return strings.TrimPrefix(name, "amq.")
	}
}

// RouteMessage returns the queues to which the broker routes a message.
func (m *Model) RouteMessage(to Destination) []string {
	keys := []string{to.Key}
	for _, header := range []string{"CC", "BCC"} {
		extraKeys, _ := to.Headers[header].([]any)
		for _, key := range extraKeys {
			if key, ok := key.(string); ok {
				keys = append(keys, key)
			}
		}
	}
	if to.Exchange == "" {
		slices.Sort(keys)
		return slices.Compact(keys)
	}
	return m.followBindings(to.Exchange, func(b *Binding) bool {
		return slices.ContainsFunc(keys, func(key string) bool { return b.matches(m.GetExchangeType(b.Source), key, to.Headers) })
	})
}

// followBindings returns the queues that are reachable from exchange through matching bindings and alternate exchanges.
func (m *Model) followBindings(exchange string, match func(*Binding) bool) (queues []string) {
	exchanges := []string{exchange}
	for i := 0; i < len(exchanges); i++ { // exchanges grows in the loop
		name, routed := exchanges[i], false
		for _, b := range m.Bindings {
			if b.Source != name || !match(b) {
				continue
			}
			routed = true
			if b.ToExchange {
				exchanges = appendUnique(exchanges, b.Target)
			} else {
				queues = appendUnique(queues, b.Target)
			}
		}
		if e := m.Exchanges[name]; e != nil && !routed {
			if alternate, ok := e.Args["alternate-exchange"].(string); ok {
				exchanges = appendUnique(exchanges, alternate)
			}
		}
	}
	return queues
}

func appendUnique(names []string, name string) []string {
	if slices.Contains(names, name) {
		return names
	}
	return append(names, name)
}

func (b *Binding) matches(exchangeType, key string, headers amqp.Table) bool {
	switch exchangeType {
	case "direct":
		return b.Key == key
	case "topic":
		return matchTopic(splitTopic(b.Key), splitTopic(key))
	case "headers":
		return matchHeaders(b.Args, headers)
	default:
		return true
	}
}

func splitTopic(key string) []string {
	if key == "" {
		return nil
	}
	return strings.Split(key, ".")
}

func matchTopic(pattern, words []string) bool {
	// matched[i] reports whether the part of pattern processed so far matches words[:i].
	matched := make([]bool, len(words)+1)
	matched[0] = true
	for _, p := range pattern {
		next := make([]bool, len(matched))
		for i := range matched {
			if p == "#" {
				next[i] = matched[i] || i > 0 && next[i-1]
			} else {
				next[i] = i > 0 && matched[i-1] && (p == "*" || p == words[i-1])
			}
		}
		matched = next
	}
	return matched[len(words)]
}

func matchHeaders(bindingArgs, headers amqp.Table) bool {
	mode, _ := bindingArgs["x-match"].(string)
	anyMatched, allMatched := false, true
	for name, expected := range bindingArgs {
		if name == "x-match" || strings.HasPrefix(name, "x-") && !strings.HasSuffix(mode, "-with-x") {
			continue
		}
		actual, present := headers[name]
		matched := present && (expected == nil || reflect.DeepEqual(expected, actual))
		anyMatched, allMatched = anyMatched || matched, allMatched && matched
	}
	if strings.HasPrefix(mode, "any") {
		return anyMatched
	}
	return allMatched
}

// getDeadLetterRoute returns where queue sends a rejected or expired message with routing key messageKey.
// hasFixedKey is true if the queue replaces that key, and ok is false if the queue has no dead-letter route.
func (m *Model) getDeadLetterRoute(queue, messageKey string) (to Destination, hasFixedKey, ok bool) {
	if q := m.Queues[queue]; q != nil {
		to.Exchange, ok = q.Args["x-dead-letter-exchange"].(string)
		to.Key, hasFixedKey = q.Args["x-dead-letter-routing-key"].(string)
	}
	if !hasFixedKey {
		to.Key = messageKey
	}
	if !ok && slices.Contains(m.ListDeadLetterSources(), queue) {
		to.Exchange, ok = DeadLetterExchange, true
	}
	return to, hasFixedKey, ok
}

// ListDeadLetterSources returns the queues to which the scenario gives a dead-letter route.
func (m *Model) ListDeadLetterSources() []string {
	if m.broker.DeadLetter == "" {
		return nil
	}
	names := slices.Clone(m.inputQueues)
	for _, b := range m.broker.Bindings {
		names = append(names, b.Queue)
	}
	return slices.DeleteFunc(names, func(name string) bool { return name == "" || name == m.broker.DeadLetter || m.isOutput(name) })
}

// RouteDeadLetter returns the queues that receive a message with routing key messageKey when queue dead-letters it.
func (m *Model) RouteDeadLetter(queue, messageKey string) []string {
	if to, _, ok := m.getDeadLetterRoute(queue, messageKey); ok {
		return m.RouteMessage(to)
	}
	return nil
}

// RouteInput returns the queues from which the consumer is expected to receive one of the scenario's messages.
func (m *Model) RouteInput(to Destination) []string {
	if to.Exchange == "" || m.isUnbound(to) {
		return []string{to.queue}
	}
	return slices.DeleteFunc(m.RouteMessage(to), func(name string) bool {
		return name != to.queue && (m.isOutput(name) || name == m.broker.DeadLetter)
	})
}

// isUnbound reports whether to.Exchange has never been bound, in which case mqdup binds it to to.queue.
func (m *Model) isUnbound(to Destination) bool {
	return to.Exchange != "" && to.queue != "" && !m.EverBound[to.Exchange]
}

// IsInput reports whether any of the scenario's messages is routed to queue.
func (m *Model) IsInput(queue string) bool {
	return slices.ContainsFunc(m.InputDestinations, func(to Destination) bool { return slices.Contains(m.RouteInput(to), queue) })
}

// ListBacklogQueues returns the readable queues whose messages the consumer will receive, in the order in which
// messages move: first the queues whose messages expire into others, last those that it consumes.
func (m *Model) ListBacklogQueues() []string {
	names := slices.Sorted(maps.Keys(m.Queues))
	backlog := slices.DeleteFunc(slices.Clone(names), func(name string) bool { return !m.Queues[name].Consumed && !m.IsInput(name) })
	for changed := true; changed; {
		changed = false
		for _, name := range names {
			to, hasFixedKey, ok := m.getDeadLetterRoute(name, "")
			if !ok || !m.Queues[name].HasTTL() || slices.Contains(backlog, name) {
				continue
			}
			targets := m.RouteMessage(to)
			if !hasFixedKey {
				targets = m.followBindings(to.Exchange, func(*Binding) bool { return true })
			}
			if slices.ContainsFunc(targets, func(target string) bool { return slices.Contains(backlog, target) }) {
				backlog, changed = slices.Insert(backlog, 0, name), true
			}
		}
	}
	return slices.DeleteFunc(backlog, func(name string) bool { return !m.Queues[name].isReadable() })
}

// ListDeadLetterQueues returns the readable queues that are not outputs and whose messages the consumer will not receive.
func (m *Model) ListDeadLetterQueues() []string {
	backlog := m.ListBacklogQueues()
	return slices.DeleteFunc(slices.Sorted(maps.Keys(m.Queues)), func(name string) bool {
		q := m.Queues[name]
		return !q.isReadable() || slices.Contains(backlog, name) || m.isOutput(name) || q.ConsumerCount > 0 || q.IsPerInstance()
	})
}

// isReadable reports whether mqdup's own connection can count and read the queue's messages.
func (q *Queue) isReadable() bool { return q.Exists && !q.Exclusive }
