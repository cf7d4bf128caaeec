package normalize

import (
	"cmp"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/samber/lo"

	"github.com/mqdup/mqdup/verify/internal/text"
	"github.com/mqdup/mqdup/verify/snapshot"
)

func qualifyColumn(t *snapshot.Table, column string) string {
	return t.Store + "." + t.Name + "." + column
}

func serialID(qualifiedColumn, value string) string { return qualifiedColumn + "=" + value }

// IsSerial reports whether the store or the consumer generates the values of a column.
func (m *Model) IsSerial(t *snapshot.Table, column string) bool {
	if isSerial, ok := m.serials[qualifyColumn(t, column)]; ok {
		return isSerial
	}
	i := t.ColumnIndex(column)
	return i >= 0 && t.Columns[i].Generated
}

// learnSerials finds the generated columns that have no default, such as a key from an ORM's sequence,
// and the columns with a default that the consumer sets from the message.
func (m *Model) learnSerials(runs [2][]*View) {
	tables := map[TableID]*snapshot.Table{}
	values := map[columnID]*[2][]string{} // by run
	for run, views := range runs {
		for t, row := range addedRows(views...) {
			for i, c := range t.Columns {
				if !c.Generated && c.Name != t.PrimaryKey() {
					continue
				}
				id := columnID{IDOf(t), c.Name}
				if values[id] == nil {
					tables[id.TableID], values[id] = t, &[2][]string{}
				}
				if !m.seededIDs.has(serialID(qualifyColumn(t, c.Name), row[i])) {
					values[id][run] = append(values[id][run], row[i])
				}
			}
		}
	}
	for id, byRun := range values {
		t := tables[id.TableID]
		if i := t.ColumnIndex(id.path); i >= 0 && len(byRun[0]) > 0 {
			m.serials[qualifyColumn(t, id.path)] = m.isGenerated(t, t.Columns[i], byRun[0], byRun[1])
		}
	}
}

// isGenerated classifies a column by its values in the first and second baseline runs.
func (m *Model) isGenerated(t *snapshot.Table, c snapshot.Column, first, second []string) bool {
	inMessages := lo.EveryBy(first, m.Messages.HasValue)
	if !lo.EveryBy(first, text.IsDigits) {
		isRandom := len(second) > 0 && lo.EveryBy(first, func(v string) bool {
			return randomKeyPattern.MatchString(v) && !slices.Contains(second, v)
		})
		return !inMessages && c.Type != snapshot.Time && (c.Generated || isRandom)
	}
	if !inMessages {
		return c.Generated || c.References == "" && !text.IsTimeName(c.Name)
	}
	// Small numbers occur in messages by coincidence, so an id is data only if a field name matches too.
	firstSerial := 1 + len(cmp.Or(m.seeds[IDOf(t)], &seed{}).indexByHash)
	isSequential := slices.Contains(first, strconv.Itoa(firstSerial))
	allInFields := func(matchesName func(field string) bool) bool {
		return lo.EveryBy(first, func(v string) bool { return m.Messages.hasFieldFunc(v, matchesName) })
	}
	matchesField := allInFields(func(field string) bool {
		isOtherColumn := func(other snapshot.Column) bool {
			return other.Name != c.Name && text.NormalizeName(other.Name) == field
		}
		return !slices.ContainsFunc(t.Columns, isOtherColumn) && (field == text.NormalizeName(c.Name) || text.RefersTo(field, t.Name))
	})
	if c.Generated {
		return isSequential || !matchesField
	}
	return !matchesField && c.References == "" && text.NormalizeName(c.Name) == "id" && (isSequential || !allInFields(text.IsIDName))
}

// randomKeyPattern matches a string that may be a random key, such as a cuid.
var randomKeyPattern = regexp.MustCompile(`^[\w-]{16,}$`)

// learnReferences finds the undeclared references to a serial: columns and fields that are named
// after its table and contain only its values, none of which a message contains as an id.
func (m *Model) learnReferences(final *View) {
	var serialTables []*snapshot.Table
	ids := map[string]bool{}
	for _, id := range SortedIDs(final.Records) {
		t := final.Records[id][0].Table
		if key := t.PrimaryKey(); m.IsSerial(t, key) {
			serialTables = append(serialTables, t)
			for _, r := range final.Records[id] {
				ids[serialID(qualifyColumn(t, key), r.Cell(key).Raw)] = true
			}
		}
	}
	for id, records := range final.Records {
		for path, cells := range records.CellsByPath() {
			for _, t := range serialTables {
				target := qualifyColumn(t, t.PrimaryKey())
				isIDField := func(field string) bool { return text.IsIDName(field) || text.RefersTo(field+" id", t.Name) }
				if id != IDOf(t) && text.RefersTo(text.LeafName(path), t.Name) && lo.EveryBy(cells, func(c Cell) bool {
					serial := serialID(target, c.Raw)
					return (ids[serial] || m.seededIDs.has(serial)) && !m.Messages.hasFieldFunc(c.Raw, isIDField)
				}) {
					m.references[columnID{id, path}] = target
					m.serials[qualifyColumn(records[0].Table, path)] = false
				}
			}
		}
	}
}

// findReferencedColumn returns the qualified name of the serial column that c refers to, or "".
func (m *Model) findReferencedColumn(t *snapshot.Table, c columnID) string {
	if i := t.ColumnIndex(c.path); i >= 0 && t.Columns[i].References != "" {
		if target := t.Store + "." + t.Columns[i].References; m.serials[target] {
			return target
		}
	}
	return m.references[c]
}

const reasonReference = "a reference, compared by the referenced row"

// ResolveReferences labels each generated id with the key of the row that owns it, and writes that label into each
// reference to the id. rowKey returns the key of a record, and false if its table is not compared.
func (n *Normalizer) ResolveReferences(v *View, rowKey func(TableID, Record) ([]string, bool)) {
	v.Labels = map[string]string{}
	for _, id := range SortedIDs(v.Records) {
		for _, r := range v.Records[id] {
			key, isCompared := rowKey(id, r)
			for _, c := range r.Cells {
				if isCompared && ownsID(r.Table, c) && v.Labels[c.IDs[0]] == "" {
					v.Labels[c.IDs[0]] = "<" + strings.TrimSpace(id.Table+" "+strings.Join(key, ",")) + ">"
				}
			}
		}
	}
	for id, records := range v.Records {
		for _, r := range records {
			for i, c := range r.Cells {
				r.Cells[i].Value = n.resolveCell(v.Labels, id, r.Table, c)
			}
		}
	}
}

func ownsID(t *snapshot.Table, c Cell) bool {
	i := t.ColumnIndex(c.Path)
	return t.Layout == snapshot.Rows && len(c.IDs) == 1 && i >= 0 && t.Columns[i].References == "" &&
		(t.Columns[i].Generated || c.Path == t.PrimaryKey())
}

func (n *Normalizer) resolveCell(labels map[string]string, id TableID, t *snapshot.Table, c Cell) string {
	target := n.findReferencedColumn(t, columnID{id, c.Path})
	if target != "" && tokenLengthAt(c.Raw, 0) == 0 && !n.seededIDs.has(serialID(target, c.Raw)) {
		c.Value, c.IDs = IDMask, []string{serialID(target, c.Raw)}
	} else if len(c.IDs) == 0 || ownsID(t, c) {
		return c.Value
	}
	parts := strings.SplitAfterN(c.Value, IDMask, len(c.IDs)+1)
	for i, generatedID := range c.IDs {
		if label := labels[generatedID]; label != "" && i < len(parts) {
			parts[i] = strings.Replace(parts[i], IDMask, label, 1)
			n.RecordMask(id, c.Path, reasonReference)
		}
	}
	return strings.Join(parts, "")
}

// mayReferToSerial reports whether c could contain an undeclared serial: aggregate_id, /orders/3, "Order 3 is paid".
// A plain number must be named like an id; otherwise a counter that advanced with the serial would match.
func (x *MessageIndex) mayReferToSerial(r Record, c Cell) bool {
	if text.ParseNumber(c.Value) == nil {
		return strings.ContainsAny(c.Value, "0123456789") && !x.HasValue(c.Raw)
	}
	isElement := r.Table.Layout == snapshot.Keys && (c.Path == FieldPath || r.Row[snapshot.KeyType] == "list")
	return isElement || text.IsIDName(text.LeafName(c.Path))
}

// InferReferences resolves undeclared references to serials. Both baseline runs have the same values there, so a difference
// appears only after a rolled-back insert has shifted the ids. A cell is treated as a reference if more rows then match.
func (n *Normalizer) InferReferences(id TableID, expected, actual Records, expectedView, actualView *View) (Records, Records) {
	candidates := map[string]bool{}
	for _, r := range slices.Concat(expected.Diff(actual)) {
		for _, c := range r.Cells {
			if n.Messages.mayReferToSerial(r, c) {
				candidates[c.Path] = true
			}
		}
	}
	const maxNumbersPerCell = 4
	for _, path := range slices.Sorted(maps.Keys(candidates)) {
		// resolve treats the nth number in the cell at path as a value of the serial column target.
		resolve := func(records Records, labels map[string]string, target string, nth int) Records {
			return lo.Map(records, func(r Record, _ int) Record {
				return r.MapValues(func(c Cell) string {
					if c.Path == path && n.Messages.mayReferToSerial(r, c) {
						return labelNthNumber(c.Value, nth, target, labels)
					}
					return c.Value
				})
			})
		}
		isOtherCandidate := func(other string) bool { return other != path && candidates[other] }
		left, right := expected.WithoutPaths(isOtherCandidate), actual.WithoutPaths(isOtherCandidate)
		bestTarget, bestNth, minDistance := "", 0, left.Distance(right)
		for _, target := range slices.Sorted(maps.Keys(n.serials)) {
			for nth := 0; nth < maxNumbersPerCell && minDistance > 0 && n.serials[target]; nth++ {
				distance := resolve(left, expectedView.Labels, target, nth).Distance(resolve(right, actualView.Labels, target, nth))
				if distance < minDistance {
					bestTarget, bestNth, minDistance = target, nth, distance
				}
			}
		}
		if bestTarget != "" {
			expected = resolve(expected, expectedView.Labels, bestTarget, bestNth)
			actual = resolve(actual, actualView.Labels, bestTarget, bestNth)
			n.RecordMask(id, path, reasonReference)
		}
	}
	return expected, actual
}

func labelNthNumber(value string, nth int, target string, labels map[string]string) string {
	if matches := text.DigitRun.FindAllStringIndex(value, nth+1); len(matches) > nth {
		from, to := matches[nth][0], matches[nth][1]
		if label := labels[serialID(target, strings.TrimLeft(value[from:to], "0"))]; label != "" {
			return value[:from] + label + value[to:]
		}
	}
	return value
}

// FindSerialPaths returns the paths at which some record contains the value of a serial, which depends on the insertion order.
func (n *Normalizer) FindSerialPaths(id TableID, records Records, labels map[string]string) map[string]bool {
	paths := map[string]bool{}
	for _, r := range records {
		for _, c := range r.Cells {
			isReference := n.findReferencedColumn(r.Table, columnID{id, c.Path}) != ""
			if !isReference && (!n.Messages.mayReferToSerial(r, c) || n.Messages.HasField(text.LeafName(c.Path), c.Raw)) {
				continue
			}
			for _, digits := range text.DigitRun.FindAllString(c.Value, -1) {
				for column := range n.serials {
					isSerial := labels[serialID(column, strings.TrimLeft(digits, "0"))] != ""
					if isSerial && (isReference || !n.Messages.isPartOfValue(digits, c)) {
						paths[c.Path] = true
						n.RecordMask(id, c.Path, "may contain a serial, which depends on the order of the messages")
					}
				}
			}
		}
	}
	return paths
}

// isPartOfValue reports whether digits occurs in c only inside a value from a message, like the 1 in /orders/o-1.
func (x *MessageIndex) isPartOfValue(digits string, c Cell) bool {
	rest := c.Value
	for value := range x.ValueCounts {
		if text.ParseNumber(value) == nil {
			rest = text.ReplaceWord(rest, value, "")
		}
	}
	return !slices.Contains(text.DigitRun.FindAllString(rest, -1), digits)
}
