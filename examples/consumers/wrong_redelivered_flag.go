package main

import (
	"context"
	"errors"

	"github.com/mqdup/mqdup/examples/consumers/shop"
	"github.com/mqdup/mqdup/examples/consumers/transport"
)

// newRedeliveredFlagConsumer returns a consumer that skips a message that is in its inbox only if RabbitMQ flags the
// message as redelivered.
//
// It fails when the producer resends: the broker treats that as a new message, so the flag is not set.
func newRedeliveredFlagConsumer() transport.Consumer {
	db := shop.NewPostgresPool()
	return shop.NewConsumer(func(ctx context.Context, e shop.Event) error {
		return shop.RunInTransaction(ctx, db, e, claimIfRedelivered, shop.AddOrder, shop.CreditAccount)
	})
}

func claimIfRedelivered(ctx context.Context, db shop.DB, e shop.Event) error {
	err := shop.ClaimMessage(ctx, db, e)
	if errors.Is(err, transport.ErrDuplicate) && !e.Redelivered {
		return nil
	}
	return err
}
