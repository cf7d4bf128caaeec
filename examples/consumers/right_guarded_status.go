package main

import (
	"context"

	"github.com/mqdup/mqdup/examples/consumers/shop"
	"github.com/mqdup/mqdup/examples/consumers/transport"
)

// newGuardedStatusConsumer returns a consumer that changes a shipment's status only from the status that the message
// expects.
//
// It is idempotent because the status transitions have no cycle, so a duplicate or an old message matches no row. The
// first deliveries of each order's messages must arrive in the order in which they were sent.
func newGuardedStatusConsumer() transport.Consumer {
	db := shop.NewPostgresPool()
	return shop.NewConsumer(func(ctx context.Context, e shop.Event) error {
		return shop.CheckRowsAffected(db.Exec(ctx, `UPDATE shipments SET status = $3, updated_at = now()
			WHERE order_id = $1 AND status = $2`, e.OrderID, e.From, e.To))
	})
}
