package main

import (
	"context"
	"errors"
	"log"

	"github.com/mqdup/mqdup/examples/consumers/shop"
	"github.com/mqdup/mqdup/examples/consumers/transport"
)

// newRedisFastPathConsumer returns a consumer that checks Redis first, to reduce database load, and sets the marker
// after the commit.
//
// It is idempotent because a unique index rejects duplicates and Redis is only a cache. A marker is never set before
// the commit, and a missing marker or a Redis outage costs one insert that has no effect.
func newRedisFastPathConsumer() transport.Consumer {
	db, cache := shop.NewPostgresPool(), shop.NewRedisClient()
	return shop.NewConsumer(func(ctx context.Context, e shop.Event) error {
		if err := shop.CheckMarkerAbsent(ctx, cache, e); errors.Is(err, transport.ErrDuplicate) {
			return err
		}
		workErr := shop.RunInTransaction(ctx, db, e, shop.AddUniqueOrder, shop.CreditAccount)
		if workErr == nil || errors.Is(workErr, transport.ErrDuplicate) {
			if err := cache.Set(ctx, e.MarkerKey(), 1, shop.MarkerTTL).Err(); err != nil {
				log.Printf("no marker for %s: %v", e.ID, err)
			}
		}
		return workErr
	})
}
