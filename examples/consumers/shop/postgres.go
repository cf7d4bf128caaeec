package shop

import (
	"context"
	"errors"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/mqdup/mqdup/examples/consumers/transport"
)

// DB is a PostgreSQL pool or transaction.
type DB interface {
	Exec(ctx context.Context, sql string, args ...any) (pgconn.CommandTag, error)
	QueryRow(ctx context.Context, sql string, args ...any) pgx.Row
}

// Step is one part of an event's work.
type Step func(context.Context, DB, Event) error

// Pool can begin a transaction.
type Pool interface {
	Begin(context.Context) (pgx.Tx, error)
}

// RunInTransaction runs the steps in one transaction. The first error, transport.ErrDuplicate included, rolls it back.
func RunInTransaction(ctx context.Context, pool Pool, e Event, steps ...Step) error {
	return pgx.BeginFunc(ctx, pool, func(tx pgx.Tx) error {
		for _, step := range steps {
			if err := step(ctx, tx, e); err != nil {
				return err
			}
		}
		return nil
	})
}

// AddOrder inserts into orders, which has no unique index.
func AddOrder(ctx context.Context, db DB, e Event) error {
	_, err := db.Exec(ctx, `INSERT INTO orders (order_id, account, cents) VALUES ($1, $2, $3)`, e.OrderID, e.Account, e.Cents)
	return err
}

// AddUniqueOrder inserts into unique_orders, or returns transport.ErrDuplicate if the order exists.
func AddUniqueOrder(ctx context.Context, db DB, e Event) error {
	return CheckRowsAffected(db.Exec(ctx, `INSERT INTO unique_orders (order_id, account, cents) VALUES ($1, $2, $3)
		ON CONFLICT (order_id) DO NOTHING`, e.OrderID, e.Account, e.Cents))
}

// CreditAccount adds the order's amount to its account.
func CreditAccount(ctx context.Context, db DB, e Event) error {
	_, err := db.Exec(ctx, `INSERT INTO accounts (name, balance) VALUES ($1, $2)
		ON CONFLICT (name) DO UPDATE SET balance = accounts.balance + $2, updated_at = now()`, e.Account, e.Cents)
	return err
}

// ClaimMessage inserts e.ID into the inbox, or returns transport.ErrDuplicate if it exists. A second transaction that
// claims the same id blocks until the first has ended.
func ClaimMessage(ctx context.Context, db DB, e Event) error {
	return CheckRowsAffected(db.Exec(ctx, `INSERT INTO inbox (message_id) VALUES ($1) ON CONFLICT DO NOTHING`, e.ID))
}

// ClaimMessageOrFail is ClaimMessage without ON CONFLICT: an existing id is a unique violation.
func ClaimMessageOrFail(ctx context.Context, db DB, e Event) error {
	_, err := db.Exec(ctx, `INSERT INTO inbox (message_id) VALUES ($1)`, e.ID)
	return err
}

// CheckOrderAbsent returns transport.ErrDuplicate if the order is in orders. It locks nothing.
func CheckOrderAbsent(ctx context.Context, db DB, e Event) error {
	return CheckNoRow(db.QueryRow(ctx, `SELECT 1 FROM orders WHERE order_id = $1`, e.OrderID))
}

// CheckRowsAffected returns transport.ErrDuplicate for a statement that affected no row.
func CheckRowsAffected(tag pgconn.CommandTag, err error) error {
	if err == nil && tag.RowsAffected() == 0 {
		return transport.ErrDuplicate
	}
	return err
}

// CheckNoRow returns transport.ErrDuplicate if the query returned a row.
func CheckNoRow(row pgx.Row) error {
	switch err := row.Scan(nil); {
	case err == nil:
		return transport.ErrDuplicate
	case errors.Is(err, pgx.ErrNoRows):
		return nil
	default:
		return err
	}
}
