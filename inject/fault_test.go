package inject_test

import (
	"slices"
	"testing"

	"github.com/mqdup/mqdup/inject"
)

// newHandler rebatches a lookup, a write and an ack on a queue, for two messages of one class.
func newHandler() inject.HandlerProfile {
	steps := []inject.Step{
		{Store: "cache", Name: "cache-get", Operation: inject.Read, CanInjectError: true},
		{Store: "db", Name: "db-insert", Operation: inject.Write, Durable: true},
		{Store: "broker", Name: "ack", Operation: inject.Ack, NoReply: true},
	}
	batches := []inject.Batch{{Message: "m-1", HasID: true, Steps: steps}, {Index: 1, Message: "m-2", IsLast: true, Steps: steps}}
	return inject.HandlerProfile{Batches: batches, Representatives: batches[:1], UnsupportedReasons: map[inject.Feature]string{
		inject.Groups: "no groups", inject.Offsets: "no offsets", inject.Truncation: "no log", inject.Transactions: "no transactions",
	}}
}

// Users keep trial ids in scripts and in CI history, so they must not change.
func TestTrialIDs(t *testing.T) {
	listEveryPoint := func(fault string) (ids []string) {
		for _, point := range []string{"before-cache-get", "after-cache-get", "before-db-insert", "after-db-insert", "before-ack"} {
			ids = append(ids, fault+"/m-1/"+point)
		}
		return ids
	}
	expected := map[inject.Name][]string{
		"ack-loss":        {"ack-loss/m-1/before-ack"},
		"crash":           listEveryPoint("crash"),
		"rebalance":       listEveryPoint("rebalance"),
		"leader-failover": {"leader-failover/m-1/before-ack"},
		"producer-retry":  {"producer-retry/m-1", "producer-retry/m-1/before-db-insert"},
		"store-error": {
			"store-error/m-1/before-cache-get/cut", "store-error/m-1/before-cache-get/error", "store-error/m-1/before-cache-get/outage",
			"store-error/m-1/after-cache-get/cut",
			"store-error/m-1/before-db-insert/cut", "store-error/m-1/before-db-insert/outage", "store-error/m-1/after-db-insert/cut",
		},
		"stall":               {"stall/m-1/before-db-insert"},
		"shutdown":            {"shutdown/m-1/before-cache-get", "shutdown/m-1/before-db-insert", "shutdown/m-1/before-ack"},
		"replay":              {"replay/m-1"},
		"broker-restart":      {"broker-restart/m-1/before-ack"},
		"producer-restart":    {"producer-restart/m-1"},
		"aborted-transaction": {"aborted-transaction: no transactions"},
		"dedupe-loss":         {"dedupe-loss: the handler stores nothing in Redis"},
		"log-truncation":      {"log-truncation: no log"},
	}
	for _, fault := range inject.Faults() {
		var actual []string
		for _, trial := range fault.Plan(newHandler()) {
			if trial.SkipReason != "" {
				trial.ID += ": " + trial.SkipReason
			}
			actual = append(actual, trial.ID)
		}
		if !slices.Equal(actual, expected[fault.Name]) {
			t.Errorf("%s plans %q, expected %q", fault.Name, actual, expected[fault.Name])
		}
	}
}

func TestEveryFaultAccountsForAHandlerWithNoSteps(t *testing.T) {
	batches := []inject.Batch{{Message: "m-1", IsLast: true}}
	for _, fault := range inject.Faults() {
		trials := fault.Plan(inject.HandlerProfile{Batches: batches, Representatives: batches})
		if len(trials) == 0 || slices.ContainsFunc(trials, func(t inject.Trial) bool { return t.SkipReason == "" && t.Run == nil }) {
			t.Errorf("%s plans %+v: expected trials that each have a Run or a SkipReason", fault.Name, trials)
		}
	}
}
