// Package redis is the Redis store driver. Each sandbox gets a range of databases on a shared real server,
// or its own embedded server (miniredis).
package redis

import (
	"bufio"
	"cmp"
	"context"
	"fmt"
	"io"
	"net"
	"strings"

	goredis "github.com/redis/go-redis/v9"

	"github.com/mqdup/mqdup/internal/launch"
	"github.com/mqdup/mqdup/internal/stores"
	"github.com/mqdup/mqdup/scenarios"
)

// Driver returns the driver for stores of type redis.
func Driver() stores.Driver { return stores.Driver{Spec: newSpec, Connect: connect} }

// backend is one sandbox's part of a real or embedded server.
type backend interface {
	client() *goredis.Client
	// clear terminates the consumer's connections and deletes all keys in the sandbox's databases.
	clear(context.Context) error
	// dump returns the commands that recreate the keys of server database db.
	dump(ctx context.Context, db int) ([][]any, error)
	close()
}

type server struct {
	version string
	// openBackend returns a new backend and the server's index for the consumer's database 0.
	openBackend func() (b backend, baseDB int, err error)
	close       func()
}

func connect(ctx context.Context, cluster *launch.Cluster) (stores.Server, error) {
	if cluster.Runtime == launch.Embedded {
		return &server{cluster.Version, openEmbedded, func() {}}, nil
	}
	p, err := newRangePool(ctx, cluster.Nodes[0].Addr("client"))
	if err != nil {
		return nil, err
	}
	return &server{cluster.Version, p.acquireRange, p.close}, nil
}

func (s *server) Version() string { return s.version }
func (s *server) Close()          { s.close() }

func (s *server) Open(ctx context.Context, store scenarios.Store, source stores.Namespace) (stores.Namespace, error) {
	defaultDB, ok := parseDatabase(store.Database)
	if !ok && store.Database != "" {
		return nil, fmt.Errorf("store %s: database %q must be a number from 0 to %d", store.Name, store.Database, databaseCount-1)
	}
	b, baseDB, err := s.openBackend()
	if err != nil {
		return nil, err
	}
	n := &namespace{backend: b, databaseRange: databaseRange{baseDB, defaultDB}, store: store}
	if source, ok := source.(*namespace); ok {
		n.initialState.Store(source.initialState.Load())
	}
	if err := n.restoreInitialState(ctx); err != nil {
		n.Close()
		return nil, err
	}
	return n, nil
}

// The server requires no password, because Redis's default user accepts any client.
const defaultImage = "redis:7.4"

// startScript loads the bundled modules, as the official image's entry point does since Redis 8.
const startScript = `
for module in /usr/local/lib/redis/modules/*.so; do
	[ ! -x "$module" ] || echo "loadmodule $module" >>redis.conf
done
exec "$(command -v redis-server || command -v valkey-server)" ./redis.conf`

func newSpec(image string) launch.Spec {
	settings := map[string]string{"save": `""`, "protected-mode": "no", "databases": "4112"}
	return launch.Spec{
		Name:        "Redis",
		Image:       cmp.Or(image, defaultImage),
		Programs:    []string{"redis-server", "valkey-server"},
		InstallHint: "install Redis (`apt install redis-server`, `brew install redis`)",
		Ports:       []string{"client"},
		Settings:    settings,
		Command: func(node launch.NodeConfig) launch.Command {
			listen := fmt.Sprintf("bind %s\nport %d\n", node.BindAddress, node.Port("client"))
			return launch.Command{
				Files:  map[string]string{"redis.conf": listen + launch.FormatSettings("%s %s\n", settings)},
				Script: startScript,
			}
		},
		Probe: probeServer,
		Embedded: func(context.Context) (*launch.EmbeddedServer, error) {
			return &launch.EmbeddedServer{Version: "miniredis", Stop: func() {}}, nil // each sandbox starts its own
		},
	}
}

// probeServer returns the server's version. It avoids go-redis, which logs and backs off on each refused connection.
func probeServer(ctx context.Context, node launch.ProbeTarget) (string, error) {
	conn, err := new(net.Dialer).DialContext(ctx, "tcp", node.Addrs["client"])
	if err != nil {
		return "", err
	}
	defer func() { _ = conn.Close() }()
	defer context.AfterFunc(ctx, func() { _ = conn.Close() })()
	if _, err := io.WriteString(conn, "INFO server\r\n"); err != nil {
		return "", err
	}
	lines := bufio.NewScanner(conn)
	for lines.Scan() {
		if version, ok := strings.CutPrefix(lines.Text(), "redis_version:"); ok {
			return version, nil
		}
	}
	return "", fmt.Errorf("the reply to INFO has no redis_version: %w", cmp.Or(lines.Err(), io.EOF))
}
