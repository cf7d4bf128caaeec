package trial

import (
	"bytes"
	"context"
	"errors"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/samber/lo"

	"github.com/mqdup/mqdup/internal/brokers"
	"github.com/mqdup/mqdup/internal/completion"
	"github.com/mqdup/mqdup/internal/profile"
	"github.com/mqdup/mqdup/internal/stores"
	"github.com/mqdup/mqdup/scenarios"
	"github.com/mqdup/mqdup/verify/snapshot"
)

// maxLeaseTTL is the longest TTL of a key that is taken to be a lease, which a redelivery can outwait.
const maxLeaseTTL = 15 * time.Minute

func (e *Executor) DeleteDedupeKeys() {
	deleted := e.deleteKeys(e.TakeSnapshot(), 0)
	if len(deleted) == 0 {
		e.fail(skipError{errors.New("no dedupe key or lock exists at this point")})
	}
	e.recordFault("", "%s deleted", strings.Join(deleted, ", "))
}

// expireLeases deletes the leases that have been accessed at least minAccesses times, as their TTL would, and reports
// whether there were any.
func (e *Executor) expireLeases(minAccesses int) bool {
	accessed := &keyFilter{keys: e.recorder.TakeAccessedKeys(minAccesses)}
	for _, store := range e.sandbox.Stores {
		if len(accessed.keys[store.Name]) > 0 {
			e.callServer("reading "+store.Name, func(ctx context.Context) error { return store.Snapshot(ctx, accessed) })
		}
	}
	deleted := e.deleteKeys(&accessed.Snapshot, maxLeaseTTL)
	if len(deleted) > 0 {
		e.recordNote("", "%s expired early, to save waiting for it", strings.Join(deleted, ", "))
	}
	return len(deleted) > 0
}

// keyFilter is a snapshot.Sink that keeps only the given keys.
type keyFilter struct {
	snapshot.Snapshot
	keys map[string]map[string]int // access counts, by store and key
}

func (f *keyFilter) Row(row snapshot.Row) {
	if table := f.Tables[len(f.Tables)-1]; table.Layout == snapshot.Keys && f.keys[table.Store][row[0]] > 0 {
		f.Snapshot.Row(row)
	}
}

// deleteKeys deletes the state's dedupe keys and locks that expire within maxTTL, or all if it is 0, and returns their names.
func (e *Executor) deleteKeys(state *snapshot.Snapshot, maxTTL time.Duration) (names []string) {
	if e.err != nil || e.config.Baseline == nil {
		return nil
	}
	options := &e.outcome.options
	for store, keys := range e.config.Baseline.FindDedupeKeys(state) {
		expirer, ok := e.sandbox.Store(store).(stores.Expirer)
		if !ok || len(keys) == 0 {
			continue
		}
		e.callServer("expiring keys in "+store, func(ctx context.Context) error {
			deleted, err := expirer.Expire(ctx, keys, maxTTL)
			options.DeletedKeys[store] = append(options.DeletedKeys[store], deleted...)
			for _, key := range deleted {
				names = append(names, store+" "+key)
			}
			return err
		})
	}
	slices.Sort(names)
	return names
}

// findDeadLetters returns the scenario's messages that are in queues or topics that nothing consumes.
func (e *Executor) findDeadLetters() (found []profile.DeadLetter) {
	var letters []brokers.DeadLetter
	if e.recorder.Progress().SawErrorOrRepublish {
		e.callServer("listing dead letters", func(ctx context.Context) (err error) {
			letters, err = e.sandbox.Broker.ListDeadLetters(ctx)
			return err
		})
	}
	numbers := map[int]int{} // of the first message that each letter contains, by the letter's index
	e.forEachCandidate(letters, func(index, number int) {
		if numbers[index] == 0 && containsMessage(letters[index], e.getMessage(number)) {
			numbers[index] = number
		}
	})
	for _, index := range slices.Sorted(maps.Keys(numbers)) {
		found = append(found, profile.DeadLetter{Source: letters[index].Source, Number: numbers[index]})
	}
	return found
}

// forEachCandidate calls visit with each letter's index and each message that it may contain. A load has too many
// messages to try every pair, so there the letter must mention the message.
func (e *Executor) forEachCandidate(letters []brokers.DeadLetter, visit func(index, number int)) {
	if e.config.Load != nil {
		texts := lo.Map(letters, func(letter brokers.DeadLetter, _ int) string { return letter.ID + " " + string(letter.Body) })
		e.config.Load.Index.FindMentions(texts, e.highestNumber, visit)
		return
	}
	for index := range letters {
		for i := range e.config.Messages {
			visit(index, i+1)
		}
	}
}

// containsMessage recognizes a message that was dead-lettered unchanged or inside an error report.
func containsMessage(letter brokers.DeadLetter, message scenarios.Envelope) bool {
	if bytes.Equal(letter.Body, message.Body) {
		return letter.ID == "" || letter.ID == message.ID
	}
	unescaped := bytes.ReplaceAll(letter.Body, []byte(`\"`), []byte(`"`))
	hasID := message.ID != "" && (letter.ID == message.ID || bytes.Contains(unescaped, []byte(`"`+message.ID+`"`)))
	return hasID || len(message.Body) > 0 && bytes.Contains(unescaped, message.Body)
}

// takeRedrivable returns the dead letters that an operator would redrive: each message once, and none whose
// counterpart the baseline run dead-letters too.
func (e *Executor) takeRedrivable() (letters []profile.DeadLetter) {
	for _, letter := range e.findDeadLetters() {
		counterpart := profile.DeadLetter{Source: letter.Source, Number: (letter.Number-1)%len(e.config.Messages) + 1}
		if !e.redriven[letter.Number] && !slices.Contains(e.waits.Profile.DeadLetters, counterpart) {
			e.redriven[letter.Number] = true
			letters = append(letters, letter)
			e.config.Warn("Some messages were handled only after a dead letter was redriven from " + letter.Source + ". It needs monitoring.")
		}
	}
	return letters
}

// redriveEach publishes the redrivable dead letters again, one at a time.
func (e *Executor) redriveEach() {
	for _, letter := range e.takeRedrivable() {
		e.recordEvidence("", "%s was dead-lettered to %s, and redriven", e.getMessageName(letter.Number), letter.Source)
		e.batchDisturbed = true
		e.PublishMessages(letter.Number)
		e.waitForCompletion(completion.Acked)
	}
}
