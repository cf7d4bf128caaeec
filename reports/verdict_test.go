package reports_test

import (
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/samber/lo"

	"github.com/mqdup/mqdup/reports"
	"github.com/mqdup/mqdup/verify"
)

func TestVerdictAndExitStatus(t *testing.T) {
	const pass, fail, inconclusive, skipped = verify.Pass, verify.Fail, verify.Inconclusive, verify.Skipped
	type verdicts = []verify.Verdict
	type edits = []func(*reports.Result)
	acceptCrash := func(r *reports.Result) {
		r.Scenarios[0].KnownFailures = []reports.KnownFailure{{Fault: "crash", ExpiryDate: "2027-03-10"}}
	}
	planExtraTrial := func(r *reports.Result) { r.Scenarios[0].Planned = append(r.Scenarios[0].Planned, "stall/m-1") }
	setSetupError := func(r *reports.Result) { r.Scenarios[0].SetupError = "no engine" }
	startNextDay := func(r *reports.Result) { r.Started = r.Started.Add(12 * time.Hour) }
	exceedThreshold := func(r *reports.Result) {
		r.Scenarios[0].Metrics = &reports.Metrics{Thresholds: []reports.ThresholdResult{{Observed: 1}}}
	}
	failControl := func(r *reports.Result) { r.Scenarios[0].Controls = []reports.Control{{}} }
	setShard := func(text string) func(*reports.Result) {
		return func(r *reports.Result) { r.Shard = must(reports.ParseShard(text)) }
	}
	for _, test := range []struct {
		name    string
		trials  verdicts
		edits   edits
		verdict verify.Verdict
		status  int
	}{
		{"passed and skipped", verdicts{pass, skipped}, nil, pass, 0},
		{"only the baseline run is planned", nil, nil, pass, 0},
		{"all skipped", verdicts{skipped, skipped}, nil, inconclusive, 3},
		{"all skipped in one of two shards", verdicts{skipped}, edits{planExtraTrial, setShard("1/2")}, pass, 0},
		{"all skipped in the only shard", verdicts{skipped}, edits{setShard("1/1")}, inconclusive, 3},
		{"empty shard", nil, edits{planExtraTrial, setShard("2/2")}, pass, 0},
		{"inconclusive overrides pass", verdicts{pass, inconclusive}, nil, inconclusive, 3},
		{"fail overrides inconclusive", verdicts{inconclusive, fail}, nil, fail, 1},
		{"missing trial", verdicts{pass}, edits{planExtraTrial}, inconclusive, 3},
		{"stopped at a failure", verdicts{fail}, edits{planExtraTrial}, fail, 1},
		{"setup error", verdicts{pass}, edits{setSetupError}, inconclusive, 2},
		{"fail overrides a setup error", verdicts{fail}, edits{setSetupError}, fail, 1},
		{"accepted", verdicts{fail, pass}, edits{acceptCrash}, fail, 0},
		{"accepted with an inconclusive trial", verdicts{fail, inconclusive}, edits{acceptCrash}, fail, 3},
		{"accepted with a missing trial", verdicts{fail}, edits{acceptCrash, planExtraTrial}, fail, 3},
		{"expired", verdicts{fail}, edits{acceptCrash, startNextDay}, fail, 1},
		{"interrupted", verdicts{pass}, edits{func(r *reports.Result) { r.Interrupted = true }}, inconclusive, 130},
		{"exceeded threshold", verdicts{pass}, edits{exceedThreshold}, fail, 1},
		{"failed control", verdicts{pass}, edits{failControl}, inconclusive, 3},
		{"no trial", nil, edits{func(r *reports.Result) { r.Scenarios = []reports.Scenario{{}} }}, inconclusive, 3},
		{"no scenario", nil, edits{func(r *reports.Result) { r.Scenarios = nil }}, inconclusive, 3},
	} {
		t.Run(test.name, func(t *testing.T) {
			trials := lo.Map(test.trials, func(v verify.Verdict, _ int) reports.Trial { return newTrial("crash/"+string(v), v) })
			result := newResult(newScenario(trials...))
			for _, edit := range test.edits {
				edit(result)
			}
			result.ComputeVerdict()
			if result.Verdict != test.verdict || result.ExitStatus() != test.status {
				t.Fatalf("expected %s and status %d, actual %s and %d", test.verdict, test.status, result.Verdict, result.ExitStatus())
			}
			// Each format must show a pass exactly when the run passed.
			outputs := renderAll(t, result)
			for file, showsPass := range map[string]bool{
				"terminal.txt":          strings.Contains(outputs["terminal.txt"], "\nPASS  "),
				"report.md":             strings.HasPrefix(outputs["report.md"], "# mqdup: PASS"),
				"report.html":           strings.Contains(outputs["report.html"], "<title>PASS"),
				"junit.xml":             !regexp.MustCompile("<failure|<error").MatchString(outputs["junit.xml"]),
				"annotations.txt":       outputs["annotations.txt"] == "",
				"statement.intoto.json": strings.Contains(outputs["statement.intoto.json"], `"PASSED"`),
			} {
				if showsPass != (test.verdict == pass) {
					t.Errorf("%s shows a pass: %t, with verdict %s", file, showsPass, test.verdict)
				}
			}
		})
	}
}

func TestKnownFailuresMustCoverEveryFinding(t *testing.T) {
	type entries = []reports.KnownFailure
	type findings = []verify.Finding
	newEntry := func(fault, kind, store string) reports.KnownFailure {
		return reports.KnownFailure{Fault: fault, ViolationKind: kind, Store: store, ExpiryDate: "2027-03-10"}
	}
	stale, staleEntry := newFinding(verify.Stale, "db"), newEntry("replay", "stale", "db")
	for _, test := range []struct {
		name     string
		known    entries
		findings findings
		expected bool
	}{
		{"exact match", entries{staleEntry}, findings{stale}, true},
		{"any store", entries{newEntry("replay", "stale", "")}, findings{stale, newFinding(verify.Stale, "cache")}, true},
		{"another fault", entries{newEntry("crash", "stale", "db")}, findings{stale}, false},
		{"another violation", entries{newEntry("replay", "lost", "db")}, findings{stale}, false},
		{"a second store", entries{staleEntry}, findings{stale, newFinding(verify.Stale, "bank")}, false},
		{"a second violation", entries{staleEntry}, findings{stale, newFinding(verify.Lost, "db")}, false},
		{"a symptom of the violation", entries{staleEntry}, findings{stale, newFinding(verify.Different, "db")}, true},
		{"two entries", entries{staleEntry, newEntry("replay", "lost", "bank")}, findings{stale, newFinding(verify.Lost, "bank")}, true},
		{"no findings", entries{newEntry("replay", "", "")}, nil, false},
	} {
		scenario := reports.Scenario{KnownFailures: test.known}
		if actual := scenario.Accepts(newFailedTrial("replay/m-1", test.findings...), startTime); actual != test.expected {
			t.Errorf("%s: expected %t, actual %t", test.name, test.expected, actual)
		}
	}
}

func TestKnownFailureExpiresAtMidnightUTC(t *testing.T) {
	known := reports.KnownFailure{ExpiryDate: "2027-03-10"}
	midnight := startTime.Add(12 * time.Hour).In(time.FixedZone("", -8*3600))
	if known.IsExpired(midnight.Add(-time.Nanosecond)) || !known.IsExpired(midnight) {
		t.Errorf("expected the entry to expire at %v", midnight)
	}
}
