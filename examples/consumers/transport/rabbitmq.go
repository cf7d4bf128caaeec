package transport

import (
	"context"
	"errors"
	"os"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
)

func (c Consumer) consumeRabbit(stop context.Context) error {
	conn, channel, err := dialRabbit()
	if err != nil {
		return err
	}
	defer closeConnection(conn)

	if c.TransientQueue {
		if _, err := channel.QueueDeclare(inputName, false, false, false, false, nil); err != nil {
			return err
		}
	}
	// With a prefetch of one batch, no later message is processed before a requeued one.
	if err := channel.Qos(c.BatchSize, 0, false); err != nil {
		return err
	}
	deliveries, err := channel.Consume(inputName, "", c.AckFirst, false, false, false, nil)
	if err != nil {
		return err
	}
	for stop.Err() == nil {
		batch, last, err := c.receiveBatch(stop, deliveries)
		if err != nil || len(batch) == 0 {
			return err
		}
		if err := c.settleBatch(stop, last, c.Handle(context.WithoutCancel(stop), batch)); err != nil {
			return err
		}
	}
	return nil
}

// receiveBatch waits for the next batch and returns it with its last delivery. It is empty only once stop is done.
func (c Consumer) receiveBatch(stop context.Context, deliveries <-chan amqp.Delivery) (batch []Message, last amqp.Delivery, err error) {
	var deadline <-chan time.Time
	for len(batch) < c.BatchSize {
		select {
		case d, open := <-deliveries:
			if !open {
				return nil, last, amqp.ErrClosed
			}
			batch, last = append(batch, Message{ID: d.MessageId, Body: d.Body, Redelivered: d.Redelivered, Topic: inputName}), d
			if deadline == nil {
				deadline = time.After(c.Linger)
			}
		case <-deadline:
			return batch, last, nil
		case <-stop.Done():
			return batch, last, nil
		}
	}
	return batch, last, nil
}

// settleBatch acks or nacks the batch that ends with last, depending on handlerErr.
func (c Consumer) settleBatch(stop context.Context, last amqp.Delivery, handlerErr error) error {
	multiple := c.BatchSize > 1
	switch {
	case c.AckFirst, errors.Is(handlerErr, ErrSkipAck):
		return nil
	case handlerErr == nil:
		return last.Ack(multiple)
	case errors.Is(handlerErr, ErrReject):
		return last.Nack(multiple, false)
	}
	sleepContext(stop, retryBackoff)
	return last.Nack(multiple, true)
}

func dialRabbit() (*amqp.Connection, *amqp.Channel, error) {
	conn, err := amqp.Dial(os.Getenv("AMQP_URL"))
	if err != nil {
		return nil, nil, err
	}
	channel, err := conn.Channel()
	if err != nil {
		closeConnection(conn)
		return nil, nil, err
	}
	return conn, channel, nil
}

// closeConnection closes conn gracefully, so that the last ack is not dropped. It waits at most 1 s for the broker.
func closeConnection(conn *amqp.Connection) {
	_ = conn.CloseDeadline(time.Now().Add(time.Second)) // the broker requeues unacked messages
}
