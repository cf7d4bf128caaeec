package main

import (
	"context"
	"errors"
	"fmt"

	"github.com/mqdup/mqdup/examples/consumers/shop"
	"github.com/mqdup/mqdup/examples/consumers/transport"
)

// newDeadLetterConsumer returns a consumer that sends every failed message to the dead-letter queue instead of retrying
// it.
//
// The inbox makes re-driving safe: a message whose commit succeeded, although the reply was lost, is skipped.
func newDeadLetterConsumer() transport.Consumer {
	db := shop.NewPostgresPool()
	return shop.NewConsumer(func(ctx context.Context, e shop.Event) error {
		err := shop.RunInTransaction(ctx, db, e, shop.ClaimMessage, shop.AddOrder, shop.CreditAccount)
		if err != nil && !errors.Is(err, transport.ErrDuplicate) {
			return fmt.Errorf("%w: %w", transport.ErrReject, err)
		}
		return err
	})
}
