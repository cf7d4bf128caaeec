package main

import (
	"context"

	"github.com/mqdup/mqdup/examples/consumers/shop"
	"github.com/mqdup/mqdup/examples/consumers/transport"
)

// newUnconfirmedPublishConsumer returns a consumer that publishes a receipt without waiting for RabbitMQ's confirm,
// then acks.
//
// It fails when the publishing connection is lost: the write to the socket succeeds, the ack is sent on the other
// connection, and the receipt never arrives.
func newUnconfirmedPublishConsumer() transport.Consumer {
	publisher := transport.Publisher{Unconfirmed: true}
	return shop.NewConsumer(func(ctx context.Context, e shop.Event) error {
		return publisher.Publish(ctx, e.Receipt())
	})
}
