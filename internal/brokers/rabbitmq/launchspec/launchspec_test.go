package launchspec

import (
	"strings"
	"testing"

	"github.com/mqdup/mqdup/internal/launch"
)

func TestDefaultIsOneNodeOfThePinnedImage(t *testing.T) {
	if spec := New("", 0); spec.Image != pinnedImage || spec.Nodes != 1 {
		t.Errorf("actual image %s with %d nodes, expected %s with 1", spec.Image, spec.Nodes, pinnedImage)
	}
}

func TestConfigListsMembersOnlyForACluster(t *testing.T) {
	const members = "{cluster_nodes, {['rabbit0@localhost', 'rabbit1@localhost', 'rabbit2@localhost'], disc}}"
	for _, nodeCount := range []int{1, 3} {
		node := launch.NodeConfig{BindAddress: "127.0.0.1", Index: nodeCount - 1}
		for i := range nodeCount {
			node.Ports = append(node.Ports, map[string]int{"client": 5000 + i, "admin": 6000 + i, "erlang": 7000 + i, "epmd": 8000 + i})
		}
		command := New("", nodeCount).Command(node)
		if config := command.Files["rabbitmq.config"]; strings.Contains(config, members) != (nodeCount == 3) {
			t.Errorf("%d nodes: cluster_nodes is incorrect in %s", nodeCount, config)
		}
		if actual := command.Env["ERL_EPMD_PORT"]; actual != "8000" {
			t.Errorf("%d nodes: actual ERL_EPMD_PORT %s, expected the first node's, 8000", nodeCount, actual)
		}
	}
}
