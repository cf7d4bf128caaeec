package reports_test

import (
	"encoding/json"
	"fmt"
	"reflect"
	"slices"
	"testing"
	"time"

	"github.com/samber/lo"
	"pgregory.net/rapid"

	"github.com/mqdup/mqdup/reports"
	"github.com/mqdup/mqdup/reports/internal/view"
	"github.com/mqdup/mqdup/reports/render"
	"github.com/mqdup/mqdup/verify"
)

func TestParseShard(t *testing.T) {
	if actual := must(reports.ParseShard("2/4")); *actual != (reports.Shard{Index: 2, Count: 4}) {
		t.Errorf("expected 2/4, actual %v", actual)
	}
	for _, text := range []string{"", "2", "0/4", "5/4", "1/0", "-1/-1", "1/2/3", "a/b", "1/99999999999"} {
		if _, err := reports.ParseShard(text); err == nil {
			t.Errorf("expected an error for %q", text)
		}
	}
}

// splitIntoShards returns the results that count sharded runs would have produced.
func splitIntoShards(complete *reports.Result, count int) (shards []*reports.Result) {
	for index := 1; index <= count; index++ {
		result := *complete
		result.Shard = &reports.Shard{Index: index, Count: count}
		result.Scenarios = lo.Map(complete.Scenarios, func(s reports.Scenario, _ int) reports.Scenario {
			selected := result.Shard.Select(s.Planned)
			s.Trials = lo.Filter(s.Trials, func(t reports.Trial, _ int) bool { return slices.Contains(selected, t.ID) })
			return s
		})
		result.ComputeVerdict()
		shards = append(shards, &result)
	}
	return shards
}

func TestShardsAreBalancedAndMergeIntoTheCompleteResult(t *testing.T) {
	verdicts := rapid.SliceOf(rapid.SampledFrom([]verify.Verdict{verify.Pass, verify.Skipped, verify.Inconclusive, verify.Fail}))
	rapid.Check(t, func(t *rapid.T) {
		var trials []reports.Trial
		for i, verdict := range verdicts.Draw(t, "verdicts") {
			trials = append(trials, newTrial(fmt.Sprint("crash/", i), verdict))
		}
		expected := newResult(newScenario(trials...))
		shards := splitIntoShards(expected, rapid.IntRange(1, 9).Draw(t, "shards"))
		sizes := lo.Map(shards, func(r *reports.Result, _ int) int { return len(r.Scenarios[0].Trials) })
		if slices.Max(sizes)-slices.Min(sizes) > 1 {
			t.Fatalf("shard sizes differ by more than 1: %v", sizes)
		}
		merged := must(reports.Merge(rapid.Permutation(shards).Draw(t, "order")))
		if merged.ExitStatus() != expected.ExitStatus() || !reflect.DeepEqual(merged.Scenarios[0].Trials, expected.Scenarios[0].Trials) {
			t.Fatalf("expected %+v, actual %+v", expected, merged)
		}
	})
}

func TestMergeReportsMissingAndInconsistentShards(t *testing.T) {
	type shards = []*reports.Result
	for message, edit := range map[string]func(shards) shards{
		"shard 3/3 is missing":              func(s shards) shards { return s[:2] },
		"shards 2, 3 of 3 are missing":      func(s shards) shards { return s[:1] },
		"shard 1/3 is given more than once": func(s shards) shards { return append(s, new(*s[0])) },
		"shard 3/3 was interrupted":         func(s shards) shards { s[2].Interrupted, s[2].Scenarios = true, nil; return s },
		"on the number of shards":           func(s shards) shards { s[2].Shard.Count = 4; return s },
		"on the version of mqdup":           func(s shards) shards { s[2].Version = "2"; return s },
		"on the scenario file":              func(s shards) shards { s[2].Scenarios[0].SHA256 = "ff"; return s },
		"on the consumer's commit":          func(s shards) shards { s[2].Scenarios[0].Consumer.Commit = "ff"; return s },
		"on the consumer's image":           func(s shards) shards { s[2].Scenarios[0].Consumer.Digest = "ff"; return s },
		"on the plan":                       func(s shards) shards { s[2].Scenarios[0].Planned = []string{reports.BaselineID}; return s },
	} {
		for verdict, expected := range map[verify.Verdict]int{verify.Pass: reports.ExitInconclusive, verify.Fail: reports.ExitViolation} {
			// The third shard has no trial of its own, so only the merge error can change the verdict.
			complete := newResult(newScenario(newTrial("crash/1", verdict), newTrial("crash/2", verify.Pass)))
			merged := must(reports.Merge(edit(splitIntoShards(complete, 3))))
			assertContains(t, renderTable(t, merged, render.Terminal{}), message)
			directory := t.TempDir()
			requireNoError(t, render.WriteAll(directory, merged))
			reloaded := must(reports.Merge(shards{must(reports.Read(directory))}))
			if merged.ExitStatus() != expected || reloaded.ExitStatus() != expected {
				t.Errorf("%s: expected status %d, actual %d, and %d after reloading",
					message, expected, merged.ExitStatus(), reloaded.ExitStatus())
			}
		}
	}
}

func TestMergeKeepsTheWorseOutcome(t *testing.T) {
	shards := splitIntoShards(newResult(newScenario(newTrial("crash/1", verify.Pass))), 2)
	for i, shard := range shards {
		shard.Scenarios[0].Path = fmt.Sprintf("/builds/%d/orders.yaml", i)
		shard.Scenarios[0].Metrics = &reports.Metrics{Consumed: 5, MaxLag: 10 * i}
		reports.EvaluateThresholds(&shard.Scenarios[0], []reports.ThresholdResult{{MetricName: "max_lag", Max: 5}})
	}
	shards[1].Scenarios[0].Trials[0].Verdict = verify.Inconclusive
	merged := must(reports.Merge(shards))
	s := merged.Scenarios[0]
	if len(merged.MergeErrors) > 0 || s.Trials[0].Verdict != verify.Inconclusive ||
		s.Metrics.Consumed != 10 || len(s.ExceededThresholds()) != 1 {
		t.Errorf("unexpected merged result: %+v", merged)
	}
}

func TestMergeKeepsTheStartTimeOfEachRun(t *testing.T) {
	scenario := newScenario(newTrial("crash/1", verify.Fail))
	scenario.KnownFailures = []reports.KnownFailure{{Fault: "crash", ExpiryDate: "2027-03-10"}}
	beforeExpiry, afterExpiry := newResult(scenario), newResult(scenario)
	afterExpiry.Started = afterExpiry.Started.Add(24 * time.Hour)
	merged := must(reports.Merge([]*reports.Result{beforeExpiry, afterExpiry}))
	if len(merged.Scenarios) != 2 || merged.ExitStatus() != reports.ExitViolation {
		t.Errorf("expected 2 scenarios and status 1, actual %d and %d", len(merged.Scenarios), merged.ExitStatus())
	}
	assertContains(t, renderAll(t, merged)["junit.xml"], `classname="orders (orders.yaml)"`, `classname="orders (orders.yaml) #2"`)
}

func TestMergeKeepsTheRuntimeOfEachRun(t *testing.T) {
	run, soak := readFixture(), must(reports.Read("testdata/released/soak-fail.json"))
	run.Runtime, soak.Runtime = "local", "embedded"
	merged := must(readContent(t, must(json.Marshal(must(reports.Merge([]*reports.Result{run, soak}))))))
	scenarios := view.New(merged).ScenarioViews
	assertContains(t, scenarios[0].FormatReproduceCommand(reports.Trial{ID: "crash/1"}),
		"mqdup run orders.yaml --trial crash/1 --runtime local")
	assertContains(t, scenarios[1].FormatReproduceCommand(reports.Trial{}),
		"mqdup soak wrong.yaml --messages 200 --instances 3 --seed 1 --runtime embedded")
}
