package brokers

import (
	"context"
	"slices"
	"testing"

	"github.com/mqdup/mqdup/internal/launch"
)

// fakeNode records the operations on it.
type fakeNode struct {
	name       string
	operations *[]string
}

func (n fakeNode) Addr(string) string            { return n.name }
func (n fakeNode) Kill(context.Context) error    { return n.recordOperation("kill") }
func (n fakeNode) Restart(context.Context) error { return n.recordOperation("restart") }

func (n fakeNode) recordOperation(operation string) error {
	*n.operations = append(*n.operations, operation+" "+n.name)
	return nil
}

func TestKilledNodeIsRestartedOnce(t *testing.T) {
	var actual []string
	nodes := []*launch.Node{{NodeController: fakeNode{"a", &actual}}, {NodeController: fakeNode{"b", &actual}}}
	cluster := NewCluster(&launch.Cluster{Nodes: nodes}, func(index int) string { return nodes[index].Addr("") })
	if err := cluster.KillNode(t.Context(), 0); err != nil {
		t.Fatal(err)
	}
	actual = append(actual, "active "+cluster.ActiveAddr("client"))
	waitForRecovery := func(context.Context) error {
		actual = append(actual, "wait for "+cluster.ActiveAddr("client"))
		return nil
	}
	for range 2 {
		if err := cluster.RestartKilledNodes(t.Context(), waitForRecovery); err != nil {
			t.Fatal(err)
		}
	}
	if expected := []string{"kill a", "active b", "restart a", "wait for a"}; !slices.Equal(actual, expected) {
		t.Errorf("operations: expected %q, actual %q", expected, actual)
	}
}
