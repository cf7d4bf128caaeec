package main

import (
	"context"

	"github.com/mqdup/mqdup/examples/consumers/shop"
	"github.com/mqdup/mqdup/examples/consumers/transport"
)

// newMemoryBufferConsumer returns a consumer that puts each message in a buffer and acks it. A timer flushes the
// buffer.
//
// It fails on a crash: the buffered messages are already acked, and are stored nowhere else.
func newMemoryBufferConsumer() transport.Consumer {
	db, buffer := shop.NewPostgresPool(), make(chan shop.Event, 1000)
	consumer := shop.NewConsumer(func(_ context.Context, e shop.Event) error {
		buffer <- e
		return nil
	})
	consumer.Poll = func(ctx context.Context) error {
		for len(buffer) > 0 {
			if err := shop.RunInTransaction(ctx, db, <-buffer, shop.ClaimMessage, shop.AddOrder, shop.CreditAccount); err != nil {
				return err
			}
		}
		return nil
	}
	return consumer
}
