package history

import (
	"github.com/samber/lo"

	"hash/maphash"
	"maps"
	"math"
	"slices"
	"time"

	"github.com/mqdup/mqdup/internal/protocol"
)

// maxClosedCopies limits how many settled or returned copies are remembered, which bounds memory under load.
// It exceeds any backlog, so a copy is not forgotten while an instance can still refer to it.
const maxClosedCopies = 1 << 16

// messageRef identifies published content. Messages with equal ids and bodies are indistinguishable to the proxy:
// their copies are counted under the first one's number, and their deliveries under the latest one's.
type messageRef struct{ first, latest uint32 }

// copyState is a copy of a message in the broker that has been delivered or settled.
type copyState struct {
	messageRef
	settled bool
}

// deliveryTracker counts the deliveries of each message and the copies that are not settled yet.
type deliveryTracker struct {
	seed     maphash.Seed
	messages map[uint64]messageRef // by fingerprint

	deliveryCounts   []uint16    // by message number
	unackedByMessage map[int]int // copies that were published and are not settled
	unackedCount     int
	undeliveredCount int // messages with an unsettled copy and no delivery

	copies  map[string]copyState // by copy id
	holders map[string]string    // the instance that has each unsettled copy, by copy id
	closed  []string             // the ids of settled and returned copies, oldest first
}

func newDeliveryTracker() deliveryTracker {
	return deliveryTracker{
		seed: maphash.MakeSeed(), messages: map[uint64]messageRef{}, deliveryCounts: []uint16{0},
		unackedByMessage: map[int]int{}, copies: map[string]copyState{}, holders: map[string]string{},
	}
}

// fingerprint identifies a message by its content, so that mqdup need not add a header to it.
func (t *deliveryTracker) fingerprint(id string, body []byte) uint64 {
	return maphash.Comparable(t.seed, [2]uint64{maphash.String(t.seed, id), maphash.Bytes(t.seed, body)})
}

func (t *deliveryTracker) expect(number int, id string, body []byte, copyCount int) {
	fingerprint := t.fingerprint(id, body)
	ref, known := t.messages[fingerprint]
	if !known {
		ref.first = uint32(number)
	}
	ref.latest = uint32(number)
	t.messages[fingerprint] = ref
	for len(t.deliveryCounts) <= number {
		t.deliveryCounts = append(t.deliveryCounts, 0)
	}
	t.addUnacked(int(ref.first), copyCount)
}

func (t *deliveryTracker) addUnacked(number, change int) {
	before := t.unackedByMessage[number]
	after := before + change
	t.unackedCount += change
	t.unackedByMessage[number] = after
	if after == 0 {
		delete(t.unackedByMessage, number)
	}
	if t.deliveryCounts[number] == 0 {
		t.undeliveredCount += min(after, 1) - min(before, 1)
	}
}

// deliver returns the message's number, which is 0 if the consumer published it.
func (t *deliveryTracker) deliver(instance string, event protocol.BrokerEvent) int {
	state := t.copies[event.CopyID]
	state.messageRef = t.messages[t.fingerprint(event.ID, event.Body)]
	t.copies[event.CopyID] = state
	if !state.settled {
		t.holders[event.CopyID] = instance
	}
	number := int(state.latest)
	if t.deliveryCounts[number] == 0 && t.unackedByMessage[number] > 0 {
		t.undeliveredCount--
	}
	if t.deliveryCounts[number] < math.MaxUint16 {
		t.deliveryCounts[number]++
	}
	return number
}

// settle reports whether the copy was one of those expected. A skipped copy may never have been delivered.
func (t *deliveryTracker) settle(event protocol.BrokerEvent) (wasExpected bool) {
	state, delivered := t.copies[event.CopyID]
	if !delivered {
		state.messageRef = t.messages[t.fingerprint(event.ID, event.Body)]
	}
	if state.settled {
		return false
	}
	state.settled = true
	t.copies[event.CopyID] = state
	t.closeCopy(event.CopyID)
	if t.unackedByMessage[int(state.first)] == 0 {
		return false
	}
	t.addUnacked(int(state.first), -1)
	return true
}

// closeCopy records that no instance has the copy, and forgets the oldest closed copy if there are too many.
func (t *deliveryTracker) closeCopy(copyID string) {
	delete(t.holders, copyID)
	t.closed = append(t.closed, copyID)
	if len(t.closed) > maxClosedCopies {
		delete(t.copies, t.closed[0])
		t.closed = t.closed[1:]
	}
}

// listHeld returns the sorted numbers of the unsettled messages of an instance, or of all instances if it is "".
func (t *deliveryTracker) listHeld(instance string) (numbers []int) {
	for copyID, holder := range t.holders {
		if number := int(t.copies[copyID].latest); number != 0 && (instance == "" || holder == instance) {
			numbers = append(numbers, number)
		}
	}
	return slices.Compact(slices.Sorted(slices.Values(numbers)))
}

// ExpectDeliveries records a message that is about to be published, of which the broker makes copyCount copies.
// It must precede the publish, because the delivery can arrive before the confirm.
func (r *Recorder) ExpectDeliveries(number int, id string, body []byte, copyCount int, at time.Time) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.deliveries.expect(number, id, body, copyCount)
	r.loops.publishedCount++
	r.lastActivity = at
	r.renewWriteBudget()
}

// ReleaseDeliveries records that the broker has taken an instance's unsettled copies from it.
func (r *Recorder) ReleaseDeliveries(instance string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.deliveries.release(instance)
}

func (t *deliveryTracker) release(instance string) {
	maps.DeleteFunc(t.holders, func(_, holder string) bool { return holder == instance })
}

// AbandonUnacked stops expecting acks for the copies that are not settled.
func (r *Recorder) AbandonUnacked() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.deliveries.unackedCount, r.deliveries.undeliveredCount = 0, 0
	clear(r.deliveries.unackedByMessage)
	clear(r.deliveries.holders)
}

// ReopenCopies makes the settled copies unsettled, because a rewind or a truncation reuses their ids.
func (r *Recorder) ReopenCopies() {
	r.mu.Lock()
	defer r.mu.Unlock()
	for copyID, state := range r.deliveries.copies {
		r.deliveries.copies[copyID] = copyState{messageRef: state.messageRef}
	}
}

// DeliveryCount returns how often a message has been delivered.
func (r *Recorder) DeliveryCount(number int) int {
	r.mu.Lock()
	defer r.mu.Unlock()
	return int(lo.NthOrEmpty(r.deliveries.deliveryCounts, number))
}

// IsUnacked reports whether a published copy of the message is not settled.
func (r *Recorder) IsUnacked(number int) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.deliveries.unackedByMessage[number] > 0
}

// ListHeld returns the numbers of the messages that an instance, or any instance if it is "", may be handling.
func (r *Recorder) ListHeld(instance string) []int {
	r.mu.Lock()
	defer r.mu.Unlock()
	return append(r.deliveries.listHeld(instance), r.recentMessages[instance]...)
}

// ListUnacked returns the sorted numbers of the messages that have an unsettled copy.
func (r *Recorder) ListUnacked() []int {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.Sorted(maps.Keys(r.deliveries.unackedByMessage))
}
