package main

import (
	"context"

	"github.com/mqdup/mqdup/examples/consumers/shop"
	"github.com/mqdup/mqdup/examples/consumers/transport"
)

// newIgnoreErrorsConsumer returns a consumer that treats every failure to insert the message id as a duplicate, and
// acks.
//
// It fails when the insert returns another error, such as a closed connection: the message is acked and its work is not
// done.
func newIgnoreErrorsConsumer() transport.Consumer {
	db := shop.NewPostgresPool()
	return shop.NewConsumer(func(ctx context.Context, e shop.Event) error {
		return shop.RunInTransaction(ctx, db, e, claimOrAssumeSeen, shop.AddOrder, shop.CreditAccount)
	})
}

func claimOrAssumeSeen(ctx context.Context, db shop.DB, e shop.Event) error {
	if err := shop.ClaimMessageOrFail(ctx, db, e); err != nil {
		return transport.ErrDuplicate
	}
	return nil
}
