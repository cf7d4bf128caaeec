package main

import (
	"context"

	"github.com/mqdup/mqdup/examples/consumers/shop"
	"github.com/mqdup/mqdup/examples/consumers/transport"
)

// newNaiveConsumer returns a consumer that inserts the order, adds to the balance and acks.
//
// It fails on any second delivery: the order is placed again.
func newNaiveConsumer() transport.Consumer {
	db := shop.NewPostgresPool()
	return shop.NewConsumer(func(ctx context.Context, e shop.Event) error {
		return shop.RunInTransaction(ctx, db, e, shop.AddOrder, shop.CreditAccount)
	})
}
