package main

import (
	"context"

	"github.com/mqdup/mqdup/examples/consumers/shop"
	"github.com/mqdup/mqdup/examples/consumers/transport"
)

// newLastIDConsumer returns a consumer that stores only the last message id of each account.
//
// It detects a duplicate that immediately follows the original, and fails on one that follows a newer message.
func newLastIDConsumer() transport.Consumer {
	db := shop.NewPostgresPool()
	return shop.NewConsumer(func(ctx context.Context, e shop.Event) error {
		return shop.RunInTransaction(ctx, db, e, updateLastID, shop.AddOrder, shop.CreditAccount)
	})
}

func updateLastID(ctx context.Context, db shop.DB, e shop.Event) error {
	return shop.CheckRowsAffected(db.Exec(ctx, `INSERT INTO last_seen (account, message_id) VALUES ($1, $2)
		ON CONFLICT (account) DO UPDATE SET message_id = $2 WHERE last_seen.message_id <> $2`, e.Account, e.ID))
}
