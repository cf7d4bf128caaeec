package main

import (
	"context"

	"github.com/mqdup/mqdup/examples/consumers/shop"
	"github.com/mqdup/mqdup/examples/consumers/transport"
)

// newRetryForeverConsumer returns a consumer that has an inbox, but treats its unique violation like any other error.
//
// It fails on any second delivery, which is retried without limit and blocks every later message.
func newRetryForeverConsumer() transport.Consumer {
	db := shop.NewPostgresPool()
	return shop.NewConsumer(func(ctx context.Context, e shop.Event) error {
		return shop.RunInTransaction(ctx, db, e, shop.ClaimMessageOrFail, shop.AddOrder, shop.CreditAccount)
	})
}
