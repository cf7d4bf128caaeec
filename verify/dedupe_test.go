package verify_test

import (
	"testing"

	"github.com/mqdup/mqdup/verify"
)

func TestDedupeRecords(t *testing.T) {
	const inbox = "db.inbox message_id:pk consumer status attempts kafka_offset at payload;"
	const body = `{"status":"NEW","order_id":"o-1","owner":"ada","cents":100,"qty":1,"placed":"2031-05-06T14:03:40Z"}`
	const byOffset = "db.log topic:pk partition:pk offset:pk at;"
	const notes = "db.notifications message_id status attempts;"
	withNewID := verify.Options{NewIDs: []string{"m-1-again"}}
	sameID := withBodies(`{"order_id":"m-1"}`, `{"order_id":"m-2"}`)
	runCompareCases(t, []compareCase{
		{
			name:    "inbox with changed, missing and extra rows",
			final:   orders + inbox + "> m-1|billing|done|1|0|${now}|" + body + "; > m-2|billing|done|1|1|${now}|~",
			actual:  orders + inbox + "> m-1|billing|retried|3|7|${now}|" + body + "; > m-1-again|billing|done|1|8|${now}|" + body,
			options: withNewID,
		},
		{
			name: "keyed by offset", final: orders + byOffset + "> topups|0|0|${now}",
			actual: orders + byOffset + "> topups|0|0|${now}; > topups|0|1|${now}",
		},
		{
			name: "stored offsets", final: orders + "db.pos topic:pk part:pk next_offset; > topups|0|2",
			actual: orders + "db.pos topic:pk part:pk next_offset; > topups|0|3",
		},
		{
			name: "keyed by the body's event id", configure: withBodies(`{"eventId":"e-1"}`),
			final: orders + "db.processed id:pk tries; > e-1|1", actual: orders + "db.processed id:pk tries; > e-1|2",
		},
		{
			name: "a table with business values is an effect", final: orders + "db.inbox message_id owner; > m-1|ada",
			actual:   orders + "db.inbox message_id owner",
			expected: []string{"lost message_id=m-1: 1 row, 0"},
		},
		{
			name: "shipments", final: orders + "db.shipments order_id; > o-1", actual: orders + "db.shipments order_id; > o-1; > o-1",
			expected: []string{"duplicated order_id=o-1: 1 row, 2"},
		},
		{
			name: "shipments keyed by a business id that equals the message id", configure: sameID,
			final: orders + "db.shipments order_id; > m-1", actual: orders + "db.shipments order_id",
			expected: []string{"lost order_id=m-1: 1 row, 0"},
		},
		{
			name: "possible dedupe table with a missing row", final: orders + notes + "> m-1|sent|1", actual: orders + notes,
			expected: []string{"lost message_id=m-1: 1 row, 0"},
		},
		{
			name: "possible dedupe table with a row for a new id", final: orders + notes + "> m-1|sent|1",
			actual: orders + notes + "> m-1|sent|2; > m-1-again|sent|1", options: withNewID,
		},
		{
			name: "possible dedupe table that is the only effect", final: notes + "> m-1|sent|1",
			actual: notes + "> m-1|sent|2; > m-1-again|sent|1", options: withNewID,
			expected: []string{"duplicated message_id=<message id>: 1 row, 2"},
		},
		{
			name: "a set that is the only effect", final: "cache; > seen|set|m-1||false", actual: "cache",
			expected: []string{"lost seen.m-1: 1 value, 0"},
		},
		{
			name: "dedupe table used by an invariant", final: orders + "db.inbox message_id; > m-1",
			actual: orders + "db.inbox message_id",
			configure: func(r *verify.Rules) {
				r.Invariants = []verify.Invariant{{Store: "db", Query: "SELECT count(*) FROM inbox"}}
			},
			expected: []string{"lost message_id=m-1: 1 row, 0"},
		},
		{
			name: "a row may store either message id", final: "db.a owner:pk n event_id; > ada|100|m-1",
			actual: "db.a owner:pk n event_id; > ada|100|m-1-again", options: withNewID,
		},
		{
			name: "an outbox's attempts", final: "db.outbox order_id attempts last_error; > o-1|1|~",
			actual: "db.outbox order_id attempts last_error; > o-1|2|timeout",
		},
		{
			name: "a table that only a fault writes to", final: orders, actual: orders + "db.refunds order_id; > o-1",
			expected: []string{"different order_id=o-1: 0 rows, 1 db.refunds"},
		},
	})
}

func TestKeyClassification(t *testing.T) {
	for row, isMarker := range map[string]bool{
		"done:m-1|string||1|false": true, "m-1|string||1|true": true, "done_m-1|string||${now}|false": true,
		"idem:m-1|string||2|true":  true,
		"processed|set|m-1||false": true, "processed|hash|m-1|${ms}|false": true, "inbox:m-1|hash|status|done|true": true,
		"dedupe|zset|m-1|${s}|false": true, "lock:ada|string||${u1}|true": true, "lock:o-1|string||1|true": true,
		"notified:o-1|string||1|true": true,
		"seen:o-1|string||1|false":    true, "x:o-1|string||OK|true": true, "seen:topups:0:1|string||1|false": true,
		"attempts:m-1|string||1|true":                           true,
		`idem:m-1|string||{"status":"done","at":"${now}"}|true`: true,

		"visits:ada|string||1|true": false, "processed:ada|string||1|true": false, "processed|string||2|false": false,
		"count:m-1|string||1|true":     false,
		"balance:ada|string||350|true": false, "status:o-2|string||PAID|true": false, "done|list||m-1|true": false,
		"shipped|set|o-1||true":           false,
		"payment:m-1|hash|cents|100|true": false, `receipt:m-1|string||{"owner":"ada"}|true`: false,
		"notified:o-1|string||1|false":        false,
		"mail|stream||{\"id\":\"m-1\"}|false": false,
	} {
		t.Run(row, func(t *testing.T) {
			withKey := orders + "cache; > " + row
			b := compareCase{final: withKey}.newBaseline()
			if markers := b.FindDedupeKeys(parseSnapshot(2, withKey)); (len(markers["cache"]) == 1) != isMarker {
				t.Errorf("markers: %q", markers)
			}
			if findings := b.Compare(1, parseSnapshot(2, orders+"cache"), verify.Options{}); (len(findings) == 0) != isMarker {
				t.Errorf("findings without the key: %q", formatFindings(findings))
			}
		})
	}
	runCompareCases(t, []compareCase{
		{name: "lock left by a killed instance", final: orders, actual: orders + "cache; > busy:o-1|string||4711|true"},
		{
			name: "a stored offset", final: orders + "cache; > offset:topups:0|string||2|false",
			actual: orders + "cache; > offset:topups:0|string||3|false",
		},
		{
			name: "a flag that is a counter", final: orders + "cache; > sent:o-1|string||1|true",
			actual:   orders + "cache; > sent:o-1|string||2|true",
			expected: []string{"duplicated sent:o-1: 1, 2"},
		},
		{
			name: "a list", final: "cache; > mail|list||o-1|true; > mail|list||o-2|true",
			actual:   "cache; > mail|list||o-1|true; > mail|list||o-1|true; > mail|list||o-2|true",
			expected: []string{"duplicated mail value=o-1: 1 value, 2"},
		},
		{
			name: "a hash", final: "cache; > balances|hash|ada|350|false", actual: "cache; > balances|hash|ada|450|false",
			expected: []string{"duplicated balances.ada: 350, 450"},
		},
		{
			name: "key deleted by the fault", final: orders + "cache; > x:m-1|string||1|false", actual: orders + "cache",
			options: verify.Options{DeletedKeys: map[string][]string{"cache": {"x:m-1"}}},
		},
	})
}

func TestEffects(t *testing.T) {
	const history = "db.history at took; > ${now}|${run};"
	b := compareCase{
		before: history + accounts + "> ada|0; > bob|0",
		final: history + accounts + "> ada|350; > bob|0;" + orders +
			"db.inbox message_id; > m-1; cache; > done:m-1|string||1|true; bank; > POST|/pay|{}|",
	}.newBaseline()
	assertEqual(t, b.Effects(), verify.Effect{Location: "bank", Change: "1 call made: POST /pay"},
		verify.Effect{Location: "db.accounts", Change: "1 row changed"}, verify.Effect{Location: "db.orders", Change: "2 rows added"})

	for after, expected := range map[stateText]bool{
		"": false, "cache; > done:m-1|string||1|false": false, "db.processed_messages id; > m-1": false,
		"db.pos partition offset; > 0|2": false,
		"db.audit order_id; > o-1":       false, "db.receipts id; > m-1": true, "cache; > shipped|set|m-1||false": true,
		"cache; > n|string||1|true":                                  true,
		"db.inbox id body; > m-2|" + newRules().Messages[1].Texts[0]: true,
	} {
		r := newRules()
		r.Ignore = []string{"db.audit"}
		if actual := verify.HasEffect(r, parseSnapshot(0, history), parseSnapshot(0, history+after)); actual != expected {
			t.Errorf("HasEffect(%q) = %v", after, actual)
		}
	}
}
