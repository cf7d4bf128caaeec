package verdicts_test

import (
	"fmt"
	"testing"

	"github.com/mqdup/mqdup/internal/diagnosis"
	"github.com/mqdup/mqdup/verify"
)

func TestBaselineRunWithNoVisibleEffectIsInconclusive(t *testing.T) {
	t.Parallel()
	for name, script := range map[string]string{
		"only reads":       "message: " + checkDedupeKey + "; ack",
		"only dedupe keys": "message: " + claimDedupeKey + "; ack",
		"only heartbeats":  "every 40ms: redis SET heartbeat:{instance} {now} EX 30\nmessage: ack",
		"reverted write":   "message: redis SET draft:{order} {cents}; redis DEL draft:{order}; ack",
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			consumer{script: script, messages: newOrders(1)}.run(t, "producer-retry").expectInconclusive("none", "no visible effect")
		})
	}
}

func TestInvariantOnTheBaselineRunDetectsACoarseKey(t *testing.T) {
	t.Parallel()
	consumer{
		script:    "message: redis SET done:{account} 1 NX; unless {last} goto duplicate; " + credit + "; ack",
		extraKeys: object{"invariants": []object{{"store": "cache", "query": "GET balance:ada", "equals": 470}}},
	}.run(t, "none").expectFailures(failures{"none": {verify.Lost, diagnosis.Unknown}})
}

func TestSkippedDuplicateLeftUncommitted(t *testing.T) {
	t.Parallel()
	const script, trial = "message: " + creditOnce + "; if {last} ack", "producer-retry/m-1"
	t.Run("is only a warning on Kafka", func(t *testing.T) {
		t.Parallel()
		consumer{script: script}.run(t, "ack-loss", "producer-retry", "replay").expectPass().
			expectWarning("without committing its offset")
	})
	t.Run("is stuck on RabbitMQ", func(t *testing.T) {
		t.Parallel()
		consumer{script: script, rabbitmq: true}.run(t, trial).
			expectFailures(failures{trial: {verify.Stuck, diagnosis.DuplicateNotAcked}})
	})
}

func TestGeneratedValuesAreMasked(t *testing.T) {
	t.Parallel()
	t.Run("inside text", func(t *testing.T) {
		t.Parallel()
		o := consumer{script: `message: redis SET receipt:{order} "{cents} paid at {now}, trace {uuid}"; ack`}.run(t, "ack-loss").
			expectPass()
		if len(o.Masked) == 0 {
			t.Error("the result does not list the masked values")
		}
	})
	t.Run("but the rows that contain them are counted", func(t *testing.T) {
		t.Parallel()
		const trial = "producer-retry/m-1"
		consumer{script: "message: redis SET receipt:{uuid} {now}; ack"}.run(t, trial).
			expectFailures(failures{trial: {verify.Duplicated, diagnosis.NoDedupe}})
	})
	t.Run("and serial ids that a rollback consumed", func(t *testing.T) {
		t.Parallel()
		consumer{script: rollBackDuplicates + "message: " + inboxAndOrder + "; ack"}.run(t, "crash/m-1/before-db-commit").expectPass()
	})
	t.Run("but not a uuid that a message contains", func(t *testing.T) {
		t.Parallel()
		const trial = "replay/m-1"
		consumer{
			script:   "message: redis SET card:{account} {card}; ack",
			messages: []object{newOrder(1, object{"card": "${uuid}"}), newOrder(2, object{"card": "${uuid}"})},
		}.run(t, trial).expectFailures(failures{trial: {verify.Stale, diagnosis.UnguardedUpdate}})
	})
}

func TestRandomBusinessValueIsInconclusive(t *testing.T) {
	t.Parallel()
	c := consumer{script: "message: " + creditOnce + "; redis SET discount:{order} {random}; ack"}
	t.Run("and the reason has the ignore line", func(t *testing.T) {
		t.Parallel()
		c.run(t, "ack-loss").expectInconclusive("none", "ignore: [cache.discount:")
	})
	t.Run("until it is ignored", func(t *testing.T) {
		t.Parallel()
		ignoring := c
		ignoring.extraKeys = object{"ignore": []string{"cache.discount:*"}}
		ignoring.run(t, "ack-loss").expectPass()
	})
}

func TestDedupeRecordsAreNotEffects(t *testing.T) {
	t.Parallel()
	const idempotentWrite = "redis SET order:{order} {cents}"
	for name, test := range map[string]struct{ records, fault string }{
		"extra under a new id":       {"redis SET done:{id} {now}", "producer-restart"},
		"extra under a new offset":   {"redis HSET inbox:orders orders:0:{offset} {now}", "producer-retry"},
		"missing after they expired": {"redis SET done:{id} 1 EX 60", "dedupe-loss/m-1/before-commit-offset/redelivered"},
		"a lock that is not released": {"redis SET lock:{order} {uuid} NX EX 60; if {last} redis DEL lock:{order}",
			"crash/m-1/before-cache-del"},
		"an inbox row under a new id": {`sql "INSERT INTO inbox VALUES ($1) ON CONFLICT DO NOTHING" {id}`, "producer-restart"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			consumer{script: "message: " + idempotentWrite + "; " + test.records + "; ack"}.run(t, test.fault).expectPass()
		})
	}
}

func TestEffectsThatLookLikeDedupeRecordsAreCompared(t *testing.T) {
	t.Parallel()
	const trial = "producer-retry/m-1"
	for name, effect := range map[string]string{
		"a counter that expires":          `multi "INCR visits:{account}" "EXPIRE visits:{account} 60"`,
		"a counter for each order":        `multi "INCR shipped:{order}" "EXPIRE shipped:{order} 60"`,
		"a list that expires":             `multi "RPUSH sent:{account} {id}" "EXPIRE sent:{account} 60"`,
		"a table of business ids alone":   `sql "INSERT INTO shipments VALUES ($1)" {order}`,
		"an amount under the id":          "redis INCRBY paid:{id} {cents}",
		"an amount under the id, in hash": "redis HINCRBY processed:amounts {id} {cents}",
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			consumer{script: fmt.Sprintf("message: redis SET order:{order} {cents}; %s; ack", effect)}.run(t, trial).
				expectFailures(failures{trial: {verify.Duplicated, diagnosis.NoDedupe}})
		})
	}
	t.Run("a key that an invariant queries", func(t *testing.T) {
		t.Parallel()
		const restartTrial = "producer-restart/m-1"
		consumer{
			script:    "message: redis SET order:{order} {cents}; redis HSET processed:orders {id} 1; ack",
			extraKeys: object{"invariants": []object{{"store": "cache", "query": "HLEN processed:orders", "equals": 2}}},
		}.run(t, restartTrial).expectFailures(failures{restartTrial: {verify.Duplicated, diagnosis.DedupesByMessageID}})
	})
}
