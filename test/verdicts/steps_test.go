package verdicts_test

import (
	"testing"

	"github.com/mqdup/mqdup/internal/diagnosis"
	"github.com/mqdup/mqdup/verify"
)

// The classification rules are tested in internal/profile, on histories.
func TestBackgroundRequestsAreNotSteps(t *testing.T) {
	t.Parallel()
	for name, background := range map[string]string{
		"idle polls":      "every 40ms: redis LINDEX jobs:urgent 0",
		"rare heartbeats": "every 900ms: redis HSET workers:alive {instance} {now}",
		"gauges":          "every 40ms: redis GET balance:ada",
		"logins":          "start: call /login secret; call /workers {instance}",
		"migrations":      "start: redis SET schema:version 7; redis RPUSH schema:boots {now}",
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			consumer{script: background + "\nmessage: " + creditOnce + "; ack"}.run(t, "crash").expectPass().
				expectSteps("cache-script commit-offset")
		})
	}
}

// The handlers are slow enough for the write to come while a message is being handled.
func TestWritesThatNoMessageCausesAreNotEffects(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct{ write, delay string }{
		"a first heartbeat":   {"every 900ms: redis HSET workers:alive {instance} {now}", "1s"},
		"a late registration": {"after 400ms: redis RPUSH workers:seen {instance}", "300ms"},
		"one after the end":   {"after 400ms: redis RPUSH workers:seen {instance}", "1ms"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			consumer{script: c.write + "\nmessage: sleep " + c.delay + "; " + creditOnce + "; ack"}.
				run(t, "crash").expectPass().expectSteps("cache-script commit-offset")
		})
	}
}

func TestBackgroundJobThatNeverIdlesIsReported(t *testing.T) {
	t.Parallel()
	const script = "every 100ms: redis GET balance:ada; if {last} redis SET gauge:ada {last}\nmessage: " + creditOnce + "; ack"
	consumer{script: script, timeout: shortTimeout}.run(t, "crash").expectInconclusive("none", "background job")
}

func TestHeartbeatsDoNotHideALoss(t *testing.T) {
	t.Parallel()
	const trial = "crash/m-1/before-cache-incrby"
	consumer{script: "every 40ms: redis SET heartbeat:{instance} {now} EX 30\nmessage: " + claimDedupeKey + "; " + credit + "; ack"}.
		run(t, trial).expectFailures(failures{trial: {verify.Lost, diagnosis.DedupeBeforeWork}})
}

func TestPollerStepsGetInjectionPoints(t *testing.T) {
	t.Parallel()
	const save = `message: redis EVAL "if redis.call('SET', KEYS[1], 1, 'NX') then ` +
		`return redis.call('RPUSH', KEYS[2], ARGV[1]) end return 0" ` + "2 done:{id} outbox:charges {order}; ack\n"
	const ifFound = "; unless {last} return; let order {last}; "
	t.Run("a relay that removes what it has sent", func(t *testing.T) {
		t.Parallel()
		consumer{script: save + "every 200ms: redis LINDEX outbox:charges 0" + ifFound + chargeOnce +
			"; redis LREM outbox:charges 1 {order}"}.
			run(t, "crash").expectPass().expectSteps("cache-script commit-offset cache-lindex api-post-charges cache-lrem")
	})
	t.Run("a relay that sends again", func(t *testing.T) {
		t.Parallel()
		const trial = "crash/m-1/before-cache-lrem"
		consumer{script: save + "every 200ms: redis LINDEX outbox:charges 0" + ifFound + charge +
			"; redis LREM outbox:charges 1 {order}"}.
			run(t, trial).expectFailures(failures{trial: {verify.Duplicated, diagnosis.CallWithoutKey}})
	})
	t.Run("a relay that removes first", func(t *testing.T) {
		t.Parallel()
		const trial = "crash/m-1/after-cache-lpop"
		consumer{script: save + "every 200ms: redis LPOP outbox:charges" + ifFound + chargeOnce}.
			run(t, trial).expectFailures(failures{trial: {verify.Lost, diagnosis.Unknown}})
	})
}

func TestEachMessageClassGetsItsOwnInjectionPoints(t *testing.T) {
	t.Parallel()
	messages := []object{
		newOrder(1, object{"cents": 100}), newOrder(2, object{"cents": 370, "refund": true}), newOrder(3, object{"cents": 1300}),
	}
	duplicated := failures{"ack-loss/m-2/before-commit-offset": {verify.Duplicated, diagnosis.NoDedupe}}
	consumer{
		script:   "message: if {refund} goto refund; " + creditOnce + "; ack\nrefund: redis INCRBY refunds:{account} {cents}; ack",
		messages: messages,
	}.run(t, "ack-loss").expectFailures(duplicated).expectSteps("cache-script commit-offset", "cache-incrby commit-offset")
}

func TestRepeatsOfAStatementGetSeparateBreakpoints(t *testing.T) {
	t.Parallel()
	const script = "message: " + checkDedupeKey + "; redis SET item:{order}:1 sold; " + setDedupeKey +
		"; redis SET item:{order}:2 sold; ack"
	lost := failure{verify.Lost, diagnosis.DedupeBeforeWork}
	consumer{script: script}.run(t, "crash").expectSteps("cache-exists cache-set cache-set.2 cache-set.3 commit-offset").
		expectFailures(failures{"crash/m-1/after-cache-set.2": lost, "crash/m-1/before-cache-set.3": lost})
}

func TestConnectionSetupAndStatementPreparationAreNotSteps(t *testing.T) {
	t.Parallel()
	consumer{script: "message: " + inboxAndOrder + "; ack"}.run(t, "none").expectPass().
		expectSteps("db-begin db-insert-inbox db-insert-orders db-insert-lines db-commit commit-offset")
}
