package main

import (
	"context"

	"github.com/mqdup/mqdup/examples/consumers/shop"
	"github.com/mqdup/mqdup/examples/consumers/transport"
)

// newVersionCheckConsumer returns a consumer that sets the balance only if the message's version is newer than the
// row's.
//
// It is idempotent because the highest version wins, regardless of duplicates and of delivery order.
func newVersionCheckConsumer() transport.Consumer {
	db := shop.NewPostgresPool()
	return shop.NewConsumer(func(ctx context.Context, e shop.Event) error {
		return shop.CheckRowsAffected(db.Exec(ctx, `INSERT INTO accounts (name, balance, version) VALUES ($1, $2, $3)
			ON CONFLICT (name) DO UPDATE SET balance = $2, version = $3, updated_at = now()
			WHERE accounts.version < $3`, e.Account, e.Balance, e.Version))
	})
}
