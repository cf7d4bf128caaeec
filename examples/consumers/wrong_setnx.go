package main

import (
	"context"

	"github.com/mqdup/mqdup/examples/consumers/shop"
	"github.com/mqdup/mqdup/examples/consumers/transport"
)

// newSetNXConsumer returns a consumer that claims the message id with SETNX, then does the work.
//
// It fails between the SETNX and the commit: after a crash or an error there, the marker makes it skip the redelivery,
// and the work is never done.
func newSetNXConsumer() transport.Consumer {
	db, cache := shop.NewPostgresPool(), shop.NewRedisClient()
	return shop.NewConsumer(func(ctx context.Context, e shop.Event) error {
		isNew, err := cache.SetNX(ctx, e.MarkerKey(), 1, shop.MarkerTTL).Result()
		if err != nil {
			return err
		}
		if !isNew {
			return transport.ErrDuplicate
		}
		return shop.RunInTransaction(ctx, db, e, shop.AddOrder, shop.CreditAccount)
	})
}
