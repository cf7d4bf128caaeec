package launch

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"

	"golang.org/x/sync/errgroup"
)

// Cluster is a running server with one or more nodes.
type Cluster struct {
	Nodes []*Node
	Info

	firstCrash atomic.Pointer[error]
	closeOnce  sync.Once
	cleanups   []func()
}

// Info describes a running server.
type Info struct {
	Runtime  Runtime
	Image    string // empty unless the server runs in containers
	Version  string
	Settings map[string]string // the settings that differ from the server's defaults
}

// Node is one member of a cluster.
type Node struct{ NodeController }

// NodeController provides the operations on a node.
type NodeController interface {
	// Addr returns the host:port of a named port. A restart may change it.
	Addr(port string) string
	// Kill sends SIGKILL and waits until the node has exited.
	Kill(ctx context.Context) error
	// Restart starts a killed node with its existing data and waits until it is ready.
	Restart(ctx context.Context) error
}

// StartCluster starts a server and waits until every node is ready. ctx applies only to the start:
// the server runs until the cluster or the host is closed.
func (h *Host) StartCluster(ctx context.Context, spec Spec) (*Cluster, error) {
	option := h.ChooseRuntime(spec)
	if option.Err != nil {
		return nil, option.Err
	}
	c := &Cluster{Runtime: option.Runtime, Settings: spec.Settings}
	var err error
	if option.Runtime == Embedded {
		err = c.startEmbedded(ctx, spec)
	} else {
		err = c.startExternal(ctx, h, spec, option)
	}
	if err == nil {
		_, err = h.startIfOpen(func() (*Cluster, error) {
			c.addCleanup(func() { h.clusters.Delete(c) })
			h.clusters.Store(c, true)
			return c, nil
		})
	}
	if err != nil {
		c.Close()
		return nil, err
	}
	return c, nil
}

func (c *Cluster) startEmbedded(ctx context.Context, spec Spec) error {
	server, err := spec.Embedded(ctx)
	if err != nil {
		return fmt.Errorf("start embedded %s: %w", spec.Name, err)
	}
	c.addCleanup(server.Stop)
	c.Version, c.Settings = server.Version, server.Settings
	for _, controller := range server.Nodes {
		c.Nodes = append(c.Nodes, &Node{controller})
	}
	return nil
}

func (c *Cluster) startExternal(ctx context.Context, h *Host, spec Spec, option RuntimeOption) (err error) {
	spec.Nodes = max(spec.Nodes, 1)
	var startFuncs []startFunc
	if option.Runtime == Container {
		startFuncs, err = h.prepareContainerNodes(ctx, c, spec)
	} else {
		startFuncs, err = h.prepareLocalNodes(c, spec, option.Detail)
	}
	if err != nil {
		return err
	}

	nodes, versions := make([]*externalNode, spec.Nodes), make([]string, spec.Nodes)
	startups, ctx := errgroup.WithContext(ctx)
	for i, start := range startFuncs {
		nodes[i] = &externalNode{cluster: c, name: spec.Name, index: i, start: start, probe: spec.Probe}
		if spec.Nodes > 1 {
			nodes[i].name = fmt.Sprintf("%s node %d", spec.Name, i)
		}
		c.Nodes = append(c.Nodes, &Node{nodes[i]})
		startups.Go(func() (err error) {
			versions[i], err = nodes[i].startAndWait(ctx)
			return err
		})
	}
	c.addCleanup(func() {
		var group sync.WaitGroup
		for _, node := range nodes {
			group.Go(node.close)
		}
		group.Wait()
	})
	err = startups.Wait()
	c.Version = versions[0]
	return err
}

// Err returns an error with the name and last output of the first node that exited unexpectedly, or nil.
func (c *Cluster) Err() error {
	if err := c.firstCrash.Load(); err != nil {
		return *err
	}
	return nil
}

// Close stops the server and removes its data. [Host.Close] retries and reports any removal that fails.
func (c *Cluster) Close() {
	c.closeOnce.Do(func() {
		for _, cleanup := range slices.Backward(c.cleanups) {
			cleanup()
		}
	})
}

func (c *Cluster) addCleanup(cleanup func()) { c.cleanups = append(c.cleanups, cleanup) }
