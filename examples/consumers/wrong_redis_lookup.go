package main

import (
	"context"

	"github.com/mqdup/mqdup/examples/consumers/shop"
	"github.com/mqdup/mqdup/examples/consumers/transport"
)

// newRedisLookupConsumer returns a consumer that looks up the message id in Redis, does the work, then records the id.
//
// It tolerates a lost ack, so it passes most tests. It fails between the commit and the SET: an instance that crashes
// or stalls there leaves the work done and no marker.
func newRedisLookupConsumer() transport.Consumer {
	db, cache := shop.NewPostgresPool(), shop.NewRedisClient()
	return shop.NewConsumer(func(ctx context.Context, e shop.Event) error {
		if err := shop.CheckMarkerAbsent(ctx, cache, e); err != nil {
			return err
		}
		if err := shop.RunInTransaction(ctx, db, e, shop.AddOrder, shop.CreditAccount); err != nil {
			return err
		}
		return cache.Set(ctx, e.MarkerKey(), 1, shop.MarkerTTL).Err()
	})
}
