// Package snapshot defines the format in which store drivers pass their contents to the checker.
package snapshot

import (
	"encoding/binary"
	"unique"

	"github.com/cespare/xxhash/v2"
)

// Sink receives the contents of a store as a stream, so that a large store does not have to fit in memory.
type Sink interface {
	// Table starts a table, whose Rows field is empty. It is also called for tables that have no rows.
	Table(Table)
	// Row appends a row to the most recently started table. The sink may retain the row.
	Row(Row)
}

// Snapshot is the contents of every store at one point in time. It is a Sink that retains everything.
type Snapshot struct {
	Tables        []Table
	unpackedBytes int // the size of the last table's Rows
}

// Table implements Sink.
func (s *Snapshot) Table(t Table) { s.Tables, s.unpackedBytes = append(s.Tables, t), 0 }

// Row implements Sink. Block boundaries depend on the hash of a row, not on its index,
// so that inserting or deleting a row does not change the blocks that follow.
func (s *Snapshot) Row(r Row) {
	const minRows, minBytes, maxBytes, boundaryModulus = 500, 32 << 10, 4 << 20, 512
	t := &s.Tables[len(s.Tables)-1]
	t.Rows = append(t.Rows, r.HashLargeValues())
	s.unpackedBytes += r.packedSize()
	if len(t.Rows) >= minRows && s.unpackedBytes >= minBytes && (s.unpackedBytes >= maxBytes || r.hash()%boundaryModulus == 0) {
		s.packLastTable()
	}
}

func (r Row) hash() (sum uint64) {
	for _, value := range r {
		sum += xxhash.Sum64String(value)
	}
	return sum
}

// packLastTable packs the remaining rows of the last table and returns that table.
func (s *Snapshot) packLastTable() *Table {
	t := &s.Tables[len(s.Tables)-1]
	if len(t.Rows) > 0 {
		t.blocks, t.Rows, s.unpackedBytes = append(t.blocks, Pack(t.Rows)), nil, 0
	}
	return t
}

// Send writes every table and row to sink.
func (s *Snapshot) Send(sink Sink) {
	for _, t := range s.Tables {
		sink.Table(t.WithRows(nil))
		for _, row := range t.All() {
			sink.Row(row)
		}
	}
}

// Block is a packed sequence of rows. Equal blocks share memory, so many snapshots
// of a large table use little more than one.
type Block struct {
	data                unique.Handle[string] // per row: the value count, then each length-prefixed value
	rowCount, cellCount int
}

// Pack encodes rows as a block.
func Pack(rows []Row) Block {
	b, size := Block{rowCount: len(rows)}, 0
	for _, row := range rows {
		b.cellCount += len(row)
		size += 1 + row.HashLargeValues().packedSize()
	}
	data := make([]byte, 0, size)
	for _, row := range rows {
		data = binary.AppendUvarint(data, uint64(len(row)))
		for _, value := range row {
			data = append(binary.AppendUvarint(data, uint64(len(value))), value...)
		}
	}
	b.data = unique.Make(string(data))
	return b
}

// Len returns the number of rows.
func (b Block) Len() int { return b.rowCount }

// Send appends the rows to the sink's most recently started table. A *Snapshot receives them without unpacking.
func (b Block) Send(sink Sink) {
	if s, ok := sink.(*Snapshot); ok {
		t := s.packLastTable()
		t.blocks = append(t.blocks, b)
		return
	}
	for _, row := range b.unpack() {
		sink.Row(row)
	}
}

func (b Block) unpack() []Row {
	data, rows, cells := b.data.Value(), make([]Row, b.rowCount), make([]string, b.cellCount)
	readLength := func() int {
		length, size := binary.Uvarint([]byte(data[:min(len(data), binary.MaxVarintLen64)]))
		data = data[size:]
		return int(length)
	}
	for i := range rows {
		width := readLength()
		rows[i], cells = cells[:width:width], cells[width:]
		for j := range width {
			length := readLength()
			rows[i][j], data = data[:length], data[length:]
		}
	}
	return rows
}
