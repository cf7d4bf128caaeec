package verify_test

import (
	"slices"
	"testing"
	"time"

	"github.com/mqdup/mqdup/verify"
)

func TestGeneratedValuesAreMaskedInEveryLayout(t *testing.T) {
	var cases []compareCase
	for _, name := range []string{
		"now", "sql", "http", "zoned", "local", "go", "java", "compact", "pg", "s", "ms", "us", "ns", "float", "exp",
		"month", "hour", "u1", "hex", "oid", "ulid", "instance",
	} {
		v := "${" + name + "}"
		cases = append(cases, compareCase{name: name, final: `db.t order_id a b c
			> o-1|` + v + `|made ` + v + `, once|{"x":[{"y":"` + v + `"}]}
			cache; > log:` + v + `|list||o-1|false
			bank; > POST|/a/` + v + `/b|{"at":"` + v + `"}|`})
	}
	runCompareCases(t, cases)
}

func TestMasking(t *testing.T) {
	withLongRun := func(r *verify.Rules) { r.Until = r.Since.Add(24 * time.Hour) }
	withSnapshotTime := verify.Options{SnapshotTime: runStart().Add(time.Minute)}
	const other = "0b1e0c52-9d3a-4f6e-8a21-5c4d3e2f1a0b"
	runCompareCases(t, []compareCase{
		{name: "binary uuid", final: "db.t id:bytes order_id; > ${binary}|o-1"},
		{name: "random text key", final: "db.t id:pk order_id; > ${cuid}|o-1"},
		{name: "time as an array", final: `db.t order_id doc; > o-1|{"at":${jackson}}`},
		{name: "uuid as a JSON key", final: `db.t order_id doc; > o-1|{"${u1}":1}`},
		{
			name: "order of JSON keys", final: `db.t order_id doc; > o-1|{"a":1,"b":2}`,
			actual: `db.t order_id doc; > o-1|{"b": 2, "a": 1}`,
		},
		{name: "order of a collection's columns", final: "db.t order_id a; > o-1|5", actual: "db.t b a order_id; > ~|5|o-1"},
		{
			name: "a message's uuid", final: "db.t order_id cart; > o-2|" + messageUUID, actual: "db.t order_id cart; > o-2|${u1}",
			expected: []string{"different o-2.cart: " + messageUUID + ", <id> db.t.cart"},
		},
		{
			name: "a seeded uuid", before: "db.p id; > " + other, final: "db.p id; > " + other + "; db.t order_id p; > o-1|" + other,
			actual:   "db.p id; > " + other + "; db.t order_id p; > o-1|${u1}",
			expected: []string{"different o-1.p: " + other + ", <id> db.t.p"},
		},
		{
			name: "a message's time within the run", final: "db.t order_id placed; > o-1|2031-05-06 14:03:40",
			actual:   "db.t order_id placed; > o-1|${sql}",
			expected: []string{"different o-1.placed: 2031-05-06 14:03:40, <time> db.t.placed"},
		},
		{
			name: "an expiry extended twice", final: "db.t owner until; > ada|${month}", actual: "db.t owner until; > ada|${months}",
			expected: []string{"different ada.until: <time+30d>, 2031-07-05T14:03:43Z db.t.until"},
		},
		{
			name:  "an expiry that is equal in both baseline runs by coincidence",
			final: "db.t owner until; > ada|2031-06-05T14:03:29Z", actual: "db.t owner until; > ada|${month}",
		},
		{
			name: "an hour's expiry extended twice in a long run", configure: withLongRun, options: withSnapshotTime,
			final: "db.t owner until; > ada|${hour}", actual: "db.t owner until; > ada|2031-05-06T16:03:43Z",
			expected: []string{"different ada.until: <time>, 2031-05-06T16:03:43Z db.t.until"},
		},
		{
			name: "an expiry extended once in a long run", configure: withLongRun, options: withSnapshotTime,
			final: "db.t owner until slot at; > ada|${hour}|2031-05-06T18:00:00Z|${local}",
		},
		{
			name: "a sum as large as a time", final: accounts + "> ada|1950000007", actual: accounts + "> ada|1950000107",
			expected: []string{"duplicated ada.balance: 1950000007, 1950000107"},
		},
		{
			name: "a different instance id", final: "db.t order_id handled_by; > o-1|instance-a",
			actual: "db.t order_id handled_by; > o-1|instance-b",
		},
		{
			name:   "delivery metadata",
			final:  "db.t order_id cents kafka_offset kafkaPartition delivery_tag redelivered source; > o-1|100|0|0|1|false|topups:0:0",
			actual: "db.t order_id cents kafka_offset kafkaPartition delivery_tag redelivered source; > o-1|100|4|1|2|true|topups:1:4",
		},
		{
			name: "business values named like delivery metadata", final: "db.t owner carbon_offset delivery_count; > ada|5|1",
			actual:   "db.t owner carbon_offset delivery_count; > ada|10|2",
			expected: []string{"duplicated ada.carbon_offset: 5, 10", "different ada.delivery_count: 1, 2 db.t.delivery_count"},
		},
		{
			name: "an offset field in the message", configure: withBodies(`{"owner":"ada","offset":5}`),
			final: "db.t owner offset; > ada|5", actual: "db.t owner offset; > ada|10",
			expected: []string{"duplicated ada.offset: 5, 10"},
		},
	})
}

func TestSerials(t *testing.T) {
	const lines, outbox = "db.lines parent:ref=orders.id qty;", "db.outbox aggregate_id payload;"
	runCompareCases(t, []compareCase{
		{
			name: "a serial that equals an amount by coincidence", final: ordersTable + "> 100|o-1|100|${now}",
			actual: ordersTable + "> 101|o-1|100|${now}",
		},
		{name: "shifted serials", final: orders, actual: shiftedOrders},
		{name: "declared reference", final: orders + lines + "> 1|1; > 2|2", actual: shiftedOrders + lines + "> 2|1; > 3|2"},
		{
			name: "reference to the wrong row", final: orders + lines + "> 2|2", actual: shiftedOrders + lines + "> 2|2",
			expected: []string{"different parent: <orders o-2>, <orders o-1> db.lines.parent"},
		},
		{
			name: "named reference to a rolled-back row", final: orders + `bank; > POST|/pay|{"orderId":1}|k`,
			actual:    shiftedOrders + `bank; > POST|/pay|{"orderId":1}|k`,
			configure: withBodies(`{"ref":"o-1"}`, `{"ref":"o-2"}`),
			expected:  []string{"different POST /pay body.orderId: <orders o-1>, <id> bank.body.orderId"},
		},
		{
			name: "in a payload, a path, a key and a sentence",
			final: orders + outbox + `> 1|{"id":1,"qty":1}; > 2|{"id":2,"qty":2}
				bank; > POST|/v1/orders/2/ship|Order 2 has 2 items|; cache; > order:1|string||100|false`,
			actual: shiftedOrders + outbox + `> 2|{"id":2,"qty":1}; > 3|{"id":3,"qty":2}
				bank; > POST|/v1/orders/3/ship|Order 3 has 2 items|; cache; > order:2|string||100|false`,
		},
		{
			name: "a counter that advanced with the serial", final: orders + "cache; > orders|string||2|false",
			actual:   shiftedOrders + "cache; > orders|string||3|false",
			expected: []string{"duplicated orders: 2, 3"},
		},
		{
			name:   "an ORM's pooled sequence",
			final:  "db.o id:pk order_id; > 1|o-1; > 2|o-2; db.o_seq next_val; > 51",
			actual: "db.o id:pk order_id; > 1|o-1; > 52|o-2; db.o_seq next_val; > 101",
		},
		{
			name: "an integer key from the message", configure: withBodies(`{"id":41}`), final: "db.o id:pk; > 41",
			actual:   "db.o id:pk; > 42",
			expected: []string{"lost id=41: 1 row, 0", "different id=42: 0 rows, 1 db.o"},
		},
		{
			name: "a number in a message that equals the serial by coincidence", configure: withBodies(`{"order":1}`, `{"order":2}`),
			final: orders + "db.shipments order_id; > 1; > 2", actual: shiftedOrders + "db.shipments order_id; > 1; > 2",
		},
		{
			name: "a seeded id", before: "db.a id:serial,pk n; > 1|0; > 2|0", final: "db.a id:serial,pk n; > 1|5; > 2|0",
			actual:   "db.a id:serial,pk n; > 1|0; > 2|5",
			expected: []string{"lost 1.n: 5, 0", "different 2.n: 0, 5 db.a.n"},
		},
		{
			name:     "uuid reference to a rolled-back row",
			final:    `db.o id:pk order_id; > ${u1}|o-1; out; > ||{}|{"order":"${u1}"}`,
			actual:   `db.o id:pk order_id; > ${u1}|o-1; out; > ||{}|{"order":"${u2}"}`,
			expected: []string{"different body.order: <o o-1>, <id> out.body.order"},
		},
	})
}

func TestStartupWrites(t *testing.T) {
	const history = "db.history rank:pk script at took;> 1|V1.sql|${now}|${run};"
	const workers = "db.workers name seen;> ${u1}|${now};"
	const login, charge, started = "bank;> POST|/login|secret|;", "> POST|/charges|o-1|;", "db.log what at;> started|${now};"
	runCompareCases(t, []compareCase{
		{name: "migrations", before: history, final: history + orders},
		{
			name: "two startups with equal duration", before: "db.h at execution_time;> ${now}|12",
			final:  orders + "db.h at execution_time;> ${now}|12",
			actual: orders + "db.h at execution_time;> ${now}|15",
		},
		{name: "a restart registers again", before: workers, final: orders + workers, actual: orders + workers + "> ${u2}|${now}"},
		{name: "a restart logs in again", before: login, final: login + charge, actual: login + charge + "> POST|/login|secret|"},
		{
			name: "a restart registers with its own instance id", before: "db.w name;> instance-a",
			final:  orders + "db.w name;> instance-a",
			actual: orders + "db.w name;> instance-a;> instance-b",
		},
		{
			name: "a restart is logged in an effect table", before: started, final: started + "> o-1|${now}",
			actual: started + "> o-1|${now};> started|${now}",
		},
		{
			name: "a duplicate effect next to a startup row", before: started, final: started + "> o-1|${now}",
			actual:   started + "> o-1|${now};> o-1|${now};> started|${now}",
			expected: []string{"duplicated what=o-1: 1 row, 2"},
		},
		{
			name: "a duplicate of an added row that equals a seeded row", before: "db.t order_id;> o-1",
			final:  "db.t order_id;> o-1;> o-1",
			actual: "db.t order_id;> o-1;> o-1;> o-1", expected: []string{"duplicated order_id=o-1: 1 row, 2"},
		},
		{
			name: "a call that no startup made", before: login, final: login + charge, actual: login + charge + "> POST|/refunds|o-1|",
			expected: []string{"different POST /refunds body=o-1: 0 calls, 1 bank.POST /refunds"},
		},
		{
			name: "a call ignored by its path", configure: withIgnore("bank.POST /refunds"), final: "bank;" + charge,
			actual: "bank;" + charge + charge + "> POST|/refunds|o-1|", expected: []string{"duplicated POST /charges body=o-1: 1 call, 2"},
		},
		{
			name:   "each instance stores the time of its last message",
			final:  orders + "cache;> worker:instance-a:last|string||${now}|false",
			actual: orders + "cache;> worker:instance-a:last|string||${now}|false;> worker:instance-b:last|string||${now}|false",
		},
		{
			name: "rows seeded at startup", before: "db.a id:pk owner:unique salt balance;> ${u1}|ada|${run}|0",
			final:  "db.a id:pk owner:unique salt balance;> ${u1}|ada|${run}|100",
			actual: "db.a id:pk owner:unique salt balance;> ${u1}|ada|${run}|200", expected: []string{"duplicated ada.balance: 100, 200"},
		},
		{
			name: "a fault changes a row that only startup writes", before: "db.s sku:pk n at;> x|5|${now}",
			final:  orders + "db.s sku:pk n at;> x|5|${now}",
			actual: orders + "db.s sku:pk n at;> x|6|${now}", expected: []string{"different x.n: 5, 6 db.s.n"},
		},
	})
}

func TestDisagreementsIncludeIgnoreEntries(t *testing.T) {
	c := compareCase{final: `db.t order_id luck doc; > o-1|${run}|{"a":{"b":${run}}}
		cache; > user:ada|hash|luck|${run}|false; > n|string||${run}|false
		bank; > POST|/pay|nonce=${run}&cents=100|
		out; > m-1||{"x-n":"${run}"}|{}`}
	var entries []string
	for _, f := range c.newBaseline().Disagreements() {
		entries = append(entries, f.Ignore)
	}
	assertEqual(t, entries, "bank.body.nonce", "cache.n", "cache.user:*.luck", "db.t.doc.a.b", "db.t.luck", "out.headers.x-n")
	for _, patterns := range [][]string{
		entries, {"bank", "cache.*", "db.t", "out.headers"},
		{"*.body", "cache.n", "cache.user:*", "db.*.luck", "db.t.doc", "out.messages"},
	} {
		c.configure = withIgnore(patterns...)
		assertEqual(t, formatFindings(c.newBaseline().Disagreements()))
	}
	c.configure = withIgnore("db.t.luc", "d", "cache.user", "bank.body.cents")
	if actual := c.newBaseline().Disagreements(); len(actual) != len(entries) {
		t.Errorf("patterns that should not match suppressed findings: %q", formatFindings(actual))
	}
}

func TestMasksIncludeThoseFromCompare(t *testing.T) {
	b := compareCase{final: orders + "db.audit n; > 1", configure: withIgnore("db.audit")}.newBaseline()
	b.Compare(1, parseSnapshot(2, orders+"cache; > lock:o-1|string||${u1}|true"), verify.Options{})
	var locations []string
	for _, m := range b.Masks() {
		locations = append(locations, m.Location)
	}
	assertEqual(t, slices.Compact(locations), "cache.lock:*", "db.audit", "db.orders.at", "db.orders.id")
}
