package main

import (
	"context"

	"github.com/mqdup/mqdup/examples/consumers/shop"
	"github.com/mqdup/mqdup/examples/consumers/transport"
)

// newCoarseKeyConsumer returns a consumer that has a transactional inbox, but keys it by the customer.
//
// It fails with no fault injected: the customer's second order is treated as a duplicate of the first.
func newCoarseKeyConsumer() transport.Consumer {
	db := shop.NewPostgresPool()
	return shop.NewConsumer(func(ctx context.Context, e shop.Event) error {
		e.ID = e.Account
		return shop.RunInTransaction(ctx, db, e, shop.ClaimMessage, shop.AddOrder, shop.CreditAccount)
	})
}
