// Package taskgroup runs the background tasks of a server's driver.
package taskgroup

import (
	"context"
	"sync"
)

// Group is a cancellable group of goroutines. Its methods are safe for concurrent use.
type Group struct {
	ctx     context.Context
	cancel  context.CancelFunc
	mu      sync.Mutex // prevents Go from starting a goroutine once Close is waiting
	running sync.WaitGroup
}

// New returns a Group whose tasks run until Close.
func New() *Group {
	ctx, cancel := context.WithCancel(context.Background())
	return &Group{ctx: ctx, cancel: cancel}
}

// Go runs task in a goroutine. After Close it runs task synchronously with a cancelled context, so that it frees its resources.
func (g *Group) Go(task func(context.Context)) {
	g.mu.Lock()
	closed := g.ctx.Err() != nil
	if !closed {
		g.running.Go(func() { task(g.ctx) })
	}
	g.mu.Unlock()
	if closed {
		task(g.ctx)
	}
}

// Context returns the context that Close cancels.
func (g *Group) Context() context.Context { return g.ctx }

// Close cancels the tasks and waits for them. Data that they have not yet deleted is removed with the server.
func (g *Group) Close() {
	g.mu.Lock()
	g.cancel()
	g.mu.Unlock()
	g.running.Wait()
}
