package invariant_test

import (
	"testing"

	"github.com/mqdup/mqdup/verify/internal/invariant"
	"github.com/mqdup/mqdup/verify/snapshot"
)

func newCalls(bodies ...string) *snapshot.Snapshot {
	s := &snapshot.Snapshot{}
	s.Table(snapshot.Table{Store: "bank", Name: "calls", Layout: snapshot.Calls, Columns: snapshot.CallColumns()})
	for _, body := range bodies {
		s.Row(snapshot.Row{"POST", "/charges", body, ""})
	}
	return s
}

// evaluate sends s to the checker. Every query on another store returns -5.
func evaluate(c *invariant.Checker, s *snapshot.Snapshot) (invariant.Result, error) {
	s.Send(c)
	rescan := func(sink snapshot.Sink) error {
		s.Send(sink)
		return nil
	}
	return c.Evaluate(rescan, func(invariant.Probe) ([]snapshot.Row, error) { return []snapshot.Row{{"-5"}}, nil })
}

func TestEvaluate(t *testing.T) {
	calls := newCalls(`{"ref":"a","cents":1}`, `{"ref":"a","cents":2}`, `{"ref":"b","cents":3}`, `{"ref":"b","cents":4}`)
	for name, c := range map[string]struct {
		inv      invariant.Invariant
		expected invariant.Result
	}{
		"equal sum": {
			invariant.Invariant{Store: "bank", Query: "sum(body.cents)", Equals: new("10.0")},
			invariant.Result{Subject: "sum(body.cents)", Expected: "10.0", Actual: "10"},
		},
		"count too low": {
			invariant.Invariant{Store: "bank", Count: new(5)},
			invariant.Result{Expected: "5", Actual: "4", Violated: true, Excess: -1},
		},
		"negative value with excess magnitude": {
			invariant.Invariant{Store: "db", Query: "q", Equals: new("-3")},
			invariant.Result{Subject: "q", Expected: "-3", Actual: "-5", Violated: true, Excess: 1},
		},
		"two queries differ": {
			invariant.Invariant{Store: "bank", Query: "count", Same: &invariant.Probe{Store: "db", Query: "q"}},
			invariant.Result{Subject: "count", Expected: "-5 (as in db)", Actual: "4", Violated: true},
		},
		"two duplicate values": {
			invariant.Invariant{Store: "bank", Unique: "body.ref"},
			invariant.Result{
				Table: "calls", Subject: "body.ref=a (and 1 other value)", Expected: "1 call", Actual: "2", Violated: true, Excess: 1,
			},
		},
	} {
		if actual, err := evaluate(invariant.NewChecker(c.inv), calls); err != nil || actual != c.expected {
			t.Errorf("%s: actual %+v, %v; expected %+v", name, actual, err, c.expected)
		}
	}
}

func TestUnknownFieldIsAnErrorUnlessTheReferenceHasIt(t *testing.T) {
	inv, calls := invariant.Invariant{Store: "bank", Unique: "body.ref"}, newCalls(`{"rf":"a"}`)
	const expected = `unknown field "body.ref"; did you mean "body.rf"?`
	if _, err := evaluate(invariant.NewChecker(inv), calls); err == nil || err.Error() != expected {
		t.Errorf("without a reference: actual error %v, expected %s", err, expected)
	}
	checker := invariant.NewChecker(inv)
	checker.Reference = newCalls(`{"ref":"a"}`).Send
	if result, err := evaluate(checker, calls); err != nil || result.Violated {
		t.Errorf("with a reference: actual %+v, %v; expected no violation", result, err)
	}
}
