package main

import (
	"context"
	"database/sql"

	"github.com/mqdup/mqdup/examples/consumers/shop"
	"github.com/mqdup/mqdup/examples/consumers/transport"
)

// newInsertIgnoreConsumer returns a consumer that inserts the order with MySQL's INSERT IGNORE, then decrements its
// stock.
//
// It fails on any second delivery: the insert is ignored, but its result is not checked, so the stock is decremented
// again.
func newInsertIgnoreConsumer() transport.Consumer {
	db := shop.NewMySQLPool()
	return shop.NewConsumer(func(ctx context.Context, e shop.Event) error {
		return shop.RunInMySQLTransaction(ctx, db, func(tx *sql.Tx) error {
			const insert = `INSERT IGNORE INTO unique_orders (order_id, sku) VALUES (?, ?)`
			if _, err := tx.ExecContext(ctx, insert, e.OrderID, e.SKU); err != nil {
				return err
			}
			return shop.DecrementStock(ctx, tx, e)
		})
	})
}
