package verify

import (
	"maps"
	"slices"
	"strings"

	"github.com/samber/lo"

	"github.com/mqdup/mqdup/verify/internal/classify"
	"github.com/mqdup/mqdup/verify/internal/normalize"
	"github.com/mqdup/mqdup/verify/internal/text"
	"github.com/mqdup/mqdup/verify/snapshot"
)

// comparison is the state of one comparison with the baseline run. It is not safe for concurrent use.
type comparison struct {
	classify.Classifier
	baseline           *Baseline
	options            Options
	isBetweenBaselines bool
	tolerances         map[normalize.TableID][]nondeterminism
}

func (b *Baseline) newComparison(o Options) *comparison {
	return &comparison{
		Normalizer: b.model.NewNormalizer(o.NewIDs, o.SnapshotTime), Invariants: b.rules.Invariants, Profiles: b.profiles,
		baseline: b, options: o, tolerances: map[normalize.TableID][]nondeterminism{},
	}
}

func (b *Baseline) allowsDuplicates(store string) bool {
	return b.rules.Guarantees[store] == AtLeastOnce
}

func (b *Baseline) allowsLoss(store string) bool { return b.rules.Guarantees[store] == AtMostOnce }

// addTolerance excludes from the comparison whatever differs between two correct states.
func (c *comparison) addTolerance(first, second *normalize.View, reason string) {
	for p, states := range c.AlignTables(first, second) {
		if !p.IsCompared() {
			continue
		}
		a, b := c.prepareRecords(p, states[0], states[1], first, second)
		t := findNondeterminism(p, a, b)
		c.tolerances[p.TableID] = append(c.tolerances[p.TableID], t)
		for path := range t.paths {
			c.RecordMask(p.TableID, path, reason)
		}
		if t.rowsDiffer {
			c.RecordMask(p.TableID, "", reason+"; its rows are counted")
		}
	}
}

// compareViews compares actual with the last element of history, which lists the baseline run's states from its start.
func (c *comparison) compareViews(history []*normalize.View, actual *normalize.View) []Finding {
	views := append(slices.Clone(history), actual)
	var candidates []candidateFinding
	for p, states := range c.AlignTables(views...) {
		if p.Role != classify.RoleDedupe && p.Role != classify.RoleCursor {
			candidates = append(candidates, c.compareTable(p, states, views)...)
		}
	}
	return c.finalizeFindings(candidates)
}

// compareTable compares the last of states, which is the trial's, with the one before. states[i] belongs to views[i].
func (c *comparison) compareTable(p *classify.Profile, states []normalize.Records, views []*normalize.View) []candidateFinding {
	last := len(states) - 1
	expected, actual := c.prepareRecords(p, states[last-1], states[last], views[last-1], views[last])
	for _, t := range c.tolerances[p.TableID] {
		if t.rowsDiffer {
			return compareRowCounts(p, p.KeyPattern, len(expected), len(actual), t.extraRows)
		}
		expected, actual = expected.WithoutPaths(t.hasPath), actual.WithoutPaths(t.hasPath)
	}
	counts := expected.CountCopies()
	if c.baseline.allowsDuplicates(p.Store) {
		actual = dropExtraCopies(actual, counts)
	}
	if expected.Distance(actual) == 0 {
		return nil
	}
	initial, _ := c.prepareRecords(p, states[0], expected, views[0], views[last-1])
	initialCounts := initial.CountCopies()
	// A restart may add copies of a row that existed before any message, and that no message added or removed.
	kept := actual.DropExcess(counts, func(r normalize.Record, fingerprint string) bool {
		return initialCounts[fingerprint] == counts[fingerprint] && (counts[fingerprint] > 0 || c.IsSeeded(r))
	})
	if len(kept) < len(actual) {
		c.RecordMask(p.TableID, "", classify.ReasonStartup)
	}
	earlier := lo.Map(states[:last], func(state normalize.Records, _ int) map[string]normalize.Records { return p.GroupByKey(state) })
	return lo.FlatMap(diffRecords(p, expected, kept), violationClassifier{c, p, earlier, counts}.classifyDifference)
}

// prepareRecords removes the differences that the table's role or the trial's options allow from both sides.
func (c *comparison) prepareRecords(
	p *classify.Profile, expected, actual normalize.Records, expectedView, actualView *normalize.View,
) (normalize.Records, normalize.Records) {
	prepare := func(records normalize.Records) normalize.Records {
		records = slices.DeleteFunc(records.WithoutPaths(p.IsExcluded), func(r normalize.Record) bool {
			return p.Layout == snapshot.Keys && slices.Contains(c.options.DeletedKeys[p.Store], r.Row[snapshot.KeyName]) ||
				p.Role == classify.RolePossibleDedupe && slices.ContainsFunc(r.Cells, c.hasNewID)
		})
		if c.baseline.allowsDuplicates(p.Store) {
			records = dropResent(records)
		}
		return lo.Map(records, c.maskMessageIDs)
	}
	expected, actual = c.InferReferences(p.TableID, prepare(expected), prepare(actual), expectedView, actualView)
	if p.Role == classify.RoleMarker {
		return keepCounters(p, expected, actual), keepCounters(p, actual, expected)
	}
	return expected, actual
}

func (c *comparison) hasNewID(cell normalize.Cell) bool {
	return slices.ContainsFunc(c.options.NewIDs, func(id string) bool { return text.HasWord(cell.Raw, id) })
}

const messageIDMask = "<message id>"

// maskMessageIDs masks all message ids if the trial resent an event with a new id, because a correct
// consumer may store either id. A second row for the event is then an exact copy.
func (c *comparison) maskMessageIDs(r normalize.Record, _ int) normalize.Record {
	if len(c.options.NewIDs) == 0 {
		return r
	}
	return r.MapValues(func(cell normalize.Cell) string {
		for _, id := range slices.Backward(c.DeliveryIDs) {
			if !text.IsDigits(id) || text.IsIDName(text.LeafName(cell.Path)) {
				cell.Value = text.ReplaceWord(cell.Value, id, messageIDMask)
			}
		}
		return cell.Value
	})
}

// keepCounters returns the markers that have an unmasked key, and a numeric value in both records and others.
func keepCounters(p *classify.Profile, records, others normalize.Records) normalize.Records {
	othersByKey := p.GroupByKey(others)
	return lo.Reject(records, func(r normalize.Record, _ int) bool {
		key := p.RowKey(r)
		return !r.HasNumericValue() || len(othersByKey[key]) == 0 || !othersByKey[key][0].HasNumericValue() ||
			normalize.MaskPattern.MatchString(key) || strings.Contains(key, messageIDMask)
	})
}

// dropResent keeps one of each group of records that are equal including their generated ids,
// so that a message that was sent twice cannot hide another that was lost.
func dropResent(records normalize.Records) normalize.Records {
	seen := map[string]bool{}
	return slices.DeleteFunc(records, func(r normalize.Record) bool {
		key, ok := resendKey(r)
		isResent := ok && seen[key]
		seen[key] = true
		return isResent
	})
}

// resendKey is equal for a record and its resent copy. It returns false if the record has no id.
func resendKey(r normalize.Record) (string, bool) {
	ids := lo.FlatMap(r.Cells, func(c normalize.Cell, _ int) []string { return c.IDs })
	if len(ids) == 0 && (r.Table.Layout != snapshot.Published || r.Row[snapshot.PublishedID] == "") {
		return "", false
	}
	return r.Fingerprint() + strings.Join(ids, ","), true
}

// dropExtraCopies removes the copies of an expected record that exceed its count in expected.
func dropExtraCopies(records normalize.Records, expected map[string]int) normalize.Records {
	return records.DropExcess(expected, func(_ normalize.Record, fingerprint string) bool { return expected[fingerprint] > 0 })
}

// compareRowCounts accepts any count between expected and expected+tolerated, which may be negative.
func compareRowCounts(p *classify.Profile, subject string, expected, actual, tolerated int) []candidateFinding {
	if min(expected, expected+tolerated) <= actual && actual <= max(expected, expected+tolerated) {
		return nil
	}
	f := newCountCandidate(p, subject, classifyExcess(actual-expected), expected, actual)
	f.isTolerable = true
	return []candidateFinding{f}
}

// difference describes how the records with one key differ between two states.
type difference struct {
	key                        string
	expectedCount, actualCount int                   // the number of records with the key
	changed                    [][2]normalize.Record // expected and actual
	missing, extra             normalize.Records
}

// diffRecords returns the differences, sorted by key.
func diffRecords(p *classify.Profile, expected, actual normalize.Records) []*difference {
	missing, extra := expected.Diff(actual)
	if len(missing)+len(extra) == 0 {
		return nil
	}
	expectedByKey, actualByKey := p.GroupByKey(expected), p.GroupByKey(actual)
	missingByKey, extraByKey := p.GroupByKey(missing), p.GroupByKey(extra)
	keys := slices.Sorted(maps.Keys(p.GroupByKey(slices.Concat(missing, extra))))
	return lo.Map(keys, func(key string, _ int) *difference {
		d := &difference{key, len(expectedByKey[key]), len(actualByKey[key]), nil, missingByKey[key], extraByKey[key]}
		d.pairChangedRecords(expectedByKey[key].CountCopies())
		return d
	})
}

// pairChangedRecords moves each extra record and the most similar missing record to d.changed.
// An exact copy of an expected record is a duplicate, not a change.
func (d *difference) pairChangedRecords(expectedCounts map[string]int) {
	const maxCandidates = 32 // per extra record, so that the time is linear
	byFingerprint := func(a, b normalize.Record) int { return strings.Compare(a.Fingerprint(), b.Fingerprint()) }
	slices.SortFunc(d.missing, byFingerprint)
	slices.SortFunc(d.extra, byFingerprint)
	d.extra = slices.DeleteFunc(d.extra, func(actual normalize.Record) bool {
		if len(d.missing) == 0 || expectedCounts[actual.Fingerprint()] > 0 {
			return false
		}
		distances := lo.Map(d.missing[:min(len(d.missing), maxCandidates)], func(expected normalize.Record, _ int) int {
			return len(findChangedPaths(expected, actual))
		})
		best := slices.Index(distances, slices.Min(distances))
		d.changed = append(d.changed, [2]normalize.Record{d.missing[best], actual})
		d.missing[best] = d.missing[0]
		d.missing = d.missing[1:]
		return true
	})
}

// findChangedPaths returns at least one path if the fingerprints of a and b differ.
func findChangedPaths(a, b normalize.Record) []string {
	values := map[string][2]string{}
	for i, r := range []normalize.Record{a, b} {
		for _, c := range r.Cells {
			pair := values[c.Path]
			pair[i] += c.Value + "\x00"
			values[c.Path] = pair
		}
	}
	maps.DeleteFunc(values, func(_ string, pair [2]string) bool { return pair[0] == pair[1] })
	return slices.Sorted(maps.Keys(values))
}

// nondeterminism is what differs in one table between two correct runs.
type nondeterminism struct {
	paths      map[string]bool
	rowsDiffer bool // even without those paths
	extraRows  int  // how many more rows the second run has
}

func findNondeterminism(p *classify.Profile, a, b normalize.Records) nondeterminism {
	n := nondeterminism{paths: map[string]bool{}, extraRows: len(b) - len(a)}
	differences := diffRecords(p, a, b)
	if n.extraRows == 0 && slices.ContainsFunc(differences, func(d *difference) bool { return d.expectedCount != d.actualCount }) {
		// The key itself differs, for example if a row stores the id of the first or last message.
		differences = diffRecords(&classify.Profile{}, a, b)
	}
	for _, d := range differences {
		for _, pair := range d.changed {
			for _, path := range findChangedPaths(pair[0], pair[1]) {
				n.paths[path] = true
			}
		}
	}
	n.rowsDiffer = a.WithoutPaths(n.hasPath).Distance(b.WithoutPaths(n.hasPath)) > 0
	return n
}

func (n nondeterminism) hasPath(path string) bool { return n.paths[path] }
