package classify_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/samber/lo"

	"github.com/mqdup/mqdup/verify/internal/classify"
	"github.com/mqdup/mqdup/verify/internal/invariant"
	"github.com/mqdup/mqdup/verify/internal/normalize"
	"github.com/mqdup/mqdup/verify/snapshot"
)

// learnProfile returns the profile of a table to which both baseline runs add its rows.
func learnProfile(table snapshot.Table, invariants ...invariant.Invariant) *classify.Profile {
	states := []*snapshot.Snapshot{nil, {Tables: []snapshot.Table{table}}}
	n, runs := normalize.Learn(normalize.Config{
		Messages: []normalize.Message{{ID: "m-1", Texts: []string{`{"order_id":"o-1","owner":"ada","cents":100}`}}},
	}, [2][]*snapshot.Snapshot{states, states})
	c := classify.Classifier{Normalizer: n, Invariants: invariants, Profiles: map[normalize.TableID]*classify.Profile{}}
	c.LearnProfiles(runs)
	return c.FindProfile(n.Identify(&table, table.Rows[0]))
}

func newTable(name, columns, values string) snapshot.Table {
	return snapshot.Table{
		Store: "db", Name: name, Rows: []snapshot.Row{strings.Fields(values)},
		Columns: lo.Map(strings.Fields(columns), func(name string, _ int) snapshot.Column { return snapshot.Column{Name: name} }),
	}
}

func newKeySpace(key, value, expires string) snapshot.Table {
	return snapshot.Table{
		Store: "cache", Name: "keys", Layout: snapshot.Keys, Columns: snapshot.KeyColumns(),
		Rows: []snapshot.Row{{key, "string", "", value, expires}},
	}
}

func TestRoles(t *testing.T) {
	for _, c := range []struct {
		table    snapshot.Table
		expected classify.Role
	}{
		{newTable("orders", "order_id cents", "o-1 100"), classify.RoleEffect},
		{newTable("inbox", "message_id status", "m-1 done"), classify.RoleDedupe},
		{newTable("inbox", "message_id cents", "m-1 100"), classify.RoleEffect},
		{newTable("notifications", "message_id status", "m-1 sent"), classify.RolePossibleDedupe},
		{newTable("orders_seq", "next_val", "51"), classify.RoleCursor},
		{newKeySpace("done:m-1", "1", "false"), classify.RoleDedupe},
		{newKeySpace("notified:o-1", "1", "true"), classify.RoleMarker},
		{newKeySpace("balance:ada", "350", "true"), classify.RoleEffect},
		{newKeySpace("offset:topups:0", "2", "false"), classify.RoleCursor},
	} {
		if actual := learnProfile(c.table).Role; actual != c.expected {
			t.Errorf("%s %q: actual role %d, expected %d", c.table.Name, c.table.Rows[0], actual, c.expected)
		}
	}
}

func TestTableUsedByAnInvariantIsAnEffect(t *testing.T) {
	p := learnProfile(newTable("inbox", "message_id", "m-1"), invariant.Invariant{Store: "db", Unique: "inbox.message_id"})
	if p.Role != classify.RoleEffect {
		t.Errorf("actual role %d, expected RoleEffect", p.Role)
	}
}

func TestKeyPaths(t *testing.T) {
	table := newTable("orders", "owner message_id order_id", "ada m-1 o-1")
	if actual := learnProfile(table).KeyPaths; !slices.Equal(actual, []string{"order_id"}) {
		t.Errorf("without a unique key: actual %q, expected the business id", actual)
	}
	table.Unique = [][]string{{"owner"}}
	if actual := learnProfile(table).KeyPaths; !slices.Equal(actual, []string{"owner"}) {
		t.Errorf("with a unique key: actual %q, expected that key", actual)
	}
}

func TestRetryColumnsAreExcludedOnlyInWorkQueues(t *testing.T) {
	for name, expected := range map[string]bool{"outbox": true, "orders": false} {
		if actual := learnProfile(newTable(name, "order_id attempts", "o-1 1")).IsExcluded("attempts"); actual != expected {
			t.Errorf("table %s: IsExcluded(attempts) = %v", name, actual)
		}
	}
}
