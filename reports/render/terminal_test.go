package render

import (
	"encoding/json"
	"fmt"
	"regexp"
	"strings"
	"testing"

	"github.com/olekukonko/tablewriter/pkg/twwidth"
	"go.yaml.in/yaml/v4"

	"github.com/mqdup/mqdup/reports"
	"github.com/mqdup/mqdup/reports/internal/view"
	"github.com/mqdup/mqdup/verify"
)

func TestTerminalOutputFitsTheWidth(t *testing.T) {
	result := appendToUserStrings(readFixture(), strings.Repeat(" 長い long", 12))
	for i := range 12 {
		result.Scenarios[0].Invariants = append(result.Scenarios[0].Invariants, reports.Invariant{Invariant: fmt.Sprint("invariant-", i)})
	}
	snippetLine := regexp.MustCompile(`^  (Reproduce: |- \{|  ignore: )`)
	for _, terminal := range []Terminal{{Columns: minColumns}, {Columns: maxColumns, Color: true}} {
		text := renderTable(t, result, terminal)
		assertContains(t, text, "invariant-0", "invariant-11")
		if actual := strings.Contains(text, "\x1b["); actual != terminal.Color {
			t.Errorf("colour: expected %t, actual %t", terminal.Color, actual)
		}
		for line := range strings.SplitSeq(text, "\n") {
			if width := twwidth.Width(line); width > terminal.Columns && !snippetLine.MatchString(line) {
				t.Errorf("expected at most %d columns, actual %d: %s", terminal.Columns, width, line)
			}
		}
	}
}

func TestSuggestedKnownFailuresAcceptTheRun(t *testing.T) {
	result := newResult(newScenario(
		newFailedTrial("crash/1", newFinding(verify.Duplicated, "db"), newFinding(verify.Different, "null"), newFinding(verify.Lost, "bank")),
		newFailedTrial("stall/1", verify.Finding{Check: verify.CheckAllSettled, Violation: verify.Stuck}),
	))
	// Convert to JSON, because the JSON keys of KnownFailure are those of the scenario file.
	var snippet map[string][]map[string]string
	requireNoError(t, yaml.Unmarshal([]byte(view.New(result).ScenarioViews[0].SuggestKnownFailures()), &snippet))
	requireNoError(t, json.Unmarshal(must(json.Marshal(snippet["known"])), &result.Scenarios[0].KnownFailures))
	if known := result.Scenarios[0].KnownFailures; result.ExitStatus() != reports.ExitPass || len(known) != 4 {
		t.Errorf("expected status 0 with 4 entries, actual %d with %+v", result.ExitStatus(), known)
	}
	assertContains(t, renderTable(t, result, Terminal{}), "FAIL (accepted)")
}

func TestKnownFailureIsOutdatedOnlyAfterAllTrialsRan(t *testing.T) {
	scenario := newScenario(newTrial("crash/1", verify.Pass), newTrial("crash/2", verify.Pass))
	scenario.KnownFailures = []reports.KnownFailure{
		{Fault: "crash", ExpiryDate: "2027-06-30", Line: 7}, {Fault: "replay", ExpiryDate: "2027-06-30", Line: 8},
	}
	assertContains(t, renderTable(t, newResult(scenario), Terminal{}), "(crash) no longer occurs", "(replay) was not tested")

	sharded := newResult(scenario)
	sharded.Shard, sharded.Scenarios[0].Trials = &reports.Shard{Index: 1, Count: 2}, scenario.Trials[:2]
	assertContains(t, renderTable(t, sharded, Terminal{}), "(crash) was not tested")

	scenario.Filters = []string{"--trial crash/1"}
	assertContains(t, renderTable(t, newResult(scenario), Terminal{}), "(crash) was not tested")
}

func TestKnownFailureCannotAcceptASoak(t *testing.T) {
	result := must(reports.Read("../testdata/released/soak-fail.json"))
	result.Scenarios[0].KnownFailures = []reports.KnownFailure{{Fault: "crash", ViolationKind: "duplicated", ExpiryDate: "2027-06-30"}}
	if result.ExitStatus() != reports.ExitViolation {
		t.Errorf("expected status 1, actual %d", result.ExitStatus())
	}
	assertContains(t, renderTable(t, result, Terminal{}), "(crash, duplicated) cannot accept a soak", "soak without crash")
}

func TestCollapseTransactionsKeepsInterruptedOnes(t *testing.T) {
	type timeline = []reports.TimelineEvent
	newStep := func(actor, text, reply string) reports.TimelineEvent {
		return reports.TimelineEvent{Actor: actor, Kind: reports.EventStep, Store: "db", Text: text, Reply: reply}
	}
	begin, insert, commit := newStep("A", "begin", "BEGIN"), newStep("A", "INSERT", "1 row"), newStep("A", "commit", "COMMIT")
	for _, test := range []struct {
		timeline timeline
		rowCount int
	}{
		{timeline{begin, insert, commit, begin, insert, insert, commit}, 3},
		{timeline{begin, commit}, 2},
		{timeline{begin, insert, newStep("B", "SELECT", ""), commit}, 4},
		{timeline{begin, insert, {Actor: "A", Kind: reports.EventFault}, commit}, 4},
		{timeline{begin, insert, newStep("A", "commit", "never arrived")}, 3},
	} {
		if actual := collapseTransactions(test.timeline); len(actual) != test.rowCount {
			t.Errorf("%v: expected %d rows, actual %v", test.timeline, test.rowCount, actual)
		}
	}
}
