package launch_test

import (
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/mqdup/mqdup/internal/launch"
	"github.com/mqdup/mqdup/internal/testenv"
)

func TestMissingImageIsReportedInOneLine(t *testing.T) {
	t.Parallel()
	registry := httptest.NewServer(http.NotFoundHandler())
	defer registry.Close()
	spec := newServerSpec(1)
	spec.Image = registry.Listener.Addr().String() + "/missing:1"
	_, err := testenv.NewHost(t, launch.Container).StartCluster(t.Context(), spec)
	expectMissingError(t, err, "image "+spec.Image+" is missing", "docker pull")
}

func TestContainerNodesKeepTheirDataAndPublishOnLoopback(t *testing.T) {
	t.Parallel()
	spec := launch.Spec{
		Name: "TestServer", Image: testenv.BaseImage, User: "nobody", Nodes: 2, Ports: []string{"client"},
		Command: func(launch.NodeConfig) launch.Command {
			return launch.Command{Script: "printf x >>starts; echo $(cat starts) $(id -u); exec sleep 600"}
		},
		Probe: func(_ context.Context, node launch.ProbeTarget) (string, error) {
			expected := "x 65534\n"
			if node.Restarted {
				expected = "x" + expected
			}
			if actual := node.Output.String(); actual != expected {
				return "", fmt.Errorf("output is %q, expected %q: %w", actual, expected, io.EOF)
			}
			return "1.0", nil
		},
	}
	cluster := testenv.StartCluster(t, launch.Container, spec)
	ctx, cancel := context.WithTimeout(t.Context(), waitTimeout)
	defer cancel()
	requireNoError(t, cluster.Nodes[0].Kill(ctx))
	requireNoError(t, cluster.Nodes[0].Restart(ctx))
	requireNoError(t, cluster.Err())
	a, b := cluster.Nodes[0].Addr("client"), cluster.Nodes[1].Addr("client")
	if a == b || !strings.HasPrefix(a, "127.0.0.1:") {
		t.Errorf("the nodes are at %s and %s", a, b)
	}
	_, port, _ := net.SplitHostPort(a)
	published := runDocker(t, "ps", "--format", "{{.Ports}}")
	if !strings.Contains(published, a+"->") || strings.Contains(published, "0.0.0.0:"+port+"->") {
		t.Errorf("%s is not published only on loopback: %s", a, published)
	}
}

// writeDockerfile writes the Dockerfile of a consumer that connects to $PROXY and exits with status 5 on SIGTERM.
func writeDockerfile(t *testing.T, host *launch.Host) (dir string) {
	t.Helper()
	testenv.RequireProgram(t, "docker")
	dir = filepath.Join(t.TempDir(), "a b")
	requireNoError(t, os.Mkdir(dir, 0o700))
	requireNoError(t, os.WriteFile(filepath.Join(dir, "Dockerfile"), []byte("FROM "+testenv.RequireImage(t, host, testenv.BaseImage)+`
CMD ["bash", "-c", "trap 'exit 5' TERM; exec 3<>/dev/tcp/${PROXY/://}; echo ready; sleep 600 & wait"]
`), 0o600))
	return dir
}

func TestContainerInstance(t *testing.T) {
	t.Parallel()
	host, listener := testenv.NewHost(t, launch.Container), listenOnLoopback(t)
	image, err := host.BuildImage(t.Context(), writeDockerfile(t, host), "")
	requireNoError(t, err)
	_, advertisedHost, err := host.GetConsumerAddress(t.Context(), true)
	requireNoError(t, err)
	_, port, _ := net.SplitHostPort(listener.Addr().String())
	spec := launch.InstanceSpec{Image: image, Env: map[string]string{"PROXY": advertisedHost + ":" + port}}

	a, output := startInstance(t, host, spec)
	fromA := acceptConnection(t, listener)
	output.expectLine("ready")
	b, output := startInstance(t, host, spec)
	fromB := acceptConnection(t, listener)
	output.expectLine("ready")
	if advertisedHost == "127.0.0.1" { // otherwise the container's sockets are not observable
		checkConnections(t, a, fromA, fromB)
		waitUntil(t, "the container to be idle", func() bool { return !a.IsBusy() })
	}

	requireNoError(t, a.Terminate())
	waitForClose(t, "the exit", a.Done())
	requireNoError(t, b.Kill())
	if a, b := a.ExitStatus().Code, b.ExitStatus().Code; a != 5 || b != 137 {
		t.Errorf("exit statuses are %d after SIGTERM and %d after SIGKILL", a, b)
	}
	requireNoError(t, host.Close())
	if remaining := runDocker(t, "images", "--quiet", image); remaining != "" {
		t.Errorf("image %s exists after Host.Close", image)
	}
}
