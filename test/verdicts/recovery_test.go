package verdicts_test

import (
	"testing"

	"github.com/mqdup/mqdup/internal/diagnosis"
	"github.com/mqdup/mqdup/verify"
)

// inboxAndOrder writes to tables that have serial ids, a reference to one, uuids and times.
const inboxAndOrder = `sql BEGIN; sql "INSERT INTO inbox VALUES ($1) ON CONFLICT DO NOTHING" {id}; unless {last} goto rollback; ` +
	`sql "INSERT INTO orders (ref, cents) VALUES ($1, $2)" {order} {cents}; ` +
	`sql "INSERT INTO lines (order_id, note) VALUES (currval('orders_id_seq'), $1)" "made {now} by {uuid}"; sql COMMIT`

const rollBackDuplicates = "rollback: sql ROLLBACK; ack\n"

func TestSecondInstanceMayBlockOnLockOfFirstInstance(t *testing.T) {
	t.Parallel()
	const trial = "rebalance/m-1/before-db-commit"
	consumer{script: rollBackDuplicates + "message: " + inboxAndOrder + "; ack"}.run(t, trial).expectPass().
		expectEvidence(trial, "instance B received m-1 again")
}

func TestLeaseOfCrashedInstance(t *testing.T) {
	t.Parallel()
	const withLease = "message: redis SET lock:{order} {instance} NX EX 300; unless {last} goto locked; " + creditOnce +
		"; redis DEL lock:{order}; ack\n"
	const trial = "crash/m-1/before-cache-script"
	t.Run("is expired for a handler that retries", func(t *testing.T) {
		t.Parallel()
		consumer{script: withLease + "locked: sleep 50ms; goto message"}.run(t, "crash", "rebalance").expectPass()
	})
	t.Run("is expired for one that requeues", func(t *testing.T) {
		t.Parallel()
		consumer{script: withLease + "locked: sleep 50ms; nack", rabbitmq: true}.run(t, trial).expectPass()
	})
	t.Run("is not expired for one that treats it as a dedupe key", func(t *testing.T) {
		t.Parallel()
		consumer{script: withLease + "locked: ack"}.run(t, trial).
			expectFailures(failures{trial: {verify.Lost, diagnosis.DedupeBeforeWork}})
	})
	t.Run("is not expired for one that acks after a delay", func(t *testing.T) {
		t.Parallel()
		consumer{script: withLease + "locked: sleep 1500ms; ack"}.run(t, trial).
			expectFailures(failures{trial: {verify.Lost, diagnosis.DedupeBeforeWork}})
	})
	t.Run("is not expired for one that acks after a few retries", func(t *testing.T) {
		t.Parallel()
		const retryLock = "sleep 50ms; redis EXISTS lock:{order}; unless {last} goto message; "
		consumer{script: withLease + "locked: " + retryLock + retryLock + retryLock + "ack"}.run(t, trial).
			expectFailures(failures{trial: {verify.Lost, diagnosis.DedupeBeforeWork}})
	})
	t.Run("is not expired for one that skips the message without a commit", func(t *testing.T) {
		t.Parallel()
		consumer{script: withLease + "locked: return"}.run(t, trial).
			expectFailures(failures{trial: {verify.Lost, diagnosis.DedupeBeforeWork}})
	})
	t.Run("that never expires leaves the message stuck", func(t *testing.T) {
		t.Parallel()
		const withoutTTL = "message: redis SET lock:{order} {instance} NX; unless {last} goto error; " + creditOnce +
			"; redis DEL lock:{order}; ack"
		consumer{script: withoutTTL}.run(t, trial).expectFailures(failures{trial: {verify.Stuck, diagnosis.Unknown}})
	})
}

func TestSecondInstanceDoesNotHideABlockedFirstInstance(t *testing.T) {
	t.Parallel()
	const trial = "rebalance/m-1/before-cache-script"
	for name, messages := range map[string][]object{"with messages to follow": newOrders(2), "at the last message": newOrders(1)} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			consumer{script: "message: " + creditOnce + "; ack\nack-error: block", messages: messages}.
				run(t, trial).expectFailures(failures{trial: {verify.Stuck, diagnosis.Unknown}})
		})
	}
}

func TestConsumerThatDoesNotResubscribeIsRestartedWithAWarning(t *testing.T) {
	t.Parallel()
	// A Kafka client rejoins by itself, so the script disconnects it on its second assignment.
	const script = "message: " + creditOnce + "; ack\ndisconnected: disconnect; block\n" +
		"assigned: test-and-set assigned; if {last} goto disconnected"
	for name, rabbitmq := range map[string]bool{"kafka": false, "rabbitmq": true} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			consumer{script: script, rabbitmq: rabbitmq}.run(t, "ack-loss").expectPass().
				expectWarning("neither subscribes again nor exits")
		})
	}
}

func TestConsumerThatDisconnectsBeforeItsFirstFetchIsRestarted(t *testing.T) {
	t.Parallel()
	// Only the second process to start disconnects.
	const script = "assigned: redis INCR lock:starts; " +
		`redis EVAL "return redis.call('GET', KEYS[1]) == '2' and 1 or 0" 1 lock:starts; ` + "if {last} goto disconnected\n" +
		"disconnected: disconnect; block\nmessage: " + creditOnce + "; ack"
	consumer{script: script, extraKeys: object{"ignore": []string{"cache.lock:*"}}}.run(t, "crash/m-1/before-commit-offset").
		expectPass().expectWarning("neither subscribes again nor exits")
}

func TestConsumerThatExitsOnAnErrorIsRestarted(t *testing.T) {
	t.Parallel()
	const exitOnError = "error: exit\nack-error: exit\n"
	t.Run("correct", func(t *testing.T) {
		t.Parallel()
		consumer{script: exitOnError + "message: " + creditOnce + "; ack"}.run(t, "store-error", "ack-loss", "rebalance").expectPass()
	})
	t.Run("faulty", func(t *testing.T) {
		t.Parallel()
		consumer{script: exitOnError + "message: " + credit + "; ack"}.run(t, "store-error").
			expectFailures(failures{"store-error/m-1/after-cache-incrby/cut": {verify.Duplicated, diagnosis.NoDedupe}})
	})
}

func TestDeadLetters(t *testing.T) {
	t.Parallel()
	const deadLetterOnError, trial = "error: publish orders.dead {id}; ack\n", "store-error/m-1/before-cache-script/error"
	deadLetter := object{"dead_letter": "orders.dead"}
	t.Run("are redriven", func(t *testing.T) {
		t.Parallel()
		consumer{script: deadLetterOnError + "message: " + creditOnce + "; ack", broker: deadLetter}.run(t, "store-error").
			expectPass().expectEvidence(trial, "redriven").expectWarning("redriven from orders.dead")
	})
	t.Run("are redriven when the broker dead-letters them", func(t *testing.T) {
		t.Parallel()
		consumer{script: "error: reject\nmessage: " + creditOnce + "; ack", broker: deadLetter, rabbitmq: true}.run(t, trial).
			expectPass().expectEvidence(trial, "redriven")
	})
	t.Run("duplicate what was applied before the error", func(t *testing.T) {
		t.Parallel()
		const afterWrite = "store-error/m-1/after-cache-incrby/cut"
		consumer{script: deadLetterOnError + "message: " + credit + "; ack", broker: deadLetter}.run(t, afterWrite).
			expectFailures(failures{afterWrite: {verify.Duplicated, diagnosis.NoDedupe}})
	})
	t.Run("are redriven only once", func(t *testing.T) {
		t.Parallel()
		const afterClaim = "store-error/m-1/before-cache-incrby/error"
		consumer{
			script: deadLetterOnError + "duplicate: goto error\nmessage: " + claimDedupeKey + "; " + credit + "; ack",
			broker: deadLetter,
		}.run(t, afterClaim).expectFailures(failures{afterClaim: {verify.Lost, diagnosis.Unknown}})
	})
	t.Run("are not redriven if the baseline run has them too", func(t *testing.T) {
		t.Parallel()
		o := consumer{
			script: deadLetterOnError + "poison: redis INCR rejected:count; goto error\n" +
				"message: if {poison} goto poison; " + creditOnce + "; ack",
			messages: []object{newOrder(1, object{"poison": true}), newOrder(2, object{"cents": 370})}, broker: deadLetter,
		}.run(t, "store-error/m-2/before-cache-script/error").expectPass()
		evidence := o.Trials[1].Evidence
		if containsText(evidence, "m-1 was dead-lettered") || !containsText(evidence, "m-2 was dead-lettered") {
			t.Errorf("evidence = %q, expected a redrive of m-2 only", evidence)
		}
	})
}

func TestViolationThatALaterMessageOverwrites(t *testing.T) {
	t.Parallel()
	const trial = "crash/m-1/after-cache-setnx"
	consumer{script: "message: " + claimDedupeKey + "; redis SET limit:{account} {cents}; ack"}.run(t, trial).
		expectFailures(failures{trial: {verify.Lost, diagnosis.DedupeBeforeWork}})
}

func TestSwallowedErrorIsCommittedByTheNextMessage(t *testing.T) {
	t.Parallel()
	const trial = "store-error/m-1/before-cache-script/error"
	for name, messages := range map[string][]object{"in the scenario": newOrders(2), "after the scenario": newOrders(1)} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			consumer{script: "error: return\nmessage: " + creditOnce + "; ack", messages: messages}.run(t, trial).
				expectFailures(failures{trial: {verify.Lost, diagnosis.ErrorSwallowed}})
		})
	}
}

func TestPublishWithoutAConfirmIsLost(t *testing.T) {
	t.Parallel()
	const trial = "store-error/m-1/before-out-publish/error"
	consumer{
		script: "message: publish receipts r-{order}; ack", rabbitmq: true,
		stores: object{"out": object{"type": "queue", "name": "receipts"}},
	}.run(t, trial).expectFailures(failures{trial: {verify.Lost, diagnosis.PublishUnconfirmed}})
}

func TestTrialsShareNoState(t *testing.T) {
	t.Parallel()
	// An instance that outlived a trial would skip the next one's messages, and one that outlived the crash would not repeat them.
	duplicated := failure{verify.Duplicated, diagnosis.NoDedupe}
	c := consumer{script: "message: test-and-set {id}; if {last} goto duplicate; " + credit + "; ack"}
	options := selectTrials("crash", "producer-retry", "replay")
	options.Jobs = 1 // so that every trial follows another on the same sandbox
	c.runWith(t, options).expectFailures(failures{
		"crash/m-1/after-cache-incrby": duplicated, "crash/m-1/before-commit-offset": duplicated, "replay/rewind": duplicated,
	})
}
