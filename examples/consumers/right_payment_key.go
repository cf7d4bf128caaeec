package main

import (
	"context"

	"github.com/mqdup/mqdup/examples/consumers/shop"
	"github.com/mqdup/mqdup/examples/consumers/transport"
)

// newPaymentKeyConsumer returns a consumer that charges the customer with the order id as the idempotency key, then
// records the order.
//
// It is idempotent because every attempt has the same key, so the provider charges once, and the order is recorded only
// after the charge.
func newPaymentKeyConsumer() transport.Consumer {
	db, payments := shop.NewPostgresPool(), shop.NewPaymentsAPI()
	return shop.NewConsumer(func(ctx context.Context, e shop.Event) error {
		if err := payments.Post(ctx, e, e.OrderID); err != nil {
			return err
		}
		return shop.AddUniqueOrder(ctx, db, e)
	})
}
