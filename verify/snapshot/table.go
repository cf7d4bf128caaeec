package snapshot

import (
	"fmt"
	"iter"
	"slices"

	"github.com/cespare/xxhash/v2"
	"github.com/samber/lo"
)

// Null represents an absent value in a Row.
const Null = "\x00null"

// Row has one value per column, as text: numbers in plain decimal, times in RFC 3339
// (UTC if the store has no time zone), JSON as JSON, and bytes unchanged.
type Row []string

// maxValueBytes is the size above which a value is compared by its hash, so that nothing in it is masked.
const maxValueBytes = 4 << 20

// HashLargeValues replaces each value above 4 MiB with its size and hash. It modifies and returns r.
func (r Row) HashLargeValues() Row {
	for i, value := range r {
		if len(value) > maxValueBytes {
			r[i] = fmt.Sprintf("(%d bytes, with the hash %d)", len(value), xxhash.Sum64String(value))
		}
	}
	return r
}

// packedSize estimates the size of r in a Block, in bytes.
func (r Row) packedSize() int {
	size := len(r)
	for _, value := range r {
		size += len(value)
	}
	return size
}

// Type is the data type of a column.
type Type uint8

// The column types.
const (
	Text Type = iota
	Number
	Bool
	Time
	UUID
	JSON
	Bytes
)

// Column describes one column of a Table.
type Column struct {
	Name       string
	Type       Type
	Generated  bool   // the store generates the value: a serial, an identity or a random default
	References string // "table.column" for a declared foreign key
}

// Layout specifies how the rows of a table are interpreted.
type Layout uint8

// The layouts.
const (
	Rows      Layout = iota // a database table, or a document collection with one column per top-level field
	Keys                    // a key space, with the columns KeyColumns
	Calls                   // a request log, with the columns CallColumns
	Published               // an output queue or topic, with the columns PublishedColumns
)

// RowNoun is the word for one row of the layout in a finding.
func (l Layout) RowNoun() string {
	return [...]string{Rows: "row", Keys: "value", Calls: "call", Published: "message"}[l]
}

// The indexes of the columns in KeyColumns, CallColumns and PublishedColumns.
const (
	KeyName, KeyType, KeyField, KeyValue, KeyExpires = 0, 1, 2, 3, 4
	CallMethod, CallPath, CallBody                   = 0, 1, 2
	PublishedID                                      = 0
)

// KeyColumns describes a table with one row per string, hash field, or element of a set, sorted set, list or stream.
// "type" is the Redis type; "field" is the hash field or set member, otherwise empty; "value" is the string,
// field value, score, list element or stream entry as JSON; "expires" is "true" or "false".
func KeyColumns() []Column {
	return []Column{{Name: "key"}, {Name: "type"}, {Name: "field"}, {Name: "value"}, {Name: "expires", Type: Bool}}
}

// CallColumns describes a table with one row per call with a side effect. Calls with the same idempotency key share a row.
func CallColumns() []Column {
	return []Column{{Name: "method"}, {Name: "path"}, {Name: "body"}, {Name: "key"}}
}

// PublishedColumns describes a table with one row per message. "headers" is a JSON object; an absent id or key is empty.
func PublishedColumns() []Column {
	return []Column{{Name: "id"}, {Name: "key"}, {Name: "headers", Type: JSON}, {Name: "body"}}
}

// Table is a multiset of rows in one store.
type Table struct {
	Store   string
	Name    string // a table or collection; "keys", "calls" or "messages" for the other layouts
	Layout  Layout
	Columns []Column
	Unique  [][]string // the column names of the primary key, then of the other unique keys
	Rows    []Row      // the rows that are not packed; use All to read a large table
	blocks  []Block    // the packed rows, which precede Rows
}

// PrimaryKey returns the name of the primary key column, or "" unless the key has exactly one column.
func (t *Table) PrimaryKey() string {
	if len(t.Unique) > 0 && len(t.Unique[0]) == 1 {
		return t.Unique[0][0]
	}
	return ""
}

// ColumnIndex returns the index of the named column, or -1.
func (t *Table) ColumnIndex(name string) int {
	return slices.IndexFunc(t.Columns, func(c Column) bool { return c.Name == name })
}

// WithRows returns a copy of t that contains only the given rows.
func (t Table) WithRows(rows []Row) Table {
	t.Rows, t.blocks = rows, nil
	return t
}

// Len returns the number of rows, including the packed ones.
func (t *Table) Len() int { return len(t.Rows) + lo.SumBy(t.blocks, Block.Len) }

// All yields every row, packed or not, with its index.
func (t *Table) All() iter.Seq2[int, Row] {
	return t.AllExcept(func(Block, int) bool { return false })
}

// AllExcept is All without the blocks for which skip returns true. start is the index of the block's first row.
func (t *Table) AllExcept(skip func(b Block, start int) bool) iter.Seq2[int, Row] {
	return func(yield func(int, Row) bool) {
		start := 0
		yieldRows := func(rows []Row) bool {
			for i, row := range rows {
				if !yield(start+i, row) {
					return false
				}
			}
			return true
		}
		for _, b := range t.blocks {
			if !skip(b, start) && !yieldRows(b.unpack()) {
				return
			}
			start += b.rowCount
		}
		yieldRows(t.Rows)
	}
}
