// Package postgres is the PostgreSQL store driver. It uses one server, with a database for each sandbox.
package postgres

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/url"
	"strings"
	"sync"
	"syscall"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/mqdup/mqdup/internal/launch"
	"github.com/mqdup/mqdup/internal/stores"
	"github.com/mqdup/mqdup/internal/stores/sqlstore"
	"github.com/mqdup/mqdup/internal/taskgroup"
	"github.com/mqdup/mqdup/scenarios"
)

// applicationName distinguishes mqdup's own sessions from a consumer's.
const applicationName = "mqdup harness"

// Driver returns the driver for stores of type postgres.
func Driver() stores.Driver { return stores.Driver{Spec: buildSpec, Connect: connectServer} }

type server struct {
	addr, version  string
	majorVersion   int
	admin          *pgxpool.Pool
	tasks          *taskgroup.Group
	emptyDatabases *stores.ClonePool[*database]
	createRoleMu   sync.Mutex // concurrent CREATE ROLE for one name fails with an error other than duplicateObject
}

func connectServer(ctx context.Context, cluster *launch.Cluster) (_ stores.Server, err error) {
	s := &server{addr: cluster.Nodes[0].Addr("client"), version: cluster.Version, tasks: taskgroup.New()}
	_, _ = fmt.Sscanf(s.version, "%d", &s.majorVersion) // an unparsable version is treated as an old one
	if s.admin, err = s.openPool(ctx, adminUser, "postgres", 16); err != nil {
		return nil, err
	}
	createEmpty := func(ctx context.Context) (*database, error) { return s.copyDatabase(ctx, "template0", adminUser) }
	s.emptyDatabases = stores.NewClonePool(s.tasks, createEmpty, nil)
	s.emptyDatabases.PrepareSpare()
	return s, nil
}

func (s *server) Version() string { return s.version }

func (s *server) Close() {
	s.tasks.Close()
	s.admin.Close()
}

func (s *server) Open(ctx context.Context, store scenarios.Store, source stores.Namespace) (stores.Namespace, error) {
	n := &namespace{server: s, store: store, login: newLoginState(cmp.Or(store.User, sqlstore.DefaultName))}
	if source, ok := source.(*namespace); ok && source.template.Load() != nil {
		n.template.Store(source.template.Load())
		n.template.Load().clones.Retain()
	}
	if err := n.replaceDatabase(ctx); err != nil {
		n.Close()
		return nil, fmt.Errorf("store %s: creating the database: %w", store.Name, err)
	}
	return n, nil
}

// takeEmptyDatabase returns an empty database that is owned by user. It creates that role if necessary.
func (s *server) takeEmptyDatabase(ctx context.Context, user string) (*database, error) {
	s.createRoleMu.Lock()
	_, err := s.admin.Exec(ctx, "CREATE ROLE "+quoteIdentifier(user)+" SUPERUSER LOGIN")
	s.createRoleMu.Unlock()
	if err != nil && errorCode(err) != duplicateObject {
		return nil, fmt.Errorf("creating user %s: %w", user, err)
	}
	db, err := s.emptyDatabases.Take(ctx)
	if err != nil {
		return nil, err
	}
	if _, err = s.admin.Exec(ctx, "ALTER DATABASE "+db.name+" OWNER TO "+quoteIdentifier(user)); err == nil {
		db.pool, err = s.openPool(ctx, user, db.name, maxOwnSessions)
	}
	return db.removeOnError(err)
}

// buildURL sets every parameter that the PG* environment variables could otherwise override.
func (s *server) buildURL(user, databaseName string) string {
	settings := url.Values{
		"sslmode": {"disable"}, "sslnegotiation": {"postgres"}, "target_session_attrs": {"any"}, "connect_timeout": {"30"},
		"application_name": {applicationName}, "options": {""}, "timezone": {"UTC"}, "datestyle": {"ISO"}, "client_encoding": {"UTF8"},
	}
	u := url.URL{Scheme: "postgresql", User: url.UserPassword(user, adminPassword), Host: s.addr, Path: "/" + databaseName}
	u.RawQuery = strings.ReplaceAll(settings.Encode(), "+", "%20")
	return u.String()
}

func (s *server) openPool(ctx context.Context, user, databaseName string, maxConnections int32) (*pgxpool.Pool, error) {
	config, err := pgxpool.ParseConfig(s.buildURL(user, databaseName))
	if err != nil {
		return nil, err
	}
	config.MaxConns = maxConnections
	if databaseName != "postgres" { // in the admin pool, the CREATE DATABASE statements of sandboxes wait for each other
		config.ConnConfig.RuntimeParams["lock_timeout"] = "2s"
	}
	return pgxpool.NewWithConfig(context.WithoutCancel(ctx), config)
}

func quoteIdentifier(name string) string { return pgx.Identifier{name}.Sanitize() }

const duplicateObject, lockNotAvailable = "42710", "55P03"

// errorCode returns the SQLSTATE of a server error, or "" for any other error.
func errorCode(err error) string {
	if serverErr, ok := errors.AsType[*pgconn.PgError](err); ok {
		return serverErr.Code
	}
	return ""
}

// The server uses trust authentication, so it accepts any password and a login needs no hashing.
const (
	defaultImage  = "postgres:17"
	adminUser     = "postgres"
	adminPassword = "mqdup"
)

// startScript deletes the pid file: only a killed server leaves one, and a zombie process may still have that pid.
const startScript = `
[ -d data ] || initdb --pgdata data --username ` + adminUser + ` --auth trust --encoding UTF8 --no-locale --no-sync
echo 'host all all all trust' >data/pg_hba.conf
cp settings.conf data/postgresql.auto.conf
rm -f data/postmaster.pid
exec postgres -D data`

func buildSpec(image string) launch.Spec {
	settings := map[string]string{
		"fsync":                      "off",
		"full_page_writes":           "off",
		"max_connections":            "2000",
		"jit":                        "off",
		"dynamic_shared_memory_type": "mmap", // so that it is deleted with the data directory
	}
	return launch.Spec{
		Name:          "PostgreSQL",
		Image:         cmp.Or(image, defaultImage),
		User:          "postgres",
		Programs:      []string{"initdb"},
		FallbackPaths: []string{"/usr/lib/postgresql/*/bin/initdb", "/usr/pgsql-*/bin/initdb", "/opt/homebrew/opt/postgresql@*/bin/initdb"},
		InstallHint:   "install PostgreSQL (`apt install postgresql`, `brew install postgresql@17`)",
		RefusesRoot:   true,
		StopSignal:    syscall.SIGQUIT, // SIGKILL would leak a System V memory segment
		Ports:         []string{"client"},
		Settings:      settings,
		Command: func(node launch.NodeConfig) launch.Command {
			listen := fmt.Sprintf("listen_addresses = '%s'\nport = %d\nunix_socket_directories = ''\n", node.BindAddress, node.Port("client"))
			return launch.Command{
				Files:  map[string]string{"settings.conf": listen + launch.FormatSettings("%s = %s\n", settings)},
				Env:    map[string]string{"TZ": "UTC", "LC_ALL": "C"},
				Script: startScript,
			}
		},
		Probe: probeServer,
	}
}

func probeServer(ctx context.Context, node launch.ProbeTarget) (string, error) {
	conn, err := pgconn.Connect(ctx, "postgres://"+adminUser+":"+adminPassword+"@"+node.Addrs["client"]+"/postgres?sslmode=disable")
	if err != nil {
		return "", err
	}
	version, _, _ := strings.Cut(conn.ParameterStatus("server_version"), " ")
	return version, conn.Close(ctx)
}
