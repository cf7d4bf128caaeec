// Package launchspec describes how to start RabbitMQ, and how to detect that it is ready.
package launchspec

import (
	"cmp"
	"context"
	"crypto/rand"
	"fmt"
	"maps"
	"net/http"
	"strconv"
	"strings"

	"github.com/mqdup/mqdup/internal/brokers/rabbitmq/admin"
	"github.com/mqdup/mqdup/internal/launch"
)

const pinnedImage = "rabbitmq:4.2"

// One scheduler with no busy-waiting starts fastest, and leaves the CPUs to the consumer.
const erlangFlags = "+S 1:1 +SDcpu 1:1 +sbwt none +sbwtdcpu none +sbwtdio none"

const startScript = `
export HOME="$PWD" RABBITMQ_MNESIA_BASE="$PWD/data" RABBITMQ_LOG_BASE="$PWD/log"
export RABBITMQ_CONFIG_FILE="$PWD/rabbitmq.config" RABBITMQ_ENABLED_PLUGINS_FILE="$PWD/plugins"
export RABBITMQ_CONFIG_FILES="$PWD/none" RABBITMQ_ADVANCED_CONFIG_FILE="$PWD/none.config" RABBITMQ_CONF_ENV_FILE="$PWD/none"
chmod 600 .erlang.cookie
exec rabbitmq-server`

// New describes a broker of max(nodeCount, 1) nodes. The port "client" serves AMQP, and "admin" serves the management API.
func New(image string, nodeCount int) launch.Spec {
	nodeCount = max(nodeCount, 1)
	settings := map[string]string{
		"loopback_users": "[]",
		// Since 4.3, the default requeues a dead node's unacknowledged messages only after a minute.
		"consumer_disconnected_timeout": "500",
	}
	cookie := rand.Text()
	return launch.Spec{
		Name:        "RabbitMQ",
		Image:       cmp.Or(image, pinnedImage),
		User:        "rabbitmq",
		Programs:    []string{"rabbitmq-server"},
		InstallHint: "install RabbitMQ 4 (`brew install rabbitmq`, or rabbitmq-server from conda-forge)",
		Nodes:       nodeCount,
		Ports:       []string{"client", "admin"},
		PeerPorts:   []string{"erlang", "epmd"},
		Settings:    settings,
		Command: func(node launch.NodeConfig) launch.Command {
			return launch.Command{
				Files: map[string]string{
					"rabbitmq.config": formatConfig(node, settings),
					"plugins":         "[rabbitmq_management].\n",
					".erlang.cookie":  cookie,
				},
				Env: map[string]string{
					"RABBITMQ_NODENAME":                   admin.NodeName(node.Index),
					"RABBITMQ_DIST_PORT":                  strconv.Itoa(node.Port("erlang")),
					"RABBITMQ_LOGS":                       "-",
					"RABBITMQ_SERVER_ADDITIONAL_ERL_ARGS": erlangFlags,
					// The cluster runs its own Erlang port mapper, separate from any other on the machine.
					"ERL_EPMD_PORT":    strconv.Itoa(node.Ports[0]["epmd"]),
					"ERL_EPMD_ADDRESS": "127.0.0.1",
					"ERL_AFLAGS":       "-kernel inet_dist_use_interface {127,0,0,1}",
				},
				Script: startScript,
			}
		},
		Probe: func(ctx context.Context, node launch.ProbeTarget) (string, error) {
			if node.Restarted {
				return probeNode(ctx, node, 1)
			}
			return probeNode(ctx, node, nodeCount)
		},
	}
}

// formatConfig uses the Erlang term format, which avoids translating rabbitmq.conf at each start,
// and in which a setting that the running version does not know is ignored.
func formatConfig(node launch.NodeConfig, settings map[string]string) string {
	rabbit := maps.Clone(settings)
	rabbit["default_user"] = fmt.Sprintf("<<%q>>", admin.Login.Username)
	rabbit["default_pass"] = fmt.Sprintf("<<%q>>", admin.Login.Password)
	rabbit["tcp_listeners"] = fmt.Sprintf("[{%q, %d}]", node.BindAddress, node.Port("client"))
	if len(node.Ports) > 1 {
		members := make([]string, len(node.Ports))
		for i := range members {
			members[i] = "'" + admin.NodeName(i) + "'"
		}
		rabbit["cluster_nodes"] = fmt.Sprintf("{[%s], disc}", strings.Join(members, ", "))
		rabbit["cluster_formation"] = "[{discovery_retry_limit, 600}, {discovery_retry_interval, 300}]"
	}
	return fmt.Sprintf(`[
{rabbit, [%s{log, [{console, [{enabled, true}, {level, warning}]}]}]},
{rabbitmq_management, [{tcp_config, [{ip, %q}, {port, %d}]}]},
{rabbitmq_management_agent, [{disable_metrics_collector, true}]}
].
`, launch.FormatSettings("{%s, %s}, ", rabbit), node.BindAddress, node.Port("admin"))
}

// probeNode succeeds once node accepts AMQP connections and has joined a cluster of at least minNodes nodes.
func probeNode(ctx context.Context, node launch.ProbeTarget, minNodes int) (version string, err error) {
	conn, err := admin.Dial(ctx, node.Addrs["client"], "/")
	if err != nil {
		return "", err
	}
	version, _ = conn.Properties["version"].(string)
	conn.Close()
	var members []struct{}
	err = admin.CallAPI(ctx, node.Addrs["admin"], http.MethodGet, "nodes?columns=name", nil, &members)
	if err == nil && len(members) < minNodes {
		err = fmt.Errorf("%d of %d nodes have joined", len(members), minNodes)
	}
	return version, err
}
