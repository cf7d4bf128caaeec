package view

import (
	"fmt"
	"os/exec"
	"testing"

	"github.com/samber/lo"

	"github.com/mqdup/mqdup/reports"
	"github.com/mqdup/mqdup/reports/internal/format"
	"github.com/mqdup/mqdup/verify"
)

func assertEqual(t *testing.T, expected, actual string) {
	t.Helper()
	if actual != expected {
		t.Errorf("expected %q, actual %q", expected, actual)
	}
}

func TestReproduceCommandIsQuotedForTheShell(t *testing.T) {
	run := &Scenario{Scenario: &reports.Scenario{Path: "-it's $(a) *.yaml"}}
	command := run.FormatReproduceCommand(reports.Trial{ID: "crash/`b`;~"})
	words, err := exec.CommandContext(t.Context(), "sh", "-c", `printf '%s\n' `+command).Output()
	if err != nil {
		t.Fatal(err)
	}
	assertEqual(t, "mqdup\nrun\n./-it's $(a) *.yaml\n--trial\ncrash/`b`;~\n", string(words))

	soak := &Scenario{Scenario: &reports.Scenario{Path: "load test.yaml", Filters: []string{"--messages 100000", "--seed 7"}}, IsSoak: true}
	assertEqual(t, "mqdup soak 'load test.yaml' --messages 100000 --seed 7", soak.FormatReproduceCommand(reports.Trial{}))
}

func TestSequenceArrowsPointFromSenderToReceiver(t *testing.T) {
	sequence := NewSequence([]reports.TimelineEvent{
		{Actor: "A", Kind: reports.EventDelivery, Store: "broker"}, {Actor: "A", Kind: reports.EventStep, Store: "db"},
		{Actor: "B", Kind: reports.EventStep, Store: "broker"}, {Actor: "B", Kind: reports.EventFault},
	})
	arrows := lo.Map(sequence.Lines, func(l sequenceLine, _ int) string { return fmt.Sprint(l.Left, l.Span, l.Leftward, ";") })
	assertEqual(t, "[broker instance A instance B db] [0 1 false; 1 2 false; 0 2 true; 2 0 false;]", fmt.Sprint(sequence.Participants, arrows))
}

func TestTrialsAreGroupedByFailureAndByFault(t *testing.T) {
	newFailedTrial := func(id, table string, eventCount int) reports.Trial {
		return reports.Trial{
			ID: id, Fault: ParseFault(id), Verdict: verify.Fail, Violation: verify.Lost, Timeline: make([]reports.TimelineEvent, eventCount),
			Findings: []verify.Finding{{Check: verify.CheckMatchesBaseline, Violation: verify.Lost, Store: "db", Table: table}},
		}
	}
	scenario := New(&reports.Result{Scenarios: []reports.Scenario{{Planned: []string{"replay/1"}, Trials: []reports.Trial{
		newFailedTrial("crash/1", "orders", 0), newFailedTrial("crash/2", "orders", 3), newFailedTrial("crash/3", "orders", 2),
		newFailedTrial("crash/4", "accounts", 1), {ID: "crash/5", Fault: "crash", Verdict: verify.Skipped},
		{ID: "stall/1", Fault: "stall", Verdict: verify.Inconclusive},
	}}}}).ScenarioViews[0]
	assertEqual(t, "lost effect in db.orders, 3 of 4 crash trials, crash/3; lost effect in db.accounts, 1 of 4 crash trials, crash/4",
		format.JoinFunc("; ", scenario.Failures, func(f Failure) string { return f.Title + ", " + f.Frequency + ", " + f.Example.ID }))
	assertEqual(t, "crash, 4 of 5, FAIL 4; stall, 1, inconclusive 1; replay, 0, not run 1",
		format.JoinFunc("; ", scenario.Matrix.Rows, func(r MatrixRow) string { return r.Fault + ", " + r.Trials + ", " + r.Cells[0].Text }))
}
