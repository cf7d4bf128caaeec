package sqltext

import (
	"testing"

	"github.com/mqdup/mqdup/internal/protocol"
	"github.com/mqdup/mqdup/scenarios"
)

func TestParseClassifiesAndLabels(t *testing.T) {
	for _, c := range []struct {
		dialect Dialect
		sql     string
		kind    Kind
		label   string
	}{
		{Postgres, `INSERT INTO "shop"."Orders"(a) VALUES (1)`, Write, "insert-orders"},
		{Postgres, "update only accounts set a = 1", Write, "update-accounts"},
		{Postgres, "SELECT count(*), extract(day FROM at) FROM public.inbox WHERE id IN (1) FOR UPDATE", Read, "select-inbox"},
		{Postgres, "SELECT EXISTS(SELECT 1 FROM inbox WHERE a = ANY($1::varchar(9)[]))", Read, "select-inbox"},
		{Postgres, "(SELECT a FROM pg_payments) UNION (SELECT 1)", Read, "select-pg_payments"},
		{Postgres, "WITH n(a) AS (SELECT a FROM jobs FOR NO KEY UPDATE) SELECT * FROM n", Read, "select-jobs"},
		{Postgres, "SELECT apply_order($1)", Write, "select-apply_order"},
		{Postgres, `SELECT * FROM shop."Apply" ($1) AS t(a)`, Write, "select-apply"},
		{Postgres, "SELECT DISTINCT ON (a) apply_order(a) FROM jobs", Write, "select-apply_order"},
		{Postgres, "SELECT pg_notify('a', 'b')", Write, "select-pg_notify"},
		{Postgres, "SELECT pg_advisory_xact_lock(hashtext($1))", Lock, "select-pg_advisory_xact_lock"},
		{Postgres, "WITH i AS (INSERT INTO inbox VALUES (1) RETURNING 1) SELECT * FROM i", Write, "insert-inbox"},
		{Postgres, "WITH n AS (SELECT 1) UPDATE jobs SET a = 1", Write, "update-jobs"},
		{Postgres, "SELECT * INTO copy FROM jobs", Write, "select-jobs"},
		{Postgres, "EXPLAIN ANALYZE DELETE FROM jobs", Write, "delete-jobs"},
		{Postgres, "CALL settle(1)", Write, "call-settle"},
		{Postgres, "DO $$BEGIN END$$", Write, "do"},
		{Postgres, "COPY orders TO STDOUT", Read, "copy-orders"},
		{Postgres, "DECLARE c CURSOR FOR SELECT * FROM jobs", Read, "select-jobs"},
		{Postgres, "END", Commit, "commit"},
		{Postgres, "ROLLBACK TO SAVEPOINT a", Savepoint, "rollback-to"},
		{MySQL, "insert ignore into `orders` values (?)", Write, "insert-orders"},
		{MySQL, "SELECT a INTO @a FROM `shop`.`jobs` LOCK IN SHARE MODE", Read, "select-jobs"},
		{MySQL, "SELECT GET_LOCK(?, 5)", Lock, "select-get_lock"},
		{MySQL, "SET @done = apply_order(1)", Write, "set"},
		{MySQL, "SET STATEMENT max_statement_time=1 FOR UPDATE jobs SET a = 1", Write, "update-jobs"},
		{MySQL, "START TRANSACTION READ ONLY", Begin, "begin"},
	} {
		if s := Parse(c.dialect, c.sql)[0]; s.Kind != c.kind || s.Label != c.label {
			t.Errorf("%s has kind %d and label %s, expected %d and %s", c.sql, s.Kind, s.Label, c.kind, c.label)
		}
	}
}

func TestBackgroundStatementsProduceNoCall(t *testing.T) {
	for dialect, sql := range map[Dialect]string{
		Postgres: `-- ping
			; SELECT 1; select pg_catalog.version(); SET x = 1; SHOW ALL; DISCARD ALL; DEALLOCATE ALL; ROLLBACK;
			SELECT pg_advisory_unlock_all(); CLOSE ALL; UNLISTEN *; RESET ALL; SELECT set_config('jit', 'off', false);
			WITH RECURSIVE tree(oid) AS (SELECT t.oid FROM (pg_catalog.pg_type t JOIN pg_namespace n ON true)
				UNION ALL SELECT oid FROM tree) SELECT pg_get_expr(oid) FROM tree`,
		MySQL: `/* ping */ SELECT 1 FROM DUAL; SELECT @@session.transaction_isolation; SET NAMES utf8mb4; SET autocommit=1;
			SET sql_mode=CONCAT(@@sql_mode, ',A'); /*!40101 SET NAMES utf8 */; SHOW WARNINGS; SELECT LAST_INSERT_ID();
			SELECT * FROM INFORMATION_SCHEMA.KEYWORDS`,
	} {
		for _, s := range Parse(dialect, sql) {
			if call := new(Session).StartExchange([]BoundStatement{{Statement: s}}, false).Call; call != nil {
				t.Errorf("%s produced a call", call.Text)
			}
		}
	}
}

func TestFingerprintIgnoresValuesAndListLengths(t *testing.T) {
	seen := map[string]bool{}
	for _, c := range []struct {
		dialect    Dialect
		equivalent []string
	}{
		{Postgres, []string{
			"update t set a=a+$1 where b!=$2",
			`UPDATE "t"/* 7 */ SET a = a + -5 WHERE b != E'\'' -- 8`,
			"update t set a=a+5 where b!=-1",
		}},
		{Postgres, []string{"update t set a=a-$1 where b!=$2", "update t set a = a -5 where b != 'x'::uuid"}},
		{Postgres, []string{"select a/$1 from t where b in ($2)", "select a/2 from t where b in (1, -2, NULL)"}},
		{Postgres, []string{"select a from t where b = any($1)", "select a from t where b = any(ARRAY['a','b']::text[])"}},
		{Postgres, []string{
			"insert into t values ($1, now(), $2)",
			"insert into t values (1, now(), true), (2, now(), null), (3, now(), $$a$$)",
		}},
		{Postgres, []string{"SAVEPOINT sp_1", `savepoint "s140_x2"`}},
		{Postgres, []string{"FETCH 10 FROM c1", "FETCH FORWARD 5 FROM c2"}},
		{Postgres, []string{"DECLARE c1 CURSOR FOR SELECT * FROM t", `DECLARE "c2" CURSOR FOR SELECT * FROM t`}},
		{Postgres, []string{"DO $$BEGIN PERFORM a(1); END$$", "DO $x$BEGIN PERFORM a(2); END$x$"}},
		{Postgres, []string{"DO $$BEGIN PERFORM b(1); END$$"}},
		{Postgres, []string{"select 1 from t1 where a is null"}},
		{Postgres, []string{"select 1 from t1 where a is true"}},
		{Postgres, []string{"select 1 from t2 where a is true"}},
		{MySQL, []string{
			"update `u` set a=a+? where b>=? limit ?",
			`update u set a=a+1.5 where b>=_binary'\'' limit 1`,
			`update u set a=a+-1 where b>="x" limit 2 # 9`,
		}},
	} {
		expected := Parse(c.dialect, c.equivalent[0])[0].Fingerprint
		if seen[expected] {
			t.Errorf("%s has the fingerprint of a different statement: %s", c.equivalent[0], expected)
		}
		seen[expected] = true
		for _, sql := range c.equivalent[1:] {
			if actual := Parse(c.dialect, sql)[0].Fingerprint; actual != expected {
				t.Errorf("%s has the fingerprint %q, expected %q", sql, actual, expected)
			}
		}
	}
}

func FuzzParse(f *testing.F) {
	for _, seed := range []string{
		"DO $a$ x $a$", "declare c for", "with a as (delete from `b` . c) select -1, array[$1]::x[]", "xa", "prepare a as (", "\x00'",
	} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, sql string) {
		for _, dialect := range []Dialect{Postgres, MySQL} {
			for _, s := range Parse(dialect, sql) {
				text := formatStatements([]BoundStatement{{s, []string{"1"}}})
				if len(text) > protocol.MaxTextBytes || s.Offset >= len(sql) || s.Label != slugify(s.Label) {
					t.Errorf("text %q, offset %d, label %q", text, s.Offset, s.Label)
				}
			}
			for reader := NewScriptReader(dialect, scenarios.Script{Text: sql}); reader.SeekStatement() != ""; {
				if reader.ReadStatement().Text == "" {
					t.Error("ReadStatement returned an empty statement")
				}
			}
		}
	})
}
