package normalize

import (
	"cmp"
	"iter"
	"maps"
	"slices"
	"strings"

	"github.com/cespare/xxhash/v2"
	"github.com/samber/lo"

	"github.com/mqdup/mqdup/verify/snapshot"
)

// seed is the set of rows that a table has after every startup, before any message. A comparison spends at most
// one hash on each. A row is identified by the index of its first occurrence in the table.
type seed struct {
	table       *snapshot.Table
	indexByHash map[uint64]int32
	blockStarts map[snapshot.Block]int // the index of each block's first row
	copies      []int32                // by row index
}

// newSeed returns the rows that both tables have.
func newSeed(first, second *snapshot.Table) *seed {
	s := &seed{first, make(map[uint64]int32, first.Len()), map[snapshot.Block]int{}, make([]int32, first.Len())}
	hashRow := newRowHasher(first.Columns)
	for rowIndex, row := range first.AllExcept(func(b snapshot.Block, start int) bool { s.blockStarts[b] = start; return false }) {
		hash := hashRow(row)
		i, ok := s.indexByHash[hash]
		if !ok {
			i, s.indexByHash[hash] = int32(rowIndex), int32(rowIndex)
		}
		s.copies[i]++
	}
	for i, count := range s.diff(second).removed {
		s.copies[i] -= count
	}
	return s
}

// IsSeeded reports whether r is a copy of a seeded row.
func (m *Model) IsSeeded(r Record) bool {
	s := cmp.Or(m.seeds[IDOf(r.Table)], &seed{})
	i, ok := s.indexByHash[newRowHasher(r.Table.Columns)(r.Row)]
	return ok && s.copies[i] > 0
}

// forEachRowAt visits the rows whose index is a key of indexes, in table order.
func (s *seed) forEachRowAt(indexes map[int]int32, visit func(int, snapshot.Row)) {
	sorted := slices.Sorted(maps.Keys(indexes))
	canSkip := func(b snapshot.Block, start int) bool {
		next, _ := slices.BinarySearch(sorted, start)
		return next == len(sorted) || sorted[next] >= start+b.Len()
	}
	for i, row := range s.table.AllExcept(canSkip) {
		if _, ok := indexes[i]; ok {
			visit(i, row)
		}
	}
}

// Delta is the difference between a table and its seed.
type Delta struct {
	Table   *snapshot.Table
	Added   []snapshot.Row
	removed map[int]int32 // the number of missing copies, by index of the seeded row
}

// diff compares t with the seed. s may be nil. A nil t is a dropped table, which lacks every seeded row.
func (s *seed) diff(t *snapshot.Table) Delta {
	d := Delta{Table: t, removed: map[int]int32{}}
	if t == nil {
		d.Table, t = s.table, &snapshot.Table{}
	}
	s = cmp.Or(s, &seed{table: t})
	unmatched := slices.Clone(s.copies)
	hashRow, sameColumns := newRowHasher(t.Columns), slices.Equal(t.Columns, s.table.Columns)
	// A block that the seed also has is matched without unpacking, if each of its rows is still unmatched.
	matchBlock := func(b snapshot.Block, _ int) bool {
		start, isShared := s.blockStarts[b]
		if !sameColumns || !isShared || slices.Contains(unmatched[start:start+b.Len()], 0) {
			return false
		}
		for i := range b.Len() {
			unmatched[start+i]--
		}
		return true
	}
	for _, row := range t.AllExcept(matchBlock) {
		if i, ok := s.indexByHash[hashRow(row)]; ok && unmatched[i] > 0 {
			unmatched[i]--
		} else {
			d.Added = append(d.Added, row)
		}
	}
	for i, count := range unmatched {
		if count > 0 {
			d.removed[i] = count
		}
	}
	return d
}

// newRowHasher hashes values with their column names and skips Null, because a collection's columns depend on its documents.
func newRowHasher(columns []snapshot.Column) func(snapshot.Row) uint64 {
	nameHashes := lo.Map(columns, func(c snapshot.Column, _ int) uint64 { return xxhash.Sum64String(c.Name) })
	return func(row snapshot.Row) (sum uint64) {
		for i, value := range row {
			if value != snapshot.Null {
				h := (xxhash.Sum64String(value) ^ nameHashes[i]) * 0x9e3779b97f4a7c15
				sum += h ^ h>>29
			}
		}
		return sum
	}
}

// addedRows yields the rows of the views that are not seeded.
func addedRows(views ...*View) iter.Seq2[*snapshot.Table, snapshot.Row] {
	return func(yield func(*snapshot.Table, snapshot.Row) bool) {
		for _, v := range views {
			for _, d := range v.Deltas {
				if !lo.EveryBy(d.Added, func(row snapshot.Row) bool { return yield(d.Table, row) }) {
					return
				}
			}
		}
	}
}

// indexTables returns the tables of s, which may be nil.
func indexTables(s *snapshot.Snapshot) map[TableID]*snapshot.Table {
	return lo.KeyBy(lo.ToSlicePtr(lo.FromPtr(s).Tables), IDOf)
}

// subtractSeeds returns a view of s in which only Deltas is set.
func (m *Model) subtractSeeds(s *snapshot.Snapshot) *View {
	v := &View{Deltas: lo.MapValues(indexTables(s), func(t *snapshot.Table, id TableID) Delta { return m.seeds[id].diff(t) })}
	for id, seed := range m.seeds {
		if v.Deltas[id].Table == nil {
			v.Deltas[id] = seed.diff(nil)
		}
	}
	return v
}

// learnSeeds finds the rows that exist after both startups, and their ids.
func (m *Model) learnSeeds(first, second *snapshot.Snapshot) {
	// Both baseline runs use the first instance id, but an instance that starts later has a different one.
	hasInstanceID := func(value string) bool { return strings.Contains(value, m.Config.InstanceIDs[0]) }
	secondTables := indexTables(second)
	for id, t := range indexTables(first) {
		s := newSeed(t, secondTables[id])
		m.seeds[id] = s
		for i, row := range t.All() {
			if len(m.Config.InstanceIDs) > 0 && slices.ContainsFunc(row, hasInstanceID) {
				s.copies[i] = 0
			}
			if s.copies[i] > 0 {
				forEachID(t, row, m.seededIDs.add)
			}
		}
	}
}

// learnStartupIDs finds the ids that both startups wrote in rows that are not seeded.
func (m *Model) learnStartupIDs(first, second *View) {
	firstIDs := hashSet{}
	for t, row := range addedRows(first) {
		forEachID(t, row, firstIDs.add)
	}
	for t, row := range addedRows(second) {
		forEachID(t, row, func(id string) {
			if firstIDs.has(id) {
				m.seededIDs.add(id)
			}
		})
	}
}

// forEachID visits each value in row that would be masked as a generated id if the row were new.
func forEachID(t *snapshot.Table, row snapshot.Row, visit func(id string)) {
	for i, c := range t.Columns {
		value := decodeBinaryUUID(c, row[i])
		replaceTokens(value, func(token string) string {
			visit(token)
			return ""
		})
		if c.Generated || c.Name == t.PrimaryKey() {
			visit(serialID(qualifyColumn(t, c.Name), value))
		}
	}
}
