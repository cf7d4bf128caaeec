package cluster

import (
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/mqdup/mqdup/internal/launch"
)

func TestSettingsDependOnDedicatedNodes(t *testing.T) {
	for dedicatedNodes, expected := range map[int]map[string]string{
		0: {"broker.session.timeout.ms": "600000", "default.replication.factor": "1", "min.insync.replicas": "1"},
		1: {"broker.session.timeout.ms": "2000", "default.replication.factor": "1", "min.insync.replicas": "1"},
		3: {"broker.session.timeout.ms": "2000", "default.replication.factor": "3", "min.insync.replicas": "2"},
	} {
		settings := NewSpec("", dedicatedNodes).Settings
		for key, value := range expected {
			if settings[key] != value {
				t.Errorf("%s with %d dedicated nodes: expected %s, actual %s", key, dedicatedNodes, value, settings[key])
			}
		}
	}
}

func TestConfigListsVotersAndListeners(t *testing.T) {
	node := launch.NodeConfig{Index: 1, BindAddress: "127.0.0.2", Ports: []map[string]int{
		{"client": 10, "broker": 11, "controller": 12}, {"client": 20, "broker": 21, "controller": 22},
	}}
	config := "\n" + NewSpec("", 3).Command(node).Files["server.properties"]
	for _, line := range []string{
		"node.id=1",
		"controller.quorum.voters=0@127.0.0.1:12,1@127.0.0.1:22",
		"listeners=CLIENT://127.0.0.2:20,BROKER://127.0.0.1:21,CONTROLLER://127.0.0.1:22",
		"advertised.listeners=CLIENT://node-1.mqdup.invalid:9092,BROKER://127.0.0.1:21",
		"min.insync.replicas=2",
	} {
		if !strings.Contains(config, "\n"+line+"\n") {
			t.Errorf("expected the line %q in:%s", line, config)
		}
	}
}

func startTestServer(t *testing.T, nodeCount int) (nodes []*launch.Node) {
	t.Helper()
	server, err := startEmbedded(nodeCount)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(server.Stop)
	for _, node := range server.Nodes {
		nodes = append(nodes, &launch.Node{NodeController: node})
	}
	return nodes
}

func TestProbeWaitsForAllNodesOnlyOnFirstStart(t *testing.T) {
	var output strings.Builder
	output.WriteString("INFO Kafka version: 4.2.1\n")
	target := launch.ProbeTarget{Addrs: map[string]string{"client": startTestServer(t, 1)[0].Addr("client")}, Output: &output}
	if _, err := probeNode(t.Context(), target, 3); err == nil {
		t.Error("the probe accepted 1 of 3 brokers on the first start")
	}
	target.Restarted = true
	if version, err := probeNode(t.Context(), target, 3); err != nil || version != "4.2.1" {
		t.Errorf("after a restart: expected version 4.2.1, actual %q with error %v", version, err)
	}
}

func TestSimulateFailoverMovesLeaderAndCoordinator(t *testing.T) {
	nodes := startTestServer(t, 3)
	client, err := kgo.NewClient(ClientOptions(nodes)...)
	if err != nil {
		t.Fatal(err)
	}
	defer client.Close()
	request := kmsg.NewPtrCreateTopicsRequest()
	request.Topics = []kmsg.CreateTopicsRequestTopic{{Topic: "topups", NumPartitions: 1, ReplicationFactor: 3}}
	if _, err := request.RequestWith(t.Context(), client); err != nil {
		t.Fatal(err)
	}
	fake := nodes[0].NodeController.(*EmbeddedNode).fake
	leader, coordinator := fake.LeaderFor("topups", 0), fake.CoordinatorFor("wallet")
	if err := nodes[leader].NodeController.(*EmbeddedNode).SimulateFailover("topups", 0, "wallet"); err != nil {
		t.Fatal(err)
	}
	newLeader, newCoordinator := fake.LeaderFor("topups", 0), fake.CoordinatorFor("wallet")
	if newLeader == leader || newCoordinator == coordinator || newLeader != newCoordinator {
		t.Errorf("the leader moved from %d to %d, and the coordinator from %d to %d", leader, newLeader, coordinator, newCoordinator)
	}
}
