// Package normalize converts rows to records that can be compared between runs: it splits JSON into cells,
// masks generated ids and times, and replaces each reference with a label of the referenced row.
package normalize

import (
	"maps"
	"regexp"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/samber/lo"

	"github.com/mqdup/mqdup/verify/internal/text"
	"github.com/mqdup/mqdup/verify/snapshot"
)

// Config specifies which values are data, and which are masked or ignored.
type Config struct {
	Messages []Message
	Inputs   []string // queue or topic names
	// Ignore contains store, store.table or store.table.column[.json.path], with * as a wildcard.
	// A key space uses store.key[.field]; calls and published messages use store.body.field or store.headers.name;
	// a pattern of calls is "store.POST /path".
	Ignore []string
	// Since is the start of the run, and no snapshot is taken after Until. Two times derived from the current time
	// are equal if they differ by less than Until - Since, so Until should be as early as possible.
	Since, Until time.Time
	InstanceIDs  []string // the instance ids, which are masked; the baseline runs use the first
}

// Model is what two baseline runs show about seeded rows and generated values. It is safe for concurrent use.
type Model struct {
	Config          Config
	Messages        *MessageIndex
	Masks           sync.Map // the set of Mask values that any Normalizer has recorded
	isIgnored       func(location string) bool
	positionPattern *regexp.Regexp // matches a topic, partition and offset in one string
	relativeTimes   []time.Time    // the times at a fixed offset from the current time
	observedTimes   []time.Time    // every time in the baseline runs
	seeds           map[TableID]*seed
	seededIDs       hashSet             // the ids that exist after every startup
	serials         map[string]bool     // by qualified column name
	references      map[columnID]string // the qualified column name that each undeclared reference refers to
}

// Learn builds a Model from the snapshots of two baseline runs, each beginning with the state after startup, which may be nil.
// It returns a Normalizer of that model and one view per snapshot, whose references are not yet resolved.
func Learn(config Config, snapshots [2][]*snapshot.Snapshot) (*Normalizer, [2][]*View) {
	quoted := lo.Map(config.Inputs, func(input string, _ int) string { return regexp.QuoteMeta(input) })
	inputs := strings.ToValidUTF8(strings.Join(quoted, "|"), "")
	m := &Model{
		Config: config, Messages: indexMessages(config.Messages), isIgnored: text.CompileGlobs(config.Ignore...),
		positionPattern: regexp.MustCompile(`(?:` + inputs + `)[-:/_.#|+@\[]\d{1,4}[-:/_.#|+@\]]{1,2}\d+\b`),
		seeds:           map[TableID]*seed{}, seededIDs: hashSet{}, serials: map[string]bool{}, references: map[columnID]string{},
	}
	m.learnSeeds(snapshots[0][0], snapshots[1][0])
	subtractSeeds := func(s *snapshot.Snapshot, _ int) *View { return m.subtractSeeds(s) }
	runs := [2][]*View{lo.Map(snapshots[0], subtractSeeds), lo.Map(snapshots[1], subtractSeeds)}
	m.learnStartupIDs(runs[0][0], runs[1][0])
	m.learnRelativeTimes(runs)
	m.learnSerials(runs)
	n := m.NewNormalizer(nil, time.Time{})
	for _, v := range slices.Concat(runs[0], runs[1]) {
		n.ReadRecords(v)
	}
	m.learnReferences(runs[0][len(runs[0])-1])
	return n, runs
}

// View is a normalized snapshot.
type View struct {
	Deltas  map[TableID]Delta
	Records map[TableID]Records // only for the rows that are not seeded
	Labels  map[string]string   // for each generated id, a label of the row that owns it
}

// NewView normalizes s without resolving references.
func (n *Normalizer) NewView(s *snapshot.Snapshot) *View { return n.ReadRecords(n.subtractSeeds(s)) }

// ReadRecords sets v.Records from v.Deltas and returns v.
func (n *Normalizer) ReadRecords(v *View) *View {
	v.Records = map[TableID]Records{}
	for t, row := range addedRows(v) {
		id := n.Identify(t, row)
		if r, ok := n.ReadRow(id, t, row); ok {
			v.Records[id] = append(v.Records[id], r)
		}
	}
	return v
}

// Align returns, per table, the records of each view, including the seeded rows that at least one view lacks.
func (n *Normalizer) Align(views ...*View) map[TableID][]Records {
	aligned := map[TableID][]Records{}
	add := func(id TableID, viewIndex int, records Records) {
		if aligned[id] == nil {
			aligned[id] = make([]Records, len(views))
		}
		aligned[id][viewIndex] = append(aligned[id][viewIndex], records...)
	}
	for i, v := range views {
		for id, records := range v.Records {
			add(id, i, records)
		}
	}
	for table, s := range n.seeds {
		removed := map[int]int32{}
		for _, v := range views {
			maps.Copy(removed, v.Deltas[table].removed)
		}
		s.forEachRowAt(removed, func(rowIndex int, row snapshot.Row) {
			id := n.Identify(s.table, row)
			if r, ok := n.ReadRow(id, s.table, row); ok {
				for i, v := range views {
					add(id, i, slices.Repeat(Records{r}, int(s.copies[rowIndex]-v.Deltas[table].removed[rowIndex])))
				}
			}
		})
	}
	return aligned
}
