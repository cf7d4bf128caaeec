package verdicts_test

import (
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/mqdup/mqdup/internal/engine"
	"github.com/mqdup/mqdup/internal/engine/enginetest"
	"github.com/mqdup/mqdup/internal/launch"
	"github.com/mqdup/mqdup/internal/soak"
	"github.com/mqdup/mqdup/reports"
	"github.com/mqdup/mqdup/verify"
)

// guardLua returns a step that atomically sets the dedupe key and runs lua, unless the key exists.
func guardLua(lua string) string {
	return `redis EVAL "if redis.call('SET', KEYS[1], 1, 'NX', 'EX', 86400) then ` + lua +
		` return 1 end return 0" 1 done:{id} {order} {cents}`
}

const (
	insertOrderLua = `redis.call('RPUSH', 'orders', ARGV[1]) redis.call('INCRBY', 'balance', ARGV[2])`
	insertOrder    = `redis EVAL "` + insertOrderLua + ` return 1" 0 {order} {cents}`
)

// soakOutcome is the result of a soak, and its one trial.
type soakOutcome struct {
	reports.Trial
	t      *testing.T
	result reports.Scenario
}

func (c consumer) runSoak(t *testing.T, load soak.Load, faults ...string) soakOutcome {
	t.Helper()
	t.Parallel()
	for _, cents := range []int{100, 370} {
		c.messages = append(c.messages, object{"id": "m-${n}", "key": "k-${n}", "body": object{"order": "o-${n}", "cents": cents}})
	}
	c.timeout = shortTimeout
	if !c.rabbitmq {
		c.broker = object{"partitions": 1} // the scripted consumer reads only one
	}
	scenario := c.buildScenario(t)
	result := soak.Run(t.Context(), enginetest.StartRunner(t, launch.Embedded, scenario), scenario, engine.Options{Faults: faults}, load)
	i := slices.IndexFunc(result.Trials, func(trial reports.Trial) bool { return trial.ID == "soak" })
	if i < 0 {
		t.Fatalf("the result has no soak trial: %s\n%s", result.SetupError, enginetest.FormatResult(result))
	}
	return soakOutcome{result.Trials[i], t, result}
}

func newLoad(messageCount, faultCount int) soak.Load {
	return soak.Load{Messages: messageCount, Instances: 2, FaultCount: faultCount, Seed: 1}
}

func (s soakOutcome) expectVerdict(verdict verify.Verdict, violation verify.ViolationKind) soakOutcome {
	s.t.Helper()
	if s.result.Verdict != verdict || s.Violation != violation {
		s.t.Fatalf("expected %s %s, actual:\n%s", verdict, violation, enginetest.FormatResult(s.result))
	}
	return s
}

// expectText checks that each pattern matches the evidence, the reason or the warnings.
func (s soakOutcome) expectText(patterns ...string) soakOutcome {
	s.t.Helper()
	text := strings.Join(slices.Concat(s.Evidence, []string{s.Reason}, s.result.Warnings), "\n")
	for _, pattern := range patterns {
		if !regexp.MustCompile(pattern).MatchString(text) {
			s.t.Errorf("no match for %q in:\n%s", pattern, text)
		}
	}
	return s
}

func TestSoakPassesACorrectConsumerWithOrderDependentState(t *testing.T) {
	s := consumer{
		script: "message: " + guardLua(insertOrderLua+` redis.call('SET', 'latest', ARGV[1])`) + "; ack",
		extraKeys: object{"invariants": []object{
			{"name": "scales", "store": "cache", "query": "GET balance", "equals": "235 * ${messages}"},
			{"name": "constant", "store": "cache", "query": "LLEN orders", "equals": 2},
			{"name": "always", "store": "cache", "query": "EXISTS debts", "equals": 0},
		}},
	}.runSoak(t, newLoad(399, 16)).expectVerdict(verify.Pass, "").expectText(
		`400 messages, --instances 2; 1\d of 16 faults injected`,
		`ack-loss \d+, crash \d+, producer-retry \d+, rebalance \d+, replay \d+, shutdown \d+, store-error \d+`,
		`compared cache.orders: 400 \w+, value by value`, `compared cache.latest: .* depends on the order`,
		`"constant" was checked on the baseline run only`)
	if len(s.Observations) != 2 || s.Observations[0].Observed != "94000" || s.Observations[1].Invariant != "always" {
		t.Errorf("observations = %v, expected 94000 for `scales` and one for `always`", s.Observations)
	}
	metrics := s.result.Metrics
	if !metrics.Soak || s.Duplicates == 0 || metrics.Consumed != 400+s.Duplicates || len(metrics.FaultMarkers) < 10 ||
		metrics.Series[len(metrics.Series)-1].Lag != 0 {
		t.Errorf("the metrics do not match a drained soak with %d duplicates: %+v", s.Duplicates, metrics)
	}
}

func TestSoakNamesTheMessageThatACrashDuplicated(t *testing.T) {
	consumer{script: "message: " + checkDedupeKey + "; " + insertOrder + "; " + setDedupeKey + "; ack"}.
		runSoak(t, newLoad(200, 4), "crash").
		expectVerdict(verify.Fail, verify.Duplicated).
		expectText(`m-\d+ \(delivered \d+ times\): fault \d, crash at .* killed awaiting the reply to  cache EVAL`)
}

func TestSoakFindsALossBehindADedupeKey(t *testing.T) {
	consumer{script: "message: " + claimDedupeKey + "; " + insertOrder + "; ack"}.runSoak(t, newLoad(200, 4), "crash").
		expectVerdict(verify.Fail, verify.Lost).expectText(`m-\d+ .* killed awaiting the reply to  cache SET done:m-`)
}

func TestSoakFindsACheckThenActRace(t *testing.T) {
	consumer{script: "message: " + checkDedupeKey + `; redis EVAL "redis.call('SET', KEYS[1], 1, 'EX', 86400) ` + insertOrderLua +
		` return 1" 1 done:{id} {order} {cents}; ack`}.
		runSoak(t, newLoad(200, 3), "rebalance").expectVerdict(verify.Fail, verify.Duplicated).
		expectText(`rebalance at .* another instance received its messages`)
}

func TestSoakFindsALostUpdate(t *testing.T) {
	consumer{script: `message: redis GET balance; sleep 2ms; redis EVAL "if redis.call('SET', KEYS[1], 1, 'NX', 'EX', 86400) then ` +
		`redis.call('SET', 'balance', (tonumber(ARGV[1]) or 0) + ARGV[2]) end return 1" 1 done:{id} 0{last} {cents}; ack`,
		rabbitmq: true}.
		runSoak(t, newLoad(300, 3), "rebalance").expectVerdict(verify.Fail, verify.Lost).expectText("name no single message")
}

func TestSoakOverflowsASmallCache(t *testing.T) {
	consumer{script: `message: redis EVAL "if redis.call('ZADD', KEYS[1], 'NX', ARGV[4], ARGV[3]) == 1 then ` + insertOrderLua +
		` redis.call('ZREMRANGEBYRANK', KEYS[1], 0, -9) end return 1" 1 seen {order} {cents} {id} {offset}; ack`,
		extraKeys: object{"ignore": []string{"cache.seen"}}}.
		runSoak(t, newLoad(200, 6), "replay").expectVerdict(verify.Fail, verify.Duplicated).
		expectText(`replay at .* sent m-\d+ again, after \d+ newer`)
}

func TestSoakIsInconclusiveOnOrderDependenceUnderLoadOnly(t *testing.T) {
	// Only the orders after those of the baseline runs record their sequence number, which a second instance changes.
	consumer{script: "message: " + guardLua(`local n = redis.call('INCR', 'count') if n > 6 then redis.call('HSET', 'sequence', ARGV[1], n) end`) + "; ack", rabbitmq: true}.
		runSoak(t, newLoad(200, 3), "rebalance").expectVerdict(verify.Inconclusive, "").
		expectText("a violation cannot be distinguished from order")
}

func TestSoakRedrivesDeadLetters(t *testing.T) {
	consumer{script: "message: " + guardLua(insertOrderLua) + "; ack\nerror: publish orders.dead {id}; ack"}.
		runSoak(t, newLoad(200, 4), "store-error").expectVerdict(verify.Pass, "").
		expectText(`\d+ messages were dead-lettered to orders.dead, and redriven`)
}

func TestSoakExpiresTheLeaseOfACrashedInstance(t *testing.T) {
	consumer{script: "message: redis SET lock:{order} {uuid} NX EX 600; unless {last} goto error; " + guardLua(insertOrderLua) +
		"; redis DEL lock:{order}; ack"}.
		runSoak(t, newLoad(100, 2), "crash").expectVerdict(verify.Pass, "")
}

func TestSoakFindsAStuckMessage(t *testing.T) {
	// A second instance's joining can itself cause a redelivery, and so the loop, before any fault.
	consumer{script: "message: " + guardLua(insertOrderLua) + "; unless {last} goto error; ack"}.
		runSoak(t, soak.Load{Messages: 100, Instances: 1, FaultCount: 1, Seed: 1}, "producer-retry").
		expectVerdict(verify.Fail, verify.Stuck).expectText(`m-\d+ .* lost the confirm`)
}

func TestSoakRunsForADurationWithACommitTimer(t *testing.T) {
	consumer{script: "message: " + guardLua(insertOrderLua) + "; store-offset\nevery 300ms: commit"}.
		runSoak(t, soak.Load{Duration: time.Second, Instances: 1, FaultCount: 20}, "replay").expectVerdict(verify.Pass, "").
		expectText(`compared cache.orders: \d\d+`)
}

func TestSoakWithNoFaultToInjectIsInconclusive(t *testing.T) {
	consumer{script: "message: " + guardLua(insertOrderLua) + "; ack"}.runSoak(t, newLoad(100, 1), "stall").
		expectVerdict(verify.Inconclusive, "").expectText("none of the selected faults")
}

func TestLoadOutOfBoundsIsRejected(t *testing.T) {
	for flag, load := range map[string]soak.Load{
		"--messages":  {Messages: 99, Instances: 1},
		"--duration":  {Duration: 25 * time.Hour, Instances: 1},
		"--instances": {Messages: 100, Instances: 27},
		"--faults":    {Messages: 100, Instances: 1, FaultCount: 6},
	} {
		if err := load.Validate(); err == nil || !strings.HasPrefix(err.Error(), flag) {
			t.Errorf("%+v: error = %v, expected one about %s", load, err, flag)
		}
	}
}
