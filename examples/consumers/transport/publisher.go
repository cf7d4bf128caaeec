package transport

import (
	"context"
	"errors"

	amqp "github.com/rabbitmq/amqp091-go"
	"github.com/twmb/franz-go/pkg/kgo"
)

// Publisher sends messages over its own connection, which it opens on first use and after a failure. It is not safe for
// concurrent use.
type Publisher struct {
	// Unconfirmed makes Publish return as soon as the message is written to the RabbitMQ socket.
	Unconfirmed bool

	kafka   *kgo.Client
	conn    *amqp.Connection
	channel *amqp.Channel
}

// Publish sends m to the queue or topic m.Topic, and waits for the broker's confirmation.
func (p *Publisher) Publish(ctx context.Context, m Message) error {
	if usesKafka() {
		return p.publishToKafka(ctx, m)
	}
	return p.publishToRabbit(ctx, m)
}

func (p *Publisher) publishToKafka(ctx context.Context, m Message) (err error) {
	if p.kafka == nil {
		if p.kafka, err = kgo.NewClient(clientOptions()...); err != nil {
			return err
		}
	}
	return p.kafka.ProduceSync(ctx, toRecord(m)).FirstErr()
}

func (p *Publisher) publishToRabbit(ctx context.Context, m Message) error {
	if p.channel == nil || p.channel.IsClosed() {
		if err := p.redial(); err != nil {
			return err
		}
	}
	confirm, err := p.channel.PublishWithDeferredConfirmWithContext(ctx, "", m.Topic, false, false, amqp.Publishing{
		MessageId: m.ID, Body: m.Body, ContentType: "application/json", DeliveryMode: amqp.Persistent,
	})
	if err != nil || p.Unconfirmed {
		return err
	}
	confirmed, err := confirm.WaitContext(ctx)
	if err == nil && !confirmed {
		return errors.New("the broker did not confirm the message")
	}
	return err
}

func (p *Publisher) redial() (err error) {
	if p.conn != nil {
		closeConnection(p.conn)
	}
	if p.conn, p.channel, err = dialRabbit(); err != nil || p.Unconfirmed {
		return err
	}
	if err = p.channel.Confirm(false); err != nil {
		p.channel = nil
	}
	return err
}
