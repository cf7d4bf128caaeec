package completion

import (
	"testing"

	"github.com/mqdup/mqdup/inject"
	"github.com/mqdup/mqdup/internal/profile"
)

func TestDecideBaseline(t *testing.T) {
	type o = BaselineObservation
	writes := profile.Batch{Steps: []inject.Step{{Operation: inject.Write}}, StepCounts: map[inject.Statement]int{{}: 1}}
	familiar := timerCommits
	familiar.Profile.Batches = []profile.Batch{writes}
	for name, test := range map[string]struct {
		config      Config
		observation BaselineObservation
		expected    Action
	}{
		"acked":                       {queue, o{Mode: AckEndsHandler}, Done},
		"not acked yet":               {queue, o{Mode: AckEndsHandler, UnackedCount: 1}, Wait},
		"works after the ack":         {queue, o{Mode: AckEndsHandler, Working: true}, LateRequest},
		"takes longer than idle":      {queue, o{Mode: AckEndsHandler, UnackedCount: 1, Elapsed: 7 * second}, LateRequest},
		"acked, and may work later":   {queue, o{Mode: StepsEndHandler, IdleTime: second}, Wait},
		"acked, and idle":             {queue, o{Mode: StepsEndHandler, IdleTime: 6 * second}, Done},
		"familiar steps":              {familiar, o{Mode: StepsEndHandler, UnackedCount: 1, Batch: writes, IdleTime: window}, Done},
		"familiar steps do not count": {familiar, o{Mode: IdleEndsHandler, UnackedCount: 1, Batch: writes, IdleTime: window}, Wait},
		"buffers until a batch fills": {queue, o{Mode: StepsEndHandler, UnackedCount: 1, HasRemaining: true, IdleTime: 6 * second}, PublishRemaining},
		"writes, but acks in batches": {queue, o{Mode: StepsEndHandler, UnackedCount: 1, HasRemaining: true, Batch: writes, IdleTime: 15 * second}, PublishRemaining},
		"never acks the last message": {queue, o{Mode: StepsEndHandler, UnackedCount: 1, Batch: writes, IdleTime: 15 * second}, Stuck},
		"never commits on a log":      {log, o{Mode: StepsEndHandler, UnackedCount: 1, Batch: writes, IdleTime: 15 * second}, Done},
		"is redelivered in a loop":    {queue, o{Mode: StepsEndHandler, UnackedCount: 1, DeliveryCount: 4, Elapsed: 31 * second}, Stuck},
		"keeps making requests":       {queue, o{Mode: StepsEndHandler, Elapsed: 61 * second}, StillBusy},
	} {
		actual := DecideBaseline(test.config, test.observation)
		if actual == QueryBacklog {
			test.observation.Backlog = new(0)
			actual = DecideBaseline(test.config, test.observation)
		}
		if actual != test.expected {
			t.Errorf("%s: action = %v, expected %v", name, actual, test.expected)
		}
	}
	if actual := DecideBaseline(queue, o{Mode: AckEndsHandler, Backlog: new(1)}); actual != Wait {
		t.Errorf("with a backlog: action = %v, expected Wait", actual)
	}
}
