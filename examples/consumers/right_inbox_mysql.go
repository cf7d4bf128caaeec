package main

import (
	"context"
	"database/sql"

	"github.com/mqdup/mqdup/examples/consumers/shop"
	"github.com/mqdup/mqdup/examples/consumers/transport"
)

// newInboxMySQLConsumer returns a consumer that writes the message id and the work in one MySQL transaction.
//
// It is idempotent because both commit or neither does, and the work runs only if INSERT IGNORE inserted a row.
func newInboxMySQLConsumer() transport.Consumer {
	db := shop.NewMySQLPool()
	return shop.NewConsumer(func(ctx context.Context, e shop.Event) error {
		return shop.RunInMySQLTransaction(ctx, db, func(tx *sql.Tx) error {
			claim, err := tx.ExecContext(ctx, `INSERT IGNORE INTO inbox (message_id, status, topic, kafka_partition, kafka_offset)
				VALUES (?, 'processed', ?, ?, ?)`, e.ID, e.Topic, e.Partition, e.Offset)
			if err != nil {
				return err
			}
			if inserted, err := claim.RowsAffected(); err != nil {
				return err
			} else if inserted == 0 {
				return transport.ErrDuplicate
			}
			if _, err := tx.ExecContext(ctx, `INSERT INTO orders (order_id, sku) VALUES (?, ?)`, e.OrderID, e.SKU); err != nil {
				return err
			}
			return shop.DecrementStock(ctx, tx, e)
		})
	})
}
