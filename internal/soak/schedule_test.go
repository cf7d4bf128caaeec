package soak

import (
	"maps"
	"slices"
	"testing"

	"github.com/mqdup/mqdup/inject"
)

// newHandler returns a lookup, a write and an offset commit, for two messages of one class.
func newHandler() inject.HandlerProfile {
	steps := []inject.Step{
		{Store: "cache", Name: "cache-get", Operation: inject.Read, CanInjectError: true},
		{Store: "db", Name: "db-insert", Operation: inject.Write, Durable: true},
		{Store: "broker", Name: "commit-offset", Operation: inject.Ack},
	}
	batches := []inject.Batch{{Message: "m-1", HasID: true, Steps: steps}, {Index: 1, Message: "m-2", IsLast: true, Steps: steps}}
	return inject.HandlerProfile{Batches: batches, Representatives: batches[:1], UsesExpiringKeys: true}
}

func takeIDs(load Load, count int) (ids []string) {
	schedule, _ := newFaultSchedule(inject.Faults(), newHandler(), load)
	for range count {
		ids = append(ids, schedule.takeNext().ID)
	}
	return ids
}

func TestScheduleDependsOnlyOnTheSeed(t *testing.T) {
	first, again, other := takeIDs(Load{Instances: 2, Seed: 1}, 50), takeIDs(Load{Instances: 2, Seed: 1}, 50), takeIDs(Load{Instances: 2, Seed: 2}, 50)
	if !slices.Equal(first, again) || slices.Equal(first, other) {
		t.Errorf("seed 1 gave %q and %q, and seed 2 %q", first, again, other)
	}
}

func TestScheduleVisitsEveryTrialThatHasAnAction(t *testing.T) {
	expected := map[string]bool{}
	for _, fault := range inject.Faults() {
		for _, planned := range fault.Plan(newHandler()) {
			if planned.Inject != nil && planned.SkipReason == "" {
				expected[planned.ID] = true
			}
		}
	}
	actual := slices.Compact(slices.Sorted(slices.Values(takeIDs(Load{Instances: 2, Seed: 1}, 2*len(expected)))))
	if len(actual) < 20 || !slices.Equal(actual, slices.Sorted(maps.Keys(expected))) {
		t.Errorf("scheduled %q, expected %v", actual, expected)
	}
}

func TestEveryFaultIsScheduledOrSkippedWithAReason(t *testing.T) {
	_, skipped := newFaultSchedule(inject.Faults(), newHandler(), Load{Instances: 1})
	actual := map[inject.Name]string{}
	for _, planned := range skipped {
		actual[planned.Fault] = planned.SkipReason
	}
	const runOnly = "soak does not inject it; `mqdup run` does"
	expected := map[inject.Name]string{
		inject.Rebalance: "it needs two instances", inject.DedupeLoss: "it needs two instances",
		inject.LeaderFailover: runOnly, inject.Stall: runOnly, inject.BrokerRestart: runOnly,
		inject.ProducerRestart: runOnly, inject.AbortedTransaction: runOnly, inject.LogTruncation: runOnly,
	}
	if !maps.Equal(actual, expected) {
		t.Errorf("skipped %v, expected %v", actual, expected)
	}
}
