package main

import (
	"context"

	"github.com/mqdup/mqdup/examples/consumers/shop"
	"github.com/mqdup/mqdup/examples/consumers/transport"
)

// newMemorySetConsumer returns a consumer that stores the ids of processed messages in a map.
//
// It fails when the second delivery reaches any other process: this instance after a restart, or another instance.
func newMemorySetConsumer() transport.Consumer {
	db, seen := shop.NewPostgresPool(), map[string]bool{}
	return shop.NewConsumer(func(ctx context.Context, e shop.Event) error {
		if seen[e.ID] {
			return transport.ErrDuplicate
		}
		if err := shop.RunInTransaction(ctx, db, e, shop.AddOrder, shop.CreditAccount); err != nil {
			return err
		}
		seen[e.ID] = true
		return nil
	})
}
