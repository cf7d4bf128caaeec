package main

import (
	"context"

	"github.com/mqdup/mqdup/examples/consumers/shop"
	"github.com/mqdup/mqdup/examples/consumers/transport"
)

// newSmallCacheConsumer returns a consumer that has a transactional inbox, which it trims to the five newest ids.
//
// It fails only under load, when more than five messages are processed between a message and its duplicate.
func newSmallCacheConsumer() transport.Consumer {
	db := shop.NewPostgresPool()
	return shop.NewConsumer(func(ctx context.Context, e shop.Event) error {
		return shop.RunInTransaction(ctx, db, e, shop.ClaimMessage, shop.AddOrder, shop.CreditAccount, trimInbox)
	})
}

func trimInbox(ctx context.Context, db shop.DB, _ shop.Event) error {
	_, err := db.Exec(ctx, `DELETE FROM inbox
		WHERE message_id IN (SELECT message_id FROM inbox ORDER BY received_at DESC OFFSET 5)`)
	return err
}
