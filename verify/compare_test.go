package verify_test

import (
	"fmt"
	"sync"
	"testing"

	"github.com/mqdup/mqdup/verify"
	"github.com/mqdup/mqdup/verify/snapshot"
)

func TestViolationKinds(t *testing.T) {
	replayed := verify.Options{Replayed: true}
	newCellCase := func(
		name string, o verify.Options, before, intermediate, final, actual string, violation verify.ViolationKind,
	) compareCase {
		newState := func(value string) stateText {
			if value == "" {
				return accounts
			}
			return accounts + "> ada|" + value
		}
		return compareCase{
			name: name, before: newState(before), intermediate: newState(intermediate), final: newState(final), actual: newState(actual),
			options:  o,
			expected: []string{fmt.Sprintf("%s ada.balance: %s, %s", violation, final, actual)},
		}
	}
	const ledger = "db.ledger order_id left;"
	runCompareCases(t, []compareCase{
		newCellCase("added twice", verify.Options{}, "0", "100", "350", "450", verify.Duplicated),
		newCellCase("added again by a replay", replayed, "", "100", "350", "450", verify.Duplicated),
		newCellCase("subtracted twice", verify.Options{}, "10", "9", "7", "6", verify.Duplicated),
		newCellCase("never subtracted", verify.Options{}, "10", "9", "7", "10", verify.Lost),
		newCellCase("first increment lost", verify.Options{}, "", "100", "350", "250", verify.Lost),
		newCellCase("last increment lost", verify.Options{}, "0", "100", "350", "100", verify.Lost),
		newCellCase("a debit twice after a credit", verify.Options{}, "0", "100", "70", "40", verify.Duplicated),
		newCellCase("overwritten by an older number", replayed, "0", "100", "250", "100", verify.Stale),
		newCellCase("overwritten by an older, larger number", replayed, "0", "250", "100", "250", verify.Stale),
		newCellCase("overwritten by an older status", replayed, "", "NEW", "PAID", "NEW", verify.Stale),
		newCellCase("a status never set", verify.Options{}, "", "NEW", "PAID", "NEW", verify.Lost),
		newCellCase("a status left as seeded", verify.Options{}, "OPEN", "NEW", "PAID", "OPEN", verify.Lost),
		{
			name: "a copy of a row", before: accounts + "> ada|0", final: orders + accounts + "> ada|350",
			actual:   orders + "> 3|o-1|100|${now};" + accounts + "> ada|450",
			expected: []string{"duplicated order_id=o-1: 1 row, 2", "duplicated ada.balance: 350, 450"},
		},
		{
			name: "a running total that falls", final: ledger + "> o-1|900; > o-2|650", actual: ledger + "> o-1|900; > o-1|800; > o-2|550",
			expected: []string{"duplicated order_id=o-1: 1 row, 2", "duplicated o-2.left: 650, 550"},
		},
		{
			name: "a deleted row is inserted again", intermediate: orders, final: ordersTable,
			actual: ordersTable + "> 3|o-1|100|${now}", options: replayed, expected: []string{"stale order_id=o-1: 0 rows, 1"},
		},
		{
			name: "a delete is lost", before: accounts + "> ada|0", final: accounts, actual: accounts + "> ada|0",
			expected: []string{"lost owner=ada: 0 rows, 1"},
		},
		{
			name: "a seeded table is dropped", before: accounts + "> bob|0", final: orders + accounts + "> bob|0", actual: orders,
			expected: []string{"lost owner=bob: 1 row, 0"},
		},
		{
			name: "a version", final: "db.t owner version; > ada|4", actual: "db.t owner version; > ada|5",
			expected: []string{"different ada.version: 4, 5 db.t.version"},
		},
		{
			name: "a copy of one row replaces another", final: "db.t n; > 5; > 6", actual: "db.t n; > 5; > 5",
			expected: []string{"duplicated n=5: 1 row, 2", "lost n=6: 1 row, 0"},
		},
	})
}

func TestCallsAndPublishedMessages(t *testing.T) {
	const charge = `> POST|/charges|{"order_id":"o-1","cents":100}|`
	const receipt, second = `> ${u1}||{}|{"order_id":"o-1","at":"${now}"};`, `> ${u2}||{}|{"order_id":"o-2","at":"${now}"};`
	atLeastOnce := withGuarantee("out", verify.AtLeastOnce)
	runCompareCases(t, []compareCase{
		{name: "the idempotency key is not content", final: "bank;" + charge + "k-${run}"},
		{
			name: "a new idempotency key per attempt", final: "bank;" + charge + "${u1}",
			actual:   "bank;" + charge + "${u1};" + charge + "${u2}",
			expected: []string{"duplicated POST /charges body.order_id=o-1: 1 call, 2"},
		},
		{
			name: "published twice", final: "out;" + receipt, actual: "out;" + receipt + receipt,
			expected: []string{"duplicated body.order_id=o-1: 1 message, 2"},
		},
		{name: "at least once", configure: atLeastOnce, final: "out;" + receipt + second, actual: "out;" + receipt + receipt + second},
		{
			name: "at least once rejects a loss", configure: atLeastOnce, final: "out;" + receipt + second,
			actual: "out;" + receipt + receipt, expected: []string{"lost body.order_id=o-2: 1 message, 0"},
		},
		{
			name: "a resent message does not hide the loss of an equal one", configure: atLeastOnce,
			final: "out; > ${u1}||{}|ada; > ${u2}||{}|ada", actual: "out; > ${u1}||{}|ada; > ${u1}||{}|ada",
			expected: []string{"lost body=ada: 2 messages, 1"},
		},
		{
			name: "different content is not an allowed duplicate", configure: atLeastOnce, final: "out;" + receipt,
			actual:   "out;" + receipt + `> ${u2}||{}|{"order_id":"o-1","total":200}`,
			expected: []string{"duplicated body.order_id=o-1: 1 message, 2"},
		},
		{
			name: "a counter at least once", configure: withGuarantee("db", verify.AtLeastOnce), final: accounts + "> ada|350",
			actual: accounts + "> ada|450",
		},
		{
			name: "at most once", configure: withGuarantee("out", verify.AtMostOnce), final: "out;" + receipt + second,
			actual: "out;" + second,
		},
		{
			name: "at most once rejects a duplicate", configure: withGuarantee("out", verify.AtMostOnce),
			final: "out;" + receipt + second, actual: "out;" + second + second,
			expected: []string{"duplicated body.order_id=o-2: 1 message, 2"},
		},
	})
}

func TestOrderDependentColumnsAreExcluded(t *testing.T) {
	const ledger, wallet = "db.ledger order_id cents after;", "db.wallet owner balance last;"
	const swapped = ledger + "> o-2|250|250; > o-1|100|350;"
	final := ledger + "> o-1|100|100; > o-2|250|350;" + wallet + "> ada|350|o-2"
	o := verify.Options{Reordered: parseSnapshot(3, swapped+wallet+"> ada|350|o-1")}
	runCompareCases(t, []compareCase{
		{name: "only the order differs", final: final, actual: swapped + wallet + "> ada|350|o-1", options: o},
		{
			name: "a lost update", final: final, actual: swapped + wallet + "> ada|250|o-1", options: o,
			expected: []string{"lost ada.balance: 350, 250"},
		},
		{
			name: "a duplicate row", final: final, actual: swapped + "> o-1|100|450;" + wallet + "> ada|350|o-1", options: o,
			expected: []string{"duplicated order_id=o-1: 1 row, 2"},
		},
		{
			name: "row count above that of both orders", final: "db.h order_id; > o-1; > o-2",
			actual:  "db.h order_id; > o-1; > o-2; > o-2",
			options: verify.Options{Reordered: parseSnapshot(3, "db.h order_id; > o-2")}, expected: []string{"duplicated : 2 rows, 3"},
		},
	})
}

func TestCompareIntermediateStates(t *testing.T) {
	const status = "db.t owner status sent;"
	newRun := func(n int, sent string) verify.BaselineRun {
		return verify.BaselineRun{Before: parseSnapshot(n, status), After: []*snapshot.Snapshot{
			parseSnapshot(n, status+"> ada|NEW|"+sent), nil, parseSnapshot(n, status+"> ada|PAID|yes"),
		}}
	}
	b := verify.NewBaseline(newRules(), newRun(0, "yes"), newRun(1, "no"))
	assertEqual(t, formatFindings(b.Compare(0, parseSnapshot(2, status+"> ada|NEW|no"), verify.Options{})))
	assertEqual(t, formatFindings(b.Compare(0, parseSnapshot(2, status), verify.Options{})), "lost owner=ada: 1 row, 0")
	assertEqual(t, formatFindings(b.Compare(1, parseSnapshot(2, status), verify.Options{})))
	assertEqual(t, formatFindings(b.Compare(2, parseSnapshot(2, status+"> ada|PAID|no"), verify.Options{})),
		"different ada.sent: yes, no db.t.sent")
}

func TestFindingsAreLimited(t *testing.T) {
	final := accounts
	for i := range 50 {
		final += fmt.Sprintf("> owner-%d|1;", i)
	}
	findings := formatFindings(compareCase{final: final}.newBaseline().Compare(1, parseSnapshot(2, accounts), verify.Options{}))
	assertEqual(t, findings[20:], "lost …: no more differences, 30")
}

func TestFindingLimitAppliesPerViolationKind(t *testing.T) {
	before, final, actual := accounts, accounts+"> lost|1;", accounts
	for i := range 50 {
		before += fmt.Sprintf("> owner-%d|0;", i)
		final += fmt.Sprintf("> owner-%d|1;", i)
		actual += fmt.Sprintf("> owner-%d|2;", i)
	}
	b := compareCase{before: before, final: final}.newBaseline()
	findings := formatFindings(b.Compare(1, parseSnapshot(2, actual), verify.Options{}))
	assertEqual(t, findings[20:], "lost owner=lost: 1 row, 0", "duplicated …: no more differences, 30")
}

func TestClassifyFindings(t *testing.T) {
	// Each finding takes precedence over the later ones.
	findings := []verify.Finding{
		{Check: verify.CheckAllSettled, Violation: verify.Stuck},
		{Check: verify.CheckMatchesBaseline, Violation: verify.Duplicated},
		{Check: verify.CheckMatchesBaseline, Violation: verify.Stale},
		{Check: verify.CheckMatchesBaseline, Violation: verify.Lost}, {Check: "stock adds up", Violation: verify.Duplicated},
		{Check: verify.CheckMatchesBaseline, Violation: verify.Different},
	}
	for i := range len(findings) - 1 {
		actual := verify.ClassifyFindings([]verify.Finding{findings[i+1], findings[i]})
		assertEqual(t, []verify.ViolationKind{actual}, findings[i].Violation)
	}
	assertEqual(t, []verify.ViolationKind{verify.ClassifyFindings(nil)}, "")
}

func TestCompareIsSafeForConcurrentUse(t *testing.T) {
	b := compareCase{final: orders + "db.outbox aggregate_id; > 2"}.newBaseline()
	var group sync.WaitGroup
	for run := range 4 {
		group.Go(func() {
			findings := b.Compare(1, parseSnapshot(run, shiftedOrders+"> 4|o-1|100|${now}; db.outbox aggregate_id; > 3"), verify.Options{})
			assertEqual(t, formatFindings(findings), "duplicated order_id=o-1: 1 row, 2")
			if len(b.Masks()) == 0 {
				t.Error("no masks")
			}
		})
	}
	group.Wait()
}

func TestFindingsAndEffectsUseTheSameKeyPattern(t *testing.T) {
	newState := func(cents string) stateText {
		return "cache; > balances|hash|ada|" + cents + "|false; > spent:ada|string||" + cents + "|false"
	}
	b := compareCase{final: newState("300")}.newBaseline()
	var effects, findings []string
	for _, e := range b.Effects() {
		effects = append(effects, e.Location)
	}
	for _, f := range b.Compare(1, parseSnapshot(2, newState("400")), verify.Options{}) {
		findings = append(findings, f.Store+"."+f.Table)
	}
	assertEqual(t, effects, "cache.balances", "cache.spent:*")
	assertEqual(t, findings, effects...)
}
