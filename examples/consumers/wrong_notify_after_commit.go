package main

import (
	"context"

	"github.com/mqdup/mqdup/examples/consumers/shop"
	"github.com/mqdup/mqdup/examples/consumers/transport"
)

// newNotifyAfterCommitConsumer returns a consumer that commits the order with its inbox row, then sends the email.
//
// It fails between the commit and the call: the inbox rejects the redelivery, and the email is never sent.
func newNotifyAfterCommitConsumer() transport.Consumer {
	db, mailer := shop.NewPostgresPool(), shop.NewMailerAPI()
	return shop.NewConsumer(func(ctx context.Context, e shop.Event) error {
		if err := shop.RunInTransaction(ctx, db, e, shop.ClaimMessage, shop.AddOrder); err != nil {
			return err
		}
		return mailer.Post(ctx, e, "")
	})
}
