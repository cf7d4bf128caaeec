package main

import (
	"context"

	"github.com/mqdup/mqdup/examples/consumers/shop"
	"github.com/mqdup/mqdup/examples/consumers/transport"
)

// newDedupeAfterConsumer returns a consumer that looks up the message id in a table, does the work, then records the id
// and ignores a conflict.
//
// It fails between the work's commit and the insert of the id. The conflict would reveal a duplicate, but only after
// the duplicate work has committed.
func newDedupeAfterConsumer() transport.Consumer {
	db := shop.NewPostgresPool()
	return shop.NewConsumer(func(ctx context.Context, e shop.Event) error {
		if err := shop.CheckNoRow(db.QueryRow(ctx, `SELECT 1 FROM inbox WHERE message_id = $1`, e.ID)); err != nil {
			return err
		}
		if err := shop.RunInTransaction(ctx, db, e, shop.AddOrder, shop.CreditAccount); err != nil {
			return err
		}
		return shop.ClaimMessage(ctx, db, e)
	})
}
