package main

import (
	"context"
	"errors"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/mqdup/mqdup/examples/consumers/shop"
	"github.com/mqdup/mqdup/examples/consumers/transport"
)

// newNeverAckConsumer returns a consumer that inserts the message id as a primary key. On a conflict it logs and
// returns without an ack.
//
// No work is duplicated, but the duplicate message is never acked. It occupies a prefetch slot permanently, and is
// redelivered on every reconnection.
func newNeverAckConsumer() transport.Consumer {
	db := shop.NewPostgresPool()
	return shop.NewConsumer(func(ctx context.Context, e shop.Event) error {
		err := shop.RunInTransaction(ctx, db, e, shop.ClaimMessageOrFail, shop.AddOrder, shop.CreditAccount)
		const uniqueViolation = "23505"
		if pgErr, ok := errors.AsType[*pgconn.PgError](err); ok && pgErr.Code == uniqueViolation {
			return transport.ErrSkipAck
		}
		return err
	})
}
