// Package mongodb is the MongoDB store driver. Consumers hard-code their database names, so the decoder
// isolates sandboxes by adding a prefix to every database name.
package mongodb

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo"
	"go.mongodb.org/mongo-driver/v2/mongo/options"

	"github.com/mqdup/mqdup/internal/launch"
	"github.com/mqdup/mqdup/internal/stores"
	"github.com/mqdup/mqdup/internal/taskgroup"
	"github.com/mqdup/mqdup/scenarios"
)

const (
	// defaultDatabase matches the default of most client libraries.
	defaultDatabase = "test"
	// adminAppName identifies mqdup's own operations, which a reset does not terminate.
	adminAppName = "mqdup-harness"
)

// Driver returns the driver for stores of type mongodb.
func Driver() stores.Driver { return stores.Driver{Spec: newSpec, Connect: connect} }

type server struct {
	addr, version  string
	client         *mongo.Client
	tasks          *taskgroup.Group
	namespaceCount atomic.Int64

	mu      sync.Mutex
	authDBs map[account]string // the authentication database of each account
}

type account struct{ user, password string }

func connect(_ context.Context, cluster *launch.Cluster) (stores.Server, error) {
	addr := cluster.Nodes[0].Addr("client")
	client, err := mongo.Connect(newClientOptions(addr).SetAppName(adminAppName).SetRetryWrites(false))
	if err != nil {
		return nil, fmt.Errorf("connect to MongoDB: %w", err)
	}
	return &server{addr: addr, version: cluster.Version, client: client, tasks: taskgroup.New(), authDBs: map[account]string{}}, nil
}

func (s *server) Version() string { return s.version }

func (s *server) Close() {
	s.tasks.Close()
	// With a canceled context, Disconnect closes the connections without contacting the server, which may have stopped.
	ctx, cancel := context.WithCancel(context.Background())
	cancel()
	_ = s.client.Disconnect(ctx)
}

func (s *server) Open(ctx context.Context, store scenarios.Store, source stores.Namespace) (stores.Namespace, error) {
	authDB, err := s.ensureUser(ctx, store)
	if err != nil {
		return nil, err
	}
	t := s.newTemplate(nil)
	if source, ok := source.(*namespace); ok {
		t = source.template.Load()
		t.clones.Retain()
	}
	n, err := t.clones.Take(ctx)
	if err != nil {
		t.clones.Release()
		return nil, err
	}
	n.store, n.defaultDB, n.authDB = store, cmp.Or(store.Database, defaultDatabase), authDB
	return n, nil
}

// createNamespace creates a namespace with the collections of t.
func (s *server) createNamespace(ctx context.Context, t *template) (*namespace, error) {
	n := &namespace{server: s, nameMapper: nameMapper{prefix: fmt.Sprintf("mqdup%d_", s.namespaceCount.Add(1))}}
	n.sessions = newSessionTracker(func(ctx context.Context, ids []bson.Raw) error {
		return runAdminCommand(ctx, s.client, "killSessions", ids).Err()
	})
	n.template.Store(t)
	if err := n.restoreCollections(ctx, t.collections); err != nil {
		s.tasks.Go(n.Remove)
		return nil, err
	}
	return n, nil
}

// ensureUser creates the store's user if needed and returns its authentication database. Each account has its own
// database, so that scenarios can use the same user name with different passwords.
func (s *server) ensureUser(ctx context.Context, store scenarios.Store) (string, error) {
	if store.User == "" && store.Password == "" {
		return "", nil
	}
	if store.User == "" || store.Password == "" {
		return "", fmt.Errorf("store %s: set both `user` and `password`, or neither", store.Name)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	key := account{store.User, store.Password}
	if s.authDBs[key] == "" {
		db := fmt.Sprintf("mqdup_logins%d", len(s.authDBs))
		create := newDocument("createUser", store.User, "pwd", store.Password, "roles", bson.A{})
		if err := s.client.Database(db).RunCommand(ctx, create).Err(); err != nil {
			return "", fmt.Errorf("store %s: create user %s: %w", store.Name, store.User, err)
		}
		s.authDBs[key] = db
	}
	return s.authDBs[key], nil
}

func newClientOptions(addr string) *options.ClientOptions {
	return options.Client().SetHosts([]string{addr}).SetDirect(true)
}

func runAdminCommand(ctx context.Context, client *mongo.Client, namesAndValues ...any) *mongo.SingleResult {
	return client.Database("admin").RunCommand(ctx, newDocument(namesAndValues...))
}

// Access control is disabled, so there is no administrator account. A created user can still authenticate.
const (
	defaultImage = "mongo:8.0"
	startScript  = "mkdir -p data\nexec mongod --dbpath data --bind_ip %s --port %d --nounixsocket --quiet " +
		"--replSet rs0 --oplogSize 128 --wiredTigerCacheSizeGB 0.25%s"
)

// newSpec describes a single-member replica set, because transactions require a replica set.
// The member's advertised address may be unreachable, so clients must use a direct connection.
func newSpec(image string) launch.Spec {
	settings := map[string]string{
		"enableTestCommands":              "1", // for failCommand
		"diagnosticDataCollectionEnabled": "false",
	}
	return launch.Spec{
		Name:        "MongoDB",
		Image:       cmp.Or(image, defaultImage),
		User:        "mongodb",
		Programs:    []string{"mongod"},
		InstallHint: "install MongoDB (`brew install mongodb/brew/mongodb-community`, or mongodb from conda-forge)",
		Ports:       []string{"client"},
		Settings:    settings,
		Command: func(node launch.NodeConfig) launch.Command {
			parameters := launch.FormatSettings(" --setParameter %s=%s", settings)
			return launch.Command{Script: fmt.Sprintf(startScript, node.BindAddress, node.Port("client"), parameters)}
		},
		Probe: probeServer,
	}
}

// probeServer returns the server's version. It also initiates the replica set, which requires a client connection.
func probeServer(ctx context.Context, node launch.ProbeTarget) (string, error) {
	client, err := mongo.Connect(newClientOptions(node.Addrs["client"]).SetServerSelectionTimeout(200 * time.Millisecond))
	if err != nil {
		return "", err
	}
	defer func() { _ = client.Disconnect(ctx) }()
	hello, err := runAdminCommand(ctx, client, "hello", 1).Raw()
	if err != nil {
		return "", err
	}
	if asString(hello.Lookup("setName")) == "" {
		if err := runAdminCommand(ctx, client, "replSetInitiate", bson.D{}).Err(); err != nil {
			return "", err
		}
	}
	if !isTrue(hello.Lookup("isWritablePrimary")) {
		return "", errors.New("the replica set member is not yet primary")
	}
	buildInfo, err := runAdminCommand(ctx, client, "buildInfo", 1).Raw()
	return asString(buildInfo.Lookup("version")), err
}
