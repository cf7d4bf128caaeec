package verdicts_test

import (
	"flag"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/mqdup/mqdup/internal/diagnosis"
	"github.com/mqdup/mqdup/internal/engine"
	"github.com/mqdup/mqdup/internal/history"
	"github.com/mqdup/mqdup/reports"
	"github.com/mqdup/mqdup/verify"
)

// The unit tests of internal/diagnosis and internal/profile read histories of the consumers in this file.
// To record them again, or only the one called NAME:
//
//	go test ./test/verdicts -record -run 'Fixtures'
//	go test ./test/verdicts -record -run 'Fixtures/^NAME$'
var record = flag.Bool("record", false, "run every consumer of the history fixtures, and overwrite the fixtures")

// maxFixtureEntries truncates the history of a consumer that loops.
const maxFixtureEntries = 24

type diagnosisFixture struct {
	consumer
	trial string
	failure
}

// TestDiagnosisFixtures always runs the consumers whose verdict no other test here checks, and the rest only with -record.
func TestDiagnosisFixtures(t *testing.T) {
	t.Parallel()
	fixtures := listEndToEndFixtures()
	if *record {
		maps.Copy(fixtures, listRecordOnlyFixtures())
	}
	for name, fixture := range fixtures {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			o, histories := fixture.runWithHistories(t, fixture.trial)
			o.expectFailures(failures{fixture.trial: fixture.failure})
			if *record && !t.Failed() {
				trial := o.findTrial(fixture.trial)
				writeFixture(t, "diagnosis", name, selectTimelineEntries(histories[trial.ID], trial.Timeline))
				writeFixture(t, "diagnosis", name+".baseline", selectMessageEntries(histories[engine.BaselineID], trial.Message))
			}
		})
	}
}

func listEndToEndFixtures() map[string]diagnosisFixture {
	return map[string]diagnosisFixture{
		"reused-offset": {
			consumer{script: "message: " + strings.ReplaceAll(creditOnce, "done:{id}", "done:orders:0:{offset}") + "; ack"},
			"log-truncation/m-2", failure{verify.Lost, diagnosis.DedupesByOffset},
		},
		"deleted-dedupe-key": {
			consumer{script: "message: " + creditOnce + "; ack"},
			"dedupe-loss/m-1/before-commit-offset/redelivered", failure{verify.Duplicated, diagnosis.VolatileDedupeKey},
		},
		"read-uncommitted": {
			consumer{script: "message: " + credit + "; ack", env: object{"READ_UNCOMMITTED": "1"}},
			"aborted-transaction/m-1/retried", failure{verify.Duplicated, diagnosis.ReadsUncommitted},
		},
		"repeated-publish": {
			consumer{
				script: "message: publish receipts r-{order}; ack",
				stores: object{"out": object{"type": "topic", "name": "receipts"}},
			},
			"producer-retry/m-1", failure{verify.Duplicated, diagnosis.PublishRepeated},
		},
		"retried-conflict": {
			consumer{script: `message: sql "INSERT INTO inbox VALUES ($1)" {id}; ` + chargeOnce + "; ack"},
			"producer-retry/m-1", failure{verify.Stuck, diagnosis.ConflictRetried},
		},
		"retried-write": {
			consumer{script: "message: " + credit + "; ack"},
			"store-error/m-1/after-cache-incrby/cut", failure{verify.Duplicated, diagnosis.WriteRetried},
		},
	}
}

func listRecordOnlyFixtures() map[string]diagnosisFixture {
	const advanceOffset = `redis EVAL "return redis.call('SET', KEYS[1], ARGV[1] + 1)" 1 offset:orders:0 {offset}`
	return map[string]diagnosisFixture{
		"no-dedupe": {
			consumer{script: "message: " + credit + "; ack"},
			"ack-loss/m-1/before-commit-offset", failure{verify.Duplicated, diagnosis.NoDedupe},
		},
		"lookup-of-unwritten-key": {
			consumer{script: "message: " + checkDedupeKey + "; " + credit + "; redis INCR orders; ack"},
			"crash/m-1/before-cache-incr", failure{verify.Duplicated, diagnosis.NoDedupe},
		},
		"dedupe-by-offset": {
			consumer{script: "message: " + strings.ReplaceAll(creditOnce, "done:{id}", "done:orders:0:{offset}") + "; ack"},
			"producer-retry/m-1", failure{verify.Duplicated, diagnosis.NoDedupe},
		},
		"key-after-work": {
			consumer{script: "message: " + checkDedupeKey + "; " + credit + "; " + setDedupeKey + "; ack"},
			"crash/m-1/before-cache-set", failure{verify.Duplicated, diagnosis.DedupeAfterCommit},
		},
		"check-then-act": {
			consumer{script: "message: " + checkDedupeKey + `; multi "INCRBY balance:{account} {cents}" "SET done:{id} 1"; ack`},
			"rebalance/m-1/after-cache-exists", failure{verify.Duplicated, diagnosis.CheckThenAct},
		},
		"ignored-conflict": {
			consumer{script: "message: redis SET done:{id} 1 NX; " + credit + "; ack"},
			"producer-retry/m-1", failure{verify.Duplicated, diagnosis.ConflictIgnored},
		},
		"random-idempotency-key": {
			consumer{script: "message: " + charge + " {uuid}; ack"},
			"producer-retry/m-1", failure{verify.Duplicated, diagnosis.CallWithoutKey},
		},
		"new-message-id": {
			consumer{script: "message: " + creditOnce + "; ack"},
			"producer-restart/m-1", failure{verify.Duplicated, diagnosis.DedupesByMessageID},
		},
		"swallowed-error": {
			consumer{script: "message: " + credit + "; ack; " + setDedupeKey + "\nerror: ack"},
			"store-error/m-1/before-cache-incrby/error", failure{verify.Lost, diagnosis.ErrorSwallowed},
		},
		"retry-finds-own-key": {
			consumer{script: "message: " + claimDedupeKey + "; " + credit + "; ack"},
			"store-error/m-1/before-cache-incrby/error", failure{verify.Lost, diagnosis.DedupeBeforeWork},
		},
		"call-after-commit": {
			consumer{script: "message: " + creditOnce + "; if {last} " + chargeOnce + "; ack"},
			"crash/m-1/after-cache-script", failure{verify.Lost, diagnosis.NoOutbox},
		},
		"ack-first": {
			consumer{script: "message: ack; " + creditOnce},
			"crash/m-1/before-cache-script", failure{verify.Lost, diagnosis.AcksBeforeWork},
		},
		"commit-past-worker": {
			consumer{script: "message: fork; " + creditOnce + "; ack"},
			"stall/m-1/before-cache-script", failure{verify.Lost, diagnosis.AcksUnfinishedWork},
		},
		"offset-before-work": {
			consumer{
				script: "assigned: redis GET offset:orders:0; if {last} let offset {last}\nmessage: " + advanceOffset +
					"; " + credit,
				timeout: shortTimeout,
			},
			"crash/m-1/before-cache-incrby", failure{verify.Lost, diagnosis.StartsPastMessage},
		},
		"absolute-update": {
			consumer{script: "message: redis SET limit:{account} {cents}; ack"},
			"replay/m-1", failure{verify.Stale, diagnosis.UnguardedUpdate},
		},
		"lock-without-ttl": {
			consumer{
				script: "message: redis SET lock:{order} {instance} NX; unless {last} goto error; " + creditOnce +
					"; redis DEL lock:{order}; ack",
				timeout: shortTimeout,
			},
			"crash/m-1/before-cache-script", failure{verify.Stuck, diagnosis.Unknown},
		},
		"relay-removes-first": {
			consumer{script: "message: redis RPUSH outbox:charges {order}; ack\n" + relayThatRemovesFirst},
			"crash/m-1/after-cache-lpop", failure{verify.Lost, diagnosis.Unknown},
		},
	}
}

const relayThatRemovesFirst = "every 200ms: redis LPOP outbox:charges; unless {last} return; let order {last}; " + chargeOnce

func TestProfileFixtures(t *testing.T) {
	if !*record {
		t.Skip("runs only with -record")
	}
	t.Parallel()
	for name, script := range map[string]string{
		"repeats": "message: " + checkDedupeKey + "; redis SET item:{order}:1 sold; " + setDedupeKey +
			"; redis SET item:{order}:2 sold; ack",
		"transaction":  "message: " + inboxAndOrder + "; ack",
		"commit-timer": "message: " + creditOnce + "; store-offset\nevery 400ms: commit",
		"ack-first":    "message: ack; " + creditOnce,
		"relay":        "message: ack; redis RPUSH outbox:charges {order}\n" + relayThatRemovesFirst,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			o, histories := consumer{script: script, messages: newOrders(1)}.runWithHistories(t, engine.BaselineID)
			o.expectPass()
			if !t.Failed() {
				writeFixture(t, "profile", name, selectMessageEntries(histories[engine.BaselineID], "m-1"))
			}
		})
	}
}

// runWithHistories also returns the histories, by trial id.
func (c consumer) runWithHistories(t *testing.T, trialID string) (outcome, map[string][]history.Entry) {
	t.Helper()
	histories := map[string][]history.Entry{}
	options := engine.Options{Trial: trialID, SaveHistory: true, OnProgress: func(progress engine.Progress) {
		if progress.Trial != nil {
			histories[progress.Trial.ID] = progress.History
		}
	}}
	return c.runWith(t, options), histories
}

// selectTimelineEntries returns the entries that a timeline was built from, which are those that the diagnosis received.
func selectTimelineEntries(entries []history.Entry, timeline []reports.TimelineEvent) (selected []history.Entry) {
	for _, entry := range entries {
		if len(timeline) > 0 && entry.Text == timeline[0].Text && entry.Instance == timeline[0].Actor {
			selected, timeline = append(selected, entry), timeline[1:]
		}
	}
	return selected
}

// selectMessageEntries returns the entries of a baseline run from the delivery of a message to the next delivery.
func selectMessageEntries(entries []history.Entry, message string) []history.Entry {
	entries = entries[slices.IndexFunc(entries, func(entry history.Entry) bool { return entry.Text == "received "+message }):]
	if i := slices.IndexFunc(entries[1:], func(entry history.Entry) bool { return entry.Kind == history.Delivery }); i >= 0 {
		return entries[:1+i]
	}
	return entries
}

func writeFixture(t *testing.T, packageName, name string, entries []history.Entry) {
	t.Helper()
	lines, err := history.MarshalJSONLines(entries[:min(len(entries), maxFixtureEntries)])
	if err == nil {
		err = os.WriteFile(filepath.Join("../../internal", packageName, "testdata", name+".jsonl"), lines, 0o600)
	}
	if err != nil {
		t.Fatal(err)
	}
}
