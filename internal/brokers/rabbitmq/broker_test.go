package rabbitmq

import (
	"context"
	"errors"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/mqdup/mqdup/inject"
	"github.com/mqdup/mqdup/internal/brokers"
	"github.com/mqdup/mqdup/internal/brokers/rabbitmq/admin"
	"github.com/mqdup/mqdup/internal/launch"
	"github.com/mqdup/mqdup/internal/protocol"
	"github.com/mqdup/mqdup/internal/proxy"
	"github.com/mqdup/mqdup/internal/proxy/proxytest"
	"github.com/mqdup/mqdup/internal/testenv"
	"github.com/mqdup/mqdup/scenarios"
	"github.com/mqdup/mqdup/verify/snapshot"
)

func requireNoError(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func requireEqual[T any](t testing.TB, description string, actual, expected T) {
	t.Helper()
	if !reflect.DeepEqual(actual, expected) {
		t.Fatalf("%s: actual %+v, expected %+v", description, actual, expected)
	}
}

func newMessage(id string) scenarios.Envelope {
	return scenarios.Envelope{Name: id, ID: id, Destination: "orders", Body: []byte(`{"id":"` + id + `"}`)}
}

func newOrdersTopology() brokers.Topology {
	return brokers.Topology{
		Broker:   scenarios.Broker{Input: "orders"},
		Outputs:  []scenarios.Store{{Name: "out", Output: "receipts"}},
		Messages: []scenarios.Envelope{newMessage("m-1")},
	}
}

// sandbox is a namespace on a real broker, behind a real proxy.
type sandbox struct {
	brokers.Namespace
	*proxytest.Proxy
	t *testing.T
}

func openSandbox(t *testing.T, s brokers.Server, topology brokers.Topology) *sandbox {
	t.Helper()
	ns, err := s.Open(t.Context(), topology)
	requireNoError(t, err)
	t.Cleanup(ns.Close)
	requireNoError(t, ns.Reset(t.Context()))
	box := &sandbox{ns, proxytest.New(t, ns), t}
	t.Cleanup(func() {
		for _, e := range box.ListEvents(protocol.DecodeFailed) {
			t.Error(e.Err)
		}
	})
	return box
}

func (box *sandbox) openChannel(instance string) *amqp.Channel {
	box.t.Helper()
	conn, err := amqp.Dial("amqp://hard:coded@" + box.OpenInstance(instance)[0] + "/production")
	requireNoError(box.t, err)
	box.t.Cleanup(func() { _ = conn.CloseDeadline(time.Now().Add(time.Second)) })
	ch, err := conn.Channel()
	requireNoError(box.t, err)
	return ch
}

func (box *sandbox) startConsumer(ch *amqp.Channel, queue string) <-chan amqp.Delivery {
	box.t.Helper()
	deliveries, err := ch.Consume(queue, "", false, false, false, false, nil)
	requireNoError(box.t, err)
	return deliveries
}

func (box *sandbox) receiveMessage(deliveries <-chan amqp.Delivery) amqp.Delivery {
	box.t.Helper()
	select {
	case d, ok := <-deliveries:
		requireEqual(box.t, "the channel is open", ok, true)
		return d
	case <-time.After(admin.RequestTimeout):
		box.t.Fatal("timed out waiting for a delivery")
		return amqp.Delivery{}
	}
}

func (box *sandbox) publishMessages(messages ...scenarios.Envelope) {
	box.t.Helper()
	requireNoError(box.t, box.Publish(box.t.Context(), messages...))
}

func (box *sandbox) waitForBrokerEvent(instance string, kind protocol.BrokerEventKind) protocol.BrokerEvent {
	box.t.Helper()
	return box.WaitForEvent("a broker event", func(e protocol.Event) bool {
		return e.Kind == protocol.BrokerEventSeen && e.Instance == instance && e.BrokerEvent.Kind == kind
	}).BrokerEvent
}

func (box *sandbox) readOutputBodies() (bodies []string) {
	box.t.Helper()
	var snapshot snapshot.Snapshot
	requireNoError(box.t, box.Snapshot(box.t.Context(), &snapshot))
	for _, row := range snapshot.Tables[0].Rows {
		bodies = append(bodies, row[3])
	}
	return bodies
}

func (box *sandbox) countBacklog() int {
	box.t.Helper()
	count, err := box.CountWaiting(box.t.Context())
	requireNoError(box.t, err)
	return count
}

func (box *sandbox) readDeadLetters() []brokers.DeadLetter {
	box.t.Helper()
	deadLetters, err := box.ListDeadLetters(box.t.Context())
	requireNoError(box.t, err)
	return deadLetters
}

func matchRequest(kind protocol.CallKind) func(protocol.Event) bool {
	return func(e protocol.Event) bool { return e.Kind == protocol.Requested && e.Call.Kind == kind }
}

func declareQueue(t *testing.T, ch *amqp.Channel, queue string, args amqp.Table) {
	t.Helper()
	_, err := ch.QueueDeclare(queue, true, false, false, false, args)
	requireNoError(t, err)
}

func TestRealBroker(t *testing.T) {
	s, err := Driver().Connect(t.Context(), testenv.StartCluster(t, launch.Auto, Driver().Spec("", 1)))
	requireNoError(t, err)
	for name, test := range map[string]func(*testing.T, brokers.Server){
		"eviction":       testEviction,
		"outputs":        testOutputs,
		"transactions":   testTransactions,
		"dead letters":   testDeadLetters,
		"retry queue":    testRetryQueue,
		"exchanges":      testExchanges,
		"generated name": testGeneratedQueueName,
		"reset":          testReset,
		"producer retry": testProducerRetry,
	} {
		t.Run(name, func(t *testing.T) { test(t, s) })
	}
}

func testEviction(t *testing.T, s brokers.Server) {
	box := openSandbox(t, s, newOrdersTopology())
	deliveries := box.startConsumer(box.openChannel("A"), "orders")
	box.waitForBrokerEvent("A", protocol.Ready)
	second := newMessage("m-2")
	second.Headers = []scenarios.Header{{Name: "trace", Value: map[string]any{"hops": []any{int64(1), []byte{0xFF}}}}}
	box.publishMessages(newMessage("m-1"), second)
	requireNoError(t, box.receiveMessage(deliveries).Ack(false))
	unacked := box.receiveMessage(deliveries)
	box.waitForBrokerEvent("A", protocol.Settled)
	requireNoError(t, box.Evict(t.Context(), "A", false))
	returnedCopyID := box.waitForBrokerEvent("A", protocol.Returned).CopyID
	box.waitForBrokerEvent("A", protocol.NotReady)

	redelivered := box.receiveMessage(box.startConsumer(box.openChannel("B"), "orders"))
	requireEqual(t, "B's message", []any{redelivered.MessageId, redelivered.Redelivered, redelivered.Headers},
		[]any{"m-2", true, unacked.Headers})
	requireNoError(t, unacked.Ack(false))
	lateAck := box.WaitForEvent("the late ack", func(e protocol.Event) bool { return e.Kind == protocol.Dropped })
	requireEqual(t, "copy ids of the late ack", lateAck.Call.CopyIDs, []string{returnedCopyID})
	requireEqual(t, "backlog", box.countBacklog(), 0)
}

func testOutputs(t *testing.T, s brokers.Server) {
	box := openSandbox(t, s, newOrdersTopology())
	box.publishMessages(newMessage("m-1"))
	ch := box.openChannel("A")
	declareQueue(t, ch, "receipts", amqp.Table{"x-max-length": 100})
	requireNoError(t, ch.Confirm(false))
	publishConfirmed := func(exchange, key, body string) bool {
		confirm, err := ch.PublishWithDeferredConfirm(exchange, key, true, false, amqp.Publishing{Body: []byte(body)})
		requireNoError(t, err)
		return confirm.Wait()
	}
	large := strings.Repeat("x", 300<<10)
	box.PauseNext(matchRequest(protocol.Write)).Resolve(proxy.InjectError)
	confirmed := []bool{
		publishConfirmed("", "receipts", "nacked"), publishConfirmed("", "receipts", large),
		publishConfirmed("receipts", "a.b", "named"), publishConfirmed("events", "receipts", "keyed"),
	}
	requireEqual(t, "confirms", confirmed, []bool{false, true, true, true})
	for i, e := range box.ListEvents(protocol.Answered) {
		requireEqual(t, "store and outcome", []any{e.Store(), e.Answer.Failed}, []any{"out", i == 0})
	}
	for range 2 {
		requireEqual(t, "the output is complete", slices.Equal(box.readOutputBodies(), []string{large, "named", "keyed"}), true)
	}
	requireNoError(t, ch.ExchangeDeclare("events", "direct", false, false, false, false, nil))
}

func testTransactions(t *testing.T, s brokers.Server) {
	box := openSandbox(t, s, newOrdersTopology())
	box.publishMessages(newMessage("m-1"))
	handleMessage := func(instance string) error {
		ch := box.openChannel(instance)
		requireNoError(t, ch.Tx())
		d := box.receiveMessage(box.startConsumer(ch, "orders"))
		requireNoError(t, ch.Publish("", "receipts", false, false, amqp.Publishing{Body: []byte(instance)}))
		requireNoError(t, d.Ack(false))
		return ch.TxCommit()
	}
	box.PauseNext(matchRequest(protocol.Ack)).Resolve(proxy.InjectError)
	requireEqual(t, "the commit fails", admin.HasReplyCode(handleMessage("A"), amqp.PreconditionFailed), true)
	box.waitForBrokerEvent("A", protocol.Returned)
	requireNoError(t, handleMessage("B"))
	requireEqual(t, "settled", box.waitForBrokerEvent("B", protocol.Settled).Settlement, protocol.Acked)
	requireEqual(t, "output", box.readOutputBodies(), []string{"B"})
}

func testDeadLetters(t *testing.T, s brokers.Server) {
	for _, args := range []amqp.Table{nil, {"x-queue-type": "quorum"}, {"x-dead-letter-exchange": "declared-elsewhere"}} {
		topology := newOrdersTopology()
		topology.Broker.DeadLetter = "orders.dead"
		box := openSandbox(t, s, topology)
		ch := box.openChannel("A")
		declareQueue(t, ch, "orders", args)
		deliveries := box.startConsumer(ch, "orders")
		box.publishMessages(newMessage("m-1"))
		for range 25 { // more than a quorum queue's default delivery limit
			requireNoError(t, box.receiveMessage(deliveries).Reject(true))
		}
		requireNoError(t, box.receiveMessage(deliveries).Reject(false))
		requireEqual(t, "settled", box.waitForBrokerEvent("A", protocol.Settled).Settlement, protocol.Rejected)
		requireNoError(t, ch.Qos(1, 0, false)) // a round trip, so that the proxy has forwarded the reject
		expected := []brokers.DeadLetter{{Source: "orders.dead", ID: "m-1", Body: newMessage("m-1").Body}}
		for range 2 {
			requireEqual(t, "dead letters", box.readDeadLetters(), expected)
		}
		requireEqual(t, "backlog", box.countBacklog(), 0)
	}
}

func testRetryQueue(t *testing.T, s brokers.Server) {
	box := openSandbox(t, s, newOrdersTopology())
	ch := box.openChannel("A")
	declareQueue(t, ch, "orders", amqp.Table{"x-dead-letter-exchange": "", "x-dead-letter-routing-key": "retry"})
	declareQueue(t, ch, "retry", amqp.Table{
		"x-dead-letter-exchange": "", "x-dead-letter-routing-key": "orders", "x-message-ttl": 600_000,
	})
	box.publishMessages(newMessage("m-1"))
	requireNoError(t, box.receiveMessage(box.startConsumer(ch, "orders")).Nack(false, false))
	isCounted := func() (bool, error) { return box.countBacklog() == 1, nil }
	requireNoError(t, waitUntil(t.Context(), admin.RequestTimeout, "the retry to be counted in the backlog", isCounted))
	requireEqual(t, "dead letters", box.readDeadLetters(), nil)
}

func testExchanges(t *testing.T, s brokers.Server) {
	paid := newMessage("m-1")
	paid.Exchange, paid.Key = "shop", "order.paid"
	box := openSandbox(t, s, brokers.Topology{
		Broker: scenarios.Broker{
			Input: "orders", Exchanges: []scenarios.Exchange{{Name: "shop", Type: "topic"}},
			Bindings: []scenarios.Binding{{Exchange: "shop", Key: "order.*", Queue: "orders"}},
		},
		Messages: []scenarios.Envelope{paid},
	})
	ch := box.openChannel("A")
	exclusiveQueue, err := ch.QueueDeclare("", false, true, true, false, nil)
	requireNoError(t, err)
	requireNoError(t, ch.QueueBind(exclusiveQueue.Name, "#", "shop", false, nil))
	requireNoError(t, ch.ExchangeDeclare("shop", "topic", false, false, false, false, nil))
	declareQueue(t, ch, "orders", amqp.Table{"x-max-priority": 5})
	first, second := box.startConsumer(ch, "orders"), box.startConsumer(ch, exclusiveQueue.Name)
	box.waitForBrokerEvent("A", protocol.Ready)
	requireEqual(t, "copies", box.CountCopies(paid), 2)
	box.publishMessages(paid)
	keys := []string{box.receiveMessage(first).RoutingKey, box.receiveMessage(second).RoutingKey}
	requireEqual(t, "routing keys", keys, []string{paid.Key, paid.Key})
	requireNoError(t, box.Evict(t.Context(), "A", true))
	requireEqual(t, "handover is unsupported", box.UnsupportedReason(inject.Handover) != "", true)
	requireNoError(t, box.Reset(t.Context()))
}

func testGeneratedQueueName(t *testing.T, s brokers.Server) {
	event := newMessage("m-1")
	event.Exchange = "events"
	box := openSandbox(t, s, brokers.Topology{Broker: scenarios.Broker{Input: "orders"}, Messages: []scenarios.Envelope{event}})
	for instance, queue := range map[string]string{"A": "worker_3f9a12bc", "B": "worker_70c1e5d4"} {
		ch := box.openChannel(instance)
		declareQueue(t, ch, queue, nil)
		requireNoError(t, ch.QueueBind(queue, "", "events", false, nil))
		deliveries := box.startConsumer(ch, queue)
		box.waitForBrokerEvent(instance, protocol.Ready)
		requireEqual(t, "copies", box.CountCopies(event), 1)
		box.publishMessages(event)
		box.receiveMessage(deliveries)
		requireNoError(t, box.Evict(t.Context(), instance, true))
		requireEqual(t, "backlog", box.countBacklog(), 0)
	}
	requireEqual(t, "handover is unsupported", box.UnsupportedReason(inject.Handover) != "", true)
}

func testReset(t *testing.T, s brokers.Server) {
	box := openSandbox(t, s, newOrdersTopology())
	for i, instance := range []string{"A", "B"} {
		ch := box.openChannel(instance)
		_, err := ch.QueueDeclare("orders", i == 0, false, false, false, amqp.Table{"x-max-length": 5 + i})
		requireNoError(t, err)
		requireNoError(t, ch.ExchangeDeclare("events", []string{"fanout", "direct"}[i], true, false, false, false, nil))
		requireNoError(t, ch.Publish("", "receipts", false, false, amqp.Publishing{Body: []byte(instance)}))
		box.publishMessages(newMessage("m-1"))
		requireNoError(t, ch.Close())
		requireEqual(t, "backlog", box.countBacklog(), 1)
		requireEqual(t, "output", box.readOutputBodies(), []string{instance})
		requireEqual(t, "failover is supported", box.UnsupportedReason(inject.Failover) == "", i == 0)
		requireNoError(t, box.Reset(t.Context()))
	}
}

func testProducerRetry(t *testing.T, s brokers.Server) {
	box := openSandbox(t, s, newOrdersTopology())
	producer := box.NewProducer(box.OpenInstance("producer"))
	defer producer.Close()
	ctx, cancel := context.WithTimeout(t.Context(), admin.RequestTimeout)
	defer cancel()
	box.PauseNext(matchRequest(protocol.Write)).Resolve(proxy.DropReply)
	if err := producer.Send(ctx, newMessage("m-1")); err == nil || errors.Is(err, context.DeadlineExceeded) {
		t.Fatalf("Send with a dropped confirm returned %v, expected a connection error", err)
	}
	requireNoError(t, producer.Send(ctx, newMessage("m-1")))
	requireEqual(t, "backlog", box.countBacklog(), 2)
}
