package verify

import (
	"cmp"
	"fmt"
	"maps"
	"math/big"
	"slices"
	"strings"
	"time"

	"github.com/dustin/go-humanize/english"
	"github.com/samber/lo"

	"github.com/mqdup/mqdup/verify/internal/classify"
	"github.com/mqdup/mqdup/verify/internal/normalize"
	"github.com/mqdup/mqdup/verify/internal/text"
	"github.com/mqdup/mqdup/verify/snapshot"
)

// Load describes soak passes, which process more messages than fit in a snapshot, in any order.
type Load struct {
	MessageTokens MessageTokens // of every message of the load
	// Reordered contains the final states of fault-free runs of the baseline's messages in other orders. Those messages must
	// update common rows as the load's messages do; otherwise a last-write-wins column appears independent of the order.
	Reordered []*snapshot.Snapshot
	Until     time.Time // no store is scanned after this time; used if it is later than Rules.Until
}

// Soak compares two passes over the same load, regardless of the message order in each.
type Soak struct {
	baseline   *Baseline
	load       Load
	orderRules map[normalize.TableID]*orderRule
}

// orderRule specifies which parts of a table depend on the message order.
type orderRule struct {
	nondeterminism
	serialPaths     map[string]bool // the paths whose numbers may be serials
	rowCountDiffers bool
	hasDistinctRows bool // the baseline run has no two equal rows
}

// NewSoak learns which values depend on the message order.
func (b *Baseline) NewSoak(load Load) *Soak {
	s := &Soak{baseline: b, load: load, orderRules: map[normalize.TableID]*orderRule{}}
	c, final := b.newComparison(Options{}), b.finalView(0)
	// A digest cannot resolve references, so the final state is read again without resolving them.
	views := []*normalize.View{c.ReadRecords(&normalize.View{Deltas: final.Deltas})}
	views = append(views, lo.Map(load.Reordered, func(s *snapshot.Snapshot, _ int) *normalize.View { return c.NewView(s) })...)
	for p, states := range c.AlignTables(views...) {
		if !p.IsCompared() {
			continue
		}
		rule := &orderRule{paths: map[string]bool{}, serialPaths: c.FindSerialPaths(p.TableID, states[0], final.Labels)}
		s.orderRules[p.TableID] = rule
		for i := range states {
			states[i] = lo.Map(states[i], func(r normalize.Record, _ int) normalize.Record { return rule.dropOrderDependent(p, r) })
		}
		counts := states[0].CountCopies()
		rule.hasDistinctRows = len(states[0]) > 1 && len(counts) == len(states[0])
		for _, reordered := range states[1:] {
			if b.allowsDuplicates(p.Store) {
				reordered = dropExtraCopies(reordered, counts)
			}
			n := findNondeterminism(p, states[0], reordered)
			maps.Copy(rule.paths, n.paths)
			rule.rowsDiffer = rule.rowsDiffer || n.rowsDiffer
			rule.rowCountDiffers = rule.rowCountDiffers || n.extraRows != 0
		}
		for path := range rule.paths {
			c.RecordMask(p.TableID, path, reasonOrder)
		}
	}
	return s
}

// dropOrderDependent returns the part of r that is equal for every message order.
func (o *orderRule) dropOrderDependent(p *classify.Profile, r normalize.Record) normalize.Record {
	r = r.WithoutPaths(func(path string) bool { return o.rowsDiffer || o.paths[path] || p.IsExcluded(path) })
	return r.MapValues(func(c normalize.Cell) string {
		// The last digits of a floating-point sum depend on the order of its terms.
		const minInexactDigits, roundedDigits = 7, 4
		switch _, fraction, hasPoint := strings.Cut(c.Value, "."); {
		case o.serialPaths[c.Path]:
			return text.DigitRun.ReplaceAllString(c.Value, normalize.IDMask)
		case len(fraction) >= minInexactDigits && text.ParseNumber(c.Value) != nil:
			return text.NormalizeNumber(text.ParseNumber(c.Value).FloatString(roundedDigits))
		case hasPoint:
			return text.NormalizeNumber(c.Value)
		}
		return c.Value
	})
}

// SoakPass is the final state of one pass.
type SoakPass struct {
	Digest *Digest
	// Scan sends the same contents again, to identify the rows that differ. It may be nil for a reference
	// pass whose stores no longer exist; lost rows are then counted but not identified.
	Scan func(snapshot.Sink) error
}

// Compare returns the differences between the faulted pass and the fault-free reference pass, most severe first.
// It scans the stores again only if there is a difference.
func (s *Soak) Compare(reference, faulted SoakPass) ([]Finding, error) {
	b, c := s.baseline, faulted.Digest.comparison
	tables := lo.Assign(faulted.Digest.tables, reference.Digest.tables)
	mismatches := tableMismatches{}
	for id, t := range tables {
		m := findMismatches(reference.Digest.getTableOrEmpty(id).hashes, faulted.Digest.getTableOrEmpty(id).hashes,
			t.profile.IsStartupOnly || b.allowsDuplicates(id.Store), t.profile.IsStartupOnly || b.allowsLoss(id.Store))
		if m.count > 0 {
			mismatches[id] = m
		}
	}
	missing, err := reference.collectSample(mismatches, -1)
	if err != nil {
		return nil, fmt.Errorf("scan the reference pass again: %w", err)
	}
	extra, err := faulted.collectSample(mismatches, +1)
	if err != nil {
		return nil, fmt.Errorf("scan the faulted pass again: %w", err)
	}
	baselineStates := c.Align(b.initial, b.finalView(0))
	var candidates []candidateFinding
	for _, id := range normalize.SortedIDs(mismatches) {
		p, m := tables[id].profile, mismatches[id]
		found := compareTotals(p, reference.Digest.getTableOrEmpty(id), faulted.Digest.getTableOrEmpty(id))
		switch {
		case tables[id].order.rowsDiffer:
		case reference.Scan == nil:
			found = append(found, m.describeWithoutReference(p, extra[id])...)
		default:
			differences, expectedCounts := m.diffSample(p, missing[id], extra[id])
			history := []map[string]normalize.Records{p.GroupByKey(lo.FirstOrEmpty(baselineStates[id])), p.GroupByKey(missing[id])}
			found = append(found, lo.FlatMap(differences, violationClassifier{c, p, history, expectedCounts}.classifyDifference)...)
		}
		if len(found) == 0 {
			expected := "the same " + p.Layout.RowNoun() + "s"
			found = append(found, newCandidate(p, "", p.KeyPattern, expected, english.Plural(m.count, "difference", "")))
		}
		candidates = append(candidates, found...)
	}
	return c.finalizeFindings(candidates), nil
}

// compareTotals compares the row counts of a table or, if they are equal, its sums.
func compareTotals(p *classify.Profile, expected, actual *tableDigest) []candidateFinding {
	if len(expected.hashes) != len(actual.hashes) {
		return compareRowCounts(p, strings.TrimSpace(p.KeyPattern+" in all"), len(expected.hashes), len(actual.hashes), 0)
	}
	var candidates []candidateFinding
	for _, path := range slices.Sorted(maps.Keys(expected.sums)) {
		e, a := expected.sums[path], cmp.Or(actual.sums[path], new(big.Rat))
		if e != nil && e.Cmp(a) != 0 {
			f := newCandidate(p, path, strings.TrimSpace(p.KeyPattern+" sum("+path+")"), text.FormatNumber(e), text.FormatNumber(a))
			f.Violation, f.isUncertain, f.isTolerable = classifyExcess(a.Cmp(e)*cmp.Or(e.Sign(), 1)), true, true
			candidates = append(candidates, f)
		}
	}
	return candidates
}
