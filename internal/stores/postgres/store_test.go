package postgres

import (
	"context"
	"errors"
	"net"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/mqdup/mqdup/internal/launch"
	"github.com/mqdup/mqdup/internal/protocol"
	"github.com/mqdup/mqdup/internal/stores"
	"github.com/mqdup/mqdup/internal/stores/sqlstore"
	"github.com/mqdup/mqdup/internal/stores/storetest"
	"github.com/mqdup/mqdup/scenarios"
	"github.com/mqdup/mqdup/verify/snapshot"
)

const setupScript = `\restrict abc
CREATE DATABASE shop;
\connect shop
CREATE TYPE mood AS ENUM ('calm');
CREATE TABLE accounts (id serial PRIMARY KEY, owner text UNIQUE, cents int,
	twice int GENERATED ALWAYS AS (cents * 2) STORED, stale mood);
ALTER TABLE accounts OWNER TO app;
CREATE TABLE orders (id int GENERATED ALWAYS AS IDENTITY PRIMARY KEY, ref text, account int REFERENCES accounts);
CREATE UNIQUE INDEX CONCURRENTLY ON orders (ref);
CREATE SCHEMA audit;
CREATE TABLE audit.log (n int) PARTITION BY RANGE (n);
CREATE TABLE audit.low PARTITION OF audit.log DEFAULT;
CREATE FUNCTION logged() RETURNS trigger LANGUAGE plpgsql AS $f$ BEGIN INSERT INTO audit.log VALUES (1); RETURN NEW; END $f$;
CREATE FUNCTION one() RETURNS int LANGUAGE sql BEGIN ATOMIC SELECT CASE WHEN true THEN 1 END; END;
CREATE TRIGGER logged AFTER INSERT ON accounts FOR EACH ROW EXECUTE FUNCTION logged();
COPY accounts (owner, cents, stale) FROM stdin;
ada	10	calm
it's; bob	\N	\N
\.
`

// connectConsumer logs in like a consumer that has its own credentials and database name, and that requests TLS first.
func connectConsumer(sandbox storetest.Sandbox, mode string) *pgx.Conn {
	url := "postgres://other:secret@" + sandbox.Proxy.OpenInstance("A")[0] + "/prod?max_protocol_version=3.2&default_query_exec_mode=" + mode
	conn := storetest.Must(pgx.Connect(sandbox.Context(), url))
	sandbox.Cleanup(func() { _ = conn.Close(context.Background()) })
	return conn
}

func TestServer(t *testing.T) {
	s := storetest.StartServer(t, launch.Auto, Driver())
	testCloneLifecycle(t, s)
	storetest.RunOnClones(t, s, scenarios.Store{Name: "db", User: "app"}, setupScript, map[string]func(storetest.Sandbox){
		"calls": testCalls, "error injection": testErrorInjection, "pipeline": testPipeline, "streaming": testStreaming,
		"reset": testReset, "snapshot": testSnapshot, "locks": testLocks, "errors": testErrors,
		"scalar answers": testScalarAnswers, "large tables": testLargeTables,
	})
}

func testCloneLifecycle(t *testing.T, s stores.Server) {
	const spareCount = 1 // the empty database for the next scenario
	storetest.CheckCloneLifecycle(t, s, "CREATE TABLE t (n int)", "DROP TABLE t", spareCount, func() (count int) {
		const query = "SELECT count(*) FROM pg_database WHERE datname LIKE 'mqdup%'"
		storetest.RequireNoError(t, s.(*server).admin.QueryRow(t.Context(), query).Scan(&count))
		return count
	})
}

func testCalls(sandbox storetest.Sandbox) {
	ctx := sandbox.Context()
	for _, mode := range []string{"cache_statement", "describe_exec", "exec", "simple_protocol"} {
		previousCount := len(sandbox.Proxy.ListEvents(protocol.Answered))
		conn := connectConsumer(sandbox, mode)
		storetest.RequireNoError(sandbox.T, conn.Ping(ctx))
		tx := storetest.Must(conn.Begin(ctx))
		storetest.Must(tx.Exec(ctx, "UPDATE accounts SET cents = cents+$1 WHERE owner = $2", -5, "ada"))
		storetest.Must(tx.Exec(ctx, "SELECT * FROM orders WHERE ref = $1", "none"))
		storetest.RequireNoError(sandbox.T, tx.Commit(ctx))
		storetest.AssertEqual(sandbox.T, sandbox.FormatAnswers()[previousCount:], []string{
			"begin|begin|OK|true true",
			"update-accounts|update accounts set cents = cents + ? where owner = ?|1 row|true false",
			"select-orders|select * from orders where ref = ?|0 rows|true true",
			"commit|commit of update accounts set cents = cents + ? where owner = ?|OK|false false",
		})
	}
	storetest.AssertEqual(sandbox.T, sandbox.Proxy.ListEvents(protocol.Sent)[1].Call.Text, "UPDATE accounts SET cents = cents+-5 WHERE owner = 'ada'")
}

func testScalarAnswers(sandbox storetest.Sandbox) {
	for _, mode := range []string{"cache_statement", "describe_exec", "exec", "simple_protocol"} {
		conn := connectConsumer(sandbox, mode)
		runQuery := func(sql string) { storetest.Must(conn.Exec(sandbox.Context(), sql+" AND 1 = $1", 1)) }
		storetest.CheckAnswerTexts(sandbox, runQuery, map[string]string{
			"SELECT count(*) FROM orders WHERE true":            "0",
			"SELECT max(owner) FROM accounts WHERE id = 1":      "'ada'",
			"SELECT max(cents) FROM accounts WHERE id = 2":      "NULL",
			"SELECT EXISTS (SELECT FROM orders) WHERE true":     "false",
			"SELECT NOT EXISTS (SELECT FROM orders) WHERE true": "true",
			"SELECT pg_advisory_xact_lock(7) WHERE true":        "1 row",
			"SELECT count(*), max(id) FROM accounts WHERE true": "1 row",
			"SELECT lower(owner) FROM accounts WHERE true":      "2 rows",
			"SELECT 1 FROM accounts WHERE owner = 'ada'":        "1 row",
		})
	}
}

func testErrorInjection(sandbox storetest.Sandbox) {
	ctx := sandbox.Context()
	const insert = "INSERT INTO orders (ref) VALUES ('o-1')"
	for _, useSimpleProtocol := range []bool{true, false} {
		conn := connectConsumer(sandbox, "exec").PgConn()
		execute := func(sql ...string) error {
			if useSimpleProtocol {
				return conn.Exec(ctx, strings.Join(sql, ";")).Close()
			}
			var batch pgconn.Batch
			for _, s := range sql {
				batch.ExecParams(s, nil, nil, nil, nil)
			}
			return conn.ExecBatch(ctx, &batch).Close()
		}
		expectInjectedError := func(label string, status byte, sql ...string) {
			sandbox.Helper()
			sandbox.InjectError(label)
			storetest.AssertEqual(sandbox.T, errorCode(execute(sql...)), "40001")
			storetest.AssertEqual(sandbox.T, conn.TxStatus(), status)
		}
		expectInjectedError("insert-orders", 'I', insert)
		expectInjectedError("insert-orders", 'E', "BEGIN", insert)
		storetest.RequireNoError(sandbox.T, execute("COMMIT"))
		answers := sandbox.Proxy.ListEvents(protocol.Answered)
		storetest.AssertEqual(sandbox.T, answers[len(answers)-1].Answer.Text, "rolled back")
		storetest.RequireNoError(sandbox.T, execute("BEGIN", insert))
		expectInjectedError("commit", 'I', "COMMIT")
		expectInjectedError("commit", 'E', "BEGIN", insert, "COMMIT")
		storetest.RequireNoError(sandbox.T, execute("ROLLBACK"))
		storetest.AssertEqual(sandbox.T, sandbox.QueryValue("SELECT count(*) FROM orders"), "0")
	}
}

func testPipeline(sandbox storetest.Sandbox) {
	pipeline := connectConsumer(sandbox, "exec").PgConn().StartPipeline(sandbox.Context())
	sendInsert := func(ref string) {
		pipeline.SendQueryParams("INSERT INTO orders (ref) VALUES ($1)", [][]byte{[]byte(ref)}, nil, nil, nil)
	}
	for _, ref := range []string{"a", "a", "b"} {
		sendInsert(ref)
		pipeline.SendPipelineSync()
	}
	sendInsert("c")
	pipeline.SendFlushRequest()
	storetest.RequireNoError(sandbox.T, pipeline.Flush())
	sandbox.Proxy.WaitForEvent("the flushed insert", func(e protocol.Event) bool {
		return e.Kind == protocol.Answered && e.Call.InTransaction
	})
	sandbox.InjectError("commit")
	storetest.RequireNoError(sandbox.T, pipeline.Sync())
	storetest.AssertEqual(sandbox.T, errorCode(pipeline.Close()), "40001")
	var actual []string
	for _, e := range sandbox.Proxy.ListEvents(protocol.Answered) {
		actual = append(actual, e.Answer.Text[:min(11, len(e.Answer.Text))])
	}
	storetest.AssertEqual(sandbox.T, actual, []string{"1 row", "error 23505", "1 row", "1 row", "error 40001"})
	storetest.AssertEqual(sandbox.T, sandbox.QueryValue("SELECT string_agg(ref, '' ORDER BY ref) FROM orders"), "ab")
}

func testStreaming(sandbox storetest.Sandbox) {
	ctx := sandbox.Context()
	conn, listener := connectConsumer(sandbox, "cache_statement"), connectConsumer(sandbox, "exec")
	rowCount := storetest.Must(conn.CopyFrom(ctx, pgx.Identifier{"orders"}, []string{"ref"}, pgx.CopyFromRows([][]any{{"a"}, {"b"}})))
	storetest.AssertEqual(sandbox.T, rowCount, int64(2))
	sandbox.Proxy.WaitForEvent("the COPY", func(e protocol.Event) bool { return e.Answer.Text == "2 rows" && e.Call.Label == "copy-orders" })

	largeValue := strings.Repeat("x", 3*sqlstore.MaxFrameBytes)
	var echoed string
	storetest.RequireNoError(sandbox.T, conn.QueryRow(ctx, "SELECT $1::text FROM orders LIMIT 1", largeValue).Scan(&echoed))
	storetest.AssertEqual(sandbox.T, echoed == largeValue, true)
	sandbox.InjectError("select-orders")
	storetest.AssertEqual(sandbox.T, errorCode(conn.QueryRow(ctx, "SELECT $1::text FROM orders LIMIT 1", largeValue).Scan(&echoed)), "40001")

	storetest.Must(listener.Exec(ctx, "LISTEN news"))
	storetest.Must(conn.Exec(ctx, "NOTIFY news, 'hello'"))
	waitCtx, cancel := context.WithTimeout(ctx, sqlstore.RequestTimeout)
	defer cancel()
	storetest.AssertEqual(sandbox.T, storetest.Must(listener.WaitForNotification(waitCtx)).Payload, "hello")
}

func testReset(sandbox storetest.Sandbox) {
	ctx := sandbox.Context()
	const createLargeTable = "CREATE TABLE big AS SELECT n, repeat('x', 500) FROM generate_series(1, 2500) n"
	storetest.RequireNoError(sandbox.T, sandbox.Apply(ctx, scenarios.Script{Text: createLargeTable}))
	storetest.RequireNoError(sandbox.T, sandbox.SaveInitialState(ctx))
	initial := sandbox.SnapshotTables()
	for _, c := range []struct {
		sql          string
		expectsClone bool
	}{
		{"UPDATE accounts SET cents = 0 WHERE owner = 'ada'; INSERT INTO big VALUES (0)", false},
		{"DELETE FROM accounts; CREATE TABLE IF NOT EXISTS orders (); CREATE TEMP TABLE scratch (n serial PRIMARY KEY)", false},
		{"TRUNCATE accounts CASCADE", false},
		{"UPDATE big SET n = 0 WHERE n = 7", true},
		{"DO $$BEGIN CREATE TABLE more (); END$$", true},
		{"DROP TYPE mood CASCADE", true},
	} {
		const databaseOIDQuery = "SELECT oid FROM pg_database WHERE datname = current_database()"
		databaseOID := sandbox.QueryValue(databaseOIDQuery)
		conn := connectConsumer(sandbox, "simple_protocol")
		var id int
		storetest.RequireNoError(sandbox.T, conn.QueryRow(ctx, "INSERT INTO accounts (owner) VALUES ('cy') RETURNING id").Scan(&id))
		storetest.AssertEqual(sandbox.T, id, 3)
		storetest.Must(conn.Exec(ctx, c.sql))
		storetest.Must(conn.Exec(ctx, "BEGIN; LOCK orders"))
		storetest.RequireNoError(sandbox.T, sandbox.Reset(ctx))
		if !reflect.DeepEqual(sandbox.SnapshotTables(), initial) || (sandbox.QueryValue(databaseOIDQuery) != databaseOID) != c.expectsClone {
			sandbox.Errorf("after %s: the contents differ, or the wrong reset method was used (expectsClone=%t)", c.sql, c.expectsClone)
		}
	}
}

func testSnapshot(sandbox storetest.Sandbox) {
	storetest.RequireNoError(sandbox.T, sandbox.Apply(sandbox.Context(), scenarios.Script{Text: `
		CREATE TABLE "Values" (u uuid DEFAULT gen_random_uuid(), at timestamptz DEFAULT now(), local timestamp, day date, f float8,
			m money, ok bool, j jsonb, list text[], raw bytea, empty text);
		INSERT INTO "Values" VALUES (NULL, '2020-01-02 03:04:05.6+01', '2020-01-02 03:04:05', '2020-01-02', 1e21,
			1.5, true, '{"a":1}', '{a,"b c"}', '\x00ff', '')`}))
	tables := sandbox.SnapshotTables()
	var names []string
	for _, t := range tables {
		names = append(names, t.Name)
	}
	storetest.AssertEqual(sandbox.T, names, []string{"Values", "accounts", "audit.log", "orders"})
	storetest.AssertEqual(sandbox.T, tables[0].Rows, []snapshot.Row{{
		snapshot.Null, "2020-01-02T02:04:05.6Z", "2020-01-02T03:04:05Z", "2020-01-02", "1000000000000000000000",
		"1.50", "true", `{"a": 1}`, `["a","b c"]`, "\x00\xff", "",
	}})
	storetest.AssertEqual(sandbox.T, tables[0].Columns[:2], []snapshot.Column{
		{Name: "u", Type: snapshot.UUID, Generated: true}, {Name: "at", Type: snapshot.Time},
	})
	storetest.AssertEqual(sandbox.T, []bool{tables[1].Columns[0].Generated, tables[1].Columns[3].Generated}, []bool{true, false})
	storetest.AssertEqual(sandbox.T, len(tables[2].Rows), 2)
	uniqueKeys := [][]string{{"id"}, {"ref"}}
	storetest.AssertEqual(sandbox.T, tables[3], snapshot.Table{Store: "db", Name: "orders", Unique: uniqueKeys, Columns: []snapshot.Column{
		{Name: "id", Type: snapshot.Number, Generated: true}, {Name: "ref"},
		{Name: "account", Type: snapshot.Number, References: "accounts.id"},
	}})
}

// A snapshot takes a large table's unchanged rows from the rowCache, and must still equal the result of a query.
func testLargeTables(sandbox storetest.Sandbox) {
	ctx := sandbox.Context()
	storetest.RequireNoError(sandbox.T, sandbox.Apply(ctx, scenarios.Script{Text: `
		CREATE TABLE big (n int, account int REFERENCES accounts ON DELETE CASCADE, padding text) WITH (fillfactor = 90);
		INSERT INTO big SELECT n, CASE n WHEN 1000 THEN 2 END, repeat('x', 500) FROM generate_series(1, 2500) n;
		CREATE INDEX big_descending ON big (n DESC);
		CREATE FUNCTION update_in_function() RETURNS void LANGUAGE sql AS 'UPDATE big SET n = -n WHERE n = 600'`}))
	storetest.RequireNoError(sandbox.T, sandbox.SaveInitialState(ctx))
	snapshotRows := func() (rows []snapshot.Row) {
		for _, row := range sandbox.SnapshotTables()[2].All() {
			rows = append(rows, row)
		}
		return rows
	}
	selectRows := func() []snapshot.Row { return storetest.Must(sandbox.Query(ctx, "SELECT * FROM big")) }
	initial := snapshotRows()
	storetest.AssertEqual(sandbox.T, len(initial), 2500)
	for _, statements := range [][]string{
		{"SELECT update_in_function()"},
		{"DELETE FROM accounts WHERE id = 2"},
		{"INSERT INTO big SELECT -n, NULL, padding FROM big"},
		{"DELETE FROM big WHERE n = 7", "VACUUM FREEZE big", "INSERT INTO big VALUES (7, NULL, repeat('y', 500))", "VACUUM FREEZE big"},
		{"DELETE FROM big WHERE n = 7", "CLUSTER big USING big_descending"},
		{"DELETE FROM big WHERE n > 100", "VACUUM big"},
		{"TRUNCATE big"},
		{"TRUNCATE accounts CASCADE"},
		{"UPDATE accounts SET cents = 0"},
		{"ALTER TABLE big ADD more int DEFAULT 1"},
		{"BEGIN", "UPDATE big SET n = 0"},
	} {
		conn := connectConsumer(sandbox, "simple_protocol")
		for _, sql := range statements {
			storetest.Must(conn.Exec(ctx, sql))
		}
		if !reflect.DeepEqual(snapshotRows(), selectRows()) {
			sandbox.Errorf("after %q, a snapshot and a query differ", statements)
		}
		storetest.RequireNoError(sandbox.T, sandbox.Reset(ctx))
		if !reflect.DeepEqual(snapshotRows(), initial) || !reflect.DeepEqual(selectRows(), initial) {
			sandbox.Errorf("after %q and a reset, the rows differ", statements)
		}
	}
}

func testLocks(sandbox storetest.Sandbox) {
	ctx, cancel := context.WithTimeout(sandbox.Context(), sqlstore.RequestTimeout)
	defer cancel()
	holder, waiter := connectConsumer(sandbox, "exec"), connectConsumer(sandbox, "exec")
	inspector := sandbox.Namespace.(stores.LockInspector)
	initial := sandbox.SnapshotTables()
	storetest.Must(holder.Exec(ctx, "BEGIN; UPDATE accounts SET cents = 0"))
	storetest.AssertEqual(sandbox.T, sandbox.SnapshotTables(), initial)
	storetest.AssertEqual(sandbox.T, storetest.Must(inspector.IsBlocked(ctx)), false)
	done := make(chan error)
	go func() { done <- waiter.PgConn().Exec(ctx, "UPDATE accounts SET cents = 1").Close() }()
	for ticks := time.Tick(time.Millisecond); !storetest.Must(inspector.IsBlocked(ctx)); {
		<-ticks
	}
	storetest.RequireNoError(sandbox.T, waiter.PgConn().CancelRequest(ctx))
	storetest.AssertEqual(sandbox.T, errorCode(<-done), "57014")

	storetest.Must(holder.Exec(ctx, "LOCK orders"))
	if err := sandbox.Snapshot(ctx, &snapshot.Snapshot{}); err == nil || !strings.Contains(err.Error(), "exclusive lock") {
		sandbox.Errorf("Snapshot of a locked table returned %v, expected an exclusive lock error", err)
	}
}

func testErrors(sandbox storetest.Sandbox) {
	for script, expected := range map[string]string{
		"-- é\nSELECT 1;\nSELECT 'é',\n  nothing;": `a.sql:4: column "nothing" does not exist`,
		"\n\\i other.sql":                    `a.sql:2: \i is a psql meta-command`,
		"ALTER TABLE orders OWNER TO nobody": "set the store's `user` to that role",
		"BEGIN; DELETE FROM orders":          "add COMMIT",
	} {
		err := sandbox.Apply(sandbox.Context(), scenarios.Script{Path: "a.sql", Text: script})
		if err == nil || !strings.Contains(err.Error(), expected) {
			sandbox.Errorf("Apply(%q) returned %v, expected %s", script, err, expected)
		}
	}
	for _, query := range []string{"DELETE FROM accounts", "COMMIT; DELETE FROM accounts", "SELECT nextval('accounts_id_seq')"} {
		if _, err := sandbox.Query(sandbox.Context(), query); !slices.Contains([]string{"25006", "42601"}, errorCode(err)) {
			sandbox.Errorf("Query(%q) returned %v, expected a read-only or syntax error", query, err)
		}
	}
	host, port, err := net.SplitHostPort(sandbox.Proxy.OpenInstance("A")[0])
	conn, connectErr := pgconn.Connect(sandbox.Context(), sandbox.Address(host, port).URL)
	storetest.RequireNoError(sandbox.T, errors.Join(err, connectErr))
	storetest.RequireNoError(sandbox.T, conn.Close(sandbox.Context()))
}
