// Package cluster describes how to launch Kafka: as a KRaft cluster, or as an embedded kfake server.
package cluster

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"net"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/mqdup/mqdup/internal/launch"
)

const pinnedImage = "apache/kafka:4.2.1"

// startScript uses the JVM class data archives next to the bin directory, if the release has them. It formats
// the storage with Kafka's own tool, because that also enables the features of the installed version.
const startScript = `
PATH=$PATH:/opt/kafka/bin
start=$(command -v kafka-server-start.sh || command -v kafka-server-start) ||
	{ echo "kafka-server-start.sh is neither on PATH nor in /opt/kafka/bin: use an apache/kafka image"; exit 1; }
bin=${start%/*}
use_archive() {
	archive=$bin/../$1.jsa
	case $archive in *" "*) ;; *) [ ! -f "$archive" ] || export KAFKA_OPTS="-XX:SharedArchiveFile=$archive" ;; esac
}
if [ ! -f data/meta.properties ]; then
	use_archive storage
	"$bin/kafka-storage${start##*kafka-server-start}" format --cluster-id bXFkdXAtY2x1c3Rlci1pZA --config server.properties
fi
use_archive kafka
exec "$start" server.properties`

const logConfig = `appender.out.type=Console
appender.out.name=out
appender.out.layout.type=PatternLayout
appender.out.layout.pattern=%d %p %m%n
rootLogger.level=WARN
rootLogger.appenderRef.out.ref=out
logger.version.name=org.apache.kafka.common.utils.AppInfoParser
logger.version.level=INFO
`

// NewSpec implements brokers.Driver.Spec. Every node is both broker and controller, and Cluster.Nodes[i] has
// node id i. The advertised host names do not resolve, so clients need a proxy or [ClientOptions].
func NewSpec(image string, dedicatedNodes int) launch.Spec {
	nodeCount := max(dedicatedNodes, 1)
	settings := buildSettings(nodeCount, dedicatedNodes > 0)
	return launch.Spec{
		Name:        "Kafka",
		Image:       cmp.Or(image, pinnedImage),
		Programs:    []string{"kafka-server-start.sh", "kafka-server-start"},
		InstallHint: "install Apache Kafka 4 (`brew install kafka`, or put a release's bin directory on PATH)",
		Nodes:       nodeCount,
		Ports:       []string{"client"},
		PeerPorts:   []string{"broker", "controller"},
		Settings:    settings,
		Command: func(node launch.NodeConfig) launch.Command {
			return launch.Command{
				Files: map[string]string{"server.properties": formatConfig(node, settings), "log4j2.properties": logConfig},
				Env: map[string]string{
					"KAFKA_HEAP_OPTS":            "-Xms128m -Xmx512m",
					"KAFKA_JVM_PERFORMANCE_OPTS": "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC -XX:-UsePerfData -Djava.io.tmpdir=.",
					"KAFKA_LOG4J_OPTS":           "-Dlog4j2.configurationFile=log4j2.properties",
					// The defaults of these three open a JMX port and write logs to the installation directory.
					"KAFKA_JMX_OPTS": "-Dlog4j2.disableJmx=true",
					"EXTRA_ARGS":     "-name kafkaServer",
					"LOG_DIR":        ".",
				},
				Script: startScript,
			}
		},
		Probe: func(ctx context.Context, node launch.ProbeTarget) (string, error) {
			return probeNode(ctx, node, nodeCount)
		},
		Embedded: func(context.Context) (*launch.EmbeddedServer, error) { return startEmbedded(nodeCount) },
	}
}

// ClientOptions connects a client directly to the nodes. Each dial looks up the address, which a restart can change.
func ClientOptions(nodes []*launch.Node) []kgo.Opt {
	var hosts []string
	for id := range nodes {
		hosts = append(hosts, advertisedHost(id))
	}
	dial := func(ctx context.Context, network, address string) (net.Conn, error) {
		host, _, _ := net.SplitHostPort(address)
		if id := slices.Index(hosts, host); id >= 0 {
			address = nodes[id].Addr("client")
		}
		return new(net.Dialer).DialContext(ctx, network, address)
	}
	return []kgo.Opt{kgo.SeedBrokers(hosts...), kgo.Dialer(dial)}
}

func advertisedHost(nodeID int) string { return fmt.Sprintf("node-%d.mqdup.invalid", nodeID) }

func buildSettings(nodeCount int, dedicated bool) map[string]string {
	// A short session timeout detects a killed node quickly, but under CPU contention it also fences a live one.
	sessionTimeout := "600000"
	if dedicated {
		sessionTimeout = "2000"
	}
	replicas, majority := strconv.Itoa(nodeCount), strconv.Itoa(nodeCount/2+1)
	return map[string]string{
		"default.replication.factor":               replicas,
		"offsets.topic.replication.factor":         replicas,
		"transaction.state.log.replication.factor": replicas,
		"min.insync.replicas":                      majority,
		"transaction.state.log.min.isr":            majority,
		"offsets.topic.num.partitions":             "1",
		"transaction.state.log.num.partitions":     "1",
		"group.initial.rebalance.delay.ms":         "0",
		"group.coordinator.append.linger.ms":       "0",
		"controller.quorum.append.linger.ms":       "0",
		"group.consumer.heartbeat.interval.ms":     "100",
		"group.consumer.min.heartbeat.interval.ms": "100",
		"group.consumer.assignment.interval.ms":    "0",
		"broker.session.timeout.ms":                sessionTimeout,
		"broker.heartbeat.interval.ms":             "500",
		"auto.leader.rebalance.enable":             "false",
		"log.cleaner.dedupe.buffer.size":           "2097152",
	}
}

func formatConfig(node launch.NodeConfig, settings map[string]string) string {
	voters := make([]string, len(node.Ports))
	for i, ports := range node.Ports {
		voters[i] = fmt.Sprintf("%d@127.0.0.1:%d", i, ports["controller"])
	}
	broker := fmt.Sprintf("BROKER://127.0.0.1:%d", node.Port("broker"))
	controller := fmt.Sprintf("CONTROLLER://127.0.0.1:%d", node.Port("controller"))
	config := map[string]string{
		"process.roles":                  "broker,controller",
		"node.id":                        strconv.Itoa(node.Index),
		"log.dirs":                       "data",
		"controller.quorum.voters":       strings.Join(voters, ","),
		"listeners":                      fmt.Sprintf("CLIENT://%s:%d,%s,%s", node.BindAddress, node.Port("client"), broker, controller),
		"advertised.listeners":           fmt.Sprintf("CLIENT://%s:9092,%s", advertisedHost(node.Index), broker),
		"listener.security.protocol.map": "CLIENT:PLAINTEXT,BROKER:PLAINTEXT,CONTROLLER:PLAINTEXT",
		"inter.broker.listener.name":     "BROKER",
		"controller.listener.names":      "CONTROLLER",
	}
	maps.Copy(config, settings)
	return launch.FormatSettings("%s=%s\n", config)
}

// probeNode returns the Kafka version once the node lists itself as a live broker and, unless it
// was restarted, lists all nodeCount brokers.
func probeNode(ctx context.Context, node launch.ProbeTarget, nodeCount int) (string, error) {
	client, err := kgo.NewClient(kgo.SeedBrokers(node.Addrs["client"]))
	if err != nil {
		return "", err
	}
	defer client.Close()
	request := kmsg.NewPtrMetadataRequest()
	request.Topics = []kmsg.MetadataRequestTopic{}
	metadata, err := request.RequestWith(ctx, client.SeedBrokers()[0])
	if err != nil {
		return "", err
	}
	isSelf := func(broker kmsg.MetadataResponseBroker) bool { return int(broker.NodeID) == node.Index }
	if !slices.ContainsFunc(metadata.Brokers, isSelf) || !node.Restarted && len(metadata.Brokers) < nodeCount {
		return "", fmt.Errorf("only %d of %d brokers have joined", len(metadata.Brokers), nodeCount)
	}
	// The protocol does not report the version.
	return regexp.MustCompile(`Kafka version: (\S+)|$`).FindStringSubmatch(node.Output.String())[1], nil
}
