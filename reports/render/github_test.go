package render

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/mqdup/mqdup/reports"
	"github.com/mqdup/mqdup/verify"
)

func TestGitHubOutputStaysWithinLimits(t *testing.T) {
	result := newResult()
	for i := range 40 {
		scenario := newScenario(newFailedTrial("crash/1", verify.Finding{Check: "sums", Violation: verify.Lost, Store: "db"}))
		scenario.Name, scenario.Invariants = fmt.Sprint("scenario ", i), []reports.Invariant{{Invariant: "sums", Line: 17}}
		result.Scenarios = append(result.Scenarios, scenario)
	}
	result.CI = reports.DetectCI(func(name string) string {
		return map[string]string{"GITHUB_ACTIONS": "true", "GITHUB_WORKSPACE": "/w", "PWD": "/w/shop"}[name]
	})
	summaryPath, existing := filepath.Join(t.TempDir(), "summary"), strings.Repeat("x", maxSummaryBytes-5000)
	requireNoError(t, os.WriteFile(summaryPath, []byte(existing), 0o600))
	var annotations strings.Builder
	requireNoError(t, WriteGitHub(&annotations, summaryPath, result))
	if actual := strings.Count(annotations.String(), "\n"); actual != maxAnnotations {
		t.Errorf("expected %d annotations, actual %d", maxAnnotations, actual)
	}
	assertContains(t, annotations.String(), "::error file=shop/orders.yaml,line=17,", "31 more are in the step summary")
	appended, preserved := strings.CutPrefix(string(must(os.ReadFile(summaryPath))), existing)
	if !preserved || len(appended) >= 5000 {
		t.Errorf("existing summary preserved: %t; appended %d bytes, expected fewer than 5000", preserved, len(appended))
	}
	assertContains(t, appended, "# mqdup: FAIL", "Truncated.")
}
