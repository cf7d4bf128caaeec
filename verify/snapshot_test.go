package verify_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/mqdup/mqdup/verify"
	"github.com/mqdup/mqdup/verify/snapshot"
)

func TestLargeValueIsComparedByHash(t *testing.T) {
	newState := func(end string) stateText { return "db.t order_id doc; > o-1|" + strings.Repeat("x", 4<<20) + end }
	if kept := parseSnapshot(0, newState("a")).Tables[0].Rows[0][1]; len(kept) > 100 {
		t.Fatalf("the snapshot stores %d bytes of the value", len(kept))
	}
	b := compareCase{final: newState("a")}.newBaseline()
	assertEqual(t, formatFindings(b.Compare(1, parseSnapshot(2, newState("a")), verify.Options{})))
	if len(b.Compare(1, parseSnapshot(2, newState("b")), verify.Options{})) == 0 {
		t.Error("a change in the last byte was not detected")
	}
}

const seededTable = "db.stock sku:pk count note"

// newStockRows returns n rows, of which one in repeatEvery is a copy of an earlier row.
func newStockRows(n, repeatEvery int) (rows []snapshot.Row) {
	for i := range n {
		if i%repeatEvery == repeatEvery-1 {
			i /= 2
		}
		rows = append(rows, snapshot.Row{fmt.Sprint("sku-", i), "5", strings.Repeat("n", 150)})
	}
	return rows
}

func newPackedSnapshot(rows []snapshot.Row) *snapshot.Snapshot {
	s := parseSnapshot(0, seededTable)
	for _, row := range rows {
		s.Row(row)
	}
	return s
}

func newUnpackedSnapshot(rows []snapshot.Row) *snapshot.Snapshot {
	s := parseSnapshot(0, seededTable)
	s.Tables[0].Rows = rows
	return s
}

func TestPackingDoesNotChangeFindings(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		seeded := newStockRows(4000, rapid.SampledFrom([]int{2, 900, 9000}).Draw(t, "repeat"))
		drawEdits := func(rows []snapshot.Row) []snapshot.Row {
			rows = slices.Clone(rows)
			for range rapid.IntRange(0, 3).Draw(t, "edits") {
				index := rapid.IntRange(0, len(rows)-1).Draw(t, "at")
				end := min(len(rows)-1, index+rapid.SampledFrom([]int{1, 1, 1, 900}).Draw(t, "length"))
				switch rapid.IntRange(0, 2).Draw(t, "kind") {
				case 0:
					rows = slices.Delete(rows, index, end)
				case 1:
					rows = append(rows, rows[index:end]...)
				default:
					rows[index] = snapshot.Row{rows[index][0], "4", snapshot.Null}
				}
			}
			return rows
		}
		second, final := drawEdits(seeded), drawEdits(seeded)
		actual := drawEdits(final)
		compareWith := func(newSnapshot func([]snapshot.Row) *snapshot.Snapshot) []string {
			after := []*snapshot.Snapshot{newSnapshot(final)}
			b := verify.NewBaseline(newRules(),
				verify.BaselineRun{Before: newSnapshot(seeded), After: after},
				verify.BaselineRun{Before: newSnapshot(second), After: after})
			return append(formatFindings(b.Compare(0, newSnapshot(actual), verify.Options{})), fmt.Sprint(b.Effects()))
		}
		if expected, findings := compareWith(newUnpackedSnapshot), compareWith(newPackedSnapshot); !slices.Equal(expected, findings) {
			t.Fatalf("unpacked: %q\npacked: %q", expected, findings)
		}
	})
}
