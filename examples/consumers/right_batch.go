package main

import (
	"context"
	"time"

	"github.com/mqdup/mqdup/examples/consumers/shop"
	"github.com/mqdup/mqdup/examples/consumers/transport"
)

// newBatchConsumer returns a consumer that inserts up to ten orders at a time, waiting at most 100 ms for a batch to
// fill, and then acks them all.
//
// It is idempotent because nothing is acked before the insert, and the insert skips existing orders, so it does not
// matter how redelivered messages are divided into batches.
func newBatchConsumer() transport.Consumer {
	db := shop.NewPostgresPool()
	flush := func(ctx context.Context, messages []transport.Message) error {
		var bodies []string
		for _, m := range messages {
			bodies = append(bodies, string(m.Body))
		}
		tag, err := db.Exec(ctx, `INSERT INTO unique_orders (order_id, account, cents)
			SELECT body->>'order_id', body->>'account', (body->>'cents')::bigint FROM unnest($1::json[]) AS body
			ON CONFLICT (order_id) DO NOTHING`, bodies)
		if err != nil {
			return err
		}
		return transport.DuplicatesError(len(messages) - int(tag.RowsAffected()))
	}
	return transport.Consumer{Handle: flush, BatchSize: 10, Linger: 100 * time.Millisecond}
}
