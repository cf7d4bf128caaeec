package engine

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/mqdup/mqdup/inject"
	"github.com/mqdup/mqdup/internal/history"
	"github.com/mqdup/mqdup/reports"
	"github.com/mqdup/mqdup/scenarios"
)

func TestFlagsOverrideTheScenariosFaults(t *testing.T) {
	for expected, test := range map[string]struct {
		scenarioFaults []string
		options        Options
	}{
		"[stall] [faults: stall]":                          {[]string{"stall"}, Options{}},
		"[crash dedupe-loss] [--fault dedupe-loss, crash]": {[]string{"stall"}, Options{Faults: []string{"dedupe-loss", "crash"}}},
		"[log-truncation] [--trial log-truncation/m-2]":    {[]string{"stall"}, Options{Trial: "log-truncation/m-2"}},
		"[] [--trial none]":                                {nil, Options{Trial: "none"}},
	} {
		faults, filters := selectFaults(test.scenarioFaults, test.options)
		var names []inject.Name
		for _, fault := range faults {
			names = append(names, fault.Name)
		}
		if actual := fmt.Sprint(names, filters); actual != expected {
			t.Errorf("selectFaults = %s, expected %s", actual, expected)
		}
	}
	faults, filters := selectFaults(nil, Options{})
	if len(faults) != 10 || filters != nil || slices.ContainsFunc(faults, func(fault inject.Fault) bool { return !fault.Default }) {
		t.Errorf("%d faults with the filters %q, expected the 10 default faults and no filter", len(faults), filters)
	}
}

func TestTrialOrder(t *testing.T) {
	for failFast, expected := range map[bool]string{false: "dedicated slow both likely plain", true: "likely both slow plain dedicated"} {
		trials := []inject.Trial{
			{ID: "plain"}, {ID: "likely", LikelyToFail: true}, {ID: "slow", Slow: true}, {ID: "both", Slow: true, LikelyToFail: true},
			{ID: "dedicated", LikelyToFail: true, Requires: []inject.Feature{inject.Failover}},
		}
		orderTrials(trials, failFast)
		var ids []string
		for _, planned := range trials {
			ids = append(ids, planned.ID)
		}
		if actual := strings.Join(ids, " "); actual != expected {
			t.Errorf("failFast %t: order = %s, expected %s", failFast, actual, expected)
		}
	}
}

func TestMistakenTrialIDGetsTheNearest(t *testing.T) {
	trials := []inject.Trial{{ID: "crash/m-1/after-db-commit"}, {ID: "crash/m-1/before-db-commit"}}
	if actual := suggestTrial("crash/m-1/befor-db-commit", trials); actual != " (the nearest is crash/m-1/before-db-commit)" {
		t.Errorf("suggestTrial = %q", actual)
	}
}

func TestProgressIsRedactedAndHasAHistoryOnlyOnRequest(t *testing.T) {
	const secret = "hunter2-hunter2"
	for _, saveHistory := range []bool{true, false} {
		var updates []Progress
		options := Options{SaveHistory: saveHistory, OnProgress: func(update Progress) { updates = append(updates, update) }}
		reporter := newReporter(&scenarios.Scenario{Secrets: []string{secret}}, options)
		entry := history.Entry{Text: "SET k " + secret, Pattern: "SET " + secret, Keys: []string{secret}, Reply: secret}
		reporter.Report(Progress{Trial: &reports.Trial{ID: BaselineID}, Output: secret, History: []history.Entry{entry}})
		update := updates[0]
		if strings.Contains(fmt.Sprint(update), secret) || (len(update.History) == 1) != saveHistory || update.Done != 1 || update.Total != 1 {
			t.Errorf("SaveHistory %t: update = %+v", saveHistory, update)
		}
	}
}

func TestResultHasEachWarningOnceAndItsTrialsInPlanOrder(t *testing.T) {
	reporter := newReporter(&scenarios.Scenario{}, Options{})
	reporter.Result.Planned = []string{"none", "crash", "stall"}
	for _, id := range []string{"stall", "none", "crash"} {
		reporter.Warn("a warning")
		reporter.Report(Progress{Trial: &reports.Trial{ID: id}})
	}
	reporter.sortTrials()
	result := reporter.Result
	if len(result.Warnings) != 1 || !slices.EqualFunc(result.Trials, result.Planned, func(trial reports.Trial, id string) bool { return trial.ID == id }) {
		t.Errorf("warnings %q and trials %+v", result.Warnings, result.Trials)
	}
}
