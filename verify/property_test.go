package verify_test

import (
	"flag"
	"fmt"
	"slices"
	"strconv"
	"testing"

	"pgregory.net/rapid"

	"github.com/mqdup/mqdup/verify"
	"github.com/mqdup/mqdup/verify/snapshot"
)

// TestMain limits the property tests, which are slow under the race detector. Pass -rapid.checks for more iterations.
func TestMain(m *testing.M) {
	if err := flag.Set("rapid.checks", "25"); err != nil {
		panic(err)
	}
	m.Run()
}

// randomConsumer simulates a consumer that writes each message to several stores.
type randomConsumer struct {
	cents           []int
	owners          []string
	key, timeFormat string // the primary key definition, and the variable that generates times
	sign            int
}

func drawConsumer(t *rapid.T) randomConsumer {
	n := rapid.IntRange(1, 5).Draw(t, "messages")
	return randomConsumer{
		cents:      rapid.SliceOfN(rapid.IntRange(1, 300), n, n).Draw(t, "cents"),
		owners:     rapid.SliceOfN(rapid.SampledFrom([]string{"ada", "bob"}), n, n).Draw(t, "owners"),
		key:        rapid.SampledFrom([]string{"id:serial,pk", "id:pk", "uuid"}).Draw(t, "key"),
		timeFormat: rapid.SampledFrom([]string{"now", "sql", "ms", "float", "local", "month"}).Draw(t, "time format"),
		sign:       rapid.SampledFrom([]int{1, -1}).Draw(t, "sign"),
	}
}

// effectKinds lists the tables and stores that a randomConsumer writes to.
var effectKinds = []string{"orders", "lines", "accounts", "cache", "bank", "out"}

// formatState returns the state after the messages in order. applyCount returns how often an effect of a message is applied.
func (s randomConsumer) formatState(order []int, serialGap int, applyCount func(effectKind string, index int) int) stateText {
	key := s.key
	if key == "uuid" {
		key = "id:pk"
	}
	text := map[string]string{
		"orders": "db.orders " + key + " ref cents at;", "lines": "db.lines id:serial,pk order_id ref cents;",
		"inbox": "db.inbox message_id:pk at;",
		"cache": "cache;", "bank": "bank;", "out": "out;", "accounts": accounts,
	}
	balances, serial := map[string]int{"ada": 5000, "bob": 5000}, 0
	for _, i := range order {
		nextID := func() string {
			serial += 1 + serialGap
			if s.key == "uuid" {
				return fmt.Sprintf("${u%d}", serial)
			}
			return strconv.Itoa(serial)
		}
		id, ref, timestamp := nextID(), "t-"+strconv.Itoa(i), "${"+s.timeFormat+"}"
		for n := range applyCount("orders", i) {
			if n > 0 {
				id = nextID()
			}
			text["orders"] += fmt.Sprintf("> %s|%s|%d|%s;", id, ref, s.cents[i], timestamp)
		}
		for effectKind, row := range map[string]string{
			"lines": fmt.Sprintf("> %d|%s|%s|%d;", serial*7, id, ref, s.cents[i]),
			"inbox": fmt.Sprintf("> m-%d|%s;", i, timestamp),
			"cache": fmt.Sprintf("> mail:%s|list||%s|true; > done:m-%d|string||1|true;", s.owners[i], ref, i),
			"bank":  fmt.Sprintf(`> POST|/orders/%s/pay|{"ref":%q,"cents":%d}|${k%d};`, id, ref, s.cents[i], i),
			"out":   fmt.Sprintf(`> ${e%d}||{}|{"id":%q,"ref":%q,"cents":%d,"at":%q};`, i, id, ref, s.cents[i], timestamp),
		} {
			for range applyCount(effectKind, i) {
				text[effectKind] += row
			}
		}
		balances[s.owners[i]] += s.sign * s.cents[i] * applyCount("accounts", i)
	}
	text["accounts"] += fmt.Sprintf("> ada|%d; > bob|%d;", balances["ada"], balances["bob"])
	all := text["inbox"]
	for _, effectKind := range effectKinds {
		all += text[effectKind]
	}
	return all
}

func applyOnce(string, int) int { return 1 }

func indexesBelow(n int) []int {
	order := make([]int, n)
	for i := range order {
		order[i] = i
	}
	return order
}

func (s randomConsumer) newMessage(i int) verify.Message {
	body := fmt.Sprintf(`{"ref":"t-%d","owner":%q,"cents":%d}`, i, s.owners[i], s.cents[i])
	return verify.Message{ID: "m-" + strconv.Itoa(i), Texts: []string{body}}
}

func (s randomConsumer) newBaseline(n int) *verify.Baseline {
	r := newRules()
	r.Messages = nil
	initial := s.formatState(nil, 0, applyOnce)
	runs := [2]verify.BaselineRun{{Before: parseSnapshot(0, initial)}, {Before: parseSnapshot(1, initial)}}
	for i := range n {
		r.Messages = append(r.Messages, s.newMessage(i))
		for run := range runs {
			runs[run].After = append(runs[run].After, parseSnapshot(run, s.formatState(indexesBelow(i+1), 0, applyOnce)))
		}
	}
	return verify.NewBaseline(r, runs[0], runs[1])
}

// drawEquivalentState returns the final state of another run, with different ids, times and row order.
func (s randomConsumer) drawEquivalentState(t *rapid.T, applyCount func(string, int) int) *snapshot.Snapshot {
	order := rapid.Permutation(indexesBelow(len(s.cents))).Draw(t, "order")
	actual := parseSnapshot(2, s.formatState(order, rapid.IntRange(0, 50).Draw(t, "gap"), applyCount))
	for i := range actual.Tables {
		actual.Tables[i].Rows = rapid.Permutation(actual.Tables[i].Rows).Draw(t, "rows")
	}
	return actual
}

func (s randomConsumer) compare(actual *snapshot.Snapshot) []verify.Finding {
	b := s.newBaseline(len(s.cents))
	return slices.Concat(b.Disagreements(), b.Compare(len(s.cents)-1, actual, verify.Options{}))
}

func TestEquivalentStateHasNoFindings(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		s := drawConsumer(t)
		if findings := s.compare(s.drawEquivalentState(t, applyOnce)); len(findings) > 0 {
			t.Fatalf("%q", formatFindings(findings))
		}
	})
}

func TestInjectedDuplicateOrLossIsDetected(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		s := drawConsumer(t)
		effectKind, messageIndex := rapid.SampledFrom(effectKinds).Draw(t, "effect"), rapid.IntRange(0, len(s.cents)-1).Draw(t, "message")
		applyCount := rapid.SampledFrom([]int{0, 2, 3}).Draw(t, "apply count")
		findings := s.compare(s.drawEquivalentState(t, func(p string, m int) int {
			if p == effectKind && m == messageIndex {
				return applyCount
			}
			return 1
		}))
		expected := map[bool]verify.ViolationKind{true: verify.Lost, false: verify.Duplicated}[applyCount == 0]
		if verify.ClassifyFindings(findings) != expected {
			t.Fatalf("expected %s, actual %q", expected, formatFindings(findings))
		}
	})
}

func TestChangedBusinessValueIsDetected(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		s := drawConsumer(t)
		actual := s.drawEquivalentState(t, applyOnce)
		table := actual.Tables[rapid.IntRange(1, 3).Draw(t, "table")]
		row := rapid.SampledFrom(table.Rows).Draw(t, "row")
		column := rapid.IntRange(0, len(row)-1).Filter(func(i int) bool { return table.Columns[i].Name != "id" }).Draw(t, "column")
		row[column] = rapid.SampledFrom([]string{"", "other", "99999", snapshot.Null}).Draw(t, "value")
		if len(s.compare(actual)) == 0 {
			t.Fatalf("no finding for the changed row %q", row)
		}
	})
}

func TestAnyTextEqualsItself(t *testing.T) {
	text := rapid.OneOf(rapid.String(), rapid.StringMatching(`[-0-9:T/ .eE+Z<>id{}\[\]"]{0,40}`),
		rapid.StringMatching(`\d{4}-\d\d-\d\d[T ]\d\d:\d\d:\d\d[-+Z. 0-9]{0,8}`))
	rapid.Check(t, func(t *rapid.T) {
		s := &snapshot.Snapshot{}
		for _, line := range []string{"db.t id:pk a", "cache", "bank", "out"} {
			table := parseTable(line)
			s.Table(table)
			for range 3 {
				s.Row(rapid.SliceOfN(text, len(table.Columns), len(table.Columns)).Draw(t, "row"))
			}
		}
		run := verify.BaselineRun{After: []*snapshot.Snapshot{s}}
		b := verify.NewBaseline(newRules(), run, run)
		if findings := b.Compare(0, s, verify.Options{}); len(findings) > 0 {
			t.Fatalf("%q", formatFindings(findings))
		}
		if len(b.Compare(0, &snapshot.Snapshot{}, verify.Options{})) == 0 {
			t.Fatal("no finding for an empty snapshot")
		}
	})
}

func TestMaskingPreservesAdjacentText(t *testing.T) {
	word := rapid.StringMatching(`[g-z]{1,8}`)
	rapid.Check(t, func(t *rapid.T) {
		generated := rapid.SampledFrom([]string{
			"now", "sql", "zoned", "pg", "s", "ms", "month", "u1", "hex", "oid", "ulid", "instance",
		}).Draw(t, "generated")
		format := rapid.SampledFrom([]string{
			"%s ${%s} %s", "%s/${%s}/%s", `{"a":"%s","b":["${%s}","%s"]}`, "%s=${%s},%s",
		}).Draw(t, "format")
		newState := func(before, after string) stateText {
			return "db.t order_id note; > o-1|" + fmt.Sprintf(format, before, generated, after)
		}
		before, after := word.Draw(t, "before"), word.Draw(t, "after")
		b := compareCase{final: newState(before, after)}.newBaseline()
		for actual, differs := range map[stateText]bool{
			newState(before, after): false, newState(before+"x", after): true, newState(before, "x"+after): true,
		} {
			findings := slices.Concat(b.Disagreements(), b.Compare(1, parseSnapshot(2, actual), verify.Options{}))
			if len(findings) > 0 != differs {
				t.Fatalf("%s: %q", actual, formatFindings(findings))
			}
		}
	})
}

// FuzzValue exercises the parsers of JSON, forms, times and ids through a row of each layout.
func FuzzValue(f *testing.F) {
	for _, name := range []string{"now", "go", "http", "jackson", "exp", "compact", "ulid", "u1"} {
		f.Add(generateValue(0, name))
	}
	f.Add(`{"a":[1e3,null,"{\"b\":\"topups-0-7\"}"]}`)
	f.Add("a=1&b[c]=%41")
	f.Fuzz(func(t *testing.T, value string) {
		newSnapshot := func(copies int) *snapshot.Snapshot {
			s := &snapshot.Snapshot{}
			for line, row := range map[string]snapshot.Row{
				"db.t order_id note": {"o-1", value}, "cache": {"k:" + value, "hash", value, value, "false"},
				"bank": {"POST", "/" + value, value, ""}, "out": {"", value, "{}", value},
			} {
				s.Table(parseTable(line))
				for range copies {
					s.Row(slices.Clone(row))
				}
			}
			return s
		}
		run := verify.BaselineRun{After: []*snapshot.Snapshot{newSnapshot(1)}}
		b := verify.NewBaseline(newRules(), run, run)
		assertEqual(t, formatFindings(b.Compare(0, newSnapshot(1), verify.Options{})))
		if findings := b.Compare(0, newSnapshot(2), verify.Options{}); verify.ClassifyFindings(findings) != verify.Duplicated {
			t.Errorf("findings for a duplicate row: %q", formatFindings(findings))
		}
	})
}

func BenchmarkSeededRows(b *testing.B) {
	const seeded = 1_000_000
	newSnapshot := func(balance string) *snapshot.Snapshot {
		s := parseSnapshot(0, "db.accounts id:serial,pk owner:unique token balance; > 0|ada|~|"+balance)
		for i := range seeded {
			s.Row(snapshot.Row{strconv.Itoa(i + 1), "owner-" + strconv.Itoa(i), fmt.Sprintf("%08x%s", i, messageUUID[8:]), "0"})
		}
		return s
	}
	run := verify.BaselineRun{Before: newSnapshot("0"), After: []*snapshot.Snapshot{newSnapshot("350")}}
	actual := newSnapshot("450")
	var baseline *verify.Baseline
	b.Run("baseline", func(b *testing.B) {
		for b.Loop() {
			baseline = verify.NewBaseline(newRules(), run, run)
		}
	})
	b.Run("compare", func(b *testing.B) {
		for b.Loop() {
			if findings := baseline.Compare(0, actual, verify.Options{}); len(findings) != 1 {
				b.Fatalf("%q", formatFindings(findings))
			}
		}
	})
}
