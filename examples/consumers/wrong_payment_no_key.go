package main

import (
	"context"

	"github.com/mqdup/mqdup/examples/consumers/shop"
	"github.com/mqdup/mqdup/examples/consumers/transport"
)

// newPaymentNoKeyConsumer returns a consumer that charges the customer inside the inbox's transaction, with no
// idempotency key.
//
// It fails between the call and the commit: the inbox row is rolled back, and the charge is not.
func newPaymentNoKeyConsumer() transport.Consumer {
	db, payments := shop.NewPostgresPool(), shop.NewPaymentsAPI()
	return shop.NewConsumer(func(ctx context.Context, e shop.Event) error {
		charge := func(ctx context.Context, _ shop.DB, e shop.Event) error { return payments.Post(ctx, e, "") }
		return shop.RunInTransaction(ctx, db, e, shop.ClaimMessage, charge)
	})
}
