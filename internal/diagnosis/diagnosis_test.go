package diagnosis

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/mqdup/mqdup/inject"
	"github.com/mqdup/mqdup/internal/history"
	"github.com/mqdup/mqdup/internal/history/historytest"
	"github.com/mqdup/mqdup/internal/profile"
	"github.com/mqdup/mqdup/internal/protocol"
	"github.com/mqdup/mqdup/scenarios"
	"github.com/mqdup/mqdup/verify"
	"github.com/mqdup/mqdup/verify/snapshot"
)

// recordedTrial is a failed trial of a real consumer. testdata/FIXTURE.jsonl is its history up to the first finding, and
// testdata/FIXTURE.baseline.jsonl that of its message in the baseline run. Package historytest says how to record them again.
type recordedTrial struct {
	fixture   string
	trialID   string
	violation verify.ViolationKind
	layout    snapshot.Layout
	expected  Cause
}

var recordedTrials = []recordedTrial{
	{"read-uncommitted", "aborted-transaction/m-1/retried", verify.Duplicated, snapshot.Keys, ReadsUncommitted},
	{"deleted-dedupe-key", "dedupe-loss/m-1/before-commit-offset/redelivered", verify.Duplicated, snapshot.Keys, VolatileDedupeKey},
	{"new-message-id", "producer-restart/m-1", verify.Duplicated, snapshot.Keys, DedupesByMessageID},
	{"random-idempotency-key", "producer-retry/m-1", verify.Duplicated, snapshot.Calls, CallWithoutKey},
	{"repeated-publish", "producer-retry/m-1", verify.Duplicated, snapshot.Published, PublishRepeated},
	{"retried-write", "store-error/m-1/after-cache-incrby/cut", verify.Duplicated, snapshot.Keys, WriteRetried},
	{"check-then-act", "rebalance/m-1/after-cache-exists", verify.Duplicated, snapshot.Keys, CheckThenAct},
	{"key-after-work", "crash/m-1/before-cache-set", verify.Duplicated, snapshot.Keys, DedupeAfterCommit},
	{"ignored-conflict", "producer-retry/m-1", verify.Duplicated, snapshot.Keys, ConflictIgnored},
	{"no-dedupe", "ack-loss/m-1/before-commit-offset", verify.Duplicated, snapshot.Keys, NoDedupe},
	{"dedupe-by-offset", "producer-retry/m-1", verify.Duplicated, snapshot.Keys, NoDedupe},
	{"lookup-of-unwritten-key", "crash/m-1/before-cache-incr", verify.Duplicated, snapshot.Keys, NoDedupe},

	{"reused-offset", "log-truncation/m-2", verify.Lost, snapshot.Keys, DedupesByOffset},
	{"commit-past-worker", "stall/m-1/before-cache-script", verify.Lost, snapshot.Keys, AcksUnfinishedWork},
	{"offset-before-work", "crash/m-1/before-cache-incrby", verify.Lost, snapshot.Keys, StartsPastMessage},
	{"ack-first", "crash/m-1/before-cache-script", verify.Lost, snapshot.Keys, AcksBeforeWork},
	{"swallowed-error", "store-error/m-1/before-cache-incrby/error", verify.Lost, snapshot.Keys, ErrorSwallowed},
	{"call-after-commit", "crash/m-1/after-cache-script", verify.Lost, snapshot.Calls, NoOutbox},
	{"retry-finds-own-key", "store-error/m-1/before-cache-incrby/error", verify.Lost, snapshot.Keys, DedupeBeforeWork},
	{"relay-removes-first", "crash/m-1/after-cache-lpop", verify.Lost, snapshot.Calls, Unknown},

	{"absolute-update", "replay/m-1", verify.Stale, snapshot.Keys, UnguardedUpdate},

	{"retried-conflict", "producer-retry/m-1", verify.Stuck, snapshot.Rows, ConflictRetried},
	{"lock-without-ttl", "crash/m-1/before-cache-script", verify.Stuck, snapshot.Rows, Unknown},
}

// loadInput returns the Input of the recorded trial with the given fixture.
func loadInput(t *testing.T, fixture string) Input {
	t.Helper()
	trial := recordedTrials[slices.IndexFunc(recordedTrials, func(trial recordedTrial) bool { return trial.fixture == fixture })]
	baseline, idParts := historytest.ReadFixture(t, fixture+".baseline"), strings.Split(trial.trialID, "/")
	input := Input{
		Fault: inject.Name(idParts[0]), Violation: trial.violation, Layout: trial.layout, Subject: "balance:ada",
		Steps:   profile.Profile{}.ReadBatch(baseline[0].Messages[0], make([]scenarios.Envelope, 1), baseline).Steps,
		Entries: historytest.ReadFixture(t, fixture),
	}
	for _, point := range (inject.Batch{Steps: input.Steps}).Points() {
		if slices.Contains(idParts, point.String()) {
			input.Point = &point
		}
	}
	return input
}

func TestDiagnoseRecordedTrials(t *testing.T) {
	for _, trial := range recordedTrials {
		t.Run(trial.fixture, func(t *testing.T) {
			if actual := Diagnose(loadInput(t, trial.fixture)); actual != trial.expected {
				t.Errorf("cause = %q, expected %q", actual, trial.expected)
			}
		})
	}
}

type builtTrial struct {
	input    Input
	expected Cause
}

// listBuiltTrials returns failed trials on RabbitMQ, whose histories are short enough to write out.
func listBuiltTrials() map[string]builtTrial {
	write := inject.Step{Operation: inject.Write, Durable: true}
	publish := inject.Step{Operation: inject.Write, Durable: true, Publishes: true, NoReply: true}
	confirmedPublish := inject.Step{Operation: inject.Write, Durable: true, Publishes: true}
	ack := inject.Step{Operation: inject.Ack, NoReply: true}

	applied := history.Entry{Kind: history.Step, Operation: inject.Write, RepliedAt: time.Unix(1, 0)}
	detection := history.Entry{Kind: history.Step, Operation: inject.Write, RepliedAt: time.Unix(2, 0), Empty: true}
	acked := history.Entry{Kind: history.Step, Operation: inject.Ack, NoReply: true}
	fault, redelivery := history.Entry{Kind: history.Fault}, history.Entry{Kind: history.Delivery, Redelivered: true}

	newRestart := func(hasTransientQueues bool) Input {
		return Input{
			Fault: inject.BrokerRestart, Violation: verify.Lost, Steps: []inject.Step{write, ack}, Entries: []history.Entry{fault},
			Semantics: protocol.Semantics{HasTransientQueues: hasTransientQueues},
		}
	}
	newFailedPublish := func(step inject.Step) Input {
		return Input{
			Fault: inject.StoreError, Point: &inject.Point{Step: step}, Violation: verify.Lost, Layout: snapshot.Published,
			Steps: []inject.Step{step, ack}, Entries: []history.Entry{fault, acked},
		}
	}
	newDuplicate := func(violation verify.ViolationKind, laterEntries ...history.Entry) Input {
		return Input{
			Fault: inject.ProducerRetry, Violation: violation, Steps: []inject.Step{write, ack},
			Entries: append([]history.Entry{applied, acked, fault}, laterEntries...),
		}
	}
	return map[string]builtTrial{
		"a restart with transient queues":    {newRestart(true), TransientQueue},
		"a restart without transient queues": {newRestart(false), Unknown},
		"a failed publish with no confirm":   {newFailedPublish(publish), PublishUnconfirmed},
		"a failed publish with a confirm":    {newFailedPublish(confirmedPublish), ErrorSwallowed},
		"a duplicate that is never acked":    {newDuplicate(verify.Stuck, redelivery, detection), DuplicateNotAcked},
		"a duplicate that is requeued":       {newDuplicate(verify.Stuck, redelivery, detection, acked, redelivery), Unknown},
		"a stuck message with no redelivery": {newDuplicate(verify.Stuck), Unknown},
		"a duplicate that was skipped":       {newDuplicate(verify.Duplicated, redelivery, detection, acked), Unknown},
	}
}

func TestDiagnoseBuiltTrials(t *testing.T) {
	for name, trial := range listBuiltTrials() {
		if actual := Diagnose(trial.input); actual != trial.expected {
			t.Errorf("%s: cause = %q, expected %q", name, actual, trial.expected)
		}
	}
}

func TestEveryCauseHasATrialAndItsOwnDescription(t *testing.T) {
	seen, isTested := map[string]bool{}, map[Cause]bool{}
	for _, trial := range recordedTrials {
		isTested[trial.expected] = true
	}
	for _, trial := range listBuiltTrials() {
		isTested[trial.expected] = true
	}
	for cause := Unknown; cause <= Cause(len(descriptions)); cause++ {
		if !isTested[cause] {
			t.Errorf("cause %d (%s) has no trial", cause, cause)
		}
		if seen[cause.String()] || (cause == Unknown) != (cause.String() == "") {
			t.Errorf("cause %d: description = %q, expected a unique one that is empty only for Unknown", cause, cause)
		}
		seen[cause.String()] = true
	}
}

// Each case removes from a recorded trial one fact that its cause depends on.
func TestDiagnoseNamesNoCauseWithoutEvidence(t *testing.T) {
	truncateAtRedelivery := func(input *Input) {
		input.Entries = input.Entries[:slices.IndexFunc(input.Entries, func(entry history.Entry) bool { return entry.Redelivered })]
	}
	for name, test := range map[string]struct {
		fixture string
		modify  func(*Input)
	}{
		"a difference of no known kind":      {"no-dedupe", func(input *Input) { input.Violation = verify.Different }},
		"a duplicate with no redelivery":     {"no-dedupe", truncateAtRedelivery},
		"a loss whose redelivery also wrote": {"no-dedupe", func(input *Input) { input.Violation = verify.Lost }},
		"a stall with no ack": {"commit-past-worker", func(input *Input) {
			input.Entries = slices.DeleteFunc(input.Entries, history.Entry.IsAck)
		}},
		"no more failures than maxConflicts": {"retried-conflict", func(input *Input) {
			failureCount := 0
			input.Entries = slices.DeleteFunc(input.Entries, func(entry history.Entry) bool {
				if entry.Failed {
					failureCount++
				}
				return failureCount > maxConflicts
			})
			input.Entries = append(input.Entries, history.Entry{Kind: history.Step, Operation: inject.Ack})
		}},
		"no steps and no entries": {"retry-finds-own-key", func(input *Input) { input.Steps, input.Entries, input.Point = nil, nil, nil }},
	} {
		t.Run(name, func(t *testing.T) {
			input := loadInput(t, test.fixture)
			test.modify(&input)
			if actual := Diagnose(input); actual != Unknown {
				t.Errorf("cause = %q, expected none", actual)
			}
		})
	}
}
