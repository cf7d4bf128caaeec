package mysql

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"io"
	"strings"
	"testing"
	"time"

	sqldriver "github.com/go-sql-driver/mysql"

	"github.com/mqdup/mqdup/internal/launch"
	"github.com/mqdup/mqdup/internal/protocol"
	"github.com/mqdup/mqdup/internal/proxy/proxytest"
	"github.com/mqdup/mqdup/internal/stores"
	"github.com/mqdup/mqdup/internal/stores/sqlstore"
	"github.com/mqdup/mqdup/internal/stores/storetest"
	"github.com/mqdup/mqdup/scenarios"
	"github.com/mqdup/mqdup/verify/snapshot"
)

const setupScript = `/*!40101 SET NAMES utf8mb4 */;
CREATE DATABASE shop COLLATE utf8mb4_general_ci;
USE shop;
CREATE TABLE accounts (id int AUTO_INCREMENT PRIMARY KEY, owner varchar(20) UNIQUE, cents int, twice int AS (cents * 2) STORED);
CREATE TABLE orders (id int AUTO_INCREMENT PRIMARY KEY, ref varchar(20) UNIQUE, account int,
	FOREIGN KEY (account) REFERENCES accounts (id));
CREATE TABLE log (n int);
CREATE VIEW rich AS SELECT owner FROM accounts WHERE cents > 5;
CREATE VIEW a_count AS SELECT count(*) AS n FROM rich;
DELIMITER $$
CREATE TRIGGER logged AFTER INSERT ON accounts FOR EACH ROW BEGIN
	INSERT INTO log VALUES (1);
END$$
DELIMITER ;
CREATE PROCEDURE twice() BEGIN IF true THEN SELECT 1; END IF; SELECT 2; END;
INSERT INTO accounts (owner, cents) VALUES ('ada', 10), ('it\'s; bob', NULL);
`

// consumerSession is one connection of a consumer that has its own credentials and database name.
type consumerSession struct {
	*sql.Conn
	t *testing.T
}

func connectConsumer(sandbox storetest.Sandbox, options string) consumerSession {
	dsn := "other:secret@tcp(" + sandbox.Proxy.OpenInstance("A")[0] + ")/prod?tls=preferred&compress=true&multiStatements=true&" + options
	db := storetest.Must(sql.Open("mysql", dsn))
	conn := storetest.Must(db.Conn(sandbox.Context()))
	sandbox.Cleanup(func() { _, _ = conn.Close(), db.Close() })
	return consumerSession{conn, sandbox.T}
}

func (s consumerSession) exec(query string, args ...any) error {
	_, err := s.ExecContext(s.t.Context(), query, args...)
	return err
}

func (s consumerSession) mustExec(query string, args ...any) {
	s.t.Helper()
	storetest.RequireNoError(s.t, s.exec(query, args...))
}

func TestServer(t *testing.T) {
	s := storetest.StartServer(t, launch.Auto, Driver())
	storetest.CheckCloneLifecycle(t, s, "CREATE TABLE t (n int); INSERT INTO t VALUES (1)", "DROP TABLE t", 0, func() int {
		return len(storetest.Must(queryRows(t.Context(), s.(*server).admin, "SHOW DATABASES WHERE `Database` REGEXP '^mqdup_.{12}$'")))
	})
	storetest.RunOnClones(t, s, scenarios.Store{Name: "db", User: "app"}, setupScript, map[string]func(storetest.Sandbox){
		"calls": testCalls, "error injection": testErrorInjection, "streaming": testStreaming, "reset": testReset,
		"snapshot": testSnapshot, "locks": testLocks, "errors": testErrors, "scalar answers": testScalarAnswers,
		"fixed database name": func(sandbox storetest.Sandbox) { testFixedDatabaseName(sandbox.T, s) },
	})
}

func testCalls(sandbox storetest.Sandbox) {
	for options, commit := range map[string]string{"interpolateParams=true": "COMMIT", "": "SET autocommit = 1"} {
		previousCount := len(sandbox.Proxy.ListEvents(protocol.Answered))
		conn := connectConsumer(sandbox, options)
		storetest.RequireNoError(sandbox.T, conn.PingContext(sandbox.Context()))
		conn.mustExec("SET autocommit = 0")
		conn.mustExec("UPDATE accounts SET cents = cents+? WHERE owner = ?", -5, "ada")
		conn.mustExec("SELECT * FROM orders WHERE ref = ?", "none")
		conn.mustExec(commit)
		storetest.AssertEqual(sandbox.T, sandbox.FormatAnswers()[previousCount:], []string{
			"update-accounts|update accounts set cents = cents + ? where owner = ?|1 row|true false",
			"select-orders|select * from orders where ref = ?|0 rows|true true",
			"commit|commit of update accounts set cents = cents + ? where owner = ?|OK|false false",
		})
		update := sandbox.Proxy.ListEvents(protocol.Sent)[previousCount].Call
		storetest.AssertEqual(sandbox.T, update.Text, "UPDATE accounts SET cents = cents+-5 WHERE owner = 'ada'")
	}
}

func testScalarAnswers(sandbox storetest.Sandbox) {
	for _, options := range []string{"interpolateParams=true", ""} {
		conn := connectConsumer(sandbox, options)
		runQuery := func(sql string) { storetest.Must(conn.ExecContext(sandbox.Context(), sql+" AND 1 = ?", 1)) }
		storetest.CheckAnswerTexts(sandbox, runQuery, map[string]string{
			"SELECT count(*) FROM accounts WHERE true":                  "2",
			"SELECT sum(-cents) FROM accounts WHERE true":               "-10",
			"SELECT max(owner) FROM accounts WHERE id = 1":              "'ada'",
			"SELECT max(cents) FROM accounts WHERE id = 2":              "NULL",
			"SELECT EXISTS (SELECT 1 FROM orders) FROM dual WHERE true": "0",
			"SELECT count(*), max(id) FROM accounts WHERE true":         "1 row",
			"SELECT lower(owner) FROM accounts WHERE true":              "2 rows",
		})
	}
}

func testErrorInjection(sandbox storetest.Sandbox) {
	conn := connectConsumer(sandbox, "")
	for label, query := range map[string][]any{"commit": {"COMMIT"}, "update-accounts": {"UPDATE accounts SET cents = ?", 0}} {
		conn.mustExec("BEGIN; INSERT INTO orders (ref) VALUES ('o-1')")
		sandbox.InjectError(label)
		storetest.AssertEqual(sandbox.T, errorCode(conn.exec(fmt.Sprint(query[0]), query[1:]...)), uint16(codeDeadlock))
		conn.mustExec("COMMIT")
		answers := sandbox.Proxy.ListEvents(protocol.Answered)
		last := answers[len(answers)-1]
		storetest.AssertEqual(sandbox.T, []any{last.Call.Statement, last.Answer.Empty}, []any{"commit", true})
		storetest.AssertEqual(sandbox.T, sandbox.QueryValue("SELECT count(*) + (SELECT sum(cents) FROM accounts) FROM orders"), "10")
	}
}

func testStreaming(sandbox storetest.Sandbox) {
	n, _ := sandbox.Namespace.(*namespace)
	storetest.Must(n.server.admin.ExecContext(sandbox.Context(), "SET GLOBAL local_infile = ON, GLOBAL max_allowed_packet = 67108864"))
	conn := connectConsumer(sandbox, "")
	conn.mustExec("CALL twice()")
	largeValue := strings.Repeat("x", maxPayloadSize+5)
	var echoed string
	inlineQuery := "SELECT concat('" + largeValue + "') FROM accounts LIMIT 1"
	storetest.RequireNoError(sandbox.T, conn.QueryRowContext(sandbox.Context(), inlineQuery).Scan(&echoed))
	storetest.AssertEqual(sandbox.T, echoed == largeValue, true)
	storetest.RequireNoError(sandbox.T, conn.QueryRowContext(sandbox.Context(), "SELECT ? FROM accounts LIMIT 1", largeValue).Scan(&echoed))
	storetest.AssertEqual(sandbox.T, echoed == largeValue, true)

	sqldriver.RegisterReaderHandler("rows", func() io.Reader { return strings.NewReader("1\n2\n") })
	connectConsumer(sandbox, "").mustExec("LOAD DATA LOCAL INFILE 'Reader::rows' INTO TABLE log")
	storetest.AssertEqual(sandbox.T, sandbox.QueryValue("SELECT count(*) FROM log"), "4")
}

func testReset(sandbox storetest.Sandbox) {
	n, _ := sandbox.Namespace.(*namespace)
	initial, objects := sandbox.SnapshotTables(), n.template.Load().objects
	for _, change := range []string{
		"UPDATE accounts SET owner = 'ADA' WHERE owner = 'ada'; INSERT INTO orders (ref) VALUES ('a'); DELETE FROM orders",
		"DELETE FROM accounts; TRUNCATE log",
		"CREATE TABLE more (n int); ALTER TABLE accounts ADD note text; DROP VIEW rich, a_count; DROP PROCEDURE twice; DROP TABLE orders",
		"CREATE FUNCTION f() RETURNS int DETERMINISTIC RETURN 1; DROP TRIGGER logged",
	} {
		conn := connectConsumer(sandbox, "")
		result := storetest.Must(conn.ExecContext(sandbox.Context(), "INSERT INTO accounts (owner) VALUES ('cy')"))
		storetest.AssertEqual(sandbox.T, storetest.Must(result.LastInsertId()), int64(3))
		conn.mustExec(change)
		conn.mustExec("BEGIN; UPDATE accounts SET cents = 1")
		storetest.RequireNoError(sandbox.T, sandbox.Reset(sandbox.Context()))
		storetest.AssertEqual(sandbox.T, sandbox.SnapshotTables(), initial)
		storetest.AssertEqual(sandbox.T, storetest.Must(listObjects(sandbox.Context(), n.restorePool)), objects)
	}
}

func testSnapshot(sandbox storetest.Sandbox) {
	storetest.RequireNoError(sandbox.T, sandbox.Apply(sandbox.Context(), scenarios.Script{Text: "CREATE TABLE `values` " +
		`(u char(36) DEFAULT (uuid()), at timestamp(1) NULL DEFAULT now(1),
		day date, f double, d decimal(5, 2), ok bit(1), b binary(16), raw blob, blank text);
		INSERT INTO` + " `values` " + `VALUES (NULL, from_unixtime(1577934245.6), '2020-01-02', 1e21, 1.5, 1,
			unhex(repeat('ab', 16)), x'00ff', '')`}))
	tables := sandbox.SnapshotTables()
	storetest.AssertEqual(sandbox.T, len(tables), 4)
	storetest.AssertEqual(sandbox.T, tables[3].Rows, []snapshot.Row{{
		snapshot.Null, "2020-01-02T03:04:05.6Z", "2020-01-02", "1000000000000000000000", "1.50", "1",
		"abababab-abab-abab-abab-abababababab", "\x00\xff", "",
	}})
	storetest.AssertEqual(sandbox.T, tables[3].Columns[:2], []snapshot.Column{{Name: "u", Generated: true}, {Name: "at", Type: snapshot.Time}})
	storetest.AssertEqual(sandbox.T, []bool{tables[0].Columns[0].Generated, tables[0].Columns[3].Generated}, []bool{true, false})
	uniqueKeys := [][]string{{"id"}, {"ref"}}
	storetest.AssertEqual(sandbox.T, tables[2], snapshot.Table{Store: "db", Name: "orders", Unique: uniqueKeys, Columns: []snapshot.Column{
		{Name: "id", Type: snapshot.Number, Generated: true}, {Name: "ref"},
		{Name: "account", Type: snapshot.Number, References: "accounts.id"},
	}})
}

func testLocks(sandbox storetest.Sandbox) {
	ctx, cancel := context.WithTimeout(sandbox.Context(), sqlstore.RequestTimeout)
	defer cancel()
	holder, waiter := connectConsumer(sandbox, ""), connectConsumer(sandbox, "")
	inspector, _ := sandbox.Namespace.(stores.LockInspector)
	initial := sandbox.SnapshotTables()
	for acquire, release := range map[string]string{
		"BEGIN; UPDATE accounts SET cents = 0": "ROLLBACK", "DO get_lock('l', 60)": "DO release_lock('l')",
	} {
		holder.mustExec(acquire)
		storetest.AssertEqual(sandbox.T, sandbox.SnapshotTables(), initial)
		storetest.AssertEqual(sandbox.T, storetest.Must(inspector.IsBlocked(ctx)), false)
		done := make(chan error)
		go func() { done <- waiter.exec(acquire + ";" + release) }()
		for ticks := time.Tick(time.Millisecond); !storetest.Must(inspector.IsBlocked(ctx)); {
			<-ticks
		}
		holder.mustExec(release)
		storetest.RequireNoError(sandbox.T, <-done)
	}
	holder.mustExec("LOCK TABLES orders WRITE")
	if err := sandbox.Snapshot(ctx, &snapshot.Snapshot{}); err == nil || !strings.Contains(err.Error(), "exclusive lock") {
		sandbox.Errorf("Snapshot of a locked table returned %v, expected an exclusive lock error", err)
	}
}

func testErrors(sandbox storetest.Sandbox) {
	for script, expected := range map[string]string{
		"SELECT 1;\n# note\nSELECT nothing;": "a.sql:3: Error 1054",
		"CREATE TABLE shop.t (n int)":        "set the store's `database` to that name",
	} {
		err := sandbox.Apply(sandbox.Context(), scenarios.Script{Path: "a.sql", Text: script})
		if err == nil || !strings.Contains(err.Error(), expected) {
			sandbox.Errorf("Apply(%q) returned %v, expected %s", script, err, expected)
		}
	}
	for _, query := range []string{"DELETE FROM log", "COMMIT; DELETE FROM log", "DROP TABLE log"} {
		if _, err := sandbox.Query(sandbox.Context(), query); err == nil {
			sandbox.Errorf("Query(%q) succeeded, expected an error", query)
		}
	}
	storetest.AssertEqual(sandbox.T, sandbox.QueryValue("SELECT count(*) FROM log"), "2")
	const codeAccessDenied = uint16(1044)
	storetest.AssertEqual(sandbox.T, errorCode(connectConsumer(sandbox, "").exec("CREATE DATABASE elsewhere")), codeAccessDenied)
}

func testFixedDatabaseName(t *testing.T, s stores.Server) {
	store := scenarios.Store{Name: "db", Database: "my-shop"}
	first := storetest.Must(s.Open(t.Context(), store, nil))
	exclusive, _ := first.(stores.Exclusive)
	storetest.AssertEqual(t, exclusive.IsExclusive(), true)
	connectConsumer(storetest.Sandbox{Namespace: first, T: t, Proxy: proxytest.New(t, first)}, "").mustExec("CREATE TABLE `my-shop`.t (n int)")
	canceledCtx, cancel := context.WithCancel(t.Context())
	cancel()
	if _, err := s.Open(canceledCtx, store, nil); !errors.Is(err, context.Canceled) || !strings.Contains(err.Error(), "to release") {
		t.Errorf("opening a second store with the same database name returned %v", err)
	}
	first.Close()
	second := storetest.Must(s.Open(t.Context(), store, nil))
	defer second.Close()
	storetest.AssertEqual(t, len(storetest.Must(second.Query(t.Context(), "SHOW TABLES"))), 0)
}
