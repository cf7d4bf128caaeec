package brokers

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"

	"github.com/mqdup/mqdup/internal/launch"
)

// Cluster is a running broker whose nodes a driver may kill and restart. It is safe for concurrent use.
type Cluster struct {
	*launch.Cluster
	// KillCount lets a client detect that its connection predates a kill, without waiting for the connection to fail.
	KillCount atomic.Int64
	Killed    []atomic.Bool // by node index: killed by mqdup and not restarted yet

	nodeName    func(index int) string
	lifecycleMu sync.Mutex // serializes kills and restarts
}

// NewCluster takes control of nodes that are already running. nodeName identifies a node in errors.
func NewCluster(launched *launch.Cluster, nodeName func(index int) string) *Cluster {
	return &Cluster{Cluster: launched, Killed: make([]atomic.Bool, len(launched.Nodes)), nodeName: nodeName}
}

// ActiveNode returns the index of the first live node.
func (c *Cluster) ActiveNode() int {
	for i := range c.Killed {
		if !c.Killed[i].Load() {
			return i
		}
	}
	return 0
}

// ActiveAddr returns the address of the named port on the active node.
func (c *Cluster) ActiveAddr(port string) string { return c.Nodes[c.ActiveNode()].Addr(port) }

// KillNode kills Nodes[index].
func (c *Cluster) KillNode(ctx context.Context, index int) error {
	c.lifecycleMu.Lock()
	defer c.lifecycleMu.Unlock()
	c.Killed[index].Store(true)
	defer c.KillCount.Add(1)
	if err := c.Nodes[index].Kill(ctx); err != nil {
		return fmt.Errorf("killing %s: %w", c.nodeName(index), err)
	}
	return nil
}

// RestartKilledNodes restarts every node that KillNode has killed. If there was one, it then calls waitForRecovery, unless nil.
func (c *Cluster) RestartKilledNodes(ctx context.Context, waitForRecovery func(context.Context) error) error {
	c.lifecycleMu.Lock()
	defer c.lifecycleMu.Unlock()
	restarted := false
	for i, node := range c.Nodes {
		if c.Killed[i].Load() {
			if err := node.Restart(ctx); err != nil {
				return fmt.Errorf("restarting %s: %w", c.nodeName(i), err)
			}
			c.Killed[i].Store(false)
			restarted = true
		}
	}
	if !restarted || waitForRecovery == nil {
		return nil
	}
	return waitForRecovery(ctx)
}
