package verify

import (
	"cmp"
	"math/big"
	"slices"
	"strconv"

	"github.com/dustin/go-humanize"
	"github.com/samber/lo"

	"github.com/mqdup/mqdup/verify/internal/classify"
	"github.com/mqdup/mqdup/verify/internal/normalize"
	"github.com/mqdup/mqdup/verify/internal/text"
	"github.com/mqdup/mqdup/verify/snapshot"
)

// candidateFinding is a finding whose kind may still change, depending on the other findings.
type candidateFinding struct {
	Finding
	tableName   string // unlike Finding.Table, never a key pattern
	isRowCount  bool   // whole rows are extra or missing, which is stronger evidence than a changed cell
	isUncertain bool   // a number differs, and the direction of its updates is unknown
	isTolerable bool   // the store's delivery guarantee may allow it
}

// newCandidate returns a finding of kind Different for the cell at path, or for the table if path is empty.
// A key space is identified by its key pattern, as in effects and `ignore`.
func newCandidate(p *classify.Profile, path, subject, expected, actual string) candidateFinding {
	table := lo.Ternary(p.Layout == snapshot.Keys, p.KeyPattern, p.Table)
	return candidateFinding{
		Check: CheckMatchesBaseline, Violation: Different, Store: p.Store, Table: table, tableName: p.Table,
		Subject: subject, Expected: expected, Actual: actual, Ignore: p.Location(path),
	}
}

func newCountCandidate(p *classify.Profile, subject string, kind ViolationKind, expected, actual int) candidateFinding {
	f := newCandidate(p, "", subject, p.FormatRowCount(expected), humanize.Comma(int64(actual)))
	f.Violation, f.isRowCount, f.isTolerable = kind, true, kind == Lost
	return f
}

// violationClassifier assigns a violation kind to each difference in one table.
type violationClassifier struct {
	*comparison
	profile        *classify.Profile
	history        []map[string]normalize.Records // the baseline run's records by key, from the initial to the expected state
	expectedCounts map[string]int                 // by fingerprint
}

func (v violationClassifier) classifyDifference(d *difference, _ int) []candidateFinding {
	p := v.profile
	var candidates []candidateFinding
	addRows := func(r normalize.Record, expected, actual int, kind ViolationKind) {
		candidates = append(candidates, newCountCandidate(p, p.FormatRowSubject(r), kind, expected, actual))
	}
	// addCopies counts only the exact copies of the first record.
	addCopies := func(records normalize.Records, sign int, kind ViolationKind) {
		fingerprint := records[0].Fingerprint()
		addRows(records[0], v.expectedCounts[fingerprint], v.expectedCounts[fingerprint]+sign*records.CountCopies()[fingerprint], kind)
	}
	switch hasKey := len(p.KeyPaths) > 0; {
	case p.IsStartupOnly && len(d.extra) == 0:
	case len(d.missing) > 0 && len(d.extra) > 0: // a copy of one row replaces another row
		addCopies(d.missing, -1, Lost)
		addCopies(d.extra, 1, Duplicated)
	case len(d.missing) > 0 && !hasKey:
		addCopies(d.missing, -1, Lost)
	case len(d.extra) > 0 && !hasKey:
		addCopies(d.extra, 1, v.classifyExtraRows(d))
	case len(d.missing) > 0:
		addRows(d.missing[0], d.expectedCount, d.actualCount, Lost)
	case len(d.extra) > 0:
		addRows(d.extra[0], d.expectedCount, d.actualCount, v.classifyExtraRows(d))
	}
	for _, pair := range d.changed {
		for _, path := range findChangedPaths(pair[0], pair[1]) {
			expected, actual := pair[0].Cell(path), pair[1].Cell(path)
			f := newCandidate(p, path, p.FormatCellSubject(pair[0], path), text.FormatValue(expected.Value), text.FormatValue(actual.Value))
			f.Violation, f.isUncertain = v.classifyCell(d.key, expected, actual)
			// Calls and messages are immutable, so different content is neither a duplicate nor a loss.
			f.isTolerable = p.Layout == snapshot.Rows || p.Layout == snapshot.Keys
			if !f.isTolerable {
				f.Violation, f.isUncertain = Different, f.isUncertain || f.Violation != Different
			}
			candidates = append(candidates, f)
		}
	}
	return candidates
}

func (v violationClassifier) classifyExtraRows(d *difference) ViolationKind {
	i := slices.IndexFunc(v.history, func(state map[string]normalize.Records) bool { return len(state[d.key]) >= d.actualCount })
	switch {
	case i > 0 && v.options.Replayed:
		return Stale // the row was inserted again after its deletion
	case i >= 0:
		return Lost // the deletion was lost
	case d.expectedCount > 0:
		return Duplicated
	}
	return Different
}

// listCellValues returns the successive values of a cell in the baseline run. The first is Null if the row did not exist initially.
func (v violationClassifier) listCellValues(key, path string) []string {
	return slices.Compact(lo.Map(v.history, func(state map[string]normalize.Records, _ int) string {
		if len(state[key]) != 1 {
			return snapshot.Null
		}
		return state[key][0].Cell(path).Value
	}))
}

func (v violationClassifier) classifyCell(key string, expected, actual normalize.Cell) (kind ViolationKind, isUncertain bool) {
	history, name := v.listCellValues(key, expected.Path), text.LeafName(expected.Path)
	isNull, wasNull := actual.Value == snapshot.Null, history[0] == snapshot.Null
	isEarlierValue := slices.Contains(history[1:], actual.Value) && !isNull
	mayBeStale := v.options.Replayed &&
		(isEarlierValue || v.Messages.HasField(name, actual.Raw) && v.Messages.HasField(name, expected.Raw))
	e, a := text.ParseNumber(expected.Value), text.ParseNumber(actual.Value)
	if e == nil || a == nil || text.IsIDName(name) {
		switch {
		case mayBeStale:
			return Stale, false
		case isEarlierValue || actual.Value == history[0] && (!isNull || len(history) > 2 || len(v.history[0][key]) == 1):
			return Lost, false
		}
		return Different, false
	}
	initial := cmp.Or(text.ParseNumber(history[0]), new(big.Rat))
	isRepeated, isSkipped := matchIncrements(initial, history[1:], new(big.Rat).Sub(a, e))
	switch {
	case mayBeStale && (v.Messages.HasValue(expected.Raw) || !isRepeated):
		return Stale, false
	case a.Cmp(initial) == 0, isEarlierValue && !isRepeated:
		return Lost, false
	case text.IsVersionName(name) || text.IsRetryName(name):
		return Different, false
	case isRepeated && !isSkipped:
		return Duplicated, wasNull && len(history) <= 2
	case isSkipped && !isRepeated:
		return Lost, wasNull && len(history) <= 2
	case e.Cmp(initial) == 0:
		return Different, len(history) > 1
	}
	return classifyExcess(a.Cmp(e) * e.Cmp(initial)), wasNull || isRepeated
}

// matchIncrements reports whether deviation equals an increment between successive values, or the negation of one.
func matchIncrements(previous *big.Rat, values []string, deviation *big.Rat) (isRepeated, isSkipped bool) {
	for _, value := range values {
		if n := text.ParseNumber(value); n != nil {
			increment := new(big.Rat).Sub(n, previous)
			isRepeated = isRepeated || increment.Cmp(deviation) == 0
			isSkipped = isSkipped || increment.Neg(increment).Cmp(deviation) == 0
			previous = n
		}
	}
	return isRepeated, isSkipped
}

// classifyExcess returns Duplicated for a positive excess, Lost for a negative one, and Different for 0.
func classifyExcess(excess int) ViolationKind {
	return [...]ViolationKind{Lost, Different, Duplicated}[cmp.Compare(excess, 0)+1]
}

// finalizeFindings resolves the uncertain kinds, drops what the delivery guarantees allow, and sorts and limits the rest.
func (c *comparison) finalizeFindings(candidates []candidateFinding) []Finding {
	isCertain := map[ViolationKind]bool{}
	for _, f := range candidates {
		isCertain[f.Violation] = isCertain[f.Violation] || !f.isUncertain
	}
	var kept []candidateFinding
	for _, f := range candidates {
		if f.isUncertain && f.isTolerable && isCertain[Duplicated] != isCertain[Lost] {
			f.Violation = lo.Ternary(isCertain[Duplicated], Duplicated, Lost)
		}
		isAllowed := f.Violation == Duplicated && c.baseline.allowsDuplicates(f.Store) ||
			f.Violation == Lost && c.baseline.allowsLoss(f.Store)
		switch {
		case c.isBetweenBaselines:
			f.Violation = Different
		case f.isTolerable && isAllowed:
			continue
		case f.Violation != Different:
			f.Ignore = ""
		}
		kept = append(kept, f)
	}
	slices.SortStableFunc(kept, func(a, b candidateFinding) int {
		return cmp.Or(a.rank()-b.rank(), lo.Ternary(a.isRowCount, 0, 1)-lo.Ternary(b.isRowCount, 0, 1))
	})
	return limitFindings(kept)
}

// maxFindings is the number of findings that are listed per table and violation kind.
const maxFindings = 20

// limitFindings keeps the first maxFindings per table and kind, and appends one finding that counts the rest.
// Every kind must remain, or a known failure could hide a violation of another kind.
func limitFindings(candidates []candidateFinding) (kept []Finding) {
	getGroup := func(f candidateFinding) [3]string { return [3]string{f.Store, f.tableName, string(f.Violation)} }
	counts := map[[3]string]int{}
	var firstOmitted []candidateFinding
	for _, f := range candidates {
		counts[getGroup(f)]++
		if count := counts[getGroup(f)]; count <= maxFindings {
			kept = append(kept, f.Finding)
		} else if count == maxFindings+1 {
			firstOmitted = append(firstOmitted, f)
		}
	}
	for _, f := range firstOmitted {
		f.Subject, f.Expected, f.Actual = "…", "no more differences", strconv.Itoa(counts[getGroup(f)]-maxFindings)
		kept = append(kept, f.Finding)
	}
	return kept
}

// rank is lowest for the finding that best explains a trial. Stuck is first, because later messages then appear lost.
// An invariant cannot distinguish a duplicated decrement from a lost increment, so it ranks after the comparison.
func (f Finding) rank() int {
	order := []ViolationKind{Stuck, Duplicated, Stale, Lost}
	index := slices.Index(order, f.Violation)
	switch {
	case index < 0:
		return 2 * len(order)
	case f.Violation != Stuck && f.Check != CheckMatchesBaseline && f.Check != CheckAllSettled:
		return len(order) + index
	}
	return index
}

// ClassifyFindings returns the violation kind of a trial with these findings, or "" if there are none.
func ClassifyFindings(findings []Finding) ViolationKind {
	return lo.MinBy(findings, func(a, b Finding) bool { return a.rank() < b.rank() }).Violation
}
