package main

import (
	"context"

	"github.com/google/uuid"

	"github.com/mqdup/mqdup/examples/consumers/shop"
	"github.com/mqdup/mqdup/examples/consumers/transport"
)

// newPaymentFreshKeyConsumer returns a consumer that charges the customer with a new idempotency key on each attempt.
//
// It fails on any second attempt, which the provider cannot distinguish from a new charge.
func newPaymentFreshKeyConsumer() transport.Consumer {
	payments := shop.NewPaymentsAPI()
	return shop.NewConsumer(func(ctx context.Context, e shop.Event) error {
		return payments.Post(ctx, e, uuid.NewString())
	})
}
