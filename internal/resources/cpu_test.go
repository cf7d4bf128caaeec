package resources

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"
)

func TestSlotIsHeldOnceHoweverOftenItIsAcquired(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		pool := make(CPUPool, 1)
		first, second := CPUSlot{Pool: pool}, CPUSlot{Pool: pool}
		if err := errors.Join(first.Acquire(t.Context()), first.Acquire(t.Context())); err != nil {
			t.Fatal(err)
		}
		ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
		defer cancel()
		if err := second.Acquire(ctx); !errors.Is(err, context.DeadlineExceeded) {
			t.Errorf("Acquire on a full pool = %v, expected the deadline", err)
		}
		second.Release() // it holds nothing, so it must not free the other's slot
		if len(pool) != 1 {
			t.Errorf("%d slots are held, expected 1", len(pool))
		}
		first.Release()
		if err := second.Acquire(t.Context()); err != nil {
			t.Error(err)
		}
	})
}
