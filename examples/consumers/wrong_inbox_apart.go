package main

import (
	"context"

	"github.com/mqdup/mqdup/examples/consumers/shop"
	"github.com/mqdup/mqdup/examples/consumers/transport"
)

// newSeparateInboxConsumer returns a consumer that commits the inbox row, then does the work in a separate transaction.
//
// It fails between the two commits: the inbox row marks the message as processed, and the work is never done.
func newSeparateInboxConsumer() transport.Consumer {
	db := shop.NewPostgresPool()
	return shop.NewConsumer(func(ctx context.Context, e shop.Event) error {
		if err := shop.ClaimMessage(ctx, db, e); err != nil {
			return err
		}
		return shop.RunInTransaction(ctx, db, e, shop.AddOrder, shop.CreditAccount)
	})
}
