package main

import (
	"context"

	"github.com/mqdup/mqdup/examples/consumers/shop"
	"github.com/mqdup/mqdup/examples/consumers/transport"
)

// newKafkaTransactionConsumer returns a consumer that produces a receipt and commits the order's offset in one Kafka
// transaction.
//
// A read_committed consumer sees the receipt only if the offset was committed with it. That gives one receipt for each
// record read: the upstream producer must be idempotent, and replaying the topic produces the receipts again.
func newKafkaTransactionConsumer() transport.Consumer {
	consumer := shop.NewConsumer(func(ctx context.Context, e shop.Event) error {
		return transport.Produce(ctx, e.Receipt())
	})
	consumer.Transactional = true
	return consumer
}
