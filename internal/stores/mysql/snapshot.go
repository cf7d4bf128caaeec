package mysql

import (
	"context"
	"database/sql"
	"fmt"
	"math/big"
	"slices"
	"strings"
	"time"
	"uuid"

	"github.com/mqdup/mqdup/internal/stores/sqlstore"
	"github.com/mqdup/mqdup/internal/stores/sqltext"
	"github.com/mqdup/mqdup/verify/snapshot"
)

func (n *namespace) Snapshot(ctx context.Context, sink snapshot.Sink) error {
	return n.runReadOnly(ctx, 0, func(conn *sql.Conn) error {
		tables, err := n.loadTables(ctx, conn)
		if err != nil {
			return fmt.Errorf("listing tables: %w", err)
		}
		for _, t := range tables {
			header := t.Table
			header.Store, header.Columns = n.store.Name, slices.Clone(t.Columns)
			sink.Table(header)
			query := "SELECT " + joinColumnNames("", t.Columns) + " FROM " + quoteIdentifier(t.Name)
			if err := streamRows(ctx, conn, query, t.Columns, sink.Row); err != nil {
				return fmt.Errorf("reading %s: %w", t.Name, err)
			}
		}
		return nil
	})
}

// loadTables avoids the slow information_schema queries if no table definition has changed since SaveInitialState.
func (n *namespace) loadTables(ctx context.Context, q querier) ([]*table, error) {
	current, _, err := listTables(ctx, q)
	if err != nil {
		return nil, err
	}
	if t := n.template.Load(); t != nil && slices.EqualFunc(current, t.objects[:len(t.tables)], schemaObject.hasSameDefinition) {
		return t.tables, nil
	}
	return describeTables(ctx, q, current)
}

func (n *namespace) Query(ctx context.Context, query string) (rows []snapshot.Row, err error) {
	ctx, cancel := context.WithTimeout(ctx, sqlstore.RequestTimeout)
	defer cancel()
	err = n.runReadOnly(ctx, sqlstore.RequestTimeout, func(conn *sql.Conn) error {
		rows, err = queryRows(ctx, conn, query)
		return err
	})
	return rows, err
}

// runReadOnly calls read on a consistent snapshot. A statementTimeout of 0 means no limit. The whole session is read-only,
// because a DDL statement would implicitly end a read-only transaction and then run.
func (n *namespace) runReadOnly(ctx context.Context, statementTimeout time.Duration, read func(*sql.Conn) error) error {
	const codeLockWaitTimeout = 1205
	conn, err := n.readPool.Conn(ctx)
	if err != nil {
		return fmt.Errorf("store %s: %w", n.store.Name, err)
	}
	defer func() {
		_, _ = conn.ExecContext(context.WithoutCancel(ctx), "ROLLBACK")
		_ = conn.Close()
	}()
	for _, statement := range []string{
		fmt.Sprintf("SET lock_wait_timeout = 2 /*!50708 , max_execution_time = %d */ /*M! , max_statement_time = %g */",
			statementTimeout.Milliseconds(), statementTimeout.Seconds()),
		"SET SESSION TRANSACTION ISOLATION LEVEL REPEATABLE READ, READ ONLY",
		"START TRANSACTION WITH CONSISTENT SNAPSHOT",
	} {
		if err == nil {
			_, err = conn.ExecContext(ctx, statement)
		}
	}
	if err == nil {
		err = read(conn)
	}
	return sqlstore.WrapReadError(err, n.store.Name, errorCode(err) == codeLockWaitTimeout)
}

type querier interface {
	QueryContext(ctx context.Context, query string, args ...any) (*sql.Rows, error)
}

func queryRows(ctx context.Context, q querier, query string) (rows []snapshot.Row, err error) {
	err = streamRows(ctx, q, query, nil, func(row snapshot.Row) { rows = append(rows, row) })
	return rows, err
}

// streamRows passes each row of query to visit. schemaColumns, if not nil, has more precise types than the result's metadata.
func streamRows(ctx context.Context, q querier, query string, schemaColumns []snapshot.Column, visit func(snapshot.Row)) error {
	rows, err := q.QueryContext(ctx, query)
	if err != nil {
		return err
	}
	defer func() { _ = rows.Close() }()
	columns, err := rows.ColumnTypes()
	if err != nil {
		return err
	}
	values, scanTargets := make([]sql.NullString, len(columns)), make([]any, len(columns))
	types, isBitField := make([]snapshot.Type, len(columns)), make([]bool, len(columns))
	for i, column := range columns {
		scanTargets[i], types[i], isBitField[i] = &values[i], mapColumnType(column.DatabaseTypeName()), column.DatabaseTypeName() == "BIT"
		if schemaColumns != nil {
			types[i] = schemaColumns[i].Type
		}
	}
	for rows.Next() {
		if err := rows.Scan(scanTargets...); err != nil {
			return err
		}
		row := make(snapshot.Row, len(values))
		for i, value := range values {
			row[i] = formatCell(value, types[i], isBitField[i])
		}
		visit(row)
	}
	return rows.Err()
}

// formatCell converts a text-format value from a session in UTC to the snapshot format.
func formatCell(value sql.NullString, columnType snapshot.Type, isBitField bool) string {
	switch text := value.String; {
	case !value.Valid:
		return snapshot.Null
	case isBitField:
		return new(big.Int).SetBytes([]byte(text)).String()
	case columnType == snapshot.Number:
		return sqltext.ExpandExponent(text)
	case columnType == snapshot.Time && len(text) > len(time.DateOnly):
		return strings.Replace(text, " ", "T", 1) + "Z"
	case columnType == snapshot.UUID && len(text) == len(uuid.UUID{}):
		return uuid.UUID([]byte(text)).String()
	}
	return value.String
}
