package scenarios

import (
	"math/big"
	"slices"
	"testing"

	"github.com/mqdup/mqdup/scenarios/internal/template"
)

// These tests build the model directly. The loader's tests cover the same methods on parsed files.

func TestEnvelopeNamesAreUniqueAndContainNoSecret(t *testing.T) {
	scenario := &Scenario{Secrets: []string{"hunter2"}}
	for i, id := range []string{"a", "A", "x-hunter2", "m-2"} {
		scenario.Messages = append(scenario.Messages, Message{
			Count: 1, FirstNumber: i + 1, ID: template.Parse(id), Headers: func(int) []Header { return nil },
		})
	}
	var actual []string
	for _, envelope := range scenario.Envelopes() {
		actual = append(actual, envelope.Name)
	}
	if expected := []string{"a", "mm-2", "m-3", "m-2"}; !slices.Equal(actual, expected) {
		t.Errorf("expected %q, actual %q", expected, actual)
	}
}

func TestExpandCommandWithoutDetectQuotingAssumesUnquoted(t *testing.T) {
	scenario := &Scenario{Stores: []Store{{Name: "out", Output: "receipts"}}}
	values := Values{Servers: map[string]Address{"broker": {URL: "amqp://h?a&b"}}, InstancePort: 81}
	const expected = `mqdup_3='amqp://h?a&b'; run 81 "${mqdup_3}"`
	if actual := scenario.ExpandCommand("run ${instance.port} ${out.url}", values); actual != expected {
		t.Errorf("expected %q, actual %q", expected, actual)
	}
}

func TestInvariantsForRoundsOnlyCountsDown(t *testing.T) {
	divideByThree := func(messageCount int) *big.Rat { return big.NewRat(int64(messageCount), 3) }
	scenario := &Scenario{Invariants: []Invariant{
		{Count: new(1), DependsOnMessageCount: true, Formula: divideByThree},
		{Equals: new("1"), DependsOnMessageCount: true, Formula: divideByThree},
	}}
	invariants := scenario.InvariantsFor(8)
	if *invariants[0].Count != 2 || *invariants[1].Equals != "2.66666666666666666667" {
		t.Errorf("8 / 3 evaluated to count %d and value %s", *invariants[0].Count, *invariants[1].Equals)
	}
	if *scenario.Invariants[0].Count != 1 {
		t.Error("InvariantsFor modified the scenario")
	}
}
