package verdicts_test

import (
	"strings"
	"testing"
	"time"

	"github.com/mqdup/mqdup/internal/diagnosis"
	"github.com/mqdup/mqdup/internal/testenv"
	"github.com/mqdup/mqdup/verify"
)

// Neither an idle connection nor an ack proves that a handler has finished.

func TestHandlerThatPausesForSecondsIsWaitedFor(t *testing.T) {
	t.Parallel()
	slow := consumer{messages: newOrders(1), timeout: 15 * time.Second}
	t.Run("correct", func(t *testing.T) {
		t.Parallel()
		c := slow
		c.script = "message: " + checkDedupeKey + "; sleep 2s; " + creditOnce + "; ack"
		c.run(t, "crash/m-1/before-cache-script").expectPass().expectSteps("cache-exists cache-script commit-offset")
	})
	t.Run("the second instance has time to cause the violation", func(t *testing.T) {
		t.Parallel()
		const trial = "rebalance/m-1/before-cache-set"
		c := slow
		c.script = "message: " + checkDedupeKey + "; " + setDedupeKey + "; sleep 2s; " + credit + "; ack"
		c.run(t, trial).expectFailures(failures{trial: {verify.Duplicated, diagnosis.CheckThenAct}})
	})
	t.Run("only for duplicates", func(t *testing.T) {
		t.Parallel()
		const trial = "producer-retry/m-1"
		c := slow
		c.script = "message: " + claimDedupeKey + "; " + credit + "; ack\nduplicate: sleep 2s; " + credit + "; ack"
		c.run(t, trial).expectFailures(failures{trial: {verify.Duplicated, diagnosis.ConflictIgnored}})
	})
}

func TestWorkAfterTheAckIsObserved(t *testing.T) {
	t.Parallel()
	lost := failure{verify.Lost, diagnosis.AcksBeforeWork}
	t.Run("immediately", func(t *testing.T) {
		t.Parallel()
		consumer{script: "message: ack; " + creditOnce}.run(t, "crash", "producer-retry").
			expectFailures(failures{"crash/m-1/after-commit-offset": lost, "crash/m-1/before-cache-script": lost})
	})
	t.Run("immediately, after a handler that looks complete", func(t *testing.T) {
		t.Parallel()
		consumer{script: "message: " + creditOnce + "; ack; " + setDedupeKey}.run(t, "ack-loss").
			expectPass().expectSteps("cache-script commit-offset cache-set")
	})
	t.Run("only for a duplicate", func(t *testing.T) {
		t.Parallel()
		duplicated := failure{verify.Duplicated, diagnosis.ConflictIgnored}
		consumer{
			script:   "message: " + creditOnce + "; unless {last} goto duplicate; ack\nduplicate: ack; sleep 100ms; " + credit,
			messages: newOrders(1),
		}.run(t, "ack-loss", "producer-retry", "replay").expectFailures(failures{
			"ack-loss/m-1/before-commit-offset": duplicated, "producer-retry/m-1": duplicated,
			"replay/m-1": duplicated, "replay/rewind": duplicated,
		})
	})
	t.Run("long after a handler that looks complete", func(t *testing.T) {
		t.Parallel()
		const trial = "crash/m-1/before-api-post-charges"
		consumer{script: "message: " + creditOnce + "; ack; fork; sleep 1s; " + chargeOnce, messages: newOrders(1)}.
			run(t, trial).expectFailures(failures{trial: lost}).expectSteps("cache-script commit-offset api-post-charges")
	})
	t.Run("long after, and duplicated", func(t *testing.T) {
		t.Parallel()
		const trial = "producer-retry/m-1"
		consumer{script: "message: " + creditOnce + "; ack; fork; sleep 1s; " + charge, messages: newOrders(1)}.
			run(t, trial).expectFailures(failures{trial: {verify.Duplicated, diagnosis.CallWithoutKey}})
	})
	t.Run("long after, for the last message only", func(t *testing.T) {
		t.Parallel()
		const trial = "producer-retry/m-2"
		consumer{
			script:   "message: " + creditOnce + "; ack; if {gift} goto late\nlate: fork; sleep 1s; redis INCRBY gifts:{account} {cents}",
			messages: []object{newOrder(1, object{"cents": 100}), newOrder(2, object{"cents": 370, "gift": true})},
		}.run(t, "producer-retry").expectFailures(failures{trial: {verify.Duplicated, diagnosis.ConflictIgnored}})
	})
}

// The first baseline instance writes only once the trials have begun, however long the baseline runs wait. The trial's
// instance makes the same write, which the baseline lacks, and its duplicate is not acked before the first has written.
func TestWorkLaterThanTheTimeoutAllowsIsNotAViolation(t *testing.T) {
	t.Parallel()
	const lateWrite = "redis SET gift:{order} {cents}"
	options := selectTrials("producer-retry")
	options.Jobs = 4 // so that the trial does not need the sandbox of the first instance
	consumer{
		script: "message: " + creditOnce + "; unless {last} goto duplicate; file-exists {marker}; if {last} goto trial; " +
			"ack; fork; wait-for-file {marker}; " + lateWrite + "; create-file {marker}.written\n" +
			"trial: ack; " + lateWrite + "\nduplicate: wait-for-file {marker}.written; ack",
		messages: newOrders(1),
	}.runWithTrialMarker(t, options).expectInconclusive("none", "set `timeout:")
}

func TestCommitOnATimer(t *testing.T) {
	t.Parallel()
	const timer = "\nevery 400ms: commit"
	t.Run("of finished messages is safe", func(t *testing.T) {
		t.Parallel()
		consumer{script: "message: " + creditOnce + "; store-offset" + timer}.run(t, "ack-loss", "crash", "stall").expectPass()
	})
	t.Run("does not hide a duplicate", func(t *testing.T) {
		t.Parallel()
		const trial = "crash/m-1/after-cache-incrby"
		consumer{script: "message: " + credit + "; store-offset" + timer}.run(t, trial).
			expectFailures(failures{trial: {verify.Duplicated, diagnosis.NoDedupe}})
	})
	t.Run("overtakes a stalled write", func(t *testing.T) {
		t.Parallel()
		// The offset is stored early only in the trials, so that the timer cannot precede the write in a baseline run.
		consumer{script: "message: file-exists {marker}; if {last} store-offset; " + creditOnce + "; store-offset" + timer}.
			runWithTrialMarker(t, selectTrials("stall")).
			expectFailures(failures{"stall/m-1/before-cache-script": {verify.Lost, diagnosis.AcksUnfinishedWork}})
	})
	t.Run("in the middle of every handler", func(t *testing.T) {
		t.Parallel()
		const trial = "crash/m-1/before-cache-script"
		consumer{script: "message: store-offset; sleep 1s; " + creditOnce + timer, messages: newOrders(1)}.
			run(t, trial).expectFailures(failures{trial: {verify.Lost, diagnosis.AcksBeforeWork}})
	})
}

func TestCommitOnAssignmentIsNotAnAck(t *testing.T) {
	t.Parallel()
	const trial = "ack-loss/m-1/before-commit-offset"
	consumer{script: "assigned: commit\nmessage: " + credit + "; ack"}.run(t, "ack-loss").
		expectSteps("cache-incrby commit-offset").expectFailures(failures{trial: {verify.Duplicated, diagnosis.NoDedupe}})
}

func TestOffsetsKeptInTheStore(t *testing.T) {
	t.Parallel()
	const resume = "assigned: redis GET offset:orders:0; if {last} let offset {last}\n"
	const advance = `redis EVAL "return redis.call('SET', KEYS[1], ARGV[1] + 1)" 1 offset:orders:0 {offset}`
	t.Run("with the work, need no second delivery", func(t *testing.T) {
		t.Parallel()
		const fenced = `redis EVAL "if tonumber(redis.call('GET', KEYS[1]) or 0) > tonumber(ARGV[1]) then return 0 end ` +
			`redis.call('SET', KEYS[1], ARGV[1] + 1) return redis.call('INCRBY', KEYS[2], ARGV[2])" ` +
			`2 offset:orders:0 balance:{account} {offset} {cents}`
		consumer{script: resume + "message: " + fenced, timeout: shortTimeout}.run(t, "ack-loss", "crash", "rebalance").
			expectPass().expectSkipped("ack-loss/m-1", "no ack or offset commit").
			expectEvidence("rebalance/m-1/after-cache-script", "took over at an offset past the message")
	})
	t.Run("before the work, lose it", func(t *testing.T) {
		t.Parallel()
		const trial = "crash/m-1/before-cache-incrby"
		consumer{script: resume + "message: " + advance + "; " + credit, timeout: shortTimeout}.run(t, trial).
			expectFailures(failures{trial: {verify.Lost, diagnosis.StartsPastMessage}})
	})
}

func TestLoopIsNotProgress(t *testing.T) {
	t.Parallel()
	const trial = "producer-retry/m-1"
	t.Run("retrying", func(t *testing.T) {
		t.Parallel()
		consumer{script: "message: " + creditOnce + "; unless {last} goto message; ack"}.run(t, trial).
			expectFailures(failures{trial: {verify.Stuck, diagnosis.DuplicateNotAcked}})
	})
	t.Run("requeueing", func(t *testing.T) {
		t.Parallel()
		consumer{script: "message: " + creditOnce + "; if {last} ack; unless {last} nack", rabbitmq: true}.run(t, trial).
			expectFailures(failures{trial: {verify.Stuck, diagnosis.Unknown}})
	})
	t.Run("exiting", func(t *testing.T) {
		t.Parallel()
		consumer{script: "message: " + creditOnce + "; unless {last} exit; ack"}.run(t, trial).
			expectFailures(failures{trial: {verify.Stuck, diagnosis.DuplicateNotAcked}})
	})
}

// If a backlog were classified as a loop, its dedupe keys with a short TTL would be expired as leases.
func TestBacklogIsNotALoop(t *testing.T) {
	t.Parallel()
	script := "message: " + strings.Replace(creditOnce, "86400", "600", 1) + "; sleep 100ms; ack"
	consumer{script: script, messages: newOrders(6)}.run(t, "replay/rewind").expectPass()
}

// The backlog takes longer than a message may stay unsettled, and every ack precedes most of the work.
func TestDrainingAnAckedBacklogIsNotStuck(t *testing.T) {
	t.Parallel()
	const trial = "stall/m-1/before-cache-rpush"
	var messages []object
	for n := range 16 {
		messages = append(messages, newOrder(n+1, object{"cents": 100}))
	}
	consumer{
		script: "message: redis RPUSH jobs {order}; ack\nevery 20ms: redis LINDEX jobs 0; unless {last} return; let job {last}; " +
			"sleep 300ms; redis HSET order:{job} cents 100; redis LPOP jobs",
		messages: messages, timeout: shortTimeout,
	}.run(t, trial).expectPass()
}

func TestBatchingConsumerReceivesEnoughMessages(t *testing.T) {
	t.Parallel()
	const flushWhenFull, timer = "message: buffer; flush 2 apply; ack\n", "every 700ms: flush 1 apply; commit\n"
	t.Run("flushed only when full", func(t *testing.T) {
		t.Parallel()
		consumer{script: flushWhenFull + "apply: " + creditOnce, messages: newOrders(2)}.run(t, "ack-loss", "crash").expectPass()
	})
	t.Run("flushed only when full, with no dedupe", func(t *testing.T) {
		t.Parallel()
		const trial = "crash/m-1/before-commit-offset"
		consumer{script: flushWhenFull + "apply: " + credit, messages: newOrders(4)}.run(t, trial).
			expectFailures(failures{trial: {verify.Duplicated, diagnosis.NoDedupe}})
	})
	t.Run("a duplicate leaves a batch unfilled", func(t *testing.T) {
		t.Parallel()
		consumer{script: flushWhenFull + "apply: " + creditOnce, messages: newOrders(4)}.run(t, "producer-retry", "replay").expectPass()
	})
	t.Run("flushed on a timer", func(t *testing.T) {
		t.Parallel()
		consumer{script: "message: buffer\n" + timer + "apply: " + creditOnce + "; store-offset"}.
			run(t, "ack-loss", "crash", "producer-retry").expectPass()
	})
	t.Run("acked into the buffer", func(t *testing.T) {
		t.Parallel()
		const trial = "crash/m-1/before-cache-script"
		consumer{script: "message: ack; buffer\n" + timer + "apply: " + creditOnce}.run(t, trial).
			expectFailures(failures{trial: {verify.Lost, diagnosis.AcksBeforeWork}})
	})
}

// The first message is written but not acked, so the baseline run must publish the second and then wait again.
func TestConsumerThatAcksEverySecondMessageIsNotStuck(t *testing.T) {
	t.Parallel()
	const script = "message: " + creditOnce + "; buffer; flush 2 acknowledge\nacknowledge: ack"
	consumer{script: script, rabbitmq: true, timeout: shortTimeout}.run(t, "none").expectPass()
}

func TestReorderingAloneIsNotAViolation(t *testing.T) {
	t.Parallel()
	const entry = `redis EVAL "if redis.call('SET', KEYS[1], 1, 'NX') then ` +
		`redis.call('HSET', KEYS[3], 'balance_after', redis.call('INCRBY', KEYS[2], ARGV[1])) return 1 end return 0" ` +
		`3 done:{id} balance:{account} entry:{order} {cents}`
	newParallelConsumer := func(ack string) consumer {
		return consumer{script: "message: fork; " + entry + "; " + ack, messages: newOrders(3)}
	}
	const trial = "stall/m-1/before-cache-script"
	t.Run("parallel workers that commit in order", func(t *testing.T) {
		t.Parallel()
		newParallelConsumer("ack in-order").run(t, "stall", "crash").expectPass().expectEvidence(trial, "overtook each other")
	})
	t.Run("parallel workers that commit past unfinished work", func(t *testing.T) {
		t.Parallel()
		newParallelConsumer("ack").run(t, "stall").expectFailures(failures{trial: {verify.Lost, diagnosis.AcksUnfinishedWork}})
	})
}

// It does not run in parallel, so that its CPU load slows no other test.
func TestReplyAbandonedOnSIGTERMIsNotATimeoutUnderCPUContention(t *testing.T) {
	testenv.GenerateCPULoad(t, 5)
	const trial = "shutdown/m-1/after-cache-srandmember"
	script := "message: redis SADD outbox {order}; ack\nsigterm: busy-wait 500ms; redis-close\n" +
		"every 200ms: redis SRANDMEMBER outbox; unless {last} return; let order {last}; " + chargeOnce + "; redis SREM outbox {order}"
	consumer{script: script, messages: newOrders(1), timeout: 3 * time.Second}.run(t, trial).expectPass().
		expectEvidence(trial, "had given up")
}
