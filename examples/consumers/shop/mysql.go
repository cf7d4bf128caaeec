package shop

import (
	"context"
	"database/sql"
)

// RunInMySQLTransaction runs work in one transaction, which any error rolls back.
func RunInMySQLTransaction(ctx context.Context, db *sql.DB, work func(*sql.Tx) error) error {
	tx, err := db.BeginTx(ctx, nil)
	if err != nil {
		return err
	}
	if err := work(tx); err != nil {
		_ = tx.Rollback() // it fails only on a broken connection, which the server rolls back itself
		return err
	}
	return tx.Commit()
}

// DecrementStock subtracts one unit from the stock of e.SKU.
func DecrementStock(ctx context.Context, tx *sql.Tx, e Event) error {
	_, err := tx.ExecContext(ctx, `UPDATE stock SET units = units - 1 WHERE sku = ?`, e.SKU)
	return err
}
