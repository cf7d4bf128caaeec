package main

import (
	"context"

	"github.com/mqdup/mqdup/examples/consumers/shop"
	"github.com/mqdup/mqdup/examples/consumers/transport"
)

// newAbsoluteUpdateConsumer returns a consumer that sets the balance to the value in the message.
//
// Two consecutive deliveries have the effect of one, so it looks idempotent. It fails when an old message is
// redelivered after a newer one, and restores the old value.
func newAbsoluteUpdateConsumer() transport.Consumer {
	db := shop.NewPostgresPool()
	return shop.NewConsumer(func(ctx context.Context, e shop.Event) error {
		_, err := db.Exec(ctx, `INSERT INTO accounts (name, balance) VALUES ($1, $2)
			ON CONFLICT (name) DO UPDATE SET balance = $2, updated_at = now()`, e.Account, e.Balance)
		return err
	})
}
