package verify

import (
	"cmp"
	"maps"
	"math/big"
	"slices"
	"strings"

	"github.com/cespare/xxhash/v2"
	"github.com/samber/lo"

	"github.com/mqdup/mqdup/verify/internal/classify"
	"github.com/mqdup/mqdup/verify/internal/invariant"
	"github.com/mqdup/mqdup/verify/internal/normalize"
	"github.com/mqdup/mqdup/verify/internal/text"
	"github.com/mqdup/mqdup/verify/snapshot"
)

// Digest is a snapshot.Sink for the stores at the end of a soak pass. Per row it stores 16 bytes, 8 more for each `unique`
// invariant on the row's table, and a hash in a set if the store is at-least-once. It is not safe for concurrent use.
type Digest struct {
	soak       *Soak
	comparison *comparison
	checkers   []*invariant.Checker
	table      *snapshot.Table // the table being received
	tables     map[normalize.TableID]*tableDigest
	seen       map[uint64]bool // hashes of the rows of at-least-once stores
}

type tableDigest struct {
	profile *classify.Profile
	order   *orderRule
	hashes  []rowHash
	sums    map[string]*big.Rat // by path; nil if the value is not a quantity
}

// rowHash is the hashes of a record's key and of its fingerprint.
type rowHash struct{ key, row uint64 }

func hashRecord(p *classify.Profile, r normalize.Record) rowHash {
	return rowHash{xxhash.Sum64String(p.RowKey(r)), xxhash.Sum64String(r.Fingerprint())}
}

func compareHashes(a, b rowHash) int {
	return cmp.Or(cmp.Compare(a.key, b.key), cmp.Compare(a.row, b.row))
}

// NewDigest returns an empty digest for one pass. The invariants apply to the whole load.
func (s *Soak) NewDigest(invariants []Invariant) *Digest {
	c := s.baseline.newComparison(Options{})
	c.SetLoad(s.load.MessageTokens, s.load.Until)
	checkers := lo.Map(invariants, func(inv Invariant, _ int) *invariant.Checker { return invariant.NewChecker(inv) })
	return &Digest{soak: s, comparison: c, checkers: checkers, tables: map[normalize.TableID]*tableDigest{}, seen: map[uint64]bool{}}
}

// Table implements snapshot.Sink.
func (d *Digest) Table(t snapshot.Table) {
	d.table = &t
	for _, checker := range d.checkers {
		checker.Table(t)
	}
}

// Row implements snapshot.Sink.
func (d *Digest) Row(row snapshot.Row) {
	t, r, isAllowedDuplicate := d.readRow(row)
	if isAllowedDuplicate {
		return
	}
	for _, checker := range d.checkers {
		checker.Row(row)
	}
	if t != nil {
		t.addRecord(r)
	}
}

func (t *tableDigest) addRecord(r normalize.Record) {
	const maxSummedPaths = 100
	t.hashes = append(t.hashes, hashRecord(t.profile, r))
	for _, c := range r.Cells {
		sum, ok := t.sums[c.Path]
		if !ok && len(t.sums) < maxSummedPaths {
			if text.ParseNumber(c.Value) != nil && !text.IsIDName(text.LeafName(c.Path)) {
				sum = new(big.Rat)
			}
			t.sums[c.Path] = sum
		}
		if sum != nil {
			sum.Add(sum, cmp.Or(text.ParseNumber(c.Value), new(big.Rat)))
		}
	}
}

// readRow returns the compared part of row and the digest of its table, which is nil if the row is not compared.
func (d *Digest) readRow(row snapshot.Row) (t *tableDigest, r normalize.Record, isAllowedDuplicate bool) {
	c := d.comparison
	id := c.Identify(d.table, row.HashLargeValues())
	p := c.Profiles[id]
	if p != nil && !p.IsCompared() {
		return nil, r, false
	}
	r, ok := c.ReadRow(id, d.table, row)
	if !ok {
		return nil, r, false
	}
	const maxTables = 1000 // above this, keys with an unknown pattern share one digest
	if p == nil && d.tables[id] == nil && len(d.tables) >= maxTables {
		id.KeyPattern = "*"
	}
	if d.tables[id] == nil {
		if p == nil {
			p = c.NewProfile(id, false, normalize.Records{r})
		}
		d.tables[id] = &tableDigest{profile: p, order: cmp.Or(d.soak.orderRules[id], &orderRule{}), sums: map[string]*big.Rat{}}
	}
	t = d.tables[id]
	if c.baseline.allowsDuplicates(id.Store) {
		key, ok := resendKey(r)
		if t.order.hasDistinctRows { // equal rows are then duplicates regardless of their ids
			key, ok = r.Fingerprint(), true
		}
		if ok {
			hash := xxhash.Sum64String(text.JoinPath(id.Store, id.Table) + id.KeyPattern + key)
			isAllowedDuplicate, d.seen[hash] = d.seen[hash], true
		}
	}
	if isAllowedDuplicate || !t.profile.IsCompared() || t.order.rowCountDiffers {
		return nil, r, isAllowedDuplicate
	}
	return t, t.order.dropOrderDependent(t.profile, r), false
}

func (d *Digest) getTableOrEmpty(id normalize.TableID) *tableDigest {
	return cmp.Or(d.tables[id], &tableDigest{})
}

// CheckInvariants evaluates the invariants after d has received every store. It calls rescan only to identify duplicates.
func (d *Digest) CheckInvariants(rescan func(snapshot.Sink) error, runQuery QueryFunc) ([]Observation, []Finding, error) {
	var observations []Observation
	var findings []Finding
	for _, checker := range d.checkers {
		o, f, err := evaluateInvariant(checker, rescan, runQuery)
		if err != nil {
			return nil, nil, err
		}
		observations = append(observations, o)
		if f != nil {
			findings = append(findings, *f)
		}
	}
	return observations, findings, nil
}

// DescribeTables returns one line per table that states what a comparison of this digest covers.
func (d *Digest) DescribeTables() []string {
	var lines []string
	for _, id := range normalize.SortedIDs(d.tables) {
		t := d.tables[id]
		rows := t.profile.FormatRowCount(len(t.hashes))
		coverage := rows + ", value by value"
		switch excluded := slices.Sorted(maps.Keys(t.order.paths)); {
		case !t.profile.IsCompared():
			continue
		case t.order.rowCountDiffers:
			coverage = "not compared, because the row count " + reasonOrder
		case t.order.rowsDiffer:
			coverage = rows + ", only counted, because their content " + reasonOrder
		case len(excluded) > 0:
			coverage += ", except for what " + reasonOrder + ": " + strings.Join(excluded, ", ")
		}
		lines = append(lines, id.Location("")+": "+coverage)
	}
	return lines
}
