package main

import (
	"context"

	"github.com/mqdup/mqdup/examples/consumers/shop"
	"github.com/mqdup/mqdup/examples/consumers/transport"
)

// newRedisScriptConsumer returns a consumer that checks the marker, places the order and sets the marker in one Redis
// script.
//
// It is idempotent because Redis executes a script atomically.
func newRedisScriptConsumer() transport.Consumer {
	const script = `
		if not redis.call('SET', KEYS[1], 1, 'NX', 'EX', 86400) then return 0 end
		redis.call('RPUSH', KEYS[2], ARGV[1])
		redis.call('HINCRBY', KEYS[3], ARGV[2], ARGV[3])
		return 1`
	cache := shop.NewRedisClient()
	return shop.NewConsumer(func(ctx context.Context, e shop.Event) error {
		keys := []string{e.MarkerKey(), "orders:" + e.Account, "balances"}
		placed, err := cache.Eval(ctx, script, keys, e.OrderID, e.Account, e.Cents).Bool()
		if err == nil && !placed {
			return transport.ErrDuplicate
		}
		return err
	})
}
