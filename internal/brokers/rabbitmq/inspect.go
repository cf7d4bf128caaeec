package rabbitmq

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/mqdup/mqdup/internal/brokers"
	"github.com/mqdup/mqdup/internal/brokers/rabbitmq/admin"
	"github.com/mqdup/mqdup/verify/snapshot"
)

// How long to wait for a message that a decoder has seen to appear in its queue. It never appears if the broker
// drops it or has already delivered it, so these timeouts are not errors.
const (
	transitTimeout = 250 * time.Millisecond // before counting the backlog
	arrivalTimeout = 2 * time.Second        // before reading a queue
)

// countMessages returns the number of ready messages in queue, which is 0 if the queue is missing and mayBeMissing is true.
func (n *namespace) countMessages(ctx context.Context, queue string) (int, error) {
	var state amqp.Queue
	err := n.session.SendRequest(ctx, func(ch *amqp.Channel) (err error) {
		state, err = ch.QueueDeclarePassive(queue, false, false, false, false, nil)
		return err
	})
	if n.mayBeMissing(queue) && admin.HasReplyCode(err, amqp.NotFound) {
		return 0, nil
	}
	if err != nil {
		return 0, fmt.Errorf("counting the messages in queue %q: %w", queue, err)
	}
	return state.Messages, nil
}

// mayBeMissing reports whether the broker may have deleted queue automatically, or its declaration may be in transit.
func (n *namespace) mayBeMissing(queue string) bool {
	n.vhost.Lock()
	defer n.vhost.Unlock()
	q := n.vhost.Queues[queue]
	return q == nil || !q.Exists || !q.Used || !q.Durable || q.IsPerInstance() || q.Args["x-expires"] != nil
}

func (n *namespace) CountWaiting(ctx context.Context) (total int, err error) {
	err = waitUntil(ctx, admin.RequestTimeout, "a message to reach its queue", func() (bool, error) {
		for _, queue := range n.vhost.WithLock(n.vhost.ListBacklogQueues) {
			count, err := n.countMessages(ctx, queue)
			if err != nil {
				return false, err
			}
			total += count
		}
		n.vhost.Lock()
		defer n.vhost.Unlock()
		return total > 0 || time.Since(n.vhost.LastRoutedAt) > transitTimeout, nil
	})
	return total, err
}

func (n *namespace) ListDeadLetters(ctx context.Context) (deadLetters []brokers.DeadLetter, err error) {
	for _, queue := range n.vhost.WithLock(n.vhost.ListDeadLetterQueues) {
		err := n.browseQueue(ctx, queue, func(d amqp.Delivery) error {
			deadLetters = append(deadLetters, brokers.DeadLetter{Source: queue, ID: d.MessageId, Body: d.Body})
			return nil
		})
		if err != nil {
			return nil, err
		}
	}
	return deadLetters, nil
}

func (n *namespace) Snapshot(ctx context.Context, sink snapshot.Sink) error {
	for _, store := range n.vhost.Outputs {
		sink.Table(snapshot.Table{Store: store.Name, Name: "messages", Layout: snapshot.Published, Columns: snapshot.PublishedColumns()})
		n.vhost.Lock()
		q := n.vhost.Queues[store.Output]
		isUsedByConsumer, exists := q != nil && (q.Consumed || q.Exclusive), q != nil && q.Exists
		n.vhost.Unlock()
		if isUsedByConsumer {
			return fmt.Errorf("store %s: the consumer reads queue %q or declares it exclusive, "+
				"so mqdup cannot read every message published to it; remove the store", store.Name, store.Output)
		}
		if !exists {
			continue
		}
		err := n.browseQueue(ctx, store.Output, func(d amqp.Delivery) error {
			headers, err := encodePublishedHeaders(d.Headers)
			sink.Row(snapshot.Row{d.MessageId, d.RoutingKey, headers, string(d.Body)})
			return err
		})
		if err != nil {
			return fmt.Errorf("store %s: %w", store.Name, err)
		}
	}
	return nil
}

// encodePublishedHeaders returns headers as JSON, without the delivery counts and dead-letter history that the broker adds.
func encodePublishedHeaders(headers amqp.Table) (string, error) {
	published := map[string]any{}
	for name, value := range headers {
		isCounter := name == "x-delivery-count" || name == "x-acquired-count" || name == "x-death"
		if !isCounter && !strings.HasPrefix(name, "x-first-death-") && !strings.HasPrefix(name, "x-last-death-") {
			published[name] = value
		}
	}
	encoded, err := json.Marshal(published)
	return string(encoded), err
}

// browseQueue calls visit for each message in queue, without removing it.
func (n *namespace) browseQueue(ctx context.Context, queue string, visit func(amqp.Delivery) error) error {
	n.browseMu.Lock()
	defer n.browseMu.Unlock()
	count, err := n.waitForExpectedMessages(ctx, queue)
	if err != nil || count == 0 {
		return err
	}
	n.vhost.Lock()
	q := n.vhost.Queues[queue]
	// basic.consume is many times faster than basic.get, but a quorum queue limits a consumer's unacknowledged messages,
	// and a consumer would wait for a counted message that has since expired.
	canConsume := len(n.broker.cluster.Nodes) == 1 && q.Args["x-queue-type"] != "quorum" && !q.HasTTL()
	n.vhost.Unlock()
	readCount := 0
	err = n.session.UseChannel(ctx, func(ch *amqp.Channel) (err error) {
		defer func() { err = errors.Join(err, ch.Close()) }() // closing the channel requeues the messages
		readNext := func() (amqp.Delivery, bool, error) { return ch.Get(queue, false) }
		if canConsume {
			deliveries, err := ch.Consume(queue, "", false, false, false, false, nil)
			if err != nil {
				return err
			}
			readNext = func() (amqp.Delivery, bool, error) { return receiveDelivery(deliveries) }
		}
		for ; readCount < count; readCount++ {
			d, ok, err := readNext()
			if err != nil || !ok {
				return err
			}
			if err := visit(d); err != nil {
				return err
			}
		}
		return nil
	})
	if err != nil {
		return fmt.Errorf("reading queue %q: %w", queue, err)
	}
	// The broker requeues the messages asynchronously, so the next reader must wait for them.
	n.vhost.Lock()
	defer n.vhost.Unlock()
	q.ExpectedCount = max(q.ExpectedCount, readCount)
	return nil
}

// receiveDelivery waits for a message that is known to be in the queue.
func receiveDelivery(deliveries <-chan amqp.Delivery) (d amqp.Delivery, ok bool, err error) {
	select {
	case d, ok = <-deliveries:
		if !ok {
			return d, false, amqp.ErrClosed
		}
		return d, true, nil
	case <-time.After(admin.RequestTimeout):
		return d, false, fmt.Errorf("%w after %v waiting for the delivery of a counted message", errTimeout, admin.RequestTimeout)
	}
}

// waitForExpectedMessages returns the number of messages in queue once those in transit have arrived, or after arrivalTimeout.
func (n *namespace) waitForExpectedMessages(ctx context.Context, queue string) (count int, err error) {
	expected := 0
	err = waitUntil(ctx, arrivalTimeout, "messages to reach queue "+queue, func() (_ bool, err error) {
		count, err = n.countMessages(ctx, queue)
		expected = n.vhost.WithLock(func() int { return n.vhost.Queues[queue].ExpectedCount })
		return count >= expected, err
	})
	if errors.Is(err, errTimeout) {
		n.vhost.Lock()
		defer n.vhost.Unlock()
		n.vhost.Queues[queue].ExpectedCount -= expected - count
		return count, nil
	}
	return count, err
}
