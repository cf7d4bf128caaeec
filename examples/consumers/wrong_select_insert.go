package main

import (
	"context"

	"github.com/mqdup/mqdup/examples/consumers/shop"
	"github.com/mqdup/mqdup/examples/consumers/transport"
)

// newSelectInsertConsumer returns a consumer that selects the order by its id and inserts it if it does not exist.
// There is no unique index.
//
// It fails when two instances process the message concurrently: a transaction cannot lock a row that does not exist, so
// both find nothing and both insert.
func newSelectInsertConsumer() transport.Consumer {
	db := shop.NewPostgresPool()
	return shop.NewConsumer(func(ctx context.Context, e shop.Event) error {
		return shop.RunInTransaction(ctx, db, e, shop.CheckOrderAbsent, shop.AddOrder, shop.CreditAccount)
	})
}
