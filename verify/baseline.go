package verify

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/samber/lo"

	"github.com/mqdup/mqdup/verify/internal/classify"
	"github.com/mqdup/mqdup/verify/internal/invariant"
	"github.com/mqdup/mqdup/verify/internal/normalize"
	"github.com/mqdup/mqdup/verify/snapshot"
)

//nolint:revive // these aliases are the parts of the API that the internal packages define
type (
	Message       = normalize.Message       // the content of a published message
	MessageTokens = normalize.MessageTokens // the UUIDs and times in messages, which are never masked
	Mask          = normalize.Mask          // a location that the comparison excluded, and the reason
	Invariant     = invariant.Invariant     // a condition on every final state
	Probe         = invariant.Probe         // a query on a store
	QueryFunc     = invariant.QueryFunc     // runs a Probe
)

// The values of Rules.Guarantees.
const (
	AtLeastOnce = "at-least-once"
	AtMostOnce  = "at-most-once"
)

// Rules is the checker's configuration for one run of a scenario.
type Rules struct {
	normalize.Config
	Guarantees map[string]string // by store: AtLeastOnce or AtMostOnce
	Invariants []Invariant
}

// BaselineRun is the snapshots of a run without faults.
type BaselineRun struct {
	Before *snapshot.Snapshot   // after the consumer's startup, before any message
	After  []*snapshot.Snapshot // after each batch, or nil if none was taken; the last is the final state
}

// Options describes the actions of a trial that affect the comparison.
type Options struct {
	NewIDs []string // the message ids that the trial created
	// SnapshotTime, if set, is a time after the trial's snapshot. It replaces a much later Rules.Until,
	// so that an expiry time that was extended twice by an hour does not match one that was set an hour later.
	SnapshotTime time.Time
	// Replayed means that a message may have been processed after a later one. An old value in a cell is then Stale, not Lost.
	Replayed bool
	// Reordered is the final state of a fault-free run with another message order. The columns in which it
	// differs from the baseline run are not compared. Rows are still counted.
	Reordered   *snapshot.Snapshot
	DeletedKeys map[string][]string // by store: the keys that the fault deleted
}

// Baseline is the result of two fault-free runs: the expected states, their generated values, and the role of each table.
// It is safe for concurrent use.
type Baseline struct {
	rules    Rules
	model    *normalize.Model
	profiles map[normalize.TableID]*classify.Profile
	initial  *normalize.View
	after    [2][]*normalize.View // by run and batch; nil where no snapshot was taken
}

// NewBaseline learns from two runs of the same messages. It retains the snapshots, which must not be modified.
func NewBaseline(rules Rules, first, second BaselineRun) *Baseline {
	runs := [2]BaselineRun{first, second}
	var snapshots [2][]*snapshot.Snapshot
	for i, run := range runs {
		snapshots[i] = append([]*snapshot.Snapshot{run.Before}, lo.Compact(run.After)...)
	}
	n, views := normalize.Learn(rules.Config, snapshots)
	b := &Baseline{rules: rules, model: n.Model, profiles: map[normalize.TableID]*classify.Profile{}, initial: views[0][0]}
	for i, run := range runs {
		b.after[i] = make([]*normalize.View, max(len(run.After), 1))
		remaining := views[i][1:]
		for batch, s := range run.After {
			if s != nil {
				b.after[i][batch], remaining = remaining[0], remaining[1:]
			}
		}
		b.after[i][len(b.after[i])-1] = views[i][len(views[i])-1]
	}

	c := b.newComparison(Options{})
	c.LearnProfiles(views)
	if len(c.findEffects(func(p *classify.Profile) bool { return p.Role == classify.RoleEffect })) == 0 {
		c.PromoteDedupeTables(b.finalView(0))
	}
	for _, v := range slices.Concat(views[0], views[1]) {
		c.CompleteView(v)
	}
	return b
}

func (b *Baseline) finalView(run int) *normalize.View { return b.after[run][len(b.after[run])-1] }

// viewsThrough returns the states of the first run from the initial state through After[batch].
func (b *Baseline) viewsThrough(batch int) []*normalize.View {
	return append([]*normalize.View{b.initial}, lo.Compact(b.after[0][:batch+1])...)
}

// Disagreements returns the differences between the final states of the two runs, each with the `ignore` entry
// that would suppress it. If there are any, a finding of Compare may be a false positive.
func (b *Baseline) Disagreements() []Finding {
	c := b.newComparison(Options{})
	c.isBetweenBaselines = true
	return c.compareViews([]*normalize.View{b.initial, b.finalView(0)}, b.finalView(1))
}

// Effects returns the changes that the baseline run made, except to dedupe records and ignored locations.
func (b *Baseline) Effects() []Effect {
	return b.newComparison(Options{}).findEffects(func(p *classify.Profile) bool { return p.IsCompared() && !p.ExcludeFromEffects })
}

// HasEffect reports whether a single run has a visible effect.
func HasEffect(rules Rules, before, after *snapshot.Snapshot) bool {
	run := BaselineRun{before, []*snapshot.Snapshot{after}}
	return len(NewBaseline(rules, run, run).Effects()) > 0
}

// findEffects describes each table by its last state that differs from the initial one, since a message may undo an earlier one.
func (c *comparison) findEffects(isIncluded func(*classify.Profile) bool) []Effect {
	var effects []Effect
	for p, states := range c.AlignTables(c.baseline.viewsThrough(len(c.baseline.after[0]) - 1)...) {
		change := ""
		for i := len(states) - 1; i > 0 && change == "" && isIncluded(p); i-- {
			change = describeChange(p, states[0].WithoutPaths(p.IsExcluded), states[i].WithoutPaths(p.IsExcluded))
		}
		if change != "" && p.Layout == snapshot.Calls {
			effects = append(effects, Effect{p.Store, change + ": " + p.KeyPattern})
		} else if change != "" {
			effects = append(effects, Effect{p.Location(""), change})
		}
	}
	return effects
}

func describeChange(p *classify.Profile, before, after normalize.Records) string {
	var counts [3]int
	for _, d := range diffRecords(p, before, after) {
		counts[0] += len(d.extra)
		counts[1] += len(d.changed)
		counts[2] += len(d.missing)
	}
	added := [...]string{snapshot.Rows: "added", snapshot.Keys: "added", snapshot.Calls: "made", snapshot.Published: "published"}
	var parts []string
	for i, verb := range []string{added[p.Layout], "changed", "removed"} {
		if counts[i] > 0 {
			parts = append(parts, p.FormatRowCount(counts[i])+" "+verb)
		}
	}
	return strings.Join(parts, ", ")
}

// Masks returns everything that has been masked or excluded so far, in the baseline runs or by Compare.
func (b *Baseline) Masks() []Mask {
	var masks []Mask
	for key := range b.model.Masks.Range {
		masks = append(masks, key.(Mask))
	}
	slices.SortFunc(masks, func(a, b Mask) int {
		return cmp.Or(cmp.Compare(a.Location, b.Location), cmp.Compare(a.Reason, b.Reason))
	})
	return masks
}

// FindDedupeKeys returns, by store, the keys in s that are dedupe markers or locks, and therefore not effects.
func (b *Baseline) FindDedupeKeys(s *snapshot.Snapshot) map[string][]string {
	c, keys := b.newComparison(Options{}), map[string][]string{}
	v := c.CompleteView(c.NewView(s))
	for id, records := range v.Records {
		if role := c.FindProfile(id, v).Role; id.Layout == snapshot.Keys && role != classify.RoleEffect && role != classify.RoleCursor {
			names := lo.Map(records, func(r normalize.Record, _ int) string { return r.Row[snapshot.KeyName] })
			keys[id.Store] = append(keys[id.Store], slices.Compact(slices.Sorted(slices.Values(names)))...)
			slices.Sort(keys[id.Store])
		}
	}
	return keys
}

const reasonOrder = "depends on the order of the messages"

// Compare returns the differences between actual and the baseline run's After[batch], most severe first, or nil if that
// snapshot was not taken. Before the last batch, values on which the two runs disagree are still changing and are excluded.
func (b *Baseline) Compare(batch int, actual *snapshot.Snapshot, o Options) []Finding {
	if b.after[0][batch] == nil {
		return nil
	}
	c := b.newComparison(o)
	actualView := c.CompleteView(c.NewView(actual))
	if batch < len(b.after[0])-1 && batch < len(b.after[1]) && b.after[1][batch] != nil {
		c.addTolerance(b.after[0][batch], b.after[1][batch], "still changing between messages, so compared only at the end")
	}
	if o.Reordered != nil {
		c.addTolerance(b.finalView(0), c.CompleteView(c.NewView(o.Reordered)), reasonOrder)
	}
	return c.compareViews(b.viewsThrough(batch), actualView)
}

// CheckInvariant evaluates inv on s, and calls runQuery for stores that have a query language. An error means that inv is
// invalid or that runQuery failed. In an at-least-once store, copies beyond those of the baseline run are not counted.
func (b *Baseline) CheckInvariant(inv Invariant, s *snapshot.Snapshot, runQuery QueryFunc) (Observation, *Finding, error) {
	deduplicated := &snapshot.Snapshot{Tables: slices.Clone(s.Tables)}
	for i, t := range s.Tables {
		if b.allowsDuplicates(t.Store) {
			deduplicated.Tables[i] = t.WithRows(b.deduplicateRows(&t))
		}
	}
	checker := invariant.NewChecker(inv)
	checker.Reference = func(sink snapshot.Sink) {
		for _, d := range b.finalView(0).Deltas {
			(&snapshot.Snapshot{Tables: []snapshot.Table{*d.Table}}).Send(sink)
		}
	}
	deduplicated.Send(checker)
	return evaluateInvariant(checker, func(sink snapshot.Sink) error {
		deduplicated.Send(sink)
		return nil
	}, runQuery)
}

// deduplicateRows keeps as many copies of each row as the baseline run has, and at least one.
func (b *Baseline) deduplicateRows(t *snapshot.Table) []snapshot.Row {
	c := b.newComparison(Options{})
	readRows := func(t *snapshot.Table) (records normalize.Records, ignored []snapshot.Row) {
		for _, row := range t.All() {
			id := c.Identify(t, row)
			if r, ok := c.ReadRow(id, t, row); ok {
				r.Cells = append(r.Cells, normalize.Cell{Value: id.KeyPattern})
				records = append(records, r)
			} else {
				ignored = append(ignored, row)
			}
		}
		return dropResent(records), ignored
	}
	delta := b.finalView(0).Deltas[normalize.IDOf(t)]
	expected, _ := readRows(new(cmp.Or(delta.Table, t).WithRows(delta.Added)))
	actual, ignored := readRows(t)
	counts := expected.CountCopies()
	for fingerprint := range actual.CountCopies() {
		counts[fingerprint] = max(counts[fingerprint], 1)
	}
	return append(lo.Map(dropExtraCopies(actual, counts), func(r normalize.Record, _ int) snapshot.Row { return r.Row }), ignored...)
}

func evaluateInvariant(c *invariant.Checker, rescan func(snapshot.Sink) error, runQuery QueryFunc) (Observation, *Finding, error) {
	result, err := c.Evaluate(rescan, runQuery)
	if err != nil {
		return Observation{}, nil, fmt.Errorf("invariant %q: %w", c.Name, err)
	}
	o := Observation{Invariant: c.Name, Expected: result.Expected, Observed: result.Actual, Passed: !result.Violated}
	if o.Passed {
		return o, nil, nil
	}
	if c.Unique != "" {
		o.Expected, o.Observed = invariant.NoRepeats, result.Actual+" with "+result.Subject
	}
	return o, &Finding{
		Check: c.Name, Violation: classifyExcess(result.Excess), Store: c.Store, Table: result.Table,
		Subject: result.Subject, Expected: result.Expected, Actual: result.Actual,
	}, nil
}
