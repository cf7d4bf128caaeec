package environment

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"github.com/mqdup/mqdup/inject"
	"github.com/mqdup/mqdup/internal/resources"
)

// leaseAll acquires leases until one times out, and returns them.
func leaseAll(t *testing.T, pool *SandboxPool) (leases []*Lease) {
	t.Helper()
	servers := &Servers{Environment: &Environment{cpus: make(resources.CPUPool, 10)}}
	for {
		ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
		lease, err := servers.AcquireLease(ctx, pool, 0)
		cancel()
		if err != nil {
			if len(servers.cpus) != len(leases) {
				t.Errorf("%d CPU slots are held by %d leases", len(servers.cpus), len(leases))
			}
			return leases
		}
		leases = append(leases, lease)
	}
}

// newTestPool returns a pool whose server has capacity for so many clones.
func newTestPool(limit, capacity int) *SandboxPool {
	pool := (&Servers{Environment: &Environment{}}).NewSandboxPool(&Sandbox{}, limit)
	pool.openClone = func() (*Sandbox, error) {
		if capacity == 0 {
			return nil, errors.New("too many databases")
		}
		capacity--
		return &Sandbox{}, nil
	}
	pool.hasSpareMemory = func() bool { return true }
	return pool
}

func TestPoolGrowsToItsLimitOrTheServersCapacity(t *testing.T) {
	for name, test := range map[string]struct{ limit, capacity, expected int }{
		"limit": {4, 9, 4}, "capacity": {4, 1, 2}, "pinned port": {1, 9, 1},
	} {
		synctest.Test(t, func(t *testing.T) {
			pool := newTestPool(test.limit, test.capacity)
			leaseCount := len(leaseAll(t, pool))
			if count, limit := pool.Size(); leaseCount != test.expected || count != test.expected || limit != test.expected {
				t.Errorf("%s: %d leases, size %d, limit %d; expected %d", name, leaseCount, count, limit, test.expected)
			}
		})
	}
}

func TestPoolDoesNotGrowWithoutSpareMemory(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		pool := newTestPool(4, 9)
		pool.hasSpareMemory = func() bool { return false }
		if count := len(leaseAll(t, pool)); count != 1 {
			t.Errorf("%d leases, expected 1", count)
		}
	})
}

func TestKeptSandboxIsNotLeasedAgain(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		pool := newTestPool(3, 9)
		leases := leaseAll(t, pool)
		leases[0].Keep = true
		for _, lease := range leases {
			lease.Release()
		}
		if count := len(leaseAll(t, pool)); count != 2 {
			t.Errorf("%d leases, expected 2", count)
		}
	})
}

func TestShrinkToOneLeavesOnlyTheTemplate(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		pool := newTestPool(3, 9)
		for _, lease := range leaseAll(t, pool) {
			lease.Release()
		}
		pool.ShrinkToOne()
		if leases := leaseAll(t, pool); len(leases) != 1 || leases[0].pooled != pool.Template || pool.CanSpareOne() {
			t.Errorf("%d leases, expected only the template and none to spare", len(leases))
		}
	})
}

func TestOnlyFaultsThatKillNodesNeedADedicatedBroker(t *testing.T) {
	expected := map[inject.Name]int{inject.LeaderFailover: 3, inject.BrokerRestart: 1}
	for _, fault := range inject.Faults() {
		if actual := CountDedicatedNodes(fault.Requires); actual != expected[fault.Name] {
			t.Errorf("%s: %d nodes, expected %d", fault.Name, actual, expected[fault.Name])
		}
	}
}
