package shop

import (
	"context"
	"crypto/rand"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/mqdup/mqdup/examples/consumers/transport"
)

// MarkerTTL is the expiry time of most markers.
const MarkerTTL = 24 * time.Hour

// MarkerKey returns the Redis key that marks e as processed.
func (e Event) MarkerKey() string { return "done:" + e.ID }

// CheckMarkerAbsent returns transport.ErrDuplicate if e's marker exists.
func CheckMarkerAbsent(ctx context.Context, cache *redis.Client, e Event) error {
	found, err := cache.Exists(ctx, e.MarkerKey()).Result()
	if found > 0 {
		return transport.ErrDuplicate
	}
	return err
}

// RunWithLock runs work under a lock on e's order. It waits until the lock is released or its lease expires.
func RunWithLock(ctx context.Context, cache *redis.Client, e Event, lease time.Duration, work func() error) error {
	key, token := "lock:"+e.OrderID, rand.Text()
	for {
		acquired, err := cache.SetNX(ctx, key, token, lease).Result()
		if err != nil {
			return err
		}
		if acquired {
			break
		}
		time.Sleep(100 * time.Millisecond)
	}
	workErr := work()
	// The lease may have expired during work, and another instance may hold the lock.
	const release = `if redis.call('GET', KEYS[1]) == ARGV[1] then return redis.call('DEL', KEYS[1]) end return 0`
	if err := cache.Eval(ctx, release, []string{key}, token).Err(); err != nil {
		return err
	}
	return workErr
}
