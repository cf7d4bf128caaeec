package main

import (
	"context"

	"github.com/mqdup/mqdup/examples/consumers/shop"
	"github.com/mqdup/mqdup/examples/consumers/transport"
)

// newUniqueKeyConsumer returns a consumer that inserts the order under a unique index on its id, and credits the
// account only if a row was inserted.
//
// It is idempotent because the order is its own dedupe record, even when it is sent again with a new message id.
func newUniqueKeyConsumer() transport.Consumer {
	db := shop.NewPostgresPool()
	return shop.NewConsumer(func(ctx context.Context, e shop.Event) error {
		return shop.RunInTransaction(ctx, db, e, shop.AddUniqueOrder, shop.CreditAccount)
	})
}
