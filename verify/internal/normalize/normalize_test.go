package normalize_test

import (
	"maps"
	"strings"
	"testing"
	"time"

	"github.com/samber/lo"

	"github.com/mqdup/mqdup/verify/internal/normalize"
	"github.com/mqdup/mqdup/verify/snapshot"
)

const messageUUID = "7b1e0c52-9d3a-4f6e-8a21-5c4d3e2f1a0b"

// learn uses states as the snapshots of both baseline runs.
func learn(states ...*snapshot.Snapshot) (*normalize.Normalizer, []*normalize.View) {
	since := time.Date(2031, 5, 6, 14, 3, 22, 0, time.UTC)
	n, runs := normalize.Learn(normalize.Config{
		Messages: []normalize.Message{{ID: "m-1", Texts: []string{`{"owner":"ada","cart":"` + messageUUID + `"}`}}},
		Inputs:   []string{"topups"}, Ignore: []string{"db.t.secret"}, InstanceIDs: []string{"instance-a"},
		Since: since, Until: since.Add(time.Minute),
	}, [2][]*snapshot.Snapshot{states, states})
	return n, runs[0]
}

func TestReadRow(t *testing.T) {
	n, _ := learn(nil)
	for _, c := range []struct{ column, value, expected string }{
		{"a", "0b1e0c52-9d3a-4f6e-8a21-5c4d3e2f1a0b", "a=<id>"},
		{"a", messageUUID, "a=" + messageUUID},
		{"a", "at 2031-05-06 14:03:30, once", "a=at <time>, once"},
		{"a", "2020-01-01T00:00:00Z", "a=2020-01-01T00:00:00Z"},
		{"a", "topups:0:17", "a=<position>"},
		{"a", "by instance-a", "a=by <instance>"},
		{"a", `{"c":[true,null],"b":1.50}`, "a.b=1.50, a.c.0=true"},
		{"a", snapshot.Null, ""},
		{"kafka_offset", "7", ""},
		{"secret", "x", ""},
	} {
		table := &snapshot.Table{Store: "db", Name: "t", Columns: []snapshot.Column{{Name: c.column}}}
		r, ok := n.ReadRow(normalize.IDOf(table), table, snapshot.Row{c.value})
		if actual := normalize.FormatCells(r.Cells); !ok || actual != c.expected {
			t.Errorf("%s=%q: actual %q, %v; expected %q", c.column, c.value, actual, ok, c.expected)
		}
	}
}

func TestIdentifyGroupsKeysByPattern(t *testing.T) {
	n, _ := learn(nil)
	table := &snapshot.Table{Store: "cache", Name: "keys", Layout: snapshot.Keys, Columns: snapshot.KeyColumns()}
	for key, expected := range map[string]string{
		"done:m-1": "cache.done:*", "balance:ada": "cache.balance:*", "order_17": "cache.order_*", "totals:all": "cache.totals:all",
	} {
		if actual := n.Identify(table, snapshot.Row{key, "string", "", "1", "false"}).Location(""); actual != expected {
			t.Errorf("key %q: actual location %q, expected %q", key, actual, expected)
		}
	}
}

func TestAlignIncludesOnlyChangedSeededRows(t *testing.T) {
	newState := func(rows ...snapshot.Row) *snapshot.Snapshot {
		table := snapshot.Table{Store: "db", Name: "t", Columns: []snapshot.Column{{Name: "owner"}, {Name: "balance"}}, Rows: rows}
		return &snapshot.Snapshot{Tables: []snapshot.Table{table}}
	}
	n, views := learn(
		newState(snapshot.Row{"ada", "0"}, snapshot.Row{"bob", "0"}),
		newState(snapshot.Row{"ada", "5"}, snapshot.Row{"bob", "0"}),
	)
	states := n.Align(views...)[normalize.TableID{Store: "db", Table: "t"}]
	for i, expected := range []string{"balance=0, owner=ada", "balance=5, owner=ada"} {
		if len(states[i]) != 1 || normalize.FormatCells(states[i][0].Cells) != expected {
			t.Errorf("state %d: actual %v, expected only %q", i, states[i], expected)
		}
	}
}

func TestDiffCountsCopies(t *testing.T) {
	parseRecords := func(values string) normalize.Records {
		return lo.Map(strings.Fields(values), func(value string, _ int) normalize.Record {
			return normalize.Record{Cells: []normalize.Cell{{Path: "n", Value: value}}}
		})
	}
	missing, extra := parseRecords("1 1 1 2 3").Diff(parseRecords("2 1 2 3 4"))
	if !maps.Equal(missing.CountCopies(), parseRecords("1 1").CountCopies()) ||
		!maps.Equal(extra.CountCopies(), parseRecords("2 4").CountCopies()) {
		t.Errorf("missing %v, extra %v; expected 1 1 and 2 4", missing, extra)
	}
}
