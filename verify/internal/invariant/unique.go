package invariant

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/cespare/xxhash/v2"
	"github.com/dustin/go-humanize/english"
	"github.com/samber/lo"

	"github.com/mqdup/mqdup/verify/internal/normalize"
	"github.com/mqdup/mqdup/verify/snapshot"
)

// NoRepeats is the expected result of a Unique invariant.
const NoRepeats = "no repeats"

// uniqueCheck is a Sink that finds duplicate values. It stores a hash of each value, and identifies duplicates in a second scan.
type uniqueCheck struct {
	Invariant
	tableNames, fieldNames nameSet
	table                  *snapshot.Table // nil until the table that Unique specifies is received
	isReceiving            bool            // the current rows belong to table
	paths                  []string
	rowCount               int
	hashes                 []uint64
	duplicateHashes        map[uint64]bool // nil during the first scan
	duplicateCounts        map[string]int  // by formatted value
}

func (u *uniqueCheck) Table(t snapshot.Table) {
	u.isReceiving = false
	if t.Store != u.Store {
		return
	}
	u.tableNames[t.Name] = true
	if columns, ok := strings.CutPrefix(u.Unique, t.Name+"."); ok || t.Layout != snapshot.Rows {
		u.table, u.isReceiving = &t, true
		u.paths = lo.Map(strings.Split(columns, ","), func(path string, _ int) string {
			return strings.TrimPrefix(strings.Trim(path, " ()"), t.Name+".")
		})
	}
}

func (u *uniqueCheck) Row(row snapshot.Row) {
	if !u.isReceiving {
		return
	}
	u.rowCount++
	cells := make([]normalize.Cell, len(u.paths))
	for i, path := range u.paths {
		value, ok := u.findValue(row, path)
		if !ok {
			return
		}
		cells[i] = normalize.Cell{Path: path, Value: value}
	}
	hash := xxhash.Sum64String(normalize.Record{Cells: cells}.Fingerprint())
	if u.duplicateHashes == nil {
		u.hashes = append(u.hashes, hash)
	} else if u.duplicateHashes[hash] {
		u.duplicateCounts[normalize.FormatCells(cells)]++
	}
}

func (u *uniqueCheck) findValue(row snapshot.Row, path string) (string, bool) {
	if i := u.table.ColumnIndex(path); i >= 0 {
		return row[i], row[i] != snapshot.Null && (row[i] != "" || u.table.Layout == snapshot.Rows)
	}
	for _, c := range normalize.SplitRow(u.table, row) {
		if c.Path == path {
			u.fieldNames[path] = true
			return c.Raw, true
		}
		u.fieldNames.add(c.Path)
	}
	return "", false
}

func (u *uniqueCheck) validateNames() error {
	if u.table == nil && u.UniqueTable() == "" {
		return fmt.Errorf("unique must have the form TABLE.COLUMN, not %q", u.Unique)
	}
	if u.table == nil {
		return u.tableNames.newUnknownError("table", u.UniqueTable())
	}
	columns := nameSet(lo.SliceToMap(u.table.Columns, func(c snapshot.Column) (string, bool) { return c.Name, true }))
	// An empty collection has no columns, or only _id.
	hasNoSchema := len(columns) == 0 || len(columns) == 1 && columns["_id"]
	for _, path := range u.paths {
		column, _, _ := strings.Cut(path, ".")
		switch isField := columns[column] || u.table.Layout != snapshot.Rows; {
		case columns[path], u.fieldNames[path], u.rowCount == 0 && (isField || hasNoSchema):
		case isField:
			return u.fieldNames.newUnknownError("field", path)
		default:
			return columns.newUnknownError("column", column)
		}
	}
	return nil
}

func (u *uniqueCheck) evaluate(rescan func(snapshot.Sink) error) (Result, error) {
	if u.table == nil {
		return Result{Expected: NoRepeats, Actual: "no such table"}, nil
	}
	const maxIdentified = 20
	slices.Sort(u.hashes)
	u.duplicateHashes, u.duplicateCounts = map[uint64]bool{}, map[string]int{}
	duplicateCount, noun := 0, u.table.Layout.RowNoun()
	for i := 1; i < len(u.hashes); i++ {
		if u.hashes[i] == u.hashes[i-1] && (i == 1 || u.hashes[i] != u.hashes[i-2]) {
			duplicateCount++
			if duplicateCount <= maxIdentified {
				u.duplicateHashes[u.hashes[i]] = true
			}
		}
	}
	if duplicateCount == 0 {
		return Result{Expected: NoRepeats, Actual: NoRepeats + " in " + english.Plural(u.rowCount, noun, "")}, nil
	}
	if err := rescan(u); err != nil {
		return Result{}, err
	}
	result := Result{Violated: true, Excess: 1, Table: u.table.Name, Expected: "1 " + noun, Actual: "more"}
	if len(u.duplicateCounts) > 0 {
		result.Subject = lo.Min(lo.Keys(u.duplicateCounts))
		result.Actual = strconv.Itoa(u.duplicateCounts[result.Subject])
	}
	if duplicateCount > 1 {
		result.Subject += " (and " + english.Plural(duplicateCount-1, "other value", "") + ")"
	}
	return result, nil
}
