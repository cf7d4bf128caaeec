// Package mysql is the MySQL and MariaDB store driver. It uses one server, with a database and an account for each sandbox.
package mysql

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"fmt"
	"strings"
	"sync"

	sqldriver "github.com/go-sql-driver/mysql"

	"github.com/mqdup/mqdup/internal/launch"
	"github.com/mqdup/mqdup/internal/stores"
	"github.com/mqdup/mqdup/internal/stores/sqlstore"
	"github.com/mqdup/mqdup/internal/taskgroup"
	"github.com/mqdup/mqdup/scenarios"
)

// deadlockProcedure rolls back its caller's transaction and returns the error of a real deadlock.
const deadlockProcedure = "mqdup_harness.raise_deadlock"

const createDeadlockProcedureSQL = `
CREATE DATABASE IF NOT EXISTS mqdup_harness;
CREATE PROCEDURE ` + deadlockProcedure + `() BEGIN
	ROLLBACK;
	SIGNAL SQLSTATE '40001' SET MYSQL_ERRNO = 1213, MESSAGE_TEXT = 'Deadlock found when trying to get lock; try restarting transaction';
END`

// Driver returns the driver for stores of type mysql.
func Driver() stores.Driver { return stores.Driver{Spec: buildSpec, Connect: connectServer} }

type server struct {
	addr, version string
	admin         *sql.DB
	tasks         *taskgroup.Group
	nameLocks     sync.Map // for each fixed database name, a channel that is full while a namespace uses the name
}

func connectServer(ctx context.Context, cluster *launch.Cluster) (stores.Server, error) {
	const codeProcedureExists = 1304
	s := &server{addr: cluster.Nodes[0].Addr("client"), version: cluster.Version, tasks: taskgroup.New()}
	s.admin = openPool(s.addr, "", true, nil)
	s.admin.SetMaxIdleConns(16)
	if _, err := s.admin.ExecContext(ctx, createDeadlockProcedureSQL); err != nil && errorCode(err) != codeProcedureExists {
		s.Close()
		return nil, fmt.Errorf("preparing MySQL: %w", err)
	}
	return s, nil
}

func (s *server) Version() string { return s.version }

func (s *server) Close() {
	s.tasks.Close()
	_ = s.admin.Close()
}

func (s *server) Open(ctx context.Context, store scenarios.Store, source stores.Namespace) (_ stores.Namespace, err error) {
	var t *template
	if source, ok := source.(*namespace); ok {
		t = source.template.Load()
	}
	var n *namespace
	if t != nil && store.Database == "" {
		n, err = t.clones.Take(ctx)
	} else {
		n, err = s.createNamespace(ctx, store.Database, t)
	}
	if err != nil {
		return nil, fmt.Errorf("store %s: creating the database: %w", store.Name, err)
	}
	n.store = store
	if t != nil {
		t.clones.Retain()
	}
	return n, nil
}

// createNamespace returns a copy of t, or an empty namespace if t is nil. If fixedName is empty, the database name is generated.
func (s *server) createNamespace(ctx context.Context, fixedName string, t *template) (*namespace, error) {
	account := sqlstore.GenerateName()
	n := &namespace{server: s, account: account, databaseName: cmp.Or(fixedName, account)}
	if fixedName != "" {
		lock, _ := s.nameLocks.LoadOrStore(fixedName, make(chan struct{}, 1))
		n.nameLock, _ = lock.(chan struct{})
		select {
		case n.nameLock <- struct{}{}:
		case <-ctx.Done():
			return nil, fmt.Errorf("waiting for another store to release the database %s: %w", fixedName, ctx.Err())
		}
	}
	n.template.Store(t)
	if err := n.createDatabase(ctx); err != nil {
		s.tasks.Go(n.Remove)
		return nil, err
	}
	return n, nil
}

// openPool does not connect to the server.
func openPool(addr, databaseName string, multiStatements bool, sessionVariables map[string]string) *sql.DB {
	config := sqldriver.NewConfig()
	config.Net, config.Addr, config.User, config.Passwd, config.DBName = "tcp", addr, adminUser, adminPassword, databaseName
	config.MultiStatements, config.InterpolateParams, config.Params = multiStatements, true, sessionVariables
	config.MaxAllowedPacket, config.Logger = 1<<30, &sqldriver.NopLogger{}
	connector, err := sqldriver.NewConnector(config)
	if err != nil {
		panic(err) // only the options for TLS, public keys and collations can be invalid, and none is set
	}
	return sql.OpenDB(connector)
}

// runCleanup executes a DROP statement. It ignores errors, because whatever remains is deleted with the server.
func (s *server) runCleanup(ctx context.Context, statement string) {
	ctx, cancel := context.WithTimeout(ctx, sqlstore.RequestTimeout)
	defer cancel()
	_, _ = s.admin.ExecContext(ctx, statement)
}

func quoteIdentifier(name string) string { return "`" + strings.ReplaceAll(name, "`", "``") + "`" }

// errorCode returns the number of a server error, or 0 for any other error.
func errorCode(err error) uint16 {
	if serverErr, ok := errors.AsType[*sqldriver.MySQLError](err); ok {
		return serverErr.Number
	}
	return 0
}

const (
	defaultImage  = "mysql:8.4"
	adminUser     = "mqdup_admin"
	adminPassword = "mqdup"
)

const startScript = `
server=$(command -v mysqld || command -v mariadbd)
set -- --defaults-file="$PWD/my.cnf" --datadir="$PWD/data"
case $("$server" --version) in
*MariaDB*)
	# The installer splits its arguments at spaces, so it gets relative paths.
	[ -d data ] || "$(command -v mariadb-install-db || command -v mysql_install_db)" \
		--defaults-file=my.cnf --datadir=./data --skip-test-db --skip-name-resolve
	;;
*)
	set -- "$@" --tls-version= --auto-generate-certs=OFF --secure-file-priv=NULL
	[ -d data ] || "$server" "$@" --initialize-insecure
	;;
esac
exec "$server" "$@" --init-file="$PWD/init.sql"`

const initSQL = `CREATE USER IF NOT EXISTS '` + adminUser + `'@'%' IDENTIFIED BY '` + adminPassword + `';
GRANT ALL ON *.* TO '` + adminUser + `'@'%' WITH GRANT OPTION;
`

// buildSpec starts MySQL or MariaDB, whichever the image or the host provides, with TLS disabled.
func buildSpec(image string) launch.Spec {
	settings := map[string]string{
		"innodb_flush_log_at_trx_commit": "0",
		"innodb_doublewrite":             "0",
		"innodb_flush_method":            "nosync",
		"innodb_use_native_aio":          "0",
		"innodb_redo_log_capacity":       "32M",
		"performance_schema":             "OFF",
		"max_connections":                "2000",
		"skip_name_resolve":              "ON",
		"disable_log_bin":                "ON",
		"mysqlx":                         "OFF",
		"mysql_native_password":          "ON",
		"ssl":                            "OFF",
	}
	return launch.Spec{
		Name:          "MySQL",
		Image:         cmp.Or(image, defaultImage),
		User:          "mysql",
		Programs:      []string{"mysqld", "mariadbd"},
		FallbackPaths: []string{"/usr/sbin/mysqld", "/usr/sbin/mariadbd"},
		InstallHint:   "install MySQL or MariaDB (`apt install mariadb-server`, `brew install mysql@8.4`)",
		RefusesRoot:   true,
		Ports:         []string{"client"},
		Settings:      settings,
		Command: func(node launch.NodeConfig) launch.Command {
			listen := fmt.Sprintf("[mysqld]\nbind_address=%s\nport=%d\nsocket=mysql.sock\npid_file=mysql.pid\n", node.BindAddress, node.Port("client"))
			return launch.Command{
				// The prefix loose_ makes each server ignore the settings that only the other supports.
				Files:  map[string]string{"my.cnf": listen + launch.FormatSettings("loose_%s=%s\n", settings), "init.sql": initSQL},
				Script: startScript,
			}
		},
		Probe: probeServer,
	}
}

func probeServer(ctx context.Context, node launch.ProbeTarget) (version string, err error) {
	db := openPool(node.Addrs["client"], "", false, nil)
	defer func() { _ = db.Close() }()
	err = db.QueryRowContext(ctx, "SELECT VERSION()").Scan(&version)
	return version, err
}
