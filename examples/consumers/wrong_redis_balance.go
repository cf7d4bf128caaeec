package main

import (
	"context"

	"github.com/mqdup/mqdup/examples/consumers/shop"
	"github.com/mqdup/mqdup/examples/consumers/transport"
)

// newRedisBalanceConsumer returns a consumer that looks up the message id, places the order, then records the id, all
// in Redis.
//
// It fails between EXEC and SET: an instance that crashes or stalls there leaves the balance increased and no marker.
func newRedisBalanceConsumer() transport.Consumer {
	cache := shop.NewRedisClient()
	return shop.NewConsumer(func(ctx context.Context, e shop.Event) error {
		if err := shop.CheckMarkerAbsent(ctx, cache, e); err != nil {
			return err
		}
		pipeline := cache.TxPipeline()
		pipeline.RPush(ctx, "orders:"+e.Account, e.OrderID)
		pipeline.HIncrBy(ctx, "balances", e.Account, e.Cents)
		if _, err := pipeline.Exec(ctx); err != nil {
			return err
		}
		return cache.Set(ctx, e.MarkerKey(), 1, shop.MarkerTTL).Err()
	})
}
