package main

import (
	"context"

	"github.com/mqdup/mqdup/examples/consumers/shop"
	"github.com/mqdup/mqdup/examples/consumers/transport"
)

// newUnguardedStatusConsumer returns a consumer that sets a shipment's status to the one in the message, regardless of
// the current status.
//
// It fails when an old message is redelivered: a shipped order reverts to paid.
func newUnguardedStatusConsumer() transport.Consumer {
	db := shop.NewPostgresPool()
	return shop.NewConsumer(func(ctx context.Context, e shop.Event) error {
		_, err := db.Exec(ctx, `UPDATE shipments SET status = $2, updated_at = now() WHERE order_id = $1`, e.OrderID, e.To)
		return err
	})
}
