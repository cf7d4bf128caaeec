package main

import (
	"context"

	"github.com/mqdup/mqdup/examples/consumers/shop"
	"github.com/mqdup/mqdup/examples/consumers/transport"
)

// newOffsetInboxConsumer returns a consumer that keys its inbox by Kafka's topic, partition and offset.
//
// An offset identifies a position in the log, not a message. A producer's resend gets a new offset and is applied
// again; after a truncation, a new message reuses an offset and is skipped.
func newOffsetInboxConsumer() transport.Consumer {
	db := shop.NewPostgresPool()
	return shop.NewConsumer(func(ctx context.Context, e shop.Event) error {
		return shop.RunInTransaction(ctx, db, e, claimOffset, shop.AddOrder, shop.CreditAccount)
	})
}

func claimOffset(ctx context.Context, db shop.DB, e shop.Event) error {
	return shop.CheckRowsAffected(db.Exec(ctx, `INSERT INTO offset_inbox (topic, kafka_partition, kafka_offset) VALUES ($1, $2, $3)
		ON CONFLICT DO NOTHING`, e.Topic, e.Partition, e.Offset))
}
