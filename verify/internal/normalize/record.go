package normalize

import (
	"cmp"
	"maps"
	"slices"
	"strings"
	"unicode"

	"github.com/samber/lo"

	"github.com/mqdup/mqdup/verify/internal/text"
	"github.com/mqdup/mqdup/verify/snapshot"
)

// TableID identifies a table or, with KeyPattern, the keys or calls of a table that match one pattern.
type TableID struct {
	Store, Table string
	KeyPattern   string // "done:*", "POST /orders/*"
	Layout       snapshot.Layout
}

// columnID identifies a column, or a field of the JSON in it.
type columnID struct {
	TableID
	path string
}

// IDOf returns the id of t, without a key pattern.
func IDOf(t *snapshot.Table) TableID { return TableID{Store: t.Store, Table: t.Name, Layout: t.Layout} }

// Location returns the `ignore` entry for the cell at path, or for the whole table if path is empty.
func (id TableID) Location(path string) string {
	switch id.Layout {
	case snapshot.Keys:
		if path == KeyPath || path == valuePath || strings.HasPrefix(path, FieldPath) {
			path = ""
		}
		return text.JoinPath(id.Store, id.KeyPattern, strings.TrimPrefix(path, valuePath+"."))
	case snapshot.Calls:
		return text.JoinPath(id.Store, cmp.Or(path, id.KeyPattern))
	case snapshot.Rows:
		return text.JoinPath(id.Store, id.Table, path)
	default:
		return text.JoinPath(id.Store, path)
	}
}

// SortedIDs returns the keys of tables, ordered by store, table and key pattern.
func SortedIDs[V any](tables map[TableID]V) []TableID {
	return slices.SortedFunc(maps.Keys(tables), func(a, b TableID) int {
		return cmp.Or(cmp.Compare(a.Store, b.Store), cmp.Compare(a.Table, b.Table), cmp.Compare(a.KeyPattern, b.KeyPattern))
	})
}

// The paths of the cells of a key space. The value of a hash field uses the field name instead; see ValuePath.
const KeyPath, FieldPath, valuePath = "(key)", "(field)", "value"

// Cell is one scalar of a row: a column, or a leaf of the JSON in it.
type Cell struct {
	Path        string
	Value, Raw  string   // after and before masking
	ColumnValue string   // the whole value of the column that contains the cell
	IDs         []string // the generated id that each IDMask in Value replaces
}

// FormatCells formats cells as "path=value, path=value".
func FormatCells(cells []Cell) string {
	return strings.Join(lo.Map(cells, func(c Cell, _ int) string { return c.Path + "=" + text.FormatValue(c.Value) }), ", ")
}

// Record is a normalized row. Its cells are sorted by path, and a Null value has no cell.
type Record struct {
	Table *snapshot.Table
	Row   snapshot.Row
	Cells []Cell
}

// Cell returns the cell at path, whose value is Null if r has none.
func (r Record) Cell(path string) Cell {
	if i := slices.IndexFunc(r.Cells, func(c Cell) bool { return c.Path == path }); i >= 0 {
		return r.Cells[i]
	}
	return Cell{Path: path, Value: snapshot.Null, Raw: snapshot.Null}
}

// Fingerprint is equal for two records if and only if their paths and masked values are equal.
func (r Record) Fingerprint() string {
	var b strings.Builder
	for _, c := range r.Cells {
		b.WriteString(c.Path)
		b.WriteByte(1)
		b.WriteString(c.Value)
		b.WriteByte(2)
	}
	return b.String()
}

// IsSequenceElement reports whether r is an element of a list or stream in a key space.
func (r Record) IsSequenceElement() bool {
	return r.Table.Layout == snapshot.Keys && (r.Row[snapshot.KeyType] == "list" || r.Row[snapshot.KeyType] == "stream")
}

// ValuePath returns the path of a key space record's value: the hash field if it looks like a column name, else "value".
func (r Record) ValuePath() string {
	field := r.Row[snapshot.KeyField]
	isName := field != "" && !strings.ContainsFunc(field, func(c rune) bool { return !unicode.IsLetter(c) && c != '_' })
	return lo.Ternary(isName && r.Row[snapshot.KeyType] == "hash", field, valuePath)
}

// HasNumericValue reports whether the value of a key space record is a number.
func (r Record) HasNumericValue() bool { return text.ParseNumber(r.Cell(r.ValuePath()).Value) != nil }

// WithoutPaths returns a copy of r without the cells whose path matches isExcluded.
func (r Record) WithoutPaths(isExcluded func(path string) bool) Record {
	r.Cells = slices.DeleteFunc(slices.Clone(r.Cells), func(c Cell) bool { return isExcluded(c.Path) })
	return r
}

// MapValues returns a copy of r in which each cell's value is the result of convert.
func (r Record) MapValues(convert func(Cell) string) Record {
	r.Cells = slices.Clone(r.Cells)
	for i, c := range r.Cells {
		r.Cells[i].Value = convert(c)
	}
	return r
}

// Records is a multiset of records, in which equal fingerprints mean equal elements.
type Records []Record

// WithoutPaths applies Record.WithoutPaths to every record.
func (rs Records) WithoutPaths(isExcluded func(path string) bool) Records {
	return lo.Map(rs, func(r Record, _ int) Record { return r.WithoutPaths(isExcluded) })
}

// CountCopies returns the number of records per fingerprint.
func (rs Records) CountCopies() map[string]int {
	counts := make(map[string]int, len(rs))
	for _, r := range rs {
		counts[r.Fingerprint()]++
	}
	return counts
}

// CellsByPath groups the cells of all records by path.
func (rs Records) CellsByPath() map[string][]Cell {
	return lo.GroupBy(lo.FlatMap(rs, func(r Record, _ int) []Cell { return r.Cells }), func(c Cell) string { return c.Path })
}

// DropExcess returns rs without the copies of a record beyond its count in limits. canDrop selects which of them to remove.
func (rs Records) DropExcess(limits map[string]int, canDrop func(r Record, fingerprint string) bool) Records {
	seen := map[string]int{}
	return slices.DeleteFunc(slices.Clone(rs), func(r Record) bool {
		fingerprint := r.Fingerprint()
		seen[fingerprint]++
		return seen[fingerprint] > limits[fingerprint] && canDrop(r, fingerprint)
	})
}

// Diff returns the records that actual lacks, and those that only actual has.
func (rs Records) Diff(actual Records) (missing, extra Records) {
	unmatched := rs.CountCopies()
	match := func(r Record) bool {
		fingerprint := r.Fingerprint()
		unmatched[fingerprint]--
		return unmatched[fingerprint] >= 0
	}
	extra = slices.DeleteFunc(slices.Clone(actual), match)
	return slices.DeleteFunc(slices.Clone(rs), func(r Record) bool { return !match(r) }), extra
}

// Distance returns the number of records that Diff returns.
func (rs Records) Distance(actual Records) int {
	missing, extra := rs.Diff(actual)
	return len(missing) + len(extra)
}
