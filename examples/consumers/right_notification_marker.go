package main

import (
	"context"
	"time"

	"github.com/mqdup/mqdup/examples/consumers/shop"
	"github.com/mqdup/mqdup/examples/consumers/transport"
)

// newNotificationMarkerConsumer returns a consumer that sends an email unless a recent marker exists, then sets the
// marker.
//
// It never loses an email, because the marker is set after the call. It may send one twice, so it is correct only where
// duplicates are acceptable.
func newNotificationMarkerConsumer() transport.Consumer {
	cache, mailer := shop.NewRedisClient(), shop.NewMailerAPI()
	return shop.NewConsumer(func(ctx context.Context, e shop.Event) error {
		if err := shop.CheckMarkerAbsent(ctx, cache, e); err != nil {
			return err
		}
		if err := mailer.Post(ctx, e, ""); err != nil {
			return err
		}
		return cache.Set(ctx, e.MarkerKey(), 1, 10*time.Minute).Err()
	})
}
