package verify_test

import (
	"fmt"
	"slices"
	"strconv"
	"testing"

	"pgregory.net/rapid"

	"github.com/mqdup/mqdup/verify"
	"github.com/mqdup/mqdup/verify/snapshot"
)

func newScanFunc(s *snapshot.Snapshot) func(snapshot.Sink) error {
	return func(sink snapshot.Sink) error {
		s.Send(sink)
		return nil
	}
}

func newScanned(soak *verify.Soak, s *snapshot.Snapshot, invariants ...verify.Invariant) verify.SoakPass {
	d := soak.NewDigest(invariants)
	_ = newScanFunc(s)(d) // never returns an error
	return verify.SoakPass{Digest: d, Scan: newScanFunc(s)}
}

func TestSoakDetectsInjectedViolationsAndIgnoresOrder(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		s := drawConsumer(t)
		baselineCount := len(s.cents)
		for i := range 12 {
			s.cents, s.owners = append(s.cents, 400+i), append(s.owners, s.owners[i%baselineCount])
		}
		reversed := indexesBelow(baselineCount)
		slices.Reverse(reversed)
		reordered := parseSnapshot(3, s.formatState(reversed, 0, applyOnce))
		soak := s.newBaseline(baselineCount).NewSoak(verify.Load{Reordered: []*snapshot.Snapshot{reordered}})
		effectKind, messageIndex := rapid.SampledFrom(effectKinds).Draw(t, "effect"), rapid.IntRange(0, len(s.cents)-1).Draw(t, "message")
		applyCount := rapid.IntRange(0, 2).Draw(t, "apply count")
		reference := newScanned(soak, parseSnapshot(4, s.formatState(indexesBelow(len(s.cents)), 0, applyOnce)))
		findings, err := soak.Compare(reference, newScanned(soak, s.drawEquivalentState(t, func(p string, m int) int {
			if p == effectKind && m == messageIndex {
				return applyCount
			}
			return 1
		})))
		expected := []verify.ViolationKind{verify.Lost, "", verify.Duplicated}[applyCount]
		if err != nil || verify.ClassifyFindings(findings) != expected {
			t.Fatalf("expected %q, actual %q, %v", expected, formatFindings(findings), err)
		}
	})
}

func TestSoak(t *testing.T) {
	const ledger, wallet = "db.ledger order_id after;", "db.wallet owner balance last;"
	const loadUUID = "1b1e0c52-9d3a-4f6e-8a21-5c4d3e2f1a0b"
	const rows, sent = ledger + "> o-7|1; > o-8|2; > " + loadUUID + "|3;", "out; > ${u1}||{}|o-7; > ${u2}||{}|o-8;"
	load := verify.Load{Reordered: []*snapshot.Snapshot{
		parseSnapshot(3, ledger+"> o-2|250; > o-1|350;"+wallet+"> ada|350|o-1; out; > ${u1}||{}|o-2; > ${u2}||{}|o-1"),
	}}
	load.MessageTokens.Add(verify.Message{Texts: []string{loadUUID}})
	soak := compareCase{
		configure: withGuarantee("out", verify.AtLeastOnce),
		final:     ledger + "> o-1|100; > o-2|350;" + wallet + "> ada|350|o-2; out; > ${u1}||{}|o-1; > ${u2}||{}|o-2",
	}.newBaseline().NewSoak(load)
	reference := newScanned(soak, parseSnapshot(4, rows+wallet+"> ada|0.9|o-8;"+sent))
	assertEqual(t, reference.Digest.DescribeTables(),
		"db.ledger: 3 rows, value by value, except for what depends on the order of the messages: after",
		"db.wallet: 1 row, value by value, except for what depends on the order of the messages: last", "out: 2 messages, value by value")

	const correctWallet = wallet + "> ada|0.8999999999999999|o-7;"
	for _, c := range []struct {
		name                          string
		actual                        stateText
		expected, expectedWithoutScan []string // the second applies if the reference pass has no Scan
	}{
		{name: "different order and allowed duplicates", actual: rows + correctWallet + sent + "> ${u3}||{}|o-7"},
		{
			name: "lost update", actual: rows + wallet + "> ada|0.6|o-8;" + sent,
			expected: []string{"lost sum(balance): 0.9, 0.6", "lost ada.balance: 0.9, 0.6"},
			expectedWithoutScan: []string{
				"lost sum(balance): 0.9, 0.6", "different owner=ada: other values, balance=0.6, owner=ada db.wallet",
			},
		},
		{
			name: "a duplicate row", actual: rows + "> " + loadUUID + "|4;" + correctWallet + sent,
			expected:            []string{"duplicated in all: 3 rows, 4", "duplicated order_id=" + loadUUID + ": 1 row, 2"},
			expectedWithoutScan: []string{"duplicated in all: 3 rows, 4", "duplicated order_id=" + loadUUID + ": 1 row, 2"},
		},
		{
			name: "a loss hidden by a duplicate", actual: rows + correctWallet + "out; > ${u1}||{}|o-7; > ${u1}||{}|o-7",
			expected:            []string{"lost in all: 2 messages, 1", "lost body=o-8: 1 message, 0"},
			expectedWithoutScan: []string{"lost in all: 2 messages, 1", "lost missing: none, at least 1 message"},
		},
	} {
		t.Run(c.name, func(t *testing.T) {
			for _, reference := range []verify.SoakPass{reference, {Digest: reference.Digest}} {
				findings, err := soak.Compare(reference, newScanned(soak, parseSnapshot(5, c.actual)))
				if err != nil {
					t.Fatal(err)
				}
				expected := c.expected
				if reference.Scan == nil {
					expected = c.expectedWithoutScan
				}
				assertEqual(t, formatFindings(findings), expected...)
			}
		})
	}

	faulted := newScanned(soak, parseSnapshot(5, rows+"> o-8|4;"+sent+"> ${u1}||{}|o-7"),
		verify.Invariant{Store: "db", Unique: "ledger.order_id"}, verify.Invariant{Store: "out", Count: new(2)})
	observations, findings, err := faulted.Digest.CheckInvariants(faulted.Scan, runFakeQuery)
	if err != nil || len(observations) != 2 {
		t.Fatal(observations, err)
	}
	assertEqual(t, formatFindings(findings), "duplicated order_id=o-8: 1 row, 2")
}

func BenchmarkDigest(b *testing.B) {
	c := compareCase{final: "db.o id:serial,pk order_id cents token at; > 1|o-1|100|${u1}|${now}"}
	d := c.newBaseline().NewSoak(verify.Load{}).NewDigest(nil)
	d.Table(parseTable("db.o id:serial,pk order_id cents token at"))
	token, now := generateValue(2, "u1"), generateValue(2, "now")
	for i := 0; b.Loop(); i++ {
		d.Row(snapshot.Row{strconv.Itoa(i), fmt.Sprint("o-", i), "100", token, now})
	}
}
