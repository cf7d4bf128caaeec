package render

import (
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/samber/lo"

	"github.com/mqdup/mqdup/internal/testenv"
	"github.com/mqdup/mqdup/reports"
	"github.com/mqdup/mqdup/reports/internal/format"
	"github.com/mqdup/mqdup/reports/internal/view"
	"github.com/mqdup/mqdup/verify"
)

const fixturePath = "../testdata/format-1.json"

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

func renderTable(t testing.TB, result *reports.Result, terminal Terminal) string {
	t.Helper()
	var text strings.Builder
	requireNoError(t, WriteTable(&text, result, terminal))
	return text.String()
}

// renderAll returns every output format of result, keyed by file name.
func renderAll(t testing.TB, result *reports.Result) map[string]string {
	t.Helper()
	directory := t.TempDir()
	requireNoError(t, WriteAll(directory, result))
	var annotations, plan strings.Builder
	requireNoError(t, WriteGitHub(&annotations, filepath.Join(directory, "summary.md"), result))
	outputs := map[string]string{"terminal.txt": renderTable(t, result, Terminal{}), "annotations.txt": annotations.String()}
	for _, entry := range must(os.ReadDir(directory)) {
		outputs[entry.Name()] = string(must(os.ReadFile(filepath.Join(directory, entry.Name()))))
	}
	if len(result.Scenarios) > 0 {
		requireNoError(t, WritePlan(&plan, &result.Scenarios[0], 42*time.Second, Terminal{}))
		outputs["plan.txt"] = plan.String()
	}
	return outputs
}

// newMixedResult has the cases that the fixture lacks: accepted, stuck and inconclusive trials, a soak, and a setup error.
func newMixedResult() *reports.Result {
	different := newFinding(verify.Different, "db")
	different.Subject, different.Ignore = "o-1.attempts", "db.orders.attempts"
	stuck := newFailedTrial("producer-retry/m-1",
		verify.Finding{Check: verify.CheckAllSettled, Violation: verify.Stuck, Subject: "m-1", Expected: "an ack", Actual: "20 deliveries"})
	stuck.Log = "duplicate key\nrequeueing\n"
	inconclusive := newTrial("stall/m-1", verify.Inconclusive)
	inconclusive.Reason = "the fault was not injected"
	skipped := newTrial("leader-failover", verify.Skipped)
	skipped.Reason = "the queue is not replicated"
	simulated := newTrial("broker-restart/m-1", verify.Pass)
	simulated.Simulated = "only the connections are dropped"
	run := newScenario(newTrial("ack-loss/m-1", verify.Pass), newFailedTrial("crash/m-1", different),
		newFailedTrial("replay/m-1", newFinding(verify.Stale, "db")), stuck, inconclusive, skipped, simulated)
	run.Planned, run.Ignored = append(run.Planned, "shutdown/m-1"), []string{"db.audit"}
	run.KnownFailures = []reports.KnownFailure{
		{Fault: "replay", ViolationKind: "stale", Store: "db", Reason: "ordering fix is planned", ExpiryDate: "2027-06-30", Line: 20},
		{Fault: "crash", ViolationKind: "different", Reason: "low impact", ExpiryDate: "2027-03-09", Line: 21},
	}

	soak := newScenario(newTrial("soak", verify.Pass))
	soak.Name, soak.Path = "under load", "load test.yaml"
	soak.Origin = &reports.Origin{Command: "soak", Version: "1.0.0", Started: startTime}
	soak.Trials[1].Evidence = []string{"3 of 3 faults injected", "compared db.orders in full"}
	soak.Filters = []string{"--messages 100000", "--seed 7"}
	soak.Metrics = &reports.Metrics{
		Soak: true, Consumed: 100_400, Duplicates: 400, Redeliveries: 310, Transactions: 100_450, FailedTransactions: 50,
		MaxLag: 1800, DrainSeconds: 2.5,
		Processing: reports.Latency{Count: 100_400, Sum: 210, Median: 0.002, P99: 0.011},
		Stores:     map[string]reports.Latency{"db": {Count: 301_000, Sum: 150, Median: 0.0004, P99: 0.003}},
		Series: []reports.Sample{
			{}, {Second: 10, Lag: 1800, Rate: 2900}, {Second: 20, Lag: 1100, Rate: 3400},
			{Second: 30, Lag: 1500, Rate: 2100}, {Second: 40, Rate: 800},
		},
		FaultMarkers: []reports.FaultMarker{{Second: 8, Fault: "crash"}, {Second: 21, Fault: "stall"}, {Second: 27, Fault: "crash"}},
	}
	reports.EvaluateThresholds(&soak, []reports.ThresholdResult{
		{MetricName: "processing_p99", Max: 0.01, Line: 30}, {MetricName: "max_lag", Max: 5000, Line: 31},
	})
	return newResult(run, soak, reports.Scenario{
		Name: "broken", Path: "broken.yaml", Planned: []string{reports.BaselineID},
		SetupError: "the consumer exited with status 1\nno such file",
	})
}

func runTool(t *testing.T, input, program string, args ...string) string {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), 3*time.Minute)
	defer cancel()
	var stderr strings.Builder
	command := exec.CommandContext(ctx, testenv.RequireProgram(t, program), args...)
	command.Stdin, command.Stderr, command.WaitDelay = strings.NewReader(input), &stderr, time.Second
	output, err := command.Output()
	if err != nil {
		t.Fatalf("%s: %v\n%s%s", program, err, output, &stderr)
	}
	return string(output)
}
