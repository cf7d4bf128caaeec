package main

import (
	"context"

	"github.com/mqdup/mqdup/examples/consumers/shop"
	"github.com/mqdup/mqdup/examples/consumers/transport"
)

// newInboxConsumer returns a consumer that writes the message id and the work in one transaction.
//
// It is idempotent because both commit or neither does, and a second instance blocks on the inbox's primary key until
// the first transaction ends. The same order under a new message id would still be placed again.
func newInboxConsumer() transport.Consumer {
	db := shop.NewPostgresPool()
	return shop.NewConsumer(func(ctx context.Context, e shop.Event) error {
		return shop.RunInTransaction(ctx, db, e, claimWithPosition, shop.AddOrder, shop.CreditAccount, addToLedger)
	})
}

// claimWithPosition also stores the topic, partition and offset, for debugging. Only the id is the key.
func claimWithPosition(ctx context.Context, db shop.DB, e shop.Event) error {
	return shop.CheckRowsAffected(db.Exec(ctx, `INSERT INTO inbox (message_id, status, topic, kafka_partition, kafka_offset)
		VALUES ($1, 'processed', $2, $3, $4) ON CONFLICT DO NOTHING`, e.ID, e.Topic, e.Partition, e.Offset))
}

func addToLedger(ctx context.Context, db shop.DB, e shop.Event) error {
	_, err := db.Exec(ctx, `INSERT INTO ledger (account, order_id, cents, balance_after)
		SELECT name, $2, $3, balance FROM accounts WHERE name = $1`, e.Account, e.OrderID, e.Cents)
	return err
}
