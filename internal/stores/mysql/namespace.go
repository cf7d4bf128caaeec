package mysql

import (
	"context"
	"database/sql"
	"fmt"
	"strings"
	"sync/atomic"

	"github.com/mqdup/mqdup/internal/protocol"
	"github.com/mqdup/mqdup/internal/stores/sqlstore"
	"github.com/mqdup/mqdup/scenarios"
)

// namespace is one sandbox's database. The decoder rewrites every login to the sandbox's account, which cannot access
// other databases, so a consumer that uses another database gets an error instead of making an unobserved write.
type namespace struct {
	server                *server
	store                 scenarios.Store
	account, databaseName string
	nameLock              chan struct{} // nil unless the database name is fixed
	ownsDatabase          bool          // CREATE DATABASE succeeded, so Remove must drop the database
	readPool, restorePool *sql.DB       // readPool rejects multi-statement queries
	template              atomic.Pointer[template]
}

func (n *namespace) EndpointCount() int  { return 1 }
func (n *namespace) Upstream(int) string { return n.server.addr }

func (n *namespace) NewDecoder(protocol.Peer) protocol.Decoder {
	return newDecoder(n.account, n.databaseName)
}

// IsExclusive is true if the scenario sets the database name. The database must have that exact name, because SQL can contain it.
func (n *namespace) IsExclusive() bool { return n.store.Database != "" }

func (n *namespace) Address(host, port string) scenarios.Address {
	config := n.store.Server
	config.Database = n.databaseName
	return sqlstore.BuildAddress(config, host, port, "mysql", "")
}

// Without SYSTEM_USER, a consumer's migration could not replace a routine that a setup script created.
const createAccountSQL = `
CREATE USER %[1]s;
GRANT ALL ON %[2]s.* TO %[1]s;
GRANT SELECT ON performance_schema.* TO %[1]s;
GRANT EXECUTE ON mqdup_harness.* TO %[1]s;
GRANT USAGE /*!80016 , SYSTEM_USER */ ON *.* TO %[1]s`

func (n *namespace) createDatabase(ctx context.Context) error {
	n.readPool = openPool(n.server.addr, n.databaseName, false, map[string]string{"time_zone": "'+00:00'"})
	n.restorePool = openPool(n.server.addr, n.databaseName, true, map[string]string{
		"time_zone": "'+00:00'", "sql_mode": restoreSQLMode, "foreign_key_checks": "0", "lock_wait_timeout": "10",
	})
	quotedName, options := quoteIdentifier(n.databaseName), "CHARACTER SET utf8mb4"
	if t := n.template.Load(); t != nil {
		options = "COLLATE " + t.collation
	}
	if _, err := n.server.admin.ExecContext(ctx, "CREATE DATABASE "+quotedName+" "+options); err != nil {
		return err
	}
	n.ownsDatabase = true
	if _, err := n.server.admin.ExecContext(ctx, fmt.Sprintf(createAccountSQL, n.account, quotedName)); err != nil {
		return err
	}
	return n.restoreTemplate(ctx)
}

// terminateSessions kills the consumer's sessions and waits until they have exited.
func (n *namespace) terminateSessions(ctx context.Context) error {
	return sqlstore.TerminateSessions(ctx, func(ctx context.Context) (int, error) {
		sessions, err := n.listSessions(ctx)
		for id := range sessions {
			_, _ = n.server.admin.ExecContext(ctx, "KILL "+id) // the session may have exited already
		}
		return len(sessions), err
	})
}

// listSessions returns the state of each consumer session, by session id.
func (n *namespace) listSessions(ctx context.Context) (map[string]string, error) {
	const idColumn, userColumn, stateColumn = 0, 1, 6
	rows, err := queryRows(ctx, n.server.admin, "SHOW PROCESSLIST")
	states := map[string]string{}
	for _, row := range rows {
		if row[userColumn] == n.account {
			states[row[idColumn]] = row[stateColumn]
		}
	}
	return states, err
}

// IsBlocked reads row lock waits from InnoDB's status report. It cannot use information_schema.innodb_trx,
// which is refreshed only after 100 ms in which no sandbox has read it.
func (n *namespace) IsBlocked(ctx context.Context) (bool, error) {
	sessions, err := n.listSessions(ctx)
	if err != nil {
		return false, err
	}
	for _, state := range sessions {
		if state == "User lock" || strings.HasPrefix(state, "Waiting for") && strings.HasSuffix(state, " lock") {
			return true, nil
		}
	}
	var engine, name, report string
	if err := n.server.admin.QueryRowContext(ctx, "SHOW ENGINE INNODB STATUS").Scan(&engine, &name, &report); err != nil {
		return false, err
	}
	_, report, _ = strings.Cut(report, "\nLIST OF TRANSACTIONS") // the preceding text describes a past deadlock
	for _, waiter := range strings.Split(report, "\nLOCK WAIT ")[1:] {
		_, waiter, _ = strings.Cut(waiter, " thread id ")
		id, _, _ := strings.Cut(waiter, ",")
		if _, isConsumer := sessions[id]; isConsumer {
			return true, nil
		}
	}
	return false, nil
}

func (n *namespace) Close() {
	n.server.tasks.Go(n.Remove)
	n.replaceTemplate(nil)
}

// replaceTemplate takes over the caller's reference to t, and releases the previous template.
func (n *namespace) replaceTemplate(t *template) {
	if previous := n.template.Swap(t); previous != nil {
		previous.clones.Release()
	}
}

// Remove implements stores.Clone. The next namespace with the same fixed name waits until it returns.
func (n *namespace) Remove(ctx context.Context) {
	_ = n.readPool.Close()
	_ = n.restorePool.Close()
	if n.ownsDatabase && n.terminateSessions(ctx) == nil {
		n.server.runCleanup(ctx, "DROP DATABASE IF EXISTS "+quoteIdentifier(n.databaseName)+"; DROP USER IF EXISTS "+n.account)
	}
	if n.nameLock != nil {
		<-n.nameLock
	}
}
