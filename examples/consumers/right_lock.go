package main

import (
	"context"
	"time"

	"github.com/mqdup/mqdup/examples/consumers/shop"
	"github.com/mqdup/mqdup/examples/consumers/transport"
)

// newLockAndConstraintConsumer returns a consumer that acquires a Redis lock, then inserts under a unique index in a
// transaction.
//
// It is idempotent because the lock only reduces contention: an instance waits for a held lock and never skips the
// message, and the index rejects the duplicate if the lease expires early.
func newLockAndConstraintConsumer() transport.Consumer {
	db, cache := shop.NewPostgresPool(), shop.NewRedisClient()
	return shop.NewConsumer(func(ctx context.Context, e shop.Event) error {
		return shop.RunWithLock(ctx, cache, e, 300*time.Millisecond, func() error {
			return shop.RunInTransaction(ctx, db, e, shop.AddUniqueOrder, shop.CreditAccount)
		})
	})
}
