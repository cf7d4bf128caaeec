package environment

import (
	"context"
	"sync"
	"time"

	"github.com/mqdup/mqdup/internal/brokers"
	"github.com/mqdup/mqdup/internal/resources"
)

// maxGrowthDelay limits how long a trial waits for a used sandbox under CPU contention before a new one is opened.
const maxGrowthDelay = 250 * time.Millisecond

// SandboxPool holds a scenario's sandboxes, and opens another in the background when all are in use.
type SandboxPool struct {
	// Template is the first sandbox, of which the others are clones.
	Template       *Sandbox
	openClone      func() (*Sandbox, error)
	loadFactor     func() float64
	hasSpareMemory func() bool
	free           chan *Sandbox

	mu     sync.Mutex
	limit  int
	clones []*Sandbox
	// opening is closed when the clone that is being opened is free or has failed. It is nil if there is none.
	opening      chan struct{}
	lastOpenTime time.Duration
}

// NewSandboxPool returns a pool of at most limit sandboxes, the template included.
func (s *Servers) NewSandboxPool(template *Sandbox, limit int) *SandboxPool {
	p := &SandboxPool{
		Template: template, free: make(chan *Sandbox, limit), limit: limit, loadFactor: s.LoadFactor, hasSpareMemory: resources.HasSpareMemory,
		openClone: func() (*Sandbox, error) { return s.OpenSandbox(s.ctx, template) },
	}
	p.free <- template
	return p
}

// acquire returns the first sandbox that becomes free, used or new. While it waits it releases the CPU slot, which the
// trial that is to free a sandbox may need.
func (p *SandboxPool) acquire(ctx context.Context, cpu *resources.CPUSlot) (*Sandbox, error) {
	// Under CPU contention another sandbox adds no throughput, unless all other trials are in long waits.
	var growthDelay time.Duration
	p.mu.Lock()
	if len(p.clones) >= cap(cpu.Pool) && p.loadFactor() > 1 {
		growthDelay = min(4*p.lastOpenTime, maxGrowthDelay)
	}
	p.mu.Unlock()
	select {
	case sandbox := <-p.free:
		return sandbox, nil
	default:
		cpu.Release()
	}
	var opening <-chan struct{}
	for growthDue := time.After(growthDelay); ; opening = p.Grow() {
		select {
		case sandbox := <-p.free:
			return sandbox, nil
		case <-ctx.Done():
			return nil, context.Cause(ctx)
		case <-growthDue:
		case <-opening:
		}
	}
}

// Grow begins to open a clone unless a sandbox is free or the pool is full. It returns a channel that is closed when
// the opening in progress ends, or nil if there is none.
func (p *SandboxPool) Grow() <-chan struct{} {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.opening == nil && len(p.free) == 0 && 1+len(p.clones) < p.limit && p.hasSpareMemory() {
		p.opening = make(chan struct{})
		go p.addClone()
	}
	return p.opening
}

// addClone lowers the limit to the current size if a server has no capacity for another clone.
func (p *SandboxPool) addClone() {
	start := time.Now()
	clone, err := p.openClone()
	p.mu.Lock()
	defer p.mu.Unlock()
	if err != nil {
		p.limit = min(p.limit, 1+len(p.clones))
	} else {
		p.clones, p.lastOpenTime = append(p.clones, clone), time.Since(start)
		p.free <- clone
	}
	close(p.opening)
	p.opening = nil
}

// Size returns the number of sandboxes, one that is being opened included, and the limit.
func (p *SandboxPool) Size() (count, limit int) {
	p.mu.Lock()
	defer p.mu.Unlock()
	count = 1 + len(p.clones)
	if p.opening != nil {
		count++
	}
	return count, p.limit
}

// CanSpareOne reports whether the pool is large enough for one sandbox to be withheld from the trials.
func (p *SandboxPool) CanSpareOne() bool {
	count, limit := p.Size()
	return count > 3 || count > 1 && count < limit
}

// ShrinkToOne closes the clones and sets the limit to one. No sandbox may be in use.
func (p *SandboxPool) ShrinkToOne() {
	p.mu.Lock()
	opening := p.opening
	p.limit = 1
	p.mu.Unlock()
	if opening != nil {
		<-opening
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	var closing sync.WaitGroup
	for _, clone := range p.clones {
		closing.Go(clone.close)
	}
	closing.Wait()
	p.clones = nil
	for len(p.free) > 0 {
		<-p.free
	}
	p.free <- p.Template
}

// Close closes every sandbox, the template last.
func (p *SandboxPool) Close() {
	p.ShrinkToOne()
	p.Template.close()
}

// Lease is a sandbox and a CPU slot that one trial holds.
type Lease struct {
	Sandbox Sandbox
	CPU     resources.CPUSlot
	// Keep makes Release leave the sandbox as it is, out of the pool.
	Keep bool

	pool      *SandboxPool
	pooled    *Sandbox
	dedicated *server[brokers.Server]
}

// AcquireLease waits for a CPU slot and a sandbox of the pool. If dedicatedNodes is positive, the sandbox's broker is a
// dedicated one of that size.
func (s *Servers) AcquireLease(ctx context.Context, pool *SandboxPool, dedicatedNodes int) (_ *Lease, err error) {
	lease := &Lease{CPU: resources.CPUSlot{Pool: s.cpus}, pool: pool}
	if dedicatedNodes > 0 {
		lease.dedicated = s.startBroker(dedicatedNodes)
		if lease.Sandbox.Broker, err = s.openDedicatedBroker(ctx, lease.dedicated); err != nil {
			return nil, err
		}
	}
	// The CPU slot comes first, so that the pool grows only while the other trials are all waiting.
	if err = lease.CPU.Acquire(ctx); err == nil {
		lease.pooled, err = pool.acquire(ctx, &lease.CPU)
	}
	if err == nil {
		err = lease.CPU.Acquire(ctx)
	}
	if err != nil {
		lease.Release()
		return nil, err
	}
	lease.Sandbox.Stores = lease.pooled.Stores
	if lease.dedicated == nil {
		lease.Sandbox.Broker = lease.pooled.Broker
	}
	return lease, nil
}

// DedicatedBroker describes the lease's dedicated broker. It is zero if there is none.
func (l *Lease) DedicatedBroker() ServerInfo {
	if l.dedicated == nil {
		return ServerInfo{}
	}
	return l.dedicated.describe()
}

// Release returns the sandbox to the pool and frees the CPU slot.
func (l *Lease) Release() {
	if l.pooled != nil && !l.Keep {
		l.pool.free <- l.pooled
	}
	l.CPU.Release()
	if l.dedicated != nil {
		if !l.Keep {
			l.Sandbox.Broker.Close()
		}
		<-l.dedicated.exclusive
	}
}
