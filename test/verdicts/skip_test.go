package verdicts_test

import (
	"maps"
	"slices"
	"testing"

	"github.com/mqdup/mqdup/verify"
)

func TestFaultThatCannotApplyIsSkippedWithItsReason(t *testing.T) {
	t.Parallel()
	const correct = "message: " + creditOnce + "; ack"
	for name, test := range map[string]struct {
		consumer
		reasons map[string]string // by fault
	}{
		"Kafka-only faults on RabbitMQ": {
			consumer{script: correct, rabbitmq: true},
			map[string]string{"aborted-transaction": "RabbitMQ never delivers", "log-truncation": "RabbitMQ keeps no log"},
		},
		"a classic queue": {
			consumer{script: correct, rabbitmq: true, env: object{"QUEUE": "classic"}},
			map[string]string{"leader-failover": "classic"},
		},
		"one message with no id, and no Redis": {
			consumer{script: "message: " + chargeOnce + "; ack", messages: []object{{"id": nil, "body": object{"order": "o-1"}}}},
			map[string]string{"dedupe-loss": "nothing in Redis", "producer-restart": "no id", "log-truncation": "two messages"},
		},
		"no group": {
			consumer{script: "message: " + creditOnce, env: object{"NO_GROUP": "1"}, messages: newOrders(1), timeout: shortTimeout},
			map[string]string{"rebalance": "assigns itself", "ack-loss": "no ack or offset commit"},
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			faults := slices.Collect(maps.Keys(test.reasons))
			o := test.run(t, faults...)
			if o.Verdict != verify.Inconclusive || o.findTrial("none").Verdict != verify.Pass || len(o.Trials) != 1+len(faults) {
				t.Fatalf("verdict = %s after %d trials, expected inconclusive because every fault was skipped", o.Verdict,
					len(o.Trials))
			}
			for _, trial := range o.Trials[1:] {
				o.expectSkipped(trial.ID, test.reasons[trial.Fault])
			}
		})
	}
}

func TestSkippedTrialDoesNotPreventAPass(t *testing.T) {
	t.Parallel()
	consumer{script: "message: " + creditOnce + "; ack"}.run(t, "rebalance").
		expectPass().expectSkipped("rebalance/m-1/after-commit-offset", "no message to reassign")
}
