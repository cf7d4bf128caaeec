package stores

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/mqdup/mqdup/internal/taskgroup"
)

type cloneCounts struct {
	created atomic.Int32
	live    atomic.Int32 // not yet removed, including the template
}

type fakeClone struct{ counts *cloneCounts }

func (c *fakeClone) Remove(context.Context) { c.counts.live.Add(-1) }

func newTestPool(tasks *taskgroup.Group, cloneDuration time.Duration) (*cloneCounts, *ClonePool[*fakeClone]) {
	counts := &cloneCounts{}
	counts.live.Add(1)
	pool := NewClonePool(tasks, func(ctx context.Context) (*fakeClone, error) {
		select {
		case <-time.After(cloneDuration):
		case <-ctx.Done():
			return nil, ctx.Err()
		}
		counts.created.Add(1)
		counts.live.Add(1)
		return &fakeClone{counts}, nil
	}, (&fakeClone{counts}).Remove)
	pool.PrepareSpare()
	return counts, pool
}

// waitForTasks advances the fake clock until all background tasks have finished.
func waitForTasks() { synctest.Sleep(time.Hour) }

func TestClonePoolPreparesSpareUnlessCloningIsSlow(t *testing.T) {
	secondWaits := map[time.Duration]time.Duration{time.Millisecond: 0, slowCloneThreshold: slowCloneThreshold}
	for cloneDuration, secondWait := range secondWaits {
		synctest.Test(t, func(t *testing.T) {
			_, pool := newTestPool(taskgroup.New(), cloneDuration)
			for _, expected := range []time.Duration{0, secondWait} {
				waitForTasks()
				start := time.Now()
				if _, err := pool.Take(t.Context()); err != nil || time.Since(start) != expected {
					t.Errorf("clone duration %v: Take took %v, expected %v; error: %v", cloneDuration, time.Since(start), expected, err)
				}
			}
			waitForTasks()
		})
	}
}

func TestClonePoolReturnsEachCloneOnceAndRemovesAll(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		counts, pool := newTestPool(taskgroup.New(), time.Millisecond)
		canceledCtx, cancel := context.WithCancel(t.Context())
		cancel()
		if _, err := pool.Take(canceledCtx); !errors.Is(err, context.Canceled) {
			t.Errorf("Take returned error %v, expected %v", err, context.Canceled)
		}
		var taken sync.Map
		var workers sync.WaitGroup
		for range 8 {
			pool.Retain()
			workers.Go(func() {
				defer pool.Release()
				for range 3 {
					clone, err := pool.Take(t.Context())
					if _, isDuplicate := taken.LoadOrStore(clone, true); isDuplicate || err != nil {
						t.Errorf("Take returned a duplicate: %t; error: %v", isDuplicate, err)
					}
					clone.Remove(t.Context())
				}
			})
		}
		workers.Wait()
		waitForTasks()
		if live := counts.live.Load(); live != 2 {
			t.Errorf("live count is %d, expected 2 (the template and one spare)", live)
		}
		pool.Release()
		waitForTasks()
		if live := counts.live.Load(); live != 0 {
			t.Errorf("live count is %d after the last Release, expected 0", live)
		}
	})
}

func TestClosingTaskGroupCancelsCloning(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		tasks, start := taskgroup.New(), time.Now()
		counts, _ := newTestPool(tasks, time.Hour)
		tasks.Close()
		var errAfterClose error
		tasks.Go(func(ctx context.Context) { errAfterClose = ctx.Err() })
		if time.Since(start) != 0 || counts.created.Load() != 0 || errAfterClose == nil {
			t.Errorf("Close took %v, %d clones were created, and a task started after Close had context error %v",
				time.Since(start), counts.created.Load(), errAfterClose)
		}
	})
}
