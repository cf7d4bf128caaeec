package main

import (
	"context"
	"time"

	"github.com/mqdup/mqdup/examples/consumers/shop"
	"github.com/mqdup/mqdup/examples/consumers/transport"
)

// newRedisLockConsumer returns a consumer that selects the order and inserts it under a Redis lock, with no unique
// constraint.
//
// It fails when the lock expires or is evicted while its holder is stalled: a second instance acquires it, and both
// insert.
func newRedisLockConsumer() transport.Consumer {
	db, cache := shop.NewPostgresPool(), shop.NewRedisClient()
	return shop.NewConsumer(func(ctx context.Context, e shop.Event) error {
		return shop.RunWithLock(ctx, cache, e, 30*time.Second, func() error {
			return shop.RunInTransaction(ctx, db, e, shop.CheckOrderAbsent, shop.AddOrder, shop.CreditAccount)
		})
	})
}
