package invariant

import (
	"errors"
	"fmt"
	"math/big"
	"regexp"
	"strconv"
	"strings"

	"github.com/mqdup/mqdup/verify/internal/normalize"
	"github.com/mqdup/mqdup/verify/internal/text"
	"github.com/mqdup/mqdup/verify/snapshot"
)

var queryPattern = regexp.MustCompile(`^\s*(?:(GET|HEAD|POST|PUT|PATCH|DELETE|OPTIONS)\b\s*)?(?:(/\S*)(?:\s+|$))?` +
	`(?i:count(?:\(\*?\))?|sum\(\s*(\S+?)\s*\))?\s*$`)

// aggregate is a Sink that evaluates a query on calls or published messages, which have no query language.
type aggregate struct {
	probe             Probe
	method, path      string
	sumField          string            // empty for a count
	matchesPath       func(string) bool // nil if the query is invalid
	table             *snapshot.Table   // the table being received, or nil if it is not queried
	isBuiltIn, hasSum bool              // the store contains calls or published messages; sumField had a number
	rowCount          int
	sum               big.Rat
	otherFields       nameSet
	err               error
}

func newAggregate(p Probe) *aggregate {
	a := &aggregate{probe: p, otherFields: nameSet{}}
	if match := queryPattern.FindStringSubmatch(p.Query); match != nil {
		a.method, a.path, a.sumField = match[1], match[2], match[3]
		a.matchesPath = text.CompileGlobs(a.path + "?")
	}
	return a
}

func (a *aggregate) Table(t snapshot.Table) {
	a.table = nil
	if t.Store != a.probe.Store || t.Layout != snapshot.Calls && t.Layout != snapshot.Published {
		return
	}
	a.isBuiltIn = true
	switch {
	case a.matchesPath == nil:
		a.err = fmt.Errorf("invalid query %q: use `count` or `sum(body.FIELD)`; for calls, a filter such as `POST /charges` "+
			"may precede it", a.probe.Query)
	case t.Layout == snapshot.Published && a.method+a.path != "":
		a.err = fmt.Errorf("store %s contains messages, which have no method or path: use `count` or `sum(body.FIELD)`", t.Store)
	default:
		a.table = &t
	}
}

func (a *aggregate) Row(row snapshot.Row) {
	if a.table == nil || a.method != "" && a.method != row[snapshot.CallMethod] {
		return
	}
	if path, _, _ := strings.Cut(row[snapshot.CallPath], "?"); a.path != "" && !a.matchesPath(path+"?") {
		return
	}
	a.rowCount++
	if a.sumField == "" {
		return
	}
	for _, c := range normalize.SplitRow(a.table, row) {
		if c.Path != a.sumField {
			a.otherFields.add(c.Path)
		} else if n := text.ParseNumber(c.Raw); n != nil {
			a.sum.Add(&a.sum, n)
			a.hasSum = true
		} else {
			a.err = fmt.Errorf("cannot sum %s: %q is not a number", a.sumField, text.FormatValue(c.Raw))
		}
	}
}

func (a *aggregate) validateNames() error {
	if a.sumField != "" && a.rowCount > 0 && !a.hasSum && a.err == nil {
		return a.otherFields.newUnknownError("field", a.sumField)
	}
	return nil
}

// evaluate returns the result of the query, from runQuery if the store has a query language.
func (a *aggregate) evaluate(runQuery QueryFunc) ([]snapshot.Row, error) {
	switch {
	case !a.isBuiltIn && a.probe.Query == "":
		return nil, errors.New("query is required: only calls and published messages can be counted without one")
	case !a.isBuiltIn:
		return runQuery(a.probe)
	case a.sumField == "":
		return []snapshot.Row{{strconv.Itoa(a.rowCount)}}, a.err
	}
	return []snapshot.Row{{text.FormatNumber(&a.sum)}}, a.err
}
