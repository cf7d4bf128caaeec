package history

import (
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/samber/lo"

	"github.com/mqdup/mqdup/inject"
)

// Counts are totals since the trial began.
type Counts struct {
	Settlements  int // of expected copies
	Redeliveries int // deliveries of a message after its first
	// BudgetedWrites counts the durable writes under load that the messages account for.
	BudgetedWrites int
	// InstanceSwitches counts the steps that came from another instance than the previous step.
	InstanceSwitches   int
	RefusedConnections int
	AbortedRecords     int // fetched records of aborted transactions
}

// Progress is the consumer's state at one time.
type Progress struct {
	Counts
	LastActivity time.Time // of the last delivery, step or action of mqdup
	EntryCount   int       // the index of the next entry
	InFlight     int       // steps that wait for a reply

	UnackedCount     int // published copies that are not settled
	HeldCount        int // delivered copies that are not settled
	UndeliveredCount int // messages that are not settled and were never delivered

	// ExpectsSteps is set if the current batch made steps in the baseline run. MissingSteps counts those not yet made.
	ExpectsSteps, HasAppliedSteps bool
	MissingSteps                  int

	// Working and Ready are set if they hold for any running instance.
	Working, Ready bool
	Looping        bool
	// SawErrorOrRepublish is set once a step failed or was interrupted, or a message was rejected or republished.
	SawErrorOrRepublish bool
	DecodeErr           error
}

// IsSettled reports whether no copy waits for an ack.
func (p Progress) IsSettled() bool { return p.UnackedCount == 0 && p.HeldCount == 0 }

// Progress returns the current state.
func (r *Recorder) Progress() Progress {
	r.mu.Lock()
	defer r.mu.Unlock()
	p := Progress{
		Counts: r.counts, LastActivity: r.lastActivity, EntryCount: len(r.entries),
		UnackedCount: r.deliveries.unackedCount, HeldCount: len(r.deliveries.holders), UndeliveredCount: r.deliveries.undeliveredCount,
		ExpectsSteps: len(r.expectedSteps) > 0, HasAppliedSteps: len(r.appliedSteps) > 0,
		Looping: r.loops.excessRepeats > loopThreshold, SawErrorOrRepublish: r.sawErrorOrRepublish, DecodeErr: r.decodeErr,
	}
	p.InFlight = lo.CountBy(lo.Values(r.inFlight), func(step *Entry) bool { return !step.Polled })
	for statement, count := range r.expectedSteps {
		p.MissingSteps += max(0, count-r.appliedSteps[statement])
	}
	for _, state := range r.instances {
		p.Working = p.Working || !state.Stopped && state.Working
		p.Ready = p.Ready || !state.Stopped && state.Ready
	}
	return p
}

// Instance returns the state of a process. An unknown process counts as stopped.
func (r *Recorder) Instance(name string) InstanceState {
	r.mu.Lock()
	defer r.mu.Unlock()
	return lo.FromPtrOr(r.instances[name], InstanceState{Stopped: true})
}

// EntriesSince returns the log from an index on.
func (r *Recorder) EntriesSince(index int) []Entry {
	r.mu.Lock()
	defer r.mu.Unlock()
	return lo.FromSlicePtr(r.entries[index:])
}

// StepsSince returns the steps in the log from an index on.
func (r *Recorder) StepsSince(index int) []Entry {
	return slices.DeleteFunc(r.EntriesSince(index), func(entry Entry) bool { return !entry.IsStep() })
}

// RecentSteps returns the last steps of an instance under load.
func (r *Recorder) RecentSteps(instance string) []Entry {
	r.mu.Lock()
	defer r.mu.Unlock()
	return lo.FromSlicePtr(r.recentSteps[instance])
}

// InFlight returns the requests that wait for a reply, background requests included.
func (r *Recorder) InFlight() []Entry {
	r.mu.Lock()
	defer r.mu.Unlock()
	return lo.FromSlicePtr(lo.Values(r.inFlight))
}

// IsOpen reports whether a connection is open.
func (r *Recorder) IsOpen(connection int) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.connections[connection]
}

// HasCompleted reports whether a request of each statement has completed, as a step or in the background.
func (r *Recorder) HasCompleted(statements []inject.Statement) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return !slices.ContainsFunc(statements, func(statement inject.Statement) bool { return !r.completed[statement] })
}

// Warnings returns the warnings of the broker's decoder.
func (r *Recorder) Warnings() []string {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.Sorted(maps.Keys(r.warnings))
}

// CurrentPaths returns, for each running instance, a key for the path that its handler has taken since its last
// delivery: the statements and their outcomes, and whether that was a redelivery.
func (r *Recorder) CurrentPaths() (paths []string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for name, state := range r.instances {
		if state.Stopped {
			continue
		}
		var steps []string
		for _, entry := range slices.Backward(r.entries) {
			if entry.Instance == name && entry.IsStep() {
				steps = append(steps, fmt.Sprint(entry.Statement, entry.Empty, entry.Failed))
			} else if entry.Instance == name && entry.Kind == Delivery {
				paths = append(paths, fmt.Sprintf("%q %t", steps, entry.Redelivered))
				break
			}
		}
	}
	return paths
}

// RecordAction adds a Fault or Note entry for something that mqdup did or noticed.
func (r *Recorder) RecordAction(entry Entry) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.lastActivity = entry.At
	r.appendEntry(&entry)
}

// RecordError records that mqdup caused an error, so the consumer may have a retry pending.
func (r *Recorder) RecordError() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.sawErrorOrRepublish = true
}

// RecordPause records that the step with this id is paused at a breakpoint.
func (r *Recorder) RecordPause(id int) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.paused[id] = true
}

// AddInstance begins the state of a process that is about to start.
func (r *Recorder) AddInstance(name string, at time.Time) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.instances[name], r.lastActivity = &InstanceState{}, at
}

// MarkNotReady records that an instance can no longer receive messages, and whether it is being stopped.
func (r *Recorder) MarkNotReady(name string, stopped bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if state := r.instances[name]; state != nil {
		state.Ready, state.Stopped = false, state.Stopped || stopped
	}
}

// RemoveInstance frees the state of a stopped process that has no connection left.
func (r *Recorder) RemoveInstance(name string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	delete(r.instances, name)
	delete(r.recentSteps, name)
	delete(r.recentMessages, name)
}

// SetBackground replaces Options.Background. In-flight requests of those statements become long polls.
func (r *Recorder) SetBackground(background map[inject.Statement]bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.options.Background = maps.Clone(background)
	for _, step := range r.inFlight {
		_, isBackground := background[step.Statement]
		step.Polled = step.Polled || isBackground
	}
}

// BeginBatch resets the counts of expected and applied steps, and of key accesses.
func (r *Recorder) BeginBatch() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.loops.publishedCount = 0
	clear(r.expectedSteps)
	clear(r.appliedSteps)
	clear(r.keyAccesses)
}

// ExpectSteps adds to the steps that Progress.MissingSteps waits for.
func (r *Recorder) ExpectSteps(counts map[inject.Statement]int) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for statement, count := range counts {
		r.expectedSteps[statement] += count
	}
}

// TakeAccessedKeys returns, by store, the access counts of the keys with at least minAccesses, and resets them.
func (r *Recorder) TakeAccessedKeys(minAccesses int) map[string]map[string]int {
	r.mu.Lock()
	defer r.mu.Unlock()
	accessed := map[string]map[string]int{}
	for store, counts := range r.keyAccesses {
		accessed[store] = lo.PickBy(counts, func(_ string, count int) bool { return count >= minAccesses })
		maps.DeleteFunc(counts, func(_ string, count int) bool { return count >= minAccesses })
	}
	return accessed
}
