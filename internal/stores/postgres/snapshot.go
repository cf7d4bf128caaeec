package postgres

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"strings"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/mqdup/mqdup/internal/stores/sqlstore"
	"github.com/mqdup/mqdup/verify/snapshot"
)

// Snapshot reads all tables in one round trip.
func (n *namespace) Snapshot(ctx context.Context, sink snapshot.Sink) error {
	return n.runReadOnly(ctx, func(tx pgx.Tx) error {
		tables, err := n.loadTables(ctx, tx)
		if err != nil {
			return fmt.Errorf("listing tables: %w", err)
		}
		var batch pgconn.Batch
		segments := make([][]segment, len(tables))
		for i, t := range tables {
			if segments[i], err = t.planSegments(ctx, tx); err != nil {
				return fmt.Errorf("reading %s: %w", t.Name, err)
			}
			for _, segment := range segments[i] {
				batch.ExecParams(segment.query, nil, nil, nil, nil)
			}
		}
		results := tx.Conn().PgConn().ExecBatch(ctx, &batch)
		for i, t := range tables {
			if err := n.sendTable(t, segments[i], results, sink); err != nil {
				_ = results.Close() // returns the same error
				return fmt.Errorf("reading %s: %w", t.Name, err)
			}
		}
		return results.Close()
	})
}

// loadTables avoids the slow catalog query if the schema has not changed since SaveInitialState.
func (n *namespace) loadTables(ctx context.Context, tx pgx.Tx) ([]table, error) {
	if t := n.template.Load(); t != nil {
		var isAltered bool
		if err := tx.QueryRow(ctx, "SELECT EXISTS (SELECT FROM mqdup_saved.altered)").Scan(&isAltered); err != nil || !isAltered {
			return t.tables, err
		}
	}
	return describeTables(ctx, tx)
}

// sendTable writes t to sink. It consumes one of results for each segment.
func (n *namespace) sendTable(t table, segments []segment, results *pgconn.MultiResultReader, sink snapshot.Sink) error {
	for i, segment := range segments {
		if !results.NextResult() {
			return cmp.Or(results.Close(), io.ErrUnexpectedEOF)
		}
		result := results.ResultReader()
		if i == 0 {
			header := snapshot.Table{Store: n.store.Name, Name: t.Name, Unique: t.Unique}
			for j, field := range result.FieldDescriptions() {
				header.Columns = append(header.Columns, t.Columns[j].Column)
				header.Columns[j].Type = mapColumnType(field.DataTypeOID)
			}
			sink.Table(header)
		}
		for _, block := range segment.cached {
			block.Send(sink)
		}
		if err := readRows(result, sink.Row); err != nil {
			return err
		}
	}
	return nil
}

func (n *namespace) Query(ctx context.Context, query string) (rows []snapshot.Row, err error) {
	err = n.runReadOnly(ctx, func(tx pgx.Tx) error {
		_, err := tx.Exec(ctx, fmt.Sprint("SET LOCAL statement_timeout = ", sqlstore.RequestTimeout.Milliseconds()))
		if err == nil {
			rows, err = queryRows(ctx, tx, query)
		}
		return err
	})
	return rows, err
}

// runReadOnly calls read in a repeatable-read, read-only transaction that is never committed.
func (n *namespace) runReadOnly(ctx context.Context, read func(pgx.Tx) error) error {
	tx, err := n.database.Load().pool.BeginTx(ctx, pgx.TxOptions{IsoLevel: pgx.RepeatableRead, AccessMode: pgx.ReadOnly})
	if err == nil {
		defer func() { _ = tx.Rollback(ctx) }()
		err = read(tx)
	}
	return sqlstore.WrapReadError(err, n.store.Name, errorCode(err) == lockNotAvailable)
}

// queryRows uses the extended protocol, which accepts only one statement, so query cannot end tx and then write.
func queryRows(ctx context.Context, tx pgx.Tx, query string) (rows []snapshot.Row, err error) {
	err = readRows(tx.Conn().PgConn().ExecParams(ctx, query, nil, nil, nil, nil), func(row snapshot.Row) { rows = append(rows, row) })
	return rows, err
}

func readRows(result *pgconn.ResultReader, visit func(snapshot.Row)) error {
	for result.NextRow() {
		fields := result.FieldDescriptions()
		row := make(snapshot.Row, len(fields))
		for i, raw := range result.Values() {
			row[i] = formatCell(fields[i].DataTypeOID, raw)
		}
		visit(row)
	}
	_, err := result.Close()
	return err
}

// describeTablesSQL lists the user's tables, except partitions (read through their parent) and the tables of extensions. A clock
// default makes a column Generated unless it is a time column, whose value itself shows whether it was written in this run.
const describeTablesSQL = `
WITH tables AS (
	SELECT c.oid, CASE n.nspname WHEN 'public' THEN '' ELSE n.nspname || '.' END || c.relname AS name,
		format('%s%I.%I', CASE c.relkind WHEN 'r' THEN 'ONLY ' END, n.nspname, c.relname) AS from_clause,
		c.relkind = 'r' AND ` + isLargeTableSQL + ` AS large
	FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace
	WHERE c.relkind IN ('r', 'p') AND NOT c.relispartition AND ` + isUserSchemaSQL + `
		AND NOT EXISTS (SELECT FROM pg_depend WHERE classid = 'pg_class'::regclass AND objid = c.oid AND deptype = 'e')
)
SELECT t.name, t.from_clause,
	(SELECT json_agg(json_build_object(
		'Name', a.attname,
		'Expression', format(CASE WHEN y.typcategory = 'A' THEN 'to_json(%I)'
			WHEN y.typname = 'money' THEN '%I::numeric' ELSE '%I' END, a.attname),
		'Generated', a.attidentity <> '' OR a.attgenerated = '' AND coalesce(
			d.expression ~* '(nextval|random|uuid|ulid|nanoid)\w*\(' OR
			d.expression ~* '(now|_timestamp)\(|current_time|localtime' AND y.typname !~ '^(timestamp|date)', false),
		'References', (SELECT o.name || '.' || f.attname FROM pg_constraint k JOIN tables o ON o.oid = k.confrelid
			JOIN pg_attribute f ON f.attrelid = k.confrelid AND f.attnum = k.confkey[array_position(k.conkey, a.attnum)]
			WHERE k.conrelid = t.oid AND k.contype = 'f' ORDER BY cardinality(k.conkey), k.conname LIMIT 1)
	) ORDER BY a.attnum)
	FROM pg_attribute a,
		LATERAL (SELECT typname, typcategory, typdefault FROM pg_type WHERE oid = a.atttypid OFFSET 0) y,
		LATERAL (SELECT coalesce((SELECT pg_get_expr(adbin, adrelid) FROM pg_attrdef WHERE adrelid = t.oid AND adnum = a.attnum),
			y.typdefault) AS expression OFFSET 0) d
	WHERE a.attrelid = t.oid AND a.attnum > 0 AND NOT a.attisdropped),
	(SELECT json_agg((SELECT json_agg((SELECT attname FROM pg_attribute WHERE attrelid = t.oid AND attnum = i.indkey[k]) ORDER BY k)
		FROM generate_series(0, i.indnkeyatts - 1) k) ORDER BY NOT i.indisprimary, i.indexrelid)
	FROM pg_index i WHERE i.indrelid = t.oid AND i.indisunique AND i.indisvalid AND i.indpred IS NULL AND i.indexprs IS NULL),
	t.large
FROM tables t ORDER BY t.name`

type table struct {
	Name       string
	FromClause string
	Columns    []struct {
		snapshot.Column
		Expression string
	}
	Unique  [][]string
	IsLarge bool // always false for a partitioned table

	rowCache *rowCache // set by SaveInitialState if IsLarge
}

func (t table) buildSelect() string {
	var expressions []string
	for _, c := range t.Columns {
		expressions = append(expressions, c.Expression)
	}
	return "SELECT " + strings.Join(expressions, ", ") + " FROM " + t.FromClause
}

func describeTables(ctx context.Context, tx pgx.Tx) ([]table, error) {
	rows, _ := tx.Query(ctx, describeTablesSQL)
	return pgx.CollectRows(rows, pgx.RowToStructByPos[table])
}
