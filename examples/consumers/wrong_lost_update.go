package main

import (
	"context"

	"github.com/mqdup/mqdup/examples/consumers/shop"
	"github.com/mqdup/mqdup/examples/consumers/transport"
)

// newLostUpdateConsumer returns a consumer that has a correct inbox, but updates the balance by read-modify-write.
//
// No message is applied twice. It fails only under load, when two instances process different messages for one account
// and the later write overwrites the earlier one.
func newLostUpdateConsumer() transport.Consumer {
	db := shop.NewPostgresPool()
	return shop.NewConsumer(func(ctx context.Context, e shop.Event) error {
		return shop.RunInTransaction(ctx, db, e, shop.ClaimMessage, shop.AddOrder, readThenWriteBalance)
	})
}

func readThenWriteBalance(ctx context.Context, db shop.DB, e shop.Event) error {
	var balance int64
	err := db.QueryRow(ctx, `SELECT coalesce(max(balance), 0) FROM accounts WHERE name = $1`, e.Account).Scan(&balance)
	if err != nil {
		return err
	}
	_, err = db.Exec(ctx, `INSERT INTO accounts (name, balance) VALUES ($1, $2)
		ON CONFLICT (name) DO UPDATE SET balance = $2, updated_at = now()`, e.Account, balance+e.Cents)
	return err
}
