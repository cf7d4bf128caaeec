// Package resources shares the machine's processors and memory among trials, and measures CPU contention.
package resources

import (
	"bytes"
	"context"
	"fmt"
	"io/fs"
	"os"
	"runtime"
	"sync"
	"time"

	"github.com/prometheus/procfs"
	"github.com/shirou/gopsutil/v4/mem"
)

// CPUPool is a semaphore that limits how many trials compute at once.
type CPUPool chan struct{}

// NewCPUPool has one slot more than there are processors, since a computing trial also waits for its servers at times.
func NewCPUPool() CPUPool { return make(CPUPool, runtime.GOMAXPROCS(0)+1) }

// CPUSlot is one trial's claim on a CPUPool. The trial holds it while it computes and releases it while it waits,
// so that parallel trials do not starve each other's instances.
type CPUSlot struct {
	Pool CPUPool
	held bool
}

// Acquire waits for a slot unless one is held already.
func (s *CPUSlot) Acquire(ctx context.Context) error {
	if !s.held {
		select {
		case s.Pool <- struct{}{}:
			s.held = true
		case <-ctx.Done():
		}
	}
	return context.Cause(ctx)
}

// Release frees the slot if it is held.
func (s *CPUSlot) Release() {
	if s.held {
		<-s.Pool
		s.held = false
	}
}

const (
	maxLoadFactor = 10
	// SampleInterval is how often a LoadMonitor samples the run queue.
	SampleInterval = 100 * time.Millisecond
)

// LoadMonitor measures CPU contention. It is safe for concurrent use.
type LoadMonitor struct {
	mu        sync.Mutex
	sampledAt time.Time
	average   float64
}

// LoadFactor estimates how many times slower than usual the machine is, from 1 to 10: the smoothed length of the run
// queue for each processor. It is 1 on a system with no /proc.
func (m *LoadMonitor) LoadFactor() float64 {
	m.mu.Lock()
	defer m.mu.Unlock()
	if time.Since(m.sampledAt) >= SampleInterval {
		proc, _ := procfs.NewDefaultFS()
		stat, _ := proc.Stat()
		m.sampledAt = time.Now()
		m.average = (m.average + float64(stat.ProcessesRunning)/float64(runtime.NumCPU()+1)) / 2
	}
	return min(max(m.average, 1), maxLoadFactor)
}

// HasSpareMemory reports whether the instances of one more trial are likely to fit in memory.
func HasSpareMemory() bool {
	machine, err := mem.VirtualMemory()
	return (err != nil || hasHeadroom(machine.Available, machine.Total)) && cgroupHasHeadroom(os.DirFS("/sys/fs/cgroup"))
}

func hasHeadroom(available, total uint64) bool { return available > max(min(1<<30, total/2), total/5) }

// cgroupHasHeadroom checks the cgroup's limit, because in a container /proc/meminfo describes the host.
func cgroupHasHeadroom(cgroup fs.FS) bool {
	var limit, used uint64
	limitText, _ := fs.ReadFile(cgroup, "memory.max")
	statistics, _ := fs.ReadFile(cgroup, "memory.stat")
	if _, err := fmt.Fscan(bytes.NewReader(limitText), &limit); err != nil {
		return true // no limit is set
	}
	_, _ = fmt.Fscanf(bytes.NewReader(statistics), "anon %d", &used) // the rest is mostly reclaimable cache
	return used < limit && hasHeadroom(limit-used, limit)
}
