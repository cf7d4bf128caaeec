package reports_test

import (
	"strings"
	"testing"

	"github.com/mqdup/mqdup/reports"
	"github.com/mqdup/mqdup/reports/internal/format"
)

func TestEvaluateThresholds(t *testing.T) {
	evaluateScenario := func(soak bool, thresholds ...reports.ThresholdResult) reports.Scenario {
		scenario := reports.Scenario{
			Servers: []reports.Server{{Name: "cache", Type: "redis"}, {Name: "db", Type: "postgres"}},
			Metrics: &reports.Metrics{
				Soak: soak, Consumed: 100, Duplicates: 20, Transactions: 10, FailedTransactions: 1, MaxLag: 1001,
				Stores: map[string]reports.Latency{"cache": {Median: 0.001, P99: 0.06}, "db": {Median: 1, P99: 1}},
			},
		}
		reports.EvaluateThresholds(&scenario, thresholds)
		return scenario
	}
	assertWarnings := func(scenario reports.Scenario, expected string) {
		t.Helper()
		actual := format.JoinFunc(" ", scenario.Warnings, func(warning string) string { return strings.Fields(warning)[0] })
		if actual != expected {
			t.Errorf("expected warnings on %q, actual %q", expected, actual)
		}
	}
	assertWarnings(evaluateScenario(false), "max_lag")
	soak := evaluateScenario(true,
		reports.ThresholdResult{MetricName: "duplicate_rate", Max: 0.2}, reports.ThresholdResult{MetricName: "db.latency_p99", Max: 0.5})
	assertWarnings(soak, "failed_transaction_rate max_lag cache.latency_p99")
	if actual := soak.Thresholds(); !actual[0].Passed || actual[0].Observed != 0.2 || actual[1].Passed || actual[1].Observed != 1 {
		t.Errorf("expected duplicate_rate to pass at 0.2 and db.latency_p99 to fail at 1, actual %v", actual)
	}
}
