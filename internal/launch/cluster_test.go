package launch_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/mqdup/mqdup/internal/launch"
	"github.com/mqdup/mqdup/internal/testenv"
)

const shellMetacharacters = `it's "$HOME" \n 100%`

// newServerSpec describes a test server that replies with its pid and one name for each start.
func newServerSpec(nodeCount int) launch.Spec {
	return launch.Spec{
		Name: "TestServer", Programs: []string{"sh"}, InstallHint: "install the test server",
		Nodes: nodeCount, Ports: []string{"client"},
		Command: func(config launch.NodeConfig) launch.Command {
			return launch.Command{
				Files: map[string]string{"a file": shellMetacharacters},
				Env:   map[string]string{"NODE_NAME": fmt.Sprint("node", config.Index), "FILE_CONTENT": shellMetacharacters},
				Script: `[ "$(cat 'a file')" = "$FILE_CONTENT" ]; printf "$NODE_NAME," >>starts; echo final output; exec ` +
					buildHelperCommand("server", fmt.Sprintf("%s:%d", config.BindAddress, config.Port("client"))),
			}
		},
		Probe: func(ctx context.Context, node launch.ProbeTarget) (string, error) {
			_, _, err := queryServer(ctx, node.Addrs["client"])
			return "1.0", err
		},
	}
}

func queryServer(ctx context.Context, addr string) (pid int, starts string, err error) {
	conn, err := new(net.Dialer).DialContext(ctx, "tcp", addr)
	if err != nil {
		return 0, "", err
	}
	response, err := io.ReadAll(conn)
	pidText, starts, _ := strings.Cut(string(response), " ")
	pid, _ = strconv.Atoi(pidText)
	return pid, starts, errors.Join(err, conn.Close())
}

func TestKilledNodeRestartsWithItsData(t *testing.T) {
	cluster := testenv.StartCluster(t, launch.Local, newServerSpec(2))
	if cluster.Runtime != launch.Local || cluster.Version != "1.0" {
		t.Errorf("info is %+v", cluster.Info)
	}
	node := cluster.Nodes[1]
	pid, _, err := queryServer(t.Context(), node.Addr("client"))
	requireNoError(t, err)
	requireNoError(t, node.Kill(t.Context()))
	if isAlive(pid) {
		t.Error("the node is alive after Kill")
	}
	requireNoError(t, node.Restart(t.Context()))
	for i, expected := range []string{"node0,", "node1,node1,"} {
		if _, starts, err := queryServer(t.Context(), cluster.Nodes[i].Addr("client")); starts != expected {
			t.Errorf("node %d has start log %q (%v), expected %q", i, starts, err, expected)
		}
	}
	requireNoError(t, cluster.Err())
	cluster.Close()
	expectError(t, node.Restart(t.Context()), "shutting down")
}

func TestUnexpectedNodeExitIsReported(t *testing.T) {
	cluster := testenv.StartCluster(t, launch.Local, newServerSpec(2))
	pid, _, err := queryServer(t.Context(), cluster.Nodes[1].Addr("client"))
	requireNoError(t, err)
	requireNoError(t, syscall.Kill(pid, syscall.SIGKILL))
	waitUntil(t, "the cluster to fail", func() bool { return cluster.Err() != nil })
	expectError(t, cluster.Err(), "TestServer node 1 exited unexpectedly", "SIGKILL", "final output")
}

func TestExitDuringStartupReportsOutput(t *testing.T) {
	for _, runtime := range []launch.Runtime{launch.Local, launch.Container} {
		t.Run(string(runtime), func(t *testing.T) {
			host, spec := testenv.NewHost(t, runtime), newServerSpec(1)
			spec.Image = testenv.BaseImage
			if runtime == launch.Container {
				testenv.RequireImage(t, host, spec.Image)
			}
			spec.Command = func(launch.NodeConfig) launch.Command {
				return launch.Command{Script: "echo disk is full >&2; exit 9"}
			}
			spec.Probe = func(context.Context, launch.ProbeTarget) (string, error) { return "", io.EOF }
			_, err := host.StartCluster(t.Context(), spec)
			expectError(t, err, "TestServer exited during startup", "exit status 9", "disk is full")
		})
	}
}

func TestEmbeddedRuntime(t *testing.T) {
	t.Setenv("DOCKER_HOST", "unix://"+t.TempDir()+"/none")
	stopped := false
	embeddable := newServerSpec(1)
	embeddable.Embedded = func(context.Context) (*launch.EmbeddedServer, error) {
		return &launch.EmbeddedServer{Version: "built in", Stop: func() { stopped = true }}, nil
	}
	uninstalled := embeddable
	uninstalled.Programs = []string{"missing-program"}
	for name, c := range map[string]struct {
		requested, expected launch.Runtime
		spec                launch.Spec
	}{
		"is used if there is no command": {launch.Local, launch.Embedded, launch.Spec{Embedded: embeddable.Embedded}},
		"is used if requested":           {launch.Embedded, launch.Embedded, embeddable},
		"falls back if unsupported":      {launch.Embedded, launch.Local, newServerSpec(1)},
		"ranks below a local program":    {launch.Auto, launch.Local, embeddable},
		"is the last fallback":           {launch.Auto, launch.Embedded, uninstalled},
	} {
		if actual := testenv.NewHost(t, c.requested).ChooseRuntime(c.spec); actual.Runtime != c.expected || actual.Err != nil {
			t.Errorf("%s: runtime option is %+v, expected %s", name, actual, c.expected)
		}
	}

	host := testenv.NewHost(t, launch.Embedded)
	cluster, err := host.StartCluster(t.Context(), embeddable)
	requireNoError(t, err)
	requireNoError(t, host.Close())
	if cluster.Version != "built in" || !stopped {
		t.Errorf("version %q, stopped with the host: %t", cluster.Version, stopped)
	}
}

func TestMissingDependencyIsReportedInOneLine(t *testing.T) {
	t.Setenv("DOCKER_HOST", "unix://"+t.TempDir()+"/none")
	spec := newServerSpec(1)
	spec.Programs = []string{"missing-program"}
	for runtime, expected := range map[launch.Runtime][]string{
		launch.Container: {"no container engine responds at DOCKER_HOST=", "install and start Docker"},
		launch.Local:     {"TestServer needs missing-program on PATH", "install the test server"},
		launch.Auto:      {"TestServer needs a container engine or missing-program", "Docker, or install the test server"},
	} {
		host, err := launch.NewHost(runtime)
		requireNoError(t, err)
		_, err = host.StartCluster(t.Context(), spec)
		expectMissingError(t, err, expected...)
		requireNoError(t, host.Close())
	}
}

func expectMissingError(t *testing.T, err error, substrings ...string) {
	t.Helper()
	if _, ok := errors.AsType[*launch.MissingError](err); !ok || strings.Contains(err.Error(), "\n") {
		t.Errorf("error is %q, expected a MissingError of one line", err)
	}
	expectError(t, err, substrings...)
}

func TestParseRuntime(t *testing.T) {
	if actual, err := launch.ParseRuntime("Local"); actual != launch.Local || err != nil {
		t.Errorf("ParseRuntime returned %q, %v; expected local", actual, err)
	}
	_, err := launch.ParseRuntime("docker")
	expectError(t, err, `"docker"`, "container")
}
