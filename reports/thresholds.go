package reports

import (
	"fmt"
	"slices"
	"strings"

	"github.com/samber/lo"

	"github.com/mqdup/mqdup/reports/internal/format"
)

// The values above which operators typically raise an alert.
const (
	duplicateRateAlertLevel = 0.001
	failedRateAlertLevel    = 0.01
	lagAlertLevel           = 1000
	redisLatencyAlertLevel  = 0.05
)

// EvaluateThresholds compares s.Metrics with thresholds and stores the outcomes in it.
// It adds a warning for each metric that has no threshold and exceeds its typical alert level.
func EvaluateThresholds(s *Scenario, thresholds []ThresholdResult) {
	if s.Metrics == nil {
		return
	}
	values := s.Metrics.collectValues()
	s.Metrics.Thresholds = lo.Map(thresholds, func(threshold ThresholdResult, _ int) ThresholdResult {
		threshold.Observed = values[threshold.MetricName] // the latency of a store with no requests is 0
		threshold.Passed = threshold.Observed <= threshold.Max
		return threshold
	})
	warnAbove := func(name string, level float64, hint string) {
		if values[name] > level && !slices.ContainsFunc(thresholds, func(t ThresholdResult) bool { return t.MetricName == name }) {
			s.Warnings = append(s.Warnings, fmt.Sprintf("%s is %s, above the typical alert level of %s. %s",
				name, formatMetric(name, values[name]), formatMetric(name, level), hint))
		}
	}
	// Outside a soak, each of a few messages gets a fault: the rates are meaningless, and the p99 is one slow request.
	latencySuffix := ".latency_median"
	if s.Metrics.Soak {
		latencySuffix = ".latency_p99"
		const hint = "Injected faults inflate this rate, so it does not predict the rate in production."
		warnAbove("duplicate_rate", duplicateRateAlertLevel, hint)
		warnAbove("failed_transaction_rate", failedRateAlertLevel, hint)
	}
	warnAbove("max_lag", lagAlertLevel, "More instances and a larger prefetch drain a backlog faster.")
	for _, server := range s.Servers {
		if server.Type == "redis" {
			warnAbove(server.Name+latencySuffix, redisLatencyAlertLevel, "Every message waits for its dedupe lookup.")
		}
	}
}

// collectValues returns each metric under its key in the scenario's `thresholds`.
func (m *Metrics) collectValues() map[string]float64 {
	values := map[string]float64{
		"duplicates":              float64(m.Duplicates),
		"duplicate_rate":          ComputeRatio(m.Duplicates, m.Consumed),
		"redeliveries":            float64(m.Redeliveries),
		"failed_transaction_rate": ComputeRatio(m.FailedTransactions, m.Transactions),
		"max_lag":                 float64(m.MaxLag),
		"processing_median":       m.Processing.Median,
		"processing_p99":          m.Processing.P99,
		"backlog_time":            m.DrainSeconds,
	}
	for store, latency := range m.Stores {
		values[store+".latency_median"], values[store+".latency_p99"] = latency.Median, latency.P99
	}
	return values
}

// ComputeRatio returns count/total, or 0 if total is 0.
func ComputeRatio(count, total int) float64 {
	if total == 0 {
		return 0
	}
	return float64(count) / float64(total)
}

// Thresholds returns the evaluated thresholds, or nil if the scenario has no metrics.
func (s *Scenario) Thresholds() []ThresholdResult { return lo.FromPtr(s.Metrics).Thresholds }

// ExceededThresholds returns the thresholds that did not pass.
func (s *Scenario) ExceededThresholds() []ThresholdResult {
	return lo.Filter(s.Thresholds(), func(t ThresholdResult, _ int) bool { return !t.Passed })
}

func (t ThresholdResult) String() string {
	name := t.MetricName
	return fmt.Sprintf("%s is %s; the threshold is %s", name, formatMetric(name, t.Observed), formatMetric(name, t.Max))
}

func formatMetric(name string, value float64) string {
	switch {
	case strings.HasSuffix(name, "_rate"):
		return format.Percent(value)
	case name == "duplicates", name == "redeliveries", name == "max_lag":
		return format.Number(int(value))
	}
	return format.Seconds(value)
}
