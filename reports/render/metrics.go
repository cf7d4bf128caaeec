package render

import (
	"io"
	"maps"
	"slices"

	dto "github.com/prometheus/client_model/go"
	"github.com/prometheus/common/expfmt"
	"github.com/samber/lo"

	"github.com/mqdup/mqdup/reports"
	"github.com/mqdup/mqdup/reports/internal/view"
	"github.com/mqdup/mqdup/verify"
)

// metricFamilies groups samples by metric name, as the Prometheus text format requires.
type metricFamilies []*dto.MetricFamily

// addMetric appends metric to the family called name. labels alternates names and values.
func (f *metricFamilies) addMetric(name, help string, kind dto.MetricType, metric *dto.Metric, labels []string) {
	for pair := range slices.Chunk(labels, 2) {
		metric.Label = append(metric.Label, &dto.LabelPair{Name: &pair[0], Value: &pair[1]})
	}
	if family, ok := lo.Find(*f, func(family *dto.MetricFamily) bool { return family.GetName() == name }); ok {
		family.Metric = append(family.Metric, metric)
	} else {
		*f = append(*f, &dto.MetricFamily{Name: &name, Help: &help, Type: &kind, Metric: []*dto.Metric{metric}})
	}
}

func (f *metricFamilies) addGauge(name, help string, value float64, labels ...string) {
	f.addMetric(name, help, dto.MetricType_GAUGE, &dto.Metric{Gauge: &dto.Gauge{Value: &value}}, labels)
}

func (f *metricFamilies) addCounter(name, help string, value int, labels ...string) {
	f.addMetric(name, help, dto.MetricType_COUNTER, &dto.Metric{Counter: &dto.Counter{Value: new(float64(value))}}, labels)
}

func (f *metricFamilies) addSummary(name, help string, latency reports.Latency, labels ...string) {
	quantiles := []*dto.Quantile{{Quantile: new(0.5), Value: &latency.Median}, {Quantile: new(0.99), Value: &latency.P99}}
	summary := &dto.Summary{SampleCount: new(uint64(latency.Count)), SampleSum: &latency.Sum, Quantile: quantiles}
	f.addMetric(name, help, dto.MetricType_SUMMARY, &dto.Metric{Summary: summary}, labels)
}

func writeMetrics(w io.Writer, report *view.Report) error {
	var f metricFamilies
	f.addGauge("mqdup_exit_status", "The exit status of the run; 0 is a pass.", float64(report.Status))
	f.addGauge("mqdup_finished_timestamp_seconds", "The Unix time at which the run ended.", float64(report.Finished.Unix()))
	for _, s := range report.ScenarioViews {
		labels := []string{"scenario", s.Title}
		f.addGauge("mqdup_scenario_passed", "1 if the scenario passed.", lo.Ternary(s.Verdict == verify.Pass, 1.0, 0), labels...)
		f.addGauge("mqdup_scenario_duration_seconds", "The duration of the scenario.", s.Seconds, labels...)
		groups := lo.PartitionBy(s.Trials, func(t reports.Trial) [2]string { return [2]string{t.Fault, string(t.Verdict)} })
		for _, trials := range groups {
			f.addGauge("mqdup_trials", "Trials by fault and verdict.", float64(len(trials)),
				"scenario", s.Title, "fault", trials[0].Fault, "verdict", string(trials[0].Verdict))
		}
		m := s.Metrics
		if m == nil {
			continue
		}
		f.addCounter("mq_messages_consumed_total", "Messages consumed, duplicates included.", m.Consumed, labels...)
		f.addCounter("mq_duplicate_messages_total", "Deliveries of a message that had been delivered before.", m.Duplicates, labels...)
		f.addCounter("mq_redeliveries_total", "Deliveries that the broker repeated.", m.Redeliveries, labels...)
		f.addCounter("mq_transactions_total", "Store transactions.", m.Transactions, labels...)
		f.addCounter("mq_failed_transactions_total", "Store transactions that failed.", m.FailedTransactions, labels...)
		f.addGauge("mq_consumer_lag_max", "The maximum consumer lag, in messages.", float64(m.MaxLag), labels...)
		f.addGauge("mq_backlog_drain_seconds", "The time from the last publish to the last settlement.", m.DrainSeconds, labels...)
		f.addSummary("mq_processing_seconds", "The processing time of a message, excluding pauses by mqdup.", m.Processing, labels...)
		for _, store := range slices.Sorted(maps.Keys(m.Stores)) {
			f.addSummary("mq_store_latency_seconds", "The response time of a store.", m.Stores[store], "scenario", s.Title, "store", store)
		}
	}
	for _, family := range f {
		if _, err := expfmt.MetricFamilyToText(w, family); err != nil {
			return err
		}
	}
	return nil
}
