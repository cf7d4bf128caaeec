package main

import (
	"context"
	"log"
	"os"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
)

// rabbitMQClient handles one message at a time, and publishes without confirms.
type rabbitMQClient struct {
	*consumer
	url       string
	channel   *amqp.Channel
	storedTag uint64
}

func (r *rabbitMQClient) consume() {
	for {
		if err := r.subscribe(); err != nil {
			log.Printf("subscribing: %v", err)
		}
		r.runRoutine("disconnected", message{})
		time.Sleep(20 * time.Millisecond)
	}
}

func (r *rabbitMQClient) subscribe() error {
	conn, err := amqp.Dial(r.url)
	if err != nil {
		return err
	}
	defer conn.Close()
	if r.channel, err = conn.Channel(); err != nil {
		return err
	}
	// QUEUE is "transient", or the type of a durable queue to declare.
	switch queueType := os.Getenv("QUEUE"); queueType {
	case "":
	case "transient":
		_, err = r.channel.QueueDeclare(inputName, false, false, false, false, nil)
	default:
		_, err = r.channel.QueueDeclare(inputName, true, false, false, false, amqp.Table{amqp.QueueTypeArg: queueType})
	}
	if err == nil {
		err = r.channel.Qos(10, 0, false)
	}
	if err != nil {
		return err
	}
	deliveries, err := r.channel.Consume(inputName, "", false, false, false, false, nil)
	if err != nil {
		return err
	}
	for delivery := range deliveries {
		r.handle(message{id: delivery.MessageId, body: delivery.Body, offset: int64(delivery.DeliveryTag)})
	}
	return nil
}

func (r *rabbitMQClient) storeOffset(m message, _ bool) { r.storedTag = uint64(m.offset) }

func (r *rabbitMQClient) commit() error { return r.channel.Ack(r.storedTag, false) }

func (r *rabbitMQClient) nack(m message, requeue bool) {
	if err := r.channel.Nack(uint64(m.offset), false, requeue); err != nil {
		log.Printf("nack: %v", err) // the channel is closed, which also requeues the message
	}
}

func (r *rabbitMQClient) publish(destination, id string, body []byte) error {
	return r.channel.PublishWithContext(context.Background(), "", destination, false, false, amqp.Publishing{MessageId: id, Body: body})
}

func (r *rabbitMQClient) disconnect() { _ = r.channel.Close() }
