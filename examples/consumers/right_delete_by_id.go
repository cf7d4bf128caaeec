package main

import (
	"context"

	"github.com/mqdup/mqdup/examples/consumers/shop"
	"github.com/mqdup/mqdup/examples/consumers/transport"
)

// newDeleteByIDConsumer returns a consumer that cancels an order's reservation by deleting its row.
//
// It is idempotent because ids are never reused, so a second delete matches no row.
func newDeleteByIDConsumer() transport.Consumer {
	db := shop.NewPostgresPool()
	return shop.NewConsumer(func(ctx context.Context, e shop.Event) error {
		return shop.CheckRowsAffected(db.Exec(ctx, `DELETE FROM reservations WHERE order_id = $1`, e.OrderID))
	})
}
