package verify

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"github.com/cespare/xxhash/v2"
	"github.com/samber/lo"

	"github.com/mqdup/mqdup/verify/internal/classify"
	"github.com/mqdup/mqdup/verify/internal/normalize"
	"github.com/mqdup/mqdup/verify/internal/text"
	"github.com/mqdup/mqdup/verify/snapshot"
)

// sortedHashes is the row hashes of one table, sorted by compareHashes.
type sortedHashes []rowHash

// countFunc returns the number of hashes for which compare returns 0 with target.
func (s sortedHashes) countFunc(target rowHash, compare func(a, b rowHash) int) int {
	from, _ := slices.BinarySearchFunc(s, target, compare)
	to, _ := slices.BinarySearchFunc(s, target, func(a, b rowHash) int { return cmp.Or(compare(a, b), -1) })
	return to - from
}

func (s sortedHashes) countKey(key uint64) int {
	return s.countFunc(rowHash{key: key}, func(a, b rowHash) int { return cmp.Compare(a.key, b.key) })
}

func (s sortedHashes) countLeading(h rowHash) int {
	if i := slices.IndexFunc(s, func(other rowHash) bool { return other != h }); i >= 0 {
		return i
	}
	return len(s)
}

// rowMismatches is the difference between the reference pass and the faulted pass in one table.
type rowMismatches struct {
	expected, actual sortedHashes
	count            int
	excess           map[rowHash]int // for a sample of the mismatched rows: the actual minus the expected number of copies
}

type tableMismatches map[normalize.TableID]*rowMismatches

// findMismatches sorts both arguments in place. It skips allowed duplicates and losses, so that they do not fill the sample.
func findMismatches(expected, actual sortedHashes, allowDuplicates, allowLoss bool) *rowMismatches {
	slices.SortFunc(expected, compareHashes)
	slices.SortFunc(actual, compareHashes)
	m := &rowMismatches{expected: expected, actual: actual, excess: map[rowHash]int{}}
	const maxSampledRows = 5000 // limits the rows that a second scan retrieves
	var lastKey uint64
	for len(expected)+len(actual) > 0 {
		var next rowHash
		if len(actual) == 0 || len(expected) > 0 && compareHashes(expected[0], actual[0]) < 0 {
			next = expected[0]
		} else {
			next = actual[0]
		}
		e, a := expected.countLeading(next), actual.countLeading(next)
		expected, actual = expected[e:], actual[a:]
		if e == a || allowDuplicates && 0 < e && e < a || allowLoss && a < e && m.hasLostRows(next.key) {
			continue
		}
		m.count++
		// A changed row is two hashes with the same key, and the sample must contain both.
		if len(m.excess) < maxSampledRows || next.key == lastKey && len(m.excess) < 2*maxSampledRows {
			m.excess[next], lastKey = a-e, next.key
		}
	}
	return m
}

func (m *rowMismatches) hasLostRows(key uint64) bool {
	return m.actual.countKey(key) < m.expected.countKey(key)
}

// diffSample groups the sampled records by key, and returns their expected counts by fingerprint.
// A row that both passes have, in different numbers, is in only one of missing and extra.
func (m *rowMismatches) diffSample(p *classify.Profile, missing, extra normalize.Records) ([]*difference, map[string]int) {
	differences, expectedCounts := diffRecords(p, missing, extra), map[string]int{}
	for _, d := range differences {
		key := xxhash.Sum64String(d.key)
		d.expectedCount, d.actualCount = m.expected.countKey(key), m.actual.countKey(key)
		for _, r := range slices.Concat(d.missing, d.extra) {
			expectedCounts[r.Fingerprint()] = m.expected.countFunc(hashRecord(p, r), compareHashes)
		}
	}
	return differences, expectedCounts
}

// describeWithoutReference returns findings from the faulted pass's rows alone, if the reference pass cannot be scanned again.
func (m *rowMismatches) describeWithoutReference(p *classify.Profile, extra normalize.Records) []candidateFinding {
	var candidates []candidateFinding
	lostKeys := lo.Uniq(lo.FilterMapToSlice(m.excess, func(h rowHash, _ int) (uint64, bool) { return h.key, m.hasLostRows(h.key) }))
	if len(lostKeys) > 0 {
		f := newCandidate(p, "", strings.TrimSpace(p.KeyPattern+" missing"), "none", "at least "+p.FormatRowCount(len(lostKeys)))
		f.Violation, f.isRowCount, f.isTolerable = Lost, true, true
		candidates = append(candidates, f)
	}
	groups := p.GroupByKey(extra)
	for _, key := range slices.Sorted(maps.Keys(groups)) {
		r, hash := groups[key][0], xxhash.Sum64String(key)
		f := newCandidate(p, "", p.FormatRowSubject(r), "other values", text.FormatValue(normalize.FormatCells(r.Cells)))
		if expected, actual := m.expected.countKey(hash), m.actual.countKey(hash); 0 < expected && expected < actual {
			f = newCountCandidate(p, f.Subject, Duplicated, expected, actual)
		}
		candidates = append(candidates, f)
	}
	return candidates
}

// sampleCollector is a snapshot.Sink that retains the sampled rows of which one pass has more copies than the other.
type sampleCollector struct {
	*Digest
	mismatches tableMismatches
	sign       int // of the excess to collect: -1 for the reference pass, +1 for the faulted pass
	counts     map[rowHash]int
	records    map[normalize.TableID]normalize.Records
}

func (c *sampleCollector) Table(t snapshot.Table) {
	c.table = &t
	clear(c.counts)
}

func (c *sampleCollector) Row(row snapshot.Row) {
	t, r, _ := c.readRow(row)
	if t == nil || c.mismatches[t.profile.TableID] == nil {
		return
	}
	id, h := t.profile.TableID, hashRecord(t.profile, r)
	if c.counts[h] < min(c.sign*c.mismatches[id].excess[h], maxFindings) {
		c.counts[h]++
		c.records[id] = append(c.records[id], r)
	}
}

func (s SoakPass) collectSample(mismatches tableMismatches, sign int) (map[normalize.TableID]normalize.Records, error) {
	records := map[normalize.TableID]normalize.Records{}
	if s.Scan == nil || len(mismatches) == 0 {
		return records, nil
	}
	d := &Digest{soak: s.Digest.soak, comparison: s.Digest.comparison, tables: s.Digest.tables, seen: map[uint64]bool{}}
	return records, s.Scan(&sampleCollector{d, mismatches, sign, map[rowHash]int{}, records})
}
