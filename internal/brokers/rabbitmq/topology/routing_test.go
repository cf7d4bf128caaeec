package topology

import (
	"slices"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/mqdup/mqdup/scenarios"
)

func TestBindingsMatchLikeRabbitMQ(t *testing.T) {
	for _, test := range []struct {
		pattern, key string
		expected     bool
	}{
		{"#", "", true}, {"*", "", false}, {"a.#", "a", true}, {"a.*", "a", false}, {"a.*.c", "a.b.c", true},
		{"#.c", "a.b.c", true}, {"a.#.b", "a.b.c", false}, {"a", "a.b", false},
	} {
		if actual := (&Binding{Key: test.pattern}).matches("topic", test.key, nil); actual != test.expected {
			t.Errorf("pattern %q, key %q: actual %v, expected %v", test.pattern, test.key, actual, test.expected)
		}
	}
	for mode, expected := range map[string]bool{"all": false, "any": true} {
		b := Binding{Args: amqp.Table{"x-match": mode, "kind": "order", "size": int64(1)}}
		if actual := b.matches("headers", "", amqp.Table{"size": int64(1)}); actual != expected {
			t.Errorf("x-match %s: actual %v, expected %v", mode, actual, expected)
		}
	}
}

func TestRoutingFollowsExchangeBindingsAndAlternateExchanges(t *testing.T) {
	m, _ := newTestModel(scenarios.Broker{Input: "orders"})
	m.Exchanges["in"] = &Entity{ExchangeType: "direct", Args: amqp.Table{"alternate-exchange": "amq.fanout"}}
	m.Bindings = []*Binding{
		{Source: "in", Key: "a", Target: "amq.topic", ToExchange: true},
		{Source: "amq.topic", Key: "#", Target: "in", ToExchange: true},
		{Source: "amq.topic", Key: "*", Target: "matched"},
		{Source: "amq.fanout", Target: "unmatched"},
	}
	requireNames(t, "through a cycle", m.RouteMessage(Destination{Exchange: "in", Key: "a"}), "matched")
	requireNames(t, "to the alternate exchange", m.RouteMessage(Destination{Exchange: "in", Key: "b"}), "unmatched")
	requireNames(t, "by CC", m.RouteMessage(Destination{Exchange: "in", Key: "b", Headers: amqp.Table{"CC": []any{"a"}}}), "matched")
}

func TestRetryQueueIsBacklogAndNotADeadLetterQueue(t *testing.T) {
	m, _ := newTestModel(scenarios.Broker{Input: "orders"})
	declareQueue(t, m, "orders", nil)
	declareQueue(t, m, "retry", amqp.Table{"x-dead-letter-exchange": "", "x-dead-letter-routing-key": "orders", "x-message-ttl": 1})
	declareQueue(t, m, "failed", nil)
	requireNames(t, "backlog queues", m.ListBacklogQueues(), "retry", "orders")
	requireNames(t, "dead-letter queues", m.ListDeadLetterQueues(), "failed")
}

func requireNames(t *testing.T, description string, actual []string, expected ...string) {
	t.Helper()
	if !slices.Equal(actual, expected) {
		t.Fatalf("%s: actual %q, expected %q", description, actual, expected)
	}
}
