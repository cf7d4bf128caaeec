package main

import (
	"context"

	"github.com/mqdup/mqdup/examples/consumers/shop"
	"github.com/mqdup/mqdup/examples/consumers/transport"
)

// newNaiveMongoDBConsumer returns a consumer that inserts the order, adds to the balance and acks.
//
// It fails on any second delivery: the order is placed again.
func newNaiveMongoDBConsumer() transport.Consumer {
	db := shop.NewMongoDBDatabase()
	return shop.NewConsumer(func(ctx context.Context, e shop.Event) error {
		return shop.PlaceOrderInMongoDB(ctx, db, e)
	})
}
