package history

import (
	"fmt"
	"maps"
	"sync"
	"time"

	"github.com/mqdup/mqdup/inject"
	"github.com/mqdup/mqdup/internal/protocol"
)

const (
	// maxEntries limits the log of a consumer that loops.
	maxEntries = 200_000
	// Under load, the last recentStepCount steps and recentMessageCount unacknowledged messages of each instance are kept.
	recentStepCount    = 16
	recentMessageCount = 500
)

// Options configures a Recorder.
type Options struct {
	// Background holds the statements that the consumer makes with no message, and whether they return data then.
	Background map[inject.Statement]bool
	// MaxRepeats is how often the baseline run made each statement for one batch. Nil disables loop detection.
	MaxRepeats map[inject.Statement]int
	// MessageName returns the name of a message by its number.
	MessageName func(number int) string
	// Load, if set, bounds the memory: only recent steps are kept, and a write budget replaces loop detection.
	Load *LoadOptions
}

// LoadOptions configures a Recorder for a soak.
type LoadOptions struct {
	// WritesPerMessage is the most durable writes that one message needs.
	WritesPerMessage int
	// SettleOnDelivery is set for a consumer that never acks.
	SettleOnDelivery bool
}

// InstanceState is what the proxies show of one process.
type InstanceState struct {
	// SubscribeRequested is set when a subscribe request reaches the proxy, and Subscribed when it is forwarded.
	SubscribeRequested, Subscribed bool
	Joined, Ready, WasReady        bool
	// Refused is set if a broker node has refused a connection since the instance was last ready.
	Refused bool
	// Working is set by a delivery or a step, and cleared by an ack.
	Working           bool
	Stopped           bool
	DeliveryCount     int
	BrokerConnections int
}

// UpdateKind classifies a recorded event.
type UpdateKind uint8

// The kinds of update.
const (
	Other              UpdateKind = iota
	SubscribeRequested            // a subscribe request has reached the proxy
	PollRequested                 // a background request has reached the proxy
	IdlePoll                      // a background request was forwarded, or was answered and found no work
	StepRequested                 // Entry has reached the proxy
	StepAnswered                  // the reply to Entry has reached the proxy
	Delivered                     // Entry is a delivery
	Settled                       // an expected copy was settled
	Released                      // a copy was returned, or an unexpected one settled
)

// Update is the result of recording one event.
type Update struct {
	Kind  UpdateKind
	Entry Entry
	// SettledOnDelivery is set for a delivery that LoadOptions.SettleOnDelivery settled.
	SettledOnDelivery bool
	// ExcessRepeats counts the repeats that no message accounts for. UnackedCount is as in Progress.
	ExcessRepeats, UnackedCount int
}

// Recorder holds the history of one trial. It is safe for concurrent use, and its queries return copies.
type Recorder struct {
	mu      sync.Mutex
	options Options

	entries        []*Entry
	recentSteps    map[string][]*Entry // under load, by instance
	recentMessages map[string][]int    // with SettleOnDelivery, by instance
	inFlight       map[*protocol.Call]*Entry
	paused         map[int]bool // by entry id
	lastID         int
	lastActivity   time.Time
	lastInstance   string

	instances   map[string]*InstanceState
	connections map[int]bool // the open ones
	deliveries  deliveryTracker
	loops       loopDetector
	writeBudget int
	counts      Counts

	expectedSteps, appliedSteps map[inject.Statement]int // since the current batch began
	completed                   map[inject.Statement]bool
	keyAccesses                 map[string]map[string]int // by store and key
	sawErrorOrRepublish         bool
	warnings                    map[string]bool
	decodeErr                   error
}

// NewRecorder returns an empty history that begins at start.
func NewRecorder(options Options, start time.Time) *Recorder {
	r := &Recorder{
		options: options, lastActivity: start, deliveries: newDeliveryTracker(),
		recentSteps: map[string][]*Entry{}, recentMessages: map[string][]int{}, inFlight: map[*protocol.Call]*Entry{},
		paused: map[int]bool{}, instances: map[string]*InstanceState{}, connections: map[int]bool{},
		expectedSteps: map[inject.Statement]int{}, appliedSteps: map[inject.Statement]int{},
		warnings: map[string]bool{}, completed: map[inject.Statement]bool{}, keyAccesses: map[string]map[string]int{},
	}
	if options.Load == nil {
		r.loops.maxPerMessage = options.MaxRepeats
	}
	r.loops.reset()
	return r
}

// Record adds an event of the proxies. Of a client that is not an instance, only a decoding failure is recorded.
func (r *Recorder) Record(event protocol.Event) (update Update) {
	r.mu.Lock()
	defer r.mu.Unlock()
	state := r.instances[event.Instance]
	if event.Kind == protocol.DecodeFailed && r.decodeErr == nil && (state == nil || !state.Stopped) {
		r.decodeErr = fmt.Errorf("the traffic between %s and %s could not be decoded: %w", DescribeClient(event.Instance), event.Server, event.Err)
	}
	if state == nil {
		return update
	}
	switch event.Kind {
	case protocol.Opened, protocol.Closed:
		r.recordConnection(event, state)
	case protocol.Refused:
		r.counts.RefusedConnections++
		state.Refused = state.Refused || event.Server == Broker
	case protocol.Requested:
		update = r.recordRequest(event, state)
	case protocol.Sent, protocol.Dropped:
		update = r.recordForwarding(event, state)
	case protocol.Answered:
		update = r.recordReply(event, state)
	case protocol.BrokerEventSeen:
		update = r.recordBrokerEvent(event, state)
	case protocol.DecodeFailed:
	}
	update.ExcessRepeats, update.UnackedCount = r.loops.excessRepeats, r.deliveries.unackedCount
	return update
}

func (r *Recorder) recordConnection(event protocol.Event, state *InstanceState) {
	change := 1
	r.connections[event.Connection] = true
	if event.Kind == protocol.Closed {
		change = -1
		delete(r.connections, event.Connection)
		maps.DeleteFunc(r.inFlight, func(_ *protocol.Call, step *Entry) bool {
			interrupted := step.Connection == event.Connection
			r.sawErrorOrRepublish = r.sawErrorOrRepublish || interrupted && !step.Polled
			return interrupted
		})
	}
	if event.Server == Broker {
		state.BrokerConnections += change
	} else if change > 0 && len(r.options.Background) == 0 {
		r.lastActivity = event.At // a handler that is logging in to a store is not idle
	}
}

func (r *Recorder) recordRequest(event protocol.Event, state *InstanceState) Update {
	if event.Call.Kind == protocol.Subscribe {
		state.SubscribeRequested = true
		return Update{Kind: SubscribeRequested}
	}
	r.lastID++
	step := newStep(r.lastID, event)
	step.DuringStartup = !state.SubscribeRequested
	_, step.Polled = r.options.Background[step.Statement]
	r.inFlight[event.Call] = step
	if step.Polled {
		return Update{Kind: PollRequested, Entry: *step}
	}
	for _, copyID := range event.Call.CopyIDs {
		step.Messages = append(step.Messages, int(r.deliveries.copies[copyID].latest))
	}
	r.countStep(step, state, event.At)
	return Update{Kind: StepRequested, Entry: *step}
}

// countStep updates the derived state for a request that is known to be a step.
func (r *Recorder) countStep(step *Entry, state *InstanceState, at time.Time) {
	r.lastActivity = at
	state.Working = !step.IsAck()
	r.sawErrorOrRepublish = r.sawErrorOrRepublish || step.Store == Broker && step.Operation == inject.Write
	// A read while no message is held is an infrequent poll, not a loop.
	if heldCount := len(r.deliveries.holders); step.Operation != inject.Read || heldCount > 0 {
		r.loops.countStep(step.Statement, heldCount)
	}
	for _, key := range step.Keys {
		if r.keyAccesses[step.Store] == nil {
			r.keyAccesses[step.Store] = map[string]int{}
		}
		r.keyAccesses[step.Store][key]++
	}
}

// recordForwarding logs a step when it leaves the proxy, so the log has the order in which the servers saw the steps.
func (r *Recorder) recordForwarding(event protocol.Event, state *InstanceState) Update {
	if event.Call.Kind == protocol.Subscribe {
		state.Subscribed = state.Subscribed || event.Kind == protocol.Sent
	}
	step := r.inFlight[event.Call]
	if step == nil {
		return Update{}
	}
	step.Dropped = event.Kind == protocol.Dropped
	if step.Dropped || step.NoReply {
		delete(r.inFlight, event.Call)
		r.completed[step.Statement] = true
	}
	if step.Polled {
		return Update{Kind: IdlePoll}
	}
	// The entry of the fault describes a step that was dropped at a breakpoint.
	if !step.Dropped || !r.paused[step.ID] {
		step.At = event.At
		r.appendEntry(step)
	}
	if step.NoReply && !step.Dropped {
		r.appliedSteps[step.Statement]++
	}
	return Update{}
}

func (r *Recorder) recordReply(event protocol.Event, state *InstanceState) Update {
	step, answer := r.inFlight[event.Call], event.Answer
	if step == nil {
		return Update{}
	}
	delete(r.inFlight, event.Call)
	r.completed[step.Statement] = true
	step.RepliedAt, step.Reply = event.At, answer.Text
	step.Failed, step.Empty, step.NeedsResend = answer.Failed, answer.Empty, answer.NeedsResend
	if step.Polled {
		// A poll is a step only if it finds work, which cannot be told for one that always returns data.
		if r.options.Background[step.Statement] || !step.hasEffect() {
			return Update{Kind: IdlePoll}
		}
		r.countStep(step, state, event.At)
		r.appendEntry(step)
	}
	r.lastActivity = event.At
	if !step.NeedsResend {
		r.countAppliedStep(step)
	}
	return Update{Kind: StepAnswered, Entry: *step}
}

func (r *Recorder) countAppliedStep(step *Entry) {
	r.appliedSteps[step.Statement]++
	r.sawErrorOrRepublish = r.sawErrorOrRepublish || step.Failed
	if step.Instance != r.lastInstance {
		r.counts.InstanceSwitches++
		r.lastInstance = step.Instance
	}
	if step.IsDurableChange() && r.writeBudget > 0 {
		r.writeBudget--
		r.counts.BudgetedWrites++
		clear(r.keyAccesses)
	}
}

func (r *Recorder) recordBrokerEvent(event protocol.Event, state *InstanceState) Update {
	switch brokerEvent := event.BrokerEvent; brokerEvent.Kind {
	case protocol.Ready:
		state.Ready, state.WasReady, state.SubscribeRequested, state.Refused = !state.Stopped, true, true, false
		r.lastActivity = event.At
	case protocol.NotReady:
		state.Ready = false
	case protocol.Joined:
		state.Joined, r.lastActivity = true, event.At
	case protocol.Delivered:
		return r.recordDelivery(event, state)
	case protocol.Settled:
		r.sawErrorOrRepublish = r.sawErrorOrRepublish || brokerEvent.Settlement == protocol.Rejected
		if brokerEvent.Settlement == protocol.AutoAcked && len(r.entries) > 0 {
			r.entries[len(r.entries)-1].AutoAcked = true
		}
		return r.recordSettlement(brokerEvent)
	case protocol.Returned:
		r.deliveries.closeCopy(brokerEvent.CopyID)
		return Update{Kind: Released}
	case protocol.Aborted:
		r.counts.AbortedRecords++
	case protocol.Warning:
		r.warnings[brokerEvent.Text] = true
	}
	return Update{}
}

func (r *Recorder) recordDelivery(event protocol.Event, state *InstanceState) Update {
	number := r.deliveries.deliver(event.Instance, event.BrokerEvent)
	if state.Stopped {
		r.deliveries.release(event.Instance)
	}
	state.Working, r.lastActivity = true, event.At
	state.DeliveryCount++
	r.loops.countDelivery(number, len(r.deliveries.holders))
	entry := Entry{Kind: Delivery, At: event.At, Instance: event.Instance, Store: Broker, Messages: []int{number}}
	entry.Redelivered = number != 0 && r.deliveries.deliveryCounts[number] > 1
	if entry.Redelivered {
		r.counts.Redeliveries++
	}
	update := Update{Kind: Delivered, Entry: entry}
	switch load := r.options.Load; {
	case load == nil:
		entry.Text = r.describeDelivery(entry, event.BrokerEvent.Source)
		r.appendEntry(&entry)
	case load.SettleOnDelivery:
		update.SettledOnDelivery = r.recordSettlement(event.BrokerEvent).Kind == Settled
		// With no acks, the instance may still be handling any of its recent messages.
		r.recentMessages[event.Instance] = appendBounded(r.recentMessages[event.Instance], number, recentMessageCount)
	}
	return update
}

func (r *Recorder) describeDelivery(entry Entry, source string) string {
	switch number := entry.Messages[0]; {
	case number == 0:
		return "received a message from " + source
	case entry.Redelivered:
		return "received " + r.options.MessageName(number) + " again"
	default:
		return "received " + r.options.MessageName(number)
	}
}

func (r *Recorder) recordSettlement(event protocol.BrokerEvent) Update {
	if !r.deliveries.settle(event) {
		return Update{Kind: Released}
	}
	r.counts.Settlements++
	if r.options.Load != nil {
		clear(r.keyAccesses)
		r.renewWriteBudget()
	}
	return Update{Kind: Settled}
}

func (r *Recorder) appendEntry(entry *Entry) {
	switch {
	case r.options.Load == nil:
		r.entries = append(r.entries[:min(len(r.entries), maxEntries-1)], entry)
	case entry.IsStep():
		r.recentSteps[entry.Instance] = appendBounded(r.recentSteps[entry.Instance], entry, recentStepCount)
	}
}

// appendBounded appends an item and keeps only the last limit items.
func appendBounded[T any](items []T, item T, limit int) []T {
	return append(items[max(0, len(items)+1-limit):], item)
}

// loopThreshold is the number of repeats, beyond what the messages account for, above which the consumer is looping.
const loopThreshold = 3

// loopDetector notices a consumer that repeats steps or deliveries without settling anything.
type loopDetector struct {
	// maxPerMessage is how often the baseline run made each statement for one batch. If nil, nothing is a loop.
	maxPerMessage map[inject.Statement]int
	stepCounts    map[inject.Statement]int
	deliveries    map[int]int // by message number

	publishedCount int // since the current batch began
	messageCount   int // the most messages that can account for repeats
	excessRepeats  int
}

func (d *loopDetector) reset() {
	d.stepCounts, d.deliveries = map[inject.Statement]int{}, map[int]int{}
	d.messageCount, d.excessRepeats = 0, 0
}

func (d *loopDetector) countStep(statement inject.Statement, heldCount int) {
	if d.maxPerMessage != nil {
		d.stepCounts[statement]++
		d.update(d.stepCounts[statement], d.maxPerMessage[statement], heldCount)
	}
}

func (d *loopDetector) countDelivery(number, heldCount int) {
	if d.maxPerMessage != nil {
		d.deliveries[number]++
		d.update(d.deliveries[number], 0, heldCount)
	}
}

// update allows each message to be handled twice.
func (d *loopDetector) update(count, perMessage, heldCount int) {
	d.messageCount = max(d.messageCount, heldCount, len(d.deliveries), d.publishedCount, 1)
	d.excessRepeats = max(d.excessRepeats, count-2*perMessage*d.messageCount)
}

// ResetLoops restarts loop detection.
func (r *Recorder) ResetLoops() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.loops.reset()
}

// renewWriteBudget sets how many more durable writes count as progress under load, where repeats do not show a loop.
// The budget covers all remaining work, a worker's behind the acks too, and doing the unsettled part twice.
// A loop exhausts it.
func (r *Recorder) renewWriteBudget() {
	if load := r.options.Load; load != nil {
		remaining := len(r.deliveries.messages)*load.WritesPerMessage - r.counts.BudgetedWrites
		r.writeBudget = max(0, remaining) + 2*(r.deliveries.unackedCount+1)*load.WritesPerMessage
	}
}
