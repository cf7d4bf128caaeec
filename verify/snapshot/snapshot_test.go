package snapshot_test

import (
	"fmt"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/mqdup/mqdup/verify/snapshot"
)

func newRows(count int) (rows []snapshot.Row) {
	for i := range count {
		rows = append(rows, snapshot.Row{fmt.Sprint("sku-", i), "5", strings.Repeat("n", 150)})
	}
	return rows
}

func newSnapshot(rows []snapshot.Row) *snapshot.Snapshot {
	s := &snapshot.Snapshot{}
	s.Table(snapshot.Table{Store: "db", Name: "stock"})
	for _, row := range rows {
		s.Row(row)
	}
	return s
}

func assertRows(t *testing.T, table *snapshot.Table, expected []snapshot.Row) {
	t.Helper()
	var actual []snapshot.Row
	for i, row := range table.All() {
		if i != len(actual) {
			t.Fatalf("row %d has index %d", len(actual), i)
		}
		actual = append(actual, row)
	}
	if table.Len() != len(expected) || !slices.EqualFunc(actual, expected, slices.Equal) {
		t.Errorf("Len() = %d; actual rows %.200q, expected %.200q", table.Len(), actual, expected)
	}
}

func TestSendCopiesPackedAndUnpackedRows(t *testing.T) {
	rows := newRows(4000)
	source, destination := newSnapshot(rows), &snapshot.Snapshot{}
	if len(source.Tables[0].Rows) == len(rows) {
		t.Fatal("no row was packed")
	}
	source.Send(destination)
	assertRows(t, &destination.Tables[0], rows)
}

func TestSnapshotsShareEqualBlocks(t *testing.T) {
	readHeapBytes := func() int {
		var stats runtime.MemStats
		runtime.GC()
		runtime.ReadMemStats(&stats)
		return int(stats.HeapAlloc)
	}
	rows := newRows(50_000)
	initialBytes := readHeapBytes()
	snapshots := []*snapshot.Snapshot{newSnapshot(rows)}
	bytesForOne := readHeapBytes() - initialBytes
	for i := range 5 {
		snapshots = append(snapshots, newSnapshot(rows[i+1:]))
	}
	if bytesForSix := readHeapBytes() - initialBytes; bytesForSix > 2*bytesForOne {
		t.Errorf("one snapshot uses %d bytes, and six use %d", bytesForOne, bytesForSix)
	}
	runtime.KeepAlive([]any{rows, snapshots})
}

func FuzzPack(f *testing.F) {
	f.Add("a|b\n\n"+snapshot.Null+"|"+strings.Repeat("x", 200), uint(1))
	f.Fuzz(func(t *testing.T, input string, splitIndex uint) {
		var rows []snapshot.Row
		for line := range strings.Lines(input) {
			rows = append(rows, strings.Split(line, "|"))
		}
		splitIndex %= uint(len(rows) + 1)
		s := newSnapshot(rows[:splitIndex])
		snapshot.Pack(rows[splitIndex:]).Send(s)
		assertRows(t, &s.Tables[0], rows)
	})
}
