package launch

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"sync"
	"time"
)

const (
	startupTimeout = 3 * time.Minute
	probeTimeout   = 5 * time.Second
	maxOutputBytes = 64 << 10
	errorLineCount = 40 // lines of output to include in an error
)

// task is a process tree, or one run of a container.
type task interface {
	Kill() error
	Stop() error // like Kill, but the task will not be restarted, and receives Spec.StopSignal first if it is a process
	Done() <-chan struct{}
	ExitStatus() Exit
}

// startFunc starts or restarts one node, and returns the address of each of Spec.Ports.
type startFunc func(ctx context.Context, output io.Writer) (task, map[string]string, error)

// externalNode is the NodeController of a node that runs as a process or in a container.
type externalNode struct {
	cluster *Cluster
	name    string
	index   int
	start   startFunc
	probe   func(context.Context, ProbeTarget) (string, error)

	mu      sync.Mutex
	running task // nil after an intentional kill
	addrs   map[string]string
	closed  bool
}

func (n *externalNode) Addr(port string) string {
	n.mu.Lock()
	defer n.mu.Unlock()
	return n.addrs[port]
}

func (n *externalNode) Kill(context.Context) error {
	if running := n.takeTask(); running != nil {
		return running.Kill()
	}
	return nil
}

func (n *externalNode) Restart(ctx context.Context) error {
	if err := n.Kill(ctx); err != nil {
		return err
	}
	_, err := n.startAndWait(ctx)
	return err
}

func (n *externalNode) close() {
	n.mu.Lock()
	n.closed = true
	n.mu.Unlock()
	if running := n.takeTask(); running != nil {
		_ = running.Stop() // the watchdog's final cleanup reports what remains
	}
}

// takeTask clears and returns the running task, so that its exit is not reported as a crash.
func (n *externalNode) takeTask() task {
	n.mu.Lock()
	defer n.mu.Unlock()
	running := n.running
	n.running = nil
	return running
}

func (n *externalNode) startAndWait(ctx context.Context) (version string, err error) {
	output := NewTail(maxOutputBytes)
	running, target, err := n.startTask(ctx, output)
	if err != nil {
		return "", fmt.Errorf("start %s: %w", n.name, err)
	}
	if version, err = n.waitUntilReady(ctx, running, target); errors.Is(err, context.Canceled) {
		return "", err
	} else if err != nil {
		return "", wrapWithOutput(fmt.Errorf("%s %w", n.name, err), output)
	}
	go func() {
		exit := running.ExitStatus()
		n.mu.Lock()
		defer n.mu.Unlock()
		if n.running == running {
			crash := wrapWithOutput(fmt.Errorf("%s exited unexpectedly (%s)", n.name, exit), output)
			n.cluster.firstCrash.CompareAndSwap(nil, &crash)
		}
	}()
	return version, nil
}

func (n *externalNode) startTask(ctx context.Context, output *Tail) (task, ProbeTarget, error) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.closed {
		return nil, ProbeTarget{}, errClosed
	}
	running, addrs, err := n.start(ctx, output)
	if err != nil {
		return nil, ProbeTarget{}, err
	}
	target := ProbeTarget{Index: n.index, Addrs: addrs, Output: output, Restarted: n.addrs != nil}
	n.running, n.addrs = running, addrs
	return running, target, nil
}

func (n *externalNode) waitUntilReady(ctx context.Context, running task, target ProbeTarget) (string, error) {
	for start := time.Now(); ; {
		probeCtx, cancel := context.WithTimeout(ctx, probeTimeout)
		version, err := n.probe(probeCtx, target)
		cancel()
		elapsed := time.Since(start)
		switch {
		case err == nil:
			return version, nil
		case elapsed > startupTimeout || errors.Is(ctx.Err(), context.DeadlineExceeded):
			return "", fmt.Errorf("was not ready after %s: %w", elapsed.Round(time.Second), err)
		case ctx.Err() != nil:
			return "", ctx.Err()
		}
		// The interval grows, so that a fast server is detected early and probes do not slow down a slow one.
		select {
		case <-running.Done():
			return "", fmt.Errorf("exited during startup (%s)", running.ExitStatus())
		case <-time.After(min(2*time.Millisecond+elapsed/10, 100*time.Millisecond)):
		}
	}
}

func wrapWithOutput(err error, output *Tail) error {
	lines := output.LastLines(errorLineCount)
	if len(lines) == 0 {
		return err
	}
	return fmt.Errorf("%w; last lines of output:\n  %s", err, strings.Join(lines, "\n  "))
}
