package reports_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/samber/lo"

	"github.com/mqdup/mqdup/reports"
	"github.com/mqdup/mqdup/reports/internal/format"
	"github.com/mqdup/mqdup/reports/internal/view"
	"github.com/mqdup/mqdup/reports/render"
	"github.com/mqdup/mqdup/verify"
)

// fixturePath is a real result in format 1. Never edit it: users keep such files.
const fixturePath = "testdata/format-1.json"

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func requireNoError(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// assertContains checks that text contains each substring, ignoring line wrapping.
func assertContains(t testing.TB, text string, substrings ...string) {
	t.Helper()
	for _, substring := range substrings {
		if !strings.Contains(format.CollapseSpace(text), substring) {
			t.Errorf("expected %q in:\n%.3000s", substring, text)
		}
	}
}

var startTime = time.Date(2027, 3, 10, 12, 0, 0, 0, time.UTC)

func readFixture() *reports.Result { return must(reports.Read(fixturePath)) }

func newTrial(id string, verdict verify.Verdict) reports.Trial {
	if verdict == verify.Fail {
		return newFailedTrial(id, newFinding(verify.Duplicated, "db"))
	}
	injected := verdict == verify.Pass && id != reports.BaselineID
	return reports.Trial{ID: id, Fault: view.ParseFault(id), Verdict: verdict, Injected: injected}
}

func newFailedTrial(id string, findings ...verify.Finding) reports.Trial {
	return reports.Trial{
		ID: id, Fault: view.ParseFault(id), Verdict: verify.Fail, Injected: true,
		Violation: verify.ClassifyFindings(findings), Findings: findings,
	}
}

func newFinding(kind verify.ViolationKind, store string) verify.Finding {
	return verify.Finding{
		Check: verify.CheckMatchesBaseline, Violation: kind, Store: store, Table: "orders",
		Subject: "id=1", Expected: "1 row", Actual: "2",
	}
}

// newScenario returns a scenario with a passed baseline run followed by trials.
func newScenario(trials ...reports.Trial) reports.Scenario {
	trials = append([]reports.Trial{newTrial(reports.BaselineID, verify.Pass)}, trials...)
	planned := lo.Map(trials, func(t reports.Trial, _ int) string { return t.ID })
	return reports.Scenario{Name: "orders", Path: "orders.yaml", SHA256: "5e", Trials: trials, Planned: planned}
}

func newResult(scenarios ...reports.Scenario) *reports.Result {
	result := &reports.Result{
		Format: reports.Format, Command: "run", Version: "1.0.0",
		Started: startTime, Finished: startTime.Add(time.Minute), Scenarios: scenarios,
	}
	result.ComputeVerdict()
	return result
}

// appendToUserStrings appends suffix to every string in result that can come from a user.
func appendToUserStrings(result *reports.Result, suffix string) *reports.Result {
	reports.RewriteStrings(result, func(text string, isIdentifier bool) string {
		isBuiltIn := text == verify.CheckMatchesBaseline || text == verify.CheckAllSettled || text == "soak"
		return text + format.If(!isIdentifier && !isBuiltIn, suffix)
	})
	return result
}

func renderTable(t testing.TB, result *reports.Result, terminal render.Terminal) string {
	t.Helper()
	var text strings.Builder
	requireNoError(t, render.WriteTable(&text, result, terminal))
	return text.String()
}

// renderAll returns every output format of result, keyed by file name.
func renderAll(t testing.TB, result *reports.Result) map[string]string {
	t.Helper()
	directory := t.TempDir()
	requireNoError(t, render.WriteAll(directory, result))
	var annotations, plan strings.Builder
	requireNoError(t, render.WriteGitHub(&annotations, filepath.Join(directory, "summary.md"), result))
	outputs := map[string]string{"terminal.txt": renderTable(t, result, render.Terminal{}), "annotations.txt": annotations.String()}
	for _, entry := range must(os.ReadDir(directory)) {
		outputs[entry.Name()] = string(must(os.ReadFile(filepath.Join(directory, entry.Name()))))
	}
	if len(result.Scenarios) > 0 {
		requireNoError(t, render.WritePlan(&plan, &result.Scenarios[0], 42*time.Second, render.Terminal{}))
		outputs["plan.txt"] = plan.String()
	}
	return outputs
}

// readContent returns what reports.Read returns for a file with content.
func readContent(t testing.TB, content []byte) (*reports.Result, error) {
	t.Helper()
	path := filepath.Join(t.TempDir(), reports.ResultFileName)
	requireNoError(t, os.WriteFile(path, content, 0o600))
	return reports.Read(path)
}
