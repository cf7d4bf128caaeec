package postgres

import (
	"context"
	"sync/atomic"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/mqdup/mqdup/internal/protocol"
	"github.com/mqdup/mqdup/internal/stores"
	"github.com/mqdup/mqdup/internal/stores/sqlstore"
	"github.com/mqdup/mqdup/scenarios"
)

// namespace is one sandbox's database. The decoder redirects every login to it, whichever database the client requests.
type namespace struct {
	server   *server
	store    scenarios.Store
	login    *loginState
	database atomic.Pointer[database] // Reset may replace it
	template atomic.Pointer[template]
}

func (n *namespace) EndpointCount() int  { return 1 }
func (n *namespace) Upstream(int) string { return n.server.addr }

func (n *namespace) NewDecoder(protocol.Peer) protocol.Decoder {
	return newDecoder(n.login, n.markDirty())
}

// markDirty records that a session may write to the database, and returns the database's name.
func (n *namespace) markDirty() string {
	db := n.database.Load()
	db.isDirty.Store(true)
	return db.name
}

func (n *namespace) Address(host, port string) scenarios.Address {
	return sqlstore.BuildAddress(n.store.Server, host, port, "postgresql", "sslmode=disable") // lib/pq requires TLS by default
}

func (n *namespace) IsBlocked(ctx context.Context) (isBlocked bool, err error) {
	const query = `SELECT EXISTS (SELECT FROM pg_stat_activity
		WHERE datname = $1 AND wait_event_type = 'Lock' AND application_name <> $2)`
	err = n.server.admin.QueryRow(ctx, query, n.database.Load().name, applicationName).Scan(&isBlocked)
	return isBlocked, err
}

func (n *namespace) Close() {
	if db := n.database.Load(); db != nil {
		n.server.tasks.Go(db.Remove)
	}
	n.replaceTemplate(nil)
}

// replaceTemplate takes over the caller's reference to t, and releases the previous template.
func (n *namespace) replaceTemplate(t *template) {
	if previous := n.template.Swap(t); previous != nil {
		previous.clones.Release()
	}
}

// template is a saved initial state, shared by the sandboxes that are reset to it.
type template struct {
	tables []table
	clones *stores.ClonePool[*database]
}

// SaveInitialState terminates all sessions, because a database that is in use cannot be copied.
func (n *namespace) SaveInitialState(ctx context.Context) (err error) {
	defer func() { err = sqlstore.WrapError(err, "store %s: saving the initial state", n.store.Name) }()
	db, t := n.database.Load(), &template{}
	if err := db.disconnectAll(ctx); err != nil {
		return err
	}
	err = pgx.BeginFunc(ctx, db.pool, func(tx pgx.Tx) (err error) {
		if t.tables, err = describeTables(ctx, tx); err != nil {
			return err
		}
		if err := createRestoreFunction(ctx, tx); err != nil {
			return err
		}
		return n.server.cacheLargeTables(ctx, tx, t.tables)
	})
	if err != nil {
		return err
	}
	if err := db.disconnectAll(ctx); err != nil {
		return err
	}
	templateDB, err := n.server.copyDatabase(ctx, db.name, adminUser)
	if err != nil {
		return err
	}
	createClone := func(ctx context.Context) (*database, error) { return templateDB.createClone(ctx, n.login.user) }
	t.clones = stores.NewClonePool(n.server.tasks, createClone, templateDB.Remove)
	t.clones.PrepareSpare()
	n.replaceTemplate(t)
	db.isDirty.Store(false)
	return nil
}

// Reset first tries the restore function that SaveInitialState created, which undoes changes to rows and sequences. If the
// schema changed or a large table lost rows, it takes a new clone, which is always correct but costs tens of milliseconds even
// for an empty database. Event triggers record schema changes, because the decoder cannot see those that a function makes.
func (n *namespace) Reset(ctx context.Context) error {
	db := n.database.Load()
	if !db.isDirty.Load() {
		return nil
	}
	err := db.terminateSessions(ctx, new(applicationName))
	if err == nil && !n.restoreInPlace(ctx, db) {
		err = n.replaceDatabase(ctx)
	}
	return sqlstore.WrapError(err, "store %s: resetting", n.store.Name)
}

// restoreInPlace also returns false if the schema rejects a saved row, for example one that violates a NOT VALID constraint.
func (n *namespace) restoreInPlace(ctx context.Context, db *database) (restored bool) {
	return n.template.Load() != nil && db.pool.QueryRow(ctx, "SELECT mqdup_saved.restore()").Scan(&restored) == nil && restored
}

// replaceDatabase switches the namespace to an unused database, and removes the previous one in the background.
func (n *namespace) replaceDatabase(ctx context.Context) (err error) {
	var db *database
	if t := n.template.Load(); t != nil {
		db, err = t.clones.Take(ctx)
	} else {
		db, err = n.server.takeEmptyDatabase(ctx, n.login.user)
	}
	if err != nil {
		return err
	}
	if previous := n.database.Swap(db); previous != nil {
		n.server.tasks.Go(previous.Remove)
	}
	return nil
}

// maxOwnSessions limits mqdup's own connections to one sandbox's database.
const maxOwnSessions = 4

// database is one database on the server. Its name is never reused.
type database struct {
	server  *server
	name    string
	pool    *pgxpool.Pool // nil until the database is assigned to a user
	isDirty atomic.Bool   // a session that can write has connected
}

// copyDatabase uses a file copy, which is not the default since version 15. With fsync off, the checkpoints that
// a file copy needs cost less than writing every page to the WAL.
func (s *server) copyDatabase(ctx context.Context, sourceName, owner string) (*database, error) {
	db := &database{server: s, name: sqlstore.GenerateName()}
	statement := "CREATE DATABASE " + db.name + " TEMPLATE " + sourceName + " OWNER " + quoteIdentifier(owner)
	if s.majorVersion >= 15 {
		statement += " STRATEGY FILE_COPY"
	}
	_, err := s.admin.Exec(ctx, statement)
	return db.removeOnError(err)
}

// createClone returns a copy of db that is owned by user and has one pooled connection open.
func (db *database) createClone(ctx context.Context, user string) (*database, error) {
	clone, err := db.server.copyDatabase(ctx, db.name, user)
	if err != nil {
		return nil, err
	}
	if clone.pool, err = db.server.openPool(ctx, user, clone.name, maxOwnSessions); err == nil {
		err = clone.pool.Ping(ctx)
	}
	return clone.removeOnError(err)
}

// removeOnError returns db if err is nil. Otherwise it removes db in the background and returns err.
func (db *database) removeOnError(err error) (*database, error) {
	if err != nil {
		db.server.tasks.Go(db.Remove)
		return nil, err
	}
	return db, nil
}

// Remove drops the database. It ignores errors, because a remaining database is deleted with the server.
func (db *database) Remove(ctx context.Context) {
	if db.pool != nil {
		db.pool.Close()
	}
	ctx, cancel := context.WithTimeout(ctx, sqlstore.RequestTimeout)
	defer cancel()
	if db.terminateSessions(ctx, nil) == nil {
		_, _ = db.server.admin.Exec(ctx, "DROP DATABASE IF EXISTS "+db.name)
	}
}

// disconnectAll terminates all sessions, including mqdup's own.
func (db *database) disconnectAll(ctx context.Context) error {
	db.pool.Reset()
	return db.terminateSessions(ctx, nil)
}

// terminateSessions terminates all sessions except those of exemptApplication, if not nil, and waits until they have exited.
// It does not use the timeout argument of pg_terminate_backend, which polls only every 100 ms.
func (db *database) terminateSessions(ctx context.Context, exemptApplication *string) error {
	const query = `SELECT count(pg_terminate_backend(pid)) FROM pg_stat_activity
		WHERE datname = $1 AND backend_type = 'client backend' AND application_name IS DISTINCT FROM $2`
	return sqlstore.TerminateSessions(ctx, func(ctx context.Context) (sessionCount int, err error) {
		err = db.server.admin.QueryRow(ctx, query, db.name, exemptApplication).Scan(&sessionCount)
		return sessionCount, err
	})
}
