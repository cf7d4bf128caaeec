package rabbitmq

import (
	"context"
	"fmt"
	"slices"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/mqdup/mqdup/internal/brokers"
	"github.com/mqdup/mqdup/internal/brokers/rabbitmq/admin"
	"github.com/mqdup/mqdup/internal/brokers/rabbitmq/topology"
	"github.com/mqdup/mqdup/scenarios"
)

// maxUnconfirmed limits the number of published messages that await a confirm.
const maxUnconfirmed = 1000

func (n *namespace) Publish(ctx context.Context, messages ...scenarios.Envelope) error {
	for batch := range slices.Chunk(messages, maxUnconfirmed) {
		if err := n.prepareRoutes(batch...); err != nil {
			return err
		}
		if err := n.session.SendRequest(ctx, func(ch *amqp.Channel) error { return n.publishBatch(ch, batch...) }); err != nil {
			return fmt.Errorf("publishing to RabbitMQ: %w", err)
		}
	}
	return nil
}

func (n *namespace) prepareRoutes(messages ...scenarios.Envelope) error {
	n.vhost.Lock()
	defer n.vhost.Unlock()
	for _, e := range messages {
		if err := n.vhost.PrepareInput(n.vhost.GetDestination(e)); err != nil {
			return err
		}
	}
	return nil
}

// publishBatch publishes messages and waits for their confirms, or for ch to close.
func (n *namespace) publishBatch(ch *amqp.Channel, messages ...scenarios.Envelope) (err error) {
	confirms := make([]*amqp.DeferredConfirmation, len(messages))
	for i, e := range messages {
		to := n.vhost.GetDestination(e)
		confirms[i], err = ch.PublishWithDeferredConfirm(to.Exchange, to.Key, false, false, amqp.Publishing{
			DeliveryMode: amqp.Persistent, MessageId: e.ID, ContentType: e.ContentType, Headers: topology.ConvertHeaders(e.Headers),
			Type: e.Properties["type"], CorrelationId: e.Properties["correlation_id"], ReplyTo: e.Properties["reply_to"],
			AppId: e.Properties["app_id"], ContentEncoding: e.Properties["content_encoding"], Body: e.Body,
		})
		if err != nil {
			return fmt.Errorf("message %s: %w", e.Name, err)
		}
	}
	for i, confirm := range confirms {
		if !confirm.Wait() {
			return fmt.Errorf("message %s was not confirmed", messages[i].Name) //nolint:gosec // one confirm for each message
		}
	}
	return nil
}

func (n *namespace) CountCopies(e scenarios.Envelope) int { return len(n.routeInput(e)) }

func (n *namespace) routeInput(e scenarios.Envelope) (queues []string) {
	return n.vhost.WithLock(func() []string { return n.vhost.RouteInput(n.vhost.GetDestination(e)) })
}

// producer implements brokers.Producer. It connects for each attempt, because dropping a confirm closes the connection.
type producer struct {
	namespace *namespace
	addr      string
}

func (n *namespace) NewProducer(endpoints []string) brokers.Producer {
	return producer{n, endpoints[0]}
}

func (p producer) Send(ctx context.Context, e scenarios.Envelope) error {
	if err := p.namespace.prepareRoutes(e); err != nil {
		return err
	}
	conn, err := admin.Dial(ctx, p.addr, p.namespace.vhost.Name)
	if err != nil {
		return err
	}
	defer conn.Close()
	ch, err := conn.OpenConfirmChannel(ctx)
	if err != nil {
		return err
	}
	return conn.RunCancellable(ctx, func() error { return p.namespace.publishBatch(ch, e) })
}

func (producer) Close() {}
