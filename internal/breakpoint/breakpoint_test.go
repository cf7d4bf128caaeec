package breakpoint

import (
	"testing"

	"github.com/mqdup/mqdup/inject"
	"github.com/mqdup/mqdup/internal/history"
)

var (
	insert = inject.Statement{Store: "db", Pattern: "INSERT"}
	update = inject.Statement{Store: "db", Pattern: "UPDATE"}
)

// frame is a step's request, or its reply if after is set.
type frame struct {
	step  history.Entry
	after bool
}

func newPoint(statement inject.Statement, occurrence int, after bool) inject.Point {
	return inject.Point{Statement: statement, Occurrence: occurrence, Operation: inject.Write, After: after}
}

func newStep(id int, instance string, statement inject.Statement) history.Entry {
	return history.Entry{ID: id, Instance: instance, Statement: statement, Operation: inject.Write}
}

// listFrames returns the request and the reply of each step in turn. A poll has no request that is a step.
func listFrames(steps ...history.Entry) (frames []frame) {
	for _, step := range steps {
		if request := step; !step.Polled {
			request.NeedsResend = false
			frames = append(frames, frame{request, false})
		}
		frames = append(frames, frame{step, true})
	}
	return frames
}

func TestMatchFindsTheFrameOfTheSpec(t *testing.T) {
	first, second := newStep(1, "A", insert), newStep(2, "A", insert)
	resend, poll, refusable, ack := first, second, second, newStep(3, "A", update)
	resend.NeedsResend, poll.Polled, refusable.CanInjectError, ack.Operation = true, true, true, inject.Ack
	for name, test := range map[string]struct {
		spec       Spec
		frames     []frame
		expectedID int // 0 if no frame may match
	}{
		"before the second occurrence": {Spec{Instance: "A", Point: newPoint(insert, 2, false)}, listFrames(first, second), 2},
		"after the first occurrence":   {Spec{Instance: "A", Point: newPoint(insert, 1, true)}, listFrames(first, second), 1},
		"another instance":             {Spec{Instance: "B", Point: newPoint(insert, 1, false)}, listFrames(first), 0},
		"another statement":            {Spec{Instance: "A", Point: newPoint(update, 1, false)}, listFrames(first), 0},
		"a resend is one occurrence":   {Spec{Instance: "A", Point: newPoint(insert, 1, true)}, listFrames(resend, second), 2},
		"a poll that finds work":       {Spec{Instance: "A", Point: newPoint(insert, 1, true)}, listFrames(poll), 2},
		"replies out of order": {
			Spec{Instance: "A", Point: newPoint(insert, 1, true)}, []frame{{first, false}, {second, false}, {second, true}, {first, true}}, 1,
		},
		"any instance":            {Spec{Point: newPoint(insert, 5, true)}, listFrames(newStep(1, "B", update), newStep(2, "B", insert)), 2},
		"error injection":         {Spec{Point: newPoint(insert, 1, false), RequireErrorInjection: true}, listFrames(first, refusable), 2},
		"widened to the store":    {Spec{Point: newPoint(update, 1, false), WidenAfter: 2}, listFrames(first, second), 2},
		"widened, but not an ack": {Spec{Point: newPoint(update, 1, false), WidenAfter: 2}, listFrames(first, ack), 0},
	} {
		var set Set
		b, actualID := set.Add(test.spec), 0
		for _, f := range test.frames {
			if set.Match(f.step, f.after) == nil {
				continue
			}
			if actualID != 0 || f.after != test.spec.Point.After {
				t.Errorf("%s: hit at %+v, after a hit of step %d or on the wrong side", name, f, actualID)
			}
			actualID = f.step.ID
		}
		if actualID != test.expectedID || b.Step.ID != test.expectedID {
			t.Errorf("%s: hit step %d and stored step %d, expected %d", name, actualID, b.Step.ID, test.expectedID)
		}
	}
}

func TestSeveralBreakpointsOfOneInstanceAreIndependent(t *testing.T) {
	var set Set
	first := set.Add(Spec{Instance: "A", Point: newPoint(insert, 1, false)})
	second := set.Add(Spec{Instance: "A", Point: newPoint(insert, 2, false)})
	if set.Match(newStep(1, "A", insert), false) != first || set.Match(newStep(2, "A", insert), false) != second {
		t.Errorf("breakpoints hit steps %d and %d, expected 1 and 2", first.Step.ID, second.Step.ID)
	}
}

func TestPausedInstanceIsNotHitAgainUntilItsBreakpointIsRemoved(t *testing.T) {
	var set Set
	var added [3]*Breakpoint
	for i := range added {
		added[i] = set.Add(Spec{Point: newPoint(insert, 1, false)})
	}
	for id, step := range []struct {
		instance string
		expected *Breakpoint
	}{{"A", added[0]}, {"A", nil}, {"B", added[1]}} {
		if actual := set.Match(newStep(id+1, step.instance, insert), false); actual != step.expected {
			t.Errorf("step %d hit %+v, expected %+v", id+1, actual, step.expected)
		}
	}
	if pending, hit := set.Count(); pending != 1 || hit != 2 {
		t.Errorf("Count = %d, %d, expected 1, 2", pending, hit)
	}
	set.Remove(added[0])
	if set.Match(newStep(4, "A", insert), false) != added[2] {
		t.Error("A is not hit after its first breakpoint was removed")
	}
}

func TestHitBreakpointReceivesItsStepsReply(t *testing.T) {
	var set Set
	b, step := set.Add(Spec{Instance: "A", Point: newPoint(insert, 1, false)}), newStep(1, "A", insert)
	set.Match(step, false)
	step.Failed = true
	if set.Match(step, true) != nil || !b.Step.Failed {
		t.Errorf("step = %+v, expected the failed reply and no second hit", b.Step)
	}
}
