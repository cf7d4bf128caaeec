package verify_test

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/mqdup/mqdup/verify"
	"github.com/mqdup/mqdup/verify/snapshot"
)

// runFakeQuery parses the query as stateText rows and returns them.
func runFakeQuery(p verify.Probe) ([]snapshot.Row, error) {
	if p.Query == "fail" {
		return nil, errors.New("no such relation")
	}
	return parseSnapshot(0, "db.answer;"+p.Query).Tables[0].Rows, nil
}

func formatOutcome(o verify.Observation, f *verify.Finding, err error) string {
	switch {
	case err != nil:
		return strings.TrimPrefix(err.Error(), `invariant "": `)
	case o.Passed != (f == nil):
		return "the observation and the finding disagree"
	case f != nil:
		return fmt.Sprintf("%s: %s, %s", f.Violation, o.Expected, o.Observed)
	}
	return "passed: " + o.Observed
}

func TestCheckInvariant(t *testing.T) {
	s := parseSnapshot(0, `db.orders ref owner note doc; > t-1|ada|~|{"a":{"b":1}}; > t-2|ada|~|{"a":{"b":1}}
		db.empty ref
		bank; > POST|/charges|{"ref":"t-1","cents":100}|; > POST|/charges?x=1|ref=t-1&cents=250.5|; > PUT|/mail/1|{"ref":"t-2"}|
		out; > ||{}|{"ref":"t-1"}; > ||{}|{"ref":"t-2"}`)
	unique := func(store, target string) verify.Invariant { return verify.Invariant{Store: store, Unique: target} }
	equals := func(store, query, expected string) verify.Invariant {
		return verify.Invariant{Store: store, Query: query, Equals: &expected}
	}
	count := func(store, query string, n int) verify.Invariant {
		return verify.Invariant{Store: store, Query: query, Count: &n}
	}
	sameAs := func(query string) verify.Invariant {
		return verify.Invariant{Store: "bank", Query: "POST /charges sum(body.cents)", Same: &verify.Probe{Store: "db", Query: query}}
	}
	for _, c := range []struct {
		inv      verify.Invariant
		expected string
	}{
		{unique("db", "orders.ref"), "passed: no repeats in 2 rows"},
		{unique("db", "orders.note"), "passed: no repeats in 2 rows"},
		{unique("db", "orders.owner, ref"), "passed: no repeats in 2 rows"},
		{unique("db", "empty.ref"), "passed: no repeats in 0 rows"},
		{unique("db", "orders.owner"), "duplicated: no repeats, 2 with owner=ada"},
		{unique("db", "orders.doc.a.b"), "duplicated: no repeats, 2 with doc.a.b=1"},
		{unique("bank", "body.ref"), "duplicated: no repeats, 2 with body.ref=t-1"},
		{unique("out", "body.ref"), "passed: no repeats in 2 messages"},
		{unique("db", "order.ref"), `unknown table "order"; did you mean "orders"?`},
		{unique("db", "orders.onwer"), `unknown column "onwer"; did you mean "owner"?`},
		{unique("db", "empty.amount"), `unknown column "amount"; available: ref`},
		{unique("out", "body.rf"), `unknown field "body.rf"; did you mean "body.ref"?`},
		{unique("db", "orders"), `unique must have the form TABLE.COLUMN, not "orders"`},
		{equals("db", "> 350.00", "350"), "passed: 350.00"},
		{equals("db", "> 12345678901234567891", "12345678901234567890"), "duplicated: 12345678901234567890, 12345678901234567891"},
		{equals("db", "> ~", "350"), "lost: 350, NULL"},
		{equals("db", "> ~", "0"), "passed: NULL"},
		{equals("db", "> ada|1.0; > bob|2", "ada,1; bob,2"), "passed: ada, 1.0; bob, 2"},
		{equals("db", "> NEW", "PAID"), "different: PAID, NEW"},
		{equals("db", "fail", "1"), "no such relation"},
		{equals("bank", "sum(body.cents)", "350.5"), "passed: 350.5"},
		{equals("bank", "PUT count", "1"), "passed: 1"},
		{equals("bank", "/mail/* count", "2"), "lost: 2, 1"},
		{equals("bank", "sum(body.cent)", "1"), `unknown field "body.cent"; did you mean "body.cents"?`},
		{equals("bank", "sum(body.ref)", "1"), `cannot sum body.ref: "t-2" is not a number`},
		{equals("out", "COUNT", "2"), "passed: 2"},
		{equals("out", "SELECT 1", "1"), `invalid query "SELECT 1"`},
		{count("bank", "", 2), "duplicated: 2, 3"},
		{count("bank", "POST /charges", 2), "passed: 2"},
		{count("bank", "POST", 2), "passed: 2"},
		{count("out", "POST /charges", 2), "store out contains messages"},
		{count("db", "> a; > b", 2), "passed: 2"},
		{count("db", "", 2), "query is required"},
		{sameAs("> 350.50"), "passed: 350.5"},
		{sameAs("> 100"), "different: 100 (as in db), 350.5"},
	} {
		run := verify.BaselineRun{After: []*snapshot.Snapshot{s}}
		actual := formatOutcome(verify.NewBaseline(newRules(), run, run).CheckInvariant(c.inv, s, runFakeQuery))
		if !strings.HasPrefix(actual, c.expected) {
			t.Errorf("%s%s: actual %q, expected %q", c.inv.Unique, c.inv.Query, actual, c.expected)
		}
	}
}

func TestInvariantsIgnoreAllowedDuplicates(t *testing.T) {
	const rowWithoutID, other = "> ||{}|ada;", `> ${u1}||{}|{"ref":"o-1"};`
	c := compareCase{configure: withGuarantee("out", verify.AtLeastOnce), final: "out;" + rowWithoutID + rowWithoutID + other}
	b, inv := c.newBaseline(), verify.Invariant{Store: "out", Count: new(3)}
	for actual, expected := range map[stateText]string{
		rowWithoutID + rowWithoutID + rowWithoutID + other + other: "passed: 3",
		rowWithoutID + other + other:                               "lost: 3, 2",
	} {
		assertEqual(t, []string{formatOutcome(b.CheckInvariant(inv, parseSnapshot(2, "out;"+actual), runFakeQuery))}, expected)
	}
}

func TestNamesInTheBaselineRunAreValidAfterDataLoss(t *testing.T) {
	const ping = "bank; > POST|/ping|{}|;"
	b, expected := compareCase{final: orders + ping + `> POST|/pay|{"cents":100}|`}.newBaseline(), "100"
	check := func(inv verify.Invariant) string {
		return formatOutcome(b.CheckInvariant(inv, parseSnapshot(2, ping), runFakeQuery))
	}
	assertEqual(t, []string{
		check(verify.Invariant{Store: "db", Unique: "orders.order_id"}), check(verify.Invariant{Store: "db", Unique: "carts.id"}),
		check(verify.Invariant{Store: "bank", Query: "sum(body.cents)", Equals: &expected}),
	}, "passed: no such table", `unknown table "carts"`, "lost: 100, 0")
}
