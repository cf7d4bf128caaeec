// Package invariant evaluates the invariants that a scenario declares on a stream of rows.
package invariant

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/agnivade/levenshtein"
	"github.com/samber/lo"

	"github.com/mqdup/mqdup/verify/internal/text"
	"github.com/mqdup/mqdup/verify/snapshot"
)

// Invariant is a condition on every final state. Exactly one of Unique, Equals, Count and Same is set.
type Invariant struct {
	Name, Store string
	// Unique is table.column[.json.path], or body.field for calls and published messages. More columns
	// of the same table may follow, separated by commas. Rows with a missing value are skipped, as in SQL.
	Unique string
	// Query is in the store's query language. Calls and published messages accept
	// "[METHOD] [/path] count" or "[METHOD] [/path] sum(body.field)", with * as a wildcard in the path.
	Query string
	// Equals is the expected result of Query, with columns joined by ", " and rows by "; ". Numbers are compared
	// numerically. An empty result or a single NULL, such as the sum of no rows, equals 0.
	Equals *string
	Count  *int   // the expected number of rows that Query returns or, without Query, of calls or published messages
	Same   *Probe // another query that must return the same rows, in any order
}

// UniqueTable returns the part of Unique before its last dot, or "" if it has none.
func (inv Invariant) UniqueTable() string {
	return inv.Unique[:max(strings.LastIndex(inv.Unique, "."), 0)]
}

// Probe is a query on a store.
type Probe struct{ Store, Query string }

// QueryFunc runs a query in the store's query language.
type QueryFunc = func(Probe) ([]snapshot.Row, error)

// Result is the outcome of an invariant.
type Result struct {
	Table, Subject, Expected, Actual string
	Violated                         bool
	Excess                           int // positive if the actual magnitude is too large, negative if too small, else 0
}

// Checker is a snapshot.Sink that collects the data for one invariant.
type Checker struct {
	Invariant
	// Reference, if set, sends a state that is known to be correct. A table or field that exists there is not
	// reported as unknown, because a trial may lose every row that has it.
	Reference  func(snapshot.Sink)
	collectors []collector // one uniqueCheck, or one aggregate for Query and one for Same
}

type collector interface {
	snapshot.Sink
	// validateNames returns an error for a name that matches nothing, because such a check could never fail.
	validateNames() error
}

// NewChecker returns a Checker that has received no rows.
func NewChecker(inv Invariant) *Checker {
	if inv.Unique != "" {
		unique := &uniqueCheck{Invariant: inv, tableNames: nameSet{}, fieldNames: nameSet{}}
		return &Checker{Invariant: inv, collectors: []collector{unique}}
	}
	c := &Checker{Invariant: inv, collectors: []collector{newAggregate(Probe{inv.Store, inv.Query})}}
	if inv.Same != nil {
		c.collectors = append(c.collectors, newAggregate(*inv.Same))
	}
	return c
}

// Table implements snapshot.Sink.
func (c *Checker) Table(t snapshot.Table) {
	for _, sink := range c.collectors {
		sink.Table(t)
	}
}

// Row implements snapshot.Sink.
func (c *Checker) Row(row snapshot.Row) {
	for _, sink := range c.collectors {
		sink.Row(row)
	}
}

func (c *Checker) validateNames() error {
	err := cmp.Or(lo.Map(c.collectors, func(sink collector, _ int) error { return sink.validateNames() })...)
	if err != nil && c.Reference != nil {
		reference := NewChecker(c.Invariant)
		c.Reference(reference)
		if reference.validateNames() == nil {
			return nil
		}
	}
	return err
}

// Evaluate returns the outcome after c has received every store. It calls rescan only to identify duplicate values.
func (c *Checker) Evaluate(rescan func(snapshot.Sink) error, runQuery QueryFunc) (Result, error) {
	if err := c.validateNames(); err != nil {
		return Result{}, err
	}
	query, ok := c.collectors[0].(*aggregate)
	if !ok {
		return c.collectors[0].(*uniqueCheck).evaluate(rescan)
	}
	rows, err := query.evaluate(runQuery)
	switch {
	case err != nil:
		return Result{}, err
	case c.Count != nil && query.isBuiltIn:
		return compareResults(c.Query, strconv.Itoa(*c.Count), strconv.Itoa(query.rowCount)), nil
	case c.Count != nil:
		return compareResults(c.Query, strconv.Itoa(*c.Count), strconv.Itoa(len(rows))), nil
	case c.Equals != nil:
		return compareResults(c.Query, *c.Equals, strings.Join(formatRows(rows), "; ")), nil
	case c.Same == nil:
		return Result{}, errors.New("one of unique, equals, count and same is required")
	}
	otherRows, err := c.collectors[1].(*aggregate).evaluate(runQuery)
	formatSorted := func(rows []snapshot.Row) string {
		return strings.Join(slices.Sorted(slices.Values(formatRows(rows))), "; ")
	}
	result := compareResults(c.Query, formatSorted(otherRows), formatSorted(rows))
	result.Expected += " (as in " + c.Same.Store + ")"
	result.Excess = 0 // either side may be the incorrect one
	return result, err
}

func formatRows(rows []snapshot.Row) []string {
	if len(rows) == 0 {
		return []string{"NULL"}
	}
	return lo.Map(rows, func(row snapshot.Row, _ int) string {
		return strings.ReplaceAll(strings.Join(row, ", "), snapshot.Null, "NULL")
	})
}

// compareResults compares two formatted query results value by value.
func compareResults(query, expected, actual string) Result {
	result := Result{Subject: text.FormatValue(query), Expected: text.FormatValue(expected), Actual: text.FormatValue(actual)}
	normalizeValue := func(value string, _ int) string { return text.NormalizeNumber(strings.TrimSpace(value)) }
	parseRow := func(row string, _ int) []string { return lo.Map(strings.Split(row, ","), normalizeValue) }
	parseRows := func(s string) [][]string {
		if strings.EqualFold(s, "NULL") {
			s = "0"
		}
		return lo.Map(strings.Split(s, ";"), parseRow)
	}
	rows := parseRows(actual)
	result.Violated = !slices.EqualFunc(parseRows(expected), rows, slices.Equal)
	if e, a := text.ParseNumber(expected), text.ParseNumber(rows[0][0]); e != nil && a != nil && len(rows) == 1 && len(rows[0]) == 1 {
		result.Excess = a.Cmp(e) * cmp.Or(e.Sign(), 1)
	}
	return result
}

// nameSet contains the names that an error can suggest.
type nameSet map[string]bool

func (s nameSet) add(name string) {
	const maxNames = 200
	if len(s) < maxNames {
		s[name] = true
	}
}

// newUnknownError returns the error for a name that is not in s. kind is "table", "column" or "field".
func (s nameSet) newUnknownError(kind, name string) error {
	names := slices.Sorted(maps.Keys(s))
	if len(names) == 0 {
		return fmt.Errorf("unknown %s %q", kind, name)
	}
	distance := func(other string) int {
		return levenshtein.ComputeDistance(strings.ToLower(name), strings.ToLower(other))
	}
	nearest := slices.MinFunc(names, func(a, b string) int { return cmp.Compare(distance(a), distance(b)) })
	if distance(nearest) <= 1+len(name)/3 {
		return fmt.Errorf("unknown %s %q; did you mean %q?", kind, name, nearest)
	}
	return fmt.Errorf("unknown %s %q; available: %s", kind, name, text.FormatValue(strings.Join(names, ", ")))
}
