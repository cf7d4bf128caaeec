package stores

import (
	"context"
	"sync"
	"time"

	"github.com/mqdup/mqdup/internal/taskgroup"
)

// Clone is a copy of a template, such as a database.
type Clone interface {
	// Remove frees the clone's local resources, and its data on the server unless the context ends first.
	Remove(context.Context)
}

// slowCloneThreshold is the creation time from which Take no longer prepares a spare clone, which might never be used.
const slowCloneThreshold = time.Second

// ClonePool creates clones of one template, and prepares one spare so that a new sandbox does not have to wait.
// It is reference-counted, never returns a clone twice, and is safe for concurrent use.
type ClonePool[T Clone] struct {
	tasks          *taskgroup.Group
	createClone    func(context.Context) (T, error)
	removeTemplate func(context.Context)

	mu       sync.Mutex
	refCount int
	spare    *pendingClone[T]
}

type pendingClone[T Clone] struct {
	done     chan struct{}
	clone    T
	err      error
	duration time.Duration
}

// NewClonePool returns a pool with a reference count of 1. removeTemplate may be nil.
func NewClonePool[T Clone](
	tasks *taskgroup.Group, createClone func(context.Context) (T, error), removeTemplate func(context.Context),
) *ClonePool[T] {
	return &ClonePool[T]{tasks: tasks, createClone: createClone, removeTemplate: removeTemplate, refCount: 1}
}

// PrepareSpare starts creating a spare clone in the background, unless one exists or is being created.
func (p *ClonePool[T]) PrepareSpare() {
	p.mu.Lock()
	next := &pendingClone[T]{done: make(chan struct{})}
	needed := p.spare == nil && p.refCount > 0
	if needed {
		p.spare = next
	}
	p.mu.Unlock()
	if needed {
		p.tasks.Go(func(ctx context.Context) { p.runCreation(ctx, next) })
	}
}

func (p *ClonePool[T]) runCreation(ctx context.Context, pending *pendingClone[T]) {
	defer close(pending.done)
	start := time.Now()
	pending.clone, pending.err = p.createClone(ctx)
	pending.duration = time.Since(start)
}

// Take returns an unused clone. The caller must hold a reference to the pool.
func (p *ClonePool[T]) Take(ctx context.Context) (clone T, err error) {
	p.mu.Lock()
	next := p.spare
	p.spare = nil
	p.mu.Unlock()
	if next == nil {
		next = &pendingClone[T]{done: make(chan struct{})}
		p.runCreation(ctx, next)
	} else {
		select {
		case <-next.done:
		case <-ctx.Done():
			p.tasks.Go(next.discard)
			return clone, context.Cause(ctx)
		}
	}
	if next.err == nil && next.duration < slowCloneThreshold {
		p.PrepareSpare()
	}
	return next.clone, next.err
}

func (c *pendingClone[T]) discard(ctx context.Context) {
	<-c.done
	if c.err == nil {
		c.clone.Remove(ctx)
	}
}

// Retain increments the reference count.
func (p *ClonePool[T]) Retain() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.refCount++
}

// Release decrements the reference count. At zero, the spare clone and the template are removed in the background.
func (p *ClonePool[T]) Release() {
	p.mu.Lock()
	p.refCount--
	isLast, spare := p.refCount == 0, p.spare
	p.mu.Unlock()
	if !isLast {
		return
	}
	p.tasks.Go(func(ctx context.Context) {
		if spare != nil {
			spare.discard(ctx)
		}
		if p.removeTemplate != nil {
			p.removeTemplate(ctx)
		}
	})
}
