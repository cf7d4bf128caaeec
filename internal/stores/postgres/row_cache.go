package postgres

import (
	"context"
	"errors"
	"fmt"

	"github.com/jackc/pgx/v5"

	"github.com/mqdup/mqdup/verify/snapshot"
)

// rowCache holds the initial rows of a large table, one block per range of pages, so that a snapshot reads only the ranges
// that changed. Every write creates a row version with the writer's transaction id, and a version keeps its position until
// the table's file is replaced. A range is therefore unchanged if it has its initial row count and no row newer than
// transactionID. Checking that needs a scan, but transfers no rows.
type rowCache struct {
	fileNode      uint32
	transactionID string // of SaveInitialState
	blocks        []snapshot.Block
}

const pagesPerRange = 32

// segment is a consecutive part of a table: cached rows, followed by the rows that query returns.
type segment struct {
	cached []snapshot.Block
	query  string
}

// cacheLargeTables sets the rowCache of each large table. Before version 14, reading a page range scans the whole table.
func (s *server) cacheLargeTables(ctx context.Context, tx pgx.Tx, tables []table) error {
	for i, t := range tables {
		if !t.IsLarge || s.majorVersion < 14 {
			continue
		}
		cache, pageCount := &rowCache{}, 0
		row := tx.QueryRow(ctx, `SELECT pg_relation_filenode(tableoid), pg_current_xact_id()::xid::text,
			pg_relation_size(tableoid) / current_setting('block_size')::int FROM `+t.FromClause+" LIMIT 1")
		err := row.Scan(&cache.fileNode, &cache.transactionID, &pageCount)
		if errors.Is(err, pgx.ErrNoRows) {
			continue
		}
		for rangeIndex := 0; rangeIndex*pagesPerRange < pageCount && err == nil; rangeIndex++ {
			var rows []snapshot.Row
			rows, err = queryRows(ctx, tx, t.buildSelectRange(rangeIndex))
			cache.blocks = append(cache.blocks, snapshot.Pack(rows))
		}
		if err != nil {
			return fmt.Errorf("%s: %w", t.Name, err)
		}
		tables[i].rowCache = cache
	}
	return nil
}

func (t table) buildSelectFromRange(rangeIndex int) string {
	return t.buildSelect() + fmt.Sprintf(" WHERE ctid >= '(%d,0)'", rangeIndex*pagesPerRange)
}

func (t table) buildSelectRange(rangeIndex int) string {
	return t.buildSelectFromRange(rangeIndex) + fmt.Sprintf(" AND ctid < '(%d,0)'", (rangeIndex+1)*pagesPerRange)
}

// countOldRowsSQL returns each range's row count, or -1 if the range has a newer row or the table's file was replaced.
const countOldRowsSQL = `
SELECT (
	SELECT CASE WHEN bool_or(age(xmin) <= age($1::text::xid)) OR pg_relation_filenode(min(tableoid)) <> $2 THEN -1 ELSE count(*) END
	FROM %s WHERE ctid >= (SELECT format('(%%s,0)', mqdup_ranges.n * %[2]d)::tid)
		AND ctid < (SELECT format('(%%s,0)', (mqdup_ranges.n + 1) * %[2]d)::tid)
) FROM generate_series(0, $3::int - 1) mqdup_ranges (n) ORDER BY n`

// planSegments returns the segments that make up the table as tx sees it.
func (t table) planSegments(ctx context.Context, tx pgx.Tx) (segments []segment, err error) {
	cache := t.rowCache
	if cache == nil {
		return []segment{{query: t.buildSelect()}}, nil
	}
	query := fmt.Sprintf(countOldRowsSQL, t.FromClause, pagesPerRange)
	rows, _ := tx.Query(ctx, query, cache.transactionID, cache.fileNode, len(cache.blocks))
	rowCounts, err := pgx.CollectRows(rows, pgx.RowTo[int])
	start := 0
	for i, rowCount := range rowCounts {
		if rowCount != cache.blocks[i].Len() {
			segments, start = append(segments, segment{cache.blocks[start:i], t.buildSelectRange(i)}), i+1
		}
	}
	return append(segments, segment{cache.blocks[start:], t.buildSelectFromRange(len(cache.blocks))}), err
}
