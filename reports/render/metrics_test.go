package render

import "testing"

func TestPromtoolAcceptsMetricsAndAlertRules(t *testing.T) {
	runTool(t, renderAll(t, newUnsafeResult())["metrics.prom"], "promtool", "check", "metrics")
	runTool(t, "", "promtool", "test", "rules", "../../deploy/prometheus/alerts_test.yml")
}
