// Package classify determines how each table is compared: its role, its row key and its excluded columns.
package classify

import (
	"cmp"
	"iter"
	"maps"
	"slices"
	"strings"

	"github.com/dustin/go-humanize/english"
	"github.com/samber/lo"

	"github.com/mqdup/mqdup/verify/internal/invariant"
	"github.com/mqdup/mqdup/verify/internal/normalize"
	"github.com/mqdup/mqdup/verify/internal/text"
	"github.com/mqdup/mqdup/verify/snapshot"
)

// Profile specifies how the records of one table are matched and compared.
type Profile struct {
	normalize.TableID
	Role               Role
	KeyPaths           []string        // the paths that identify a row, if any do
	IsStartupOnly      bool            // only startup writes to the table, so a restart may add or remove a row
	ExcludeFromEffects bool            // the table is compared, but is not evidence that the messages had an effect
	ignoreRetryColumns bool            // attempt counts and errors are internal state of a queue or dedupe table
	startupPaths       map[string]bool // the paths that differ between startups
}

// IsCompared reports whether missing and extra rows are violations.
func (p *Profile) IsCompared() bool { return p.Role == RoleEffect || p.Role == RolePossibleDedupe }

// IsExcluded reports whether the comparison skips the cells at path.
func (p *Profile) IsExcluded(path string) bool {
	return p.startupPaths[path] || p.ignoreRetryColumns && text.IsRetryName(text.LeafName(path))
}

func (p *Profile) keyValues(r normalize.Record) []string {
	values := lo.Map(p.KeyPaths, func(path string, _ int) string { return r.Cell(path).Value })
	return slices.DeleteFunc(values, func(value string) bool { return value == snapshot.Null })
}

// RowKey returns the key by which r is matched with a record of another state.
func (p *Profile) RowKey(r normalize.Record) string {
	if p.Layout == snapshot.Keys && r.IsSequenceElement() {
		return r.Fingerprint()
	}
	return strings.Join(p.keyValues(r), "\x00")
}

// GroupByKey groups records by RowKey.
func (p *Profile) GroupByKey(records normalize.Records) map[string]normalize.Records {
	return lo.GroupBy(records, p.RowKey)
}

// FormatRowSubject returns the subject of a finding about a row: "order_id=o-1".
func (p *Profile) FormatRowSubject(r normalize.Record) string {
	if p.Layout == snapshot.Keys {
		subject := text.JoinPath(p.keyValues(r)...)
		if r.IsSequenceElement() {
			subject += " " + normalize.FormatCells(r.WithoutPaths(func(path string) bool { return path == normalize.KeyPath }).Cells)
		}
		return text.FormatValue(subject)
	}
	cells := lo.Map(p.KeyPaths, func(path string, _ int) normalize.Cell { return r.Cell(path) })
	if len(cells) == 0 {
		cells = lo.Reject(r.Cells, func(c normalize.Cell, _ int) bool { return c.Value == "" || c.IsFullyMasked() })
	}
	return text.FormatValue(strings.TrimSpace(p.KeyPattern + " " + normalize.FormatCells(cells)))
}

// FormatCellSubject returns the subject of a finding about a cell: "ada.balance".
func (p *Profile) FormatCellSubject(r normalize.Record, path string) string {
	if p.Layout == snapshot.Keys {
		if path == r.ValuePath() {
			path = ""
		}
		return text.FormatValue(text.JoinPath(append(p.keyValues(r), strings.TrimPrefix(path, r.ValuePath()+"."))...))
	}
	key := strings.Join(p.keyValues(r), ",")
	if strings.HasSuffix(p.KeyPattern, " "+key) {
		key = ""
	}
	return text.FormatValue(strings.TrimSpace(p.KeyPattern + " " + text.JoinPath(key, path)))
}

// FormatRowCount returns a count with the noun for the table's rows: "2 calls".
func (p *Profile) FormatRowCount(count int) string {
	return english.Plural(count, p.Layout.RowNoun(), "")
}

// Classifier builds the profiles of tables. It is not safe for concurrent use.
type Classifier struct {
	*normalize.Normalizer
	Invariants []invariant.Invariant
	Profiles   map[normalize.TableID]*Profile                     // from the baseline runs; shared, so read-only after learning
	viewOnly   map[*normalize.View]map[normalize.TableID]*Profile // of the other tables
}

// CompleteView classifies the tables of v that the baseline runs did not write to, resolves references, and returns v.
func (c *Classifier) CompleteView(v *normalize.View) *normalize.View {
	if c.viewOnly == nil {
		c.viewOnly = map[*normalize.View]map[normalize.TableID]*Profile{}
	}
	c.viewOnly[v] = map[normalize.TableID]*Profile{}
	for id, records := range v.Records {
		if c.Profiles[id] == nil {
			c.viewOnly[v][id] = c.NewProfile(id, false, records)
		}
	}
	c.ResolveReferences(v, func(id normalize.TableID, r normalize.Record) ([]string, bool) {
		p := c.FindProfile(id, v)
		return p.keyValues(r), p.IsCompared()
	})
	return v
}

// FindProfile returns the profile of a table from the baseline runs or the first completed view that has one, or nil.
func (c *Classifier) FindProfile(id normalize.TableID, views ...*normalize.View) *Profile {
	return cmp.Or(c.Profiles[id], cmp.Or(lo.Map(views, func(v *normalize.View, _ int) *Profile { return c.viewOnly[v][id] })...))
}

// AlignTables yields the profile of each table, sorted by id, with its records in each view.
func (c *Classifier) AlignTables(views ...*normalize.View) iter.Seq2[*Profile, []normalize.Records] {
	return func(yield func(*Profile, []normalize.Records) bool) {
		aligned := c.Align(views...)
		for _, id := range normalize.SortedIDs(aligned) {
			p := c.FindProfile(id, views...)
			if p == nil { // no profile exists yet if the only change is that seeded rows were deleted
				p = c.NewProfile(id, true, aligned[id]...)
			}
			if !yield(p, aligned[id]) {
				return
			}
		}
	}
}

// NewProfile classifies a table by its records in one or more states. inBaseline means that the baseline runs write to it.
func (c *Classifier) NewProfile(id normalize.TableID, inBaseline bool, states ...normalize.Records) *Profile {
	p, records := &Profile{TableID: id, startupPaths: map[string]bool{}}, slices.Concat(states...)
	if len(records) == 0 {
		return p
	}
	p.Role = c.classifyTable(id, records, inBaseline)
	p.ignoreRetryColumns = p.Role != RoleEffect ||
		id.Layout == snapshot.Rows && (text.IsWorkQueueName(id.Table) || text.IsDedupeName(id.Table))
	p.KeyPaths = c.chooseKey(p, records, states)
	if p.Role != RoleEffect {
		c.RecordMask(id, "", maskReasons[p.Role])
	}
	for path := range records.CellsByPath() {
		if p.IsCompared() && p.IsExcluded(path) {
			c.RecordMask(id, path, "an attempt count or error, which a retry changes")
		}
	}
	return p
}

// chooseKey prefers a unique key that is not generated, then a generated one, then the path with the highest scoreKey.
func (c *Classifier) chooseKey(p *Profile, records normalize.Records, states []normalize.Records) []string {
	if p.Layout == snapshot.Keys {
		return []string{normalize.KeyPath, normalize.FieldPath}
	}
	t, cells := records[0].Table, records.CellsByPath()
	isStable := func(path string) bool {
		return len(cells[path]) == len(records) && !p.IsExcluded(path) && !slices.ContainsFunc(cells[path], normalize.Cell.IsFullyMasked)
	}
	keys := lo.Filter(t.Unique, func(key []string, _ int) bool { return lo.EveryBy(key, isStable) })
	if len(keys) > 0 {
		return lo.FindOrElse(keys, keys[len(keys)-1], func(key []string) bool { return !c.IsSerial(t, key[0]) })
	}
	var best []string
	paths, bestScore := slices.Sorted(maps.Keys(cells)), 0
	slices.SortStableFunc(paths, func(a, b string) int { return cmp.Compare(t.ColumnIndex(a), t.ColumnIndex(b)) })
	for _, path := range paths {
		if score := c.scoreKey(path, cells[path], states); isStable(path) && score > bestScore {
			best, bestScore = []string{path}, score
		}
	}
	return best
}

// scoreKey rates how well path distinguishes rows. It returns 0 unless the values come from the messages.
func (c *Classifier) scoreKey(path string, cells []normalize.Cell, states []normalize.Records) int {
	name := text.LeafName(path)
	hasIDName := text.IsIDName(name)
	if !lo.EveryBy(cells, func(cell normalize.Cell) bool {
		return (c.Messages.HasValue(cell.Raw) || path == "path") && (hasIDName || text.ParseNumber(cell.Raw) == nil)
	}) || text.IsStatusName(name) && text.NormalizeName(name) != "owner" {
		return 0
	}
	maxDistinct, allValues := 0, map[string]bool{}
	for _, records := range states {
		values := lo.SliceToMap(records, func(r normalize.Record) (string, bool) { return r.Cell(path).Value, true })
		maxDistinct = max(maxDistinct, len(values))
		maps.Copy(allValues, values)
	}
	if len(allValues) > maxDistinct {
		return 1 // the value is overwritten, so any other key is better
	}
	score := 8 * maxDistinct
	if isDeliveryID, _ := c.findDeliveryID(cells[0]); !isDeliveryID {
		score += 2
	}
	if hasIDName {
		score += 4
	}
	if path == "path" {
		score -= 3
	}
	return score
}

// LearnProfiles adds every table that the baseline runs write to to c.Profiles.
func (c *Classifier) LearnProfiles(runs [2][]*normalize.View) {
	states := map[normalize.TableID][]normalize.Records{}
	for _, v := range slices.Concat(runs[0], runs[1]) {
		for id, records := range v.Records {
			states[id] = append(states[id], records)
		}
	}
	for id := range states {
		c.Profiles[id] = c.NewProfile(id, true, states[id]...)
		if len(runs[0][0].Records[id])+len(runs[1][0].Records[id]) > 0 {
			c.learnStartupWrites(c.Profiles[id], runs)
		}
	}
}

// ReasonStartup is the mask reason for rows that only the consumer's startup writes.
const ReasonStartup = "written only at startup, so a restart may write it again"

// learnStartupWrites excludes the paths that differ between startups and that no message changes, such as a migration's duration.
func (c *Classifier) learnStartupWrites(p *Profile, runs [2][]*normalize.View) {
	states := lo.Map(runs[:], func(views []*normalize.View, _ int) []normalize.Records {
		return lo.ValueOr(c.Align(views...), p.TableID, make([]normalize.Records, len(views)))
	})
	isConstantExcept := func(isExcluded func(path string) bool) bool {
		return lo.EveryBy(states, func(run []normalize.Records) bool {
			initial := run[0].WithoutPaths(isExcluded)
			return lo.EveryBy(run, func(state normalize.Records) bool { return initial.Distance(state.WithoutPaths(isExcluded)) == 0 })
		})
	}
	p.IsStartupOnly = isConstantExcept(func(string) bool { return false })
	if p.IsStartupOnly {
		c.RecordMask(p.TableID, "", ReasonStartup)
	}
	for path := range slices.Concat(states[0][0], states[1][0]).CellsByPath() {
		isOther := func(other string) bool { return other != path }
		differs := states[0][0].WithoutPaths(isOther).Distance(states[1][0].WithoutPaths(isOther)) > 0
		// Two startups can have the same duration by coincidence.
		if differs && isConstantExcept(isOther) || p.IsStartupOnly && text.IsDurationName(path) {
			p.startupPaths[path] = true
			c.RecordMask(p.TableID, path, "differs between startups, and no message changes it")
		}
	}
}

// PromoteDedupeTables gives RoleEffect to the tables that look like dedupe records, for a consumer that writes nothing else.
// A table with a dedupe name and no payload is still not evidence of an effect, which may be in an unobserved store.
func (c *Classifier) PromoteDedupeTables(final *normalize.View) {
	for id, records := range final.Records {
		p, r := c.Profiles[id], records[0]
		name, isStringKey := id.Table, false
		if id.Layout == snapshot.Keys {
			name, isStringKey = r.Row[snapshot.KeyName], r.Row[snapshot.KeyType] == "string"
		}
		if p.Role != RolePossibleDedupe && (p.Role != RoleDedupe || isStringKey) {
			continue
		}
		p.ExcludeFromEffects = (p.Role == RoleDedupe || text.IsDedupeName(name)) && !slices.ContainsFunc(r.Cells, c.Messages.IsBodyCopy)
		if !p.ExcludeFromEffects || p.Role != RoleDedupe || text.IsDedupeName(name) {
			c.Masks.Delete(normalize.Mask{Location: id.Location(""), Reason: maskReasons[p.Role]})
			p.Role = RoleEffect
		}
	}
}
