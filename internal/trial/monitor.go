package trial

import (
	"github.com/samber/lo"

	"sync"
	"time"

	"github.com/mqdup/mqdup/internal/breakpoint"
	"github.com/mqdup/mqdup/internal/history"
	"github.com/mqdup/mqdup/internal/metrics"
	"github.com/mqdup/mqdup/internal/protocol"
	"github.com/mqdup/mqdup/internal/proxy"
)

const (
	// After throttleAfterRepeats repeats, each step of a loop is delayed so that other trials get the processors.
	throttleAfterRepeats = 100
	throttleDelay        = 25 * time.Millisecond
)

// monitor is the proxies' observer. It records each event, decides which frames to pause, and wakes the executor.
type monitor struct {
	recorder *history.Recorder
	load     *Load
	wake     chan struct{}

	mu          sync.Mutex
	meter       *metrics.Meter
	breakpoints breakpoint.Set
	hits        map[*breakpoint.Breakpoint]hit
	gates       map[string]*gate // by process name

	dropConfirms     bool // the replies to the producer's publishes are dropped
	pauseDeliveries  bool
	pausedDeliveries []*proxy.Pause
	// onDelivery holds the functions that are called with the number of each delivered message.
	onDelivery map[*Injection]func(number int)
}

// hit is the paused frame of a breakpoint. Under load it also has the instance's steps and messages at that time.
type hit struct {
	pause        *proxy.Pause
	recentSteps  []history.Entry
	heldMessages []int
}

// gate pauses the requests of one process that are not at a breakpoint.
type gate struct {
	// standby pauses subscribe requests and polls.
	standby bool
	// withholdAcks pauses acks, except while evicted is set: the broker's rejection of those tells the member to rejoin.
	withholdAcks, evicted bool
	paused                []*proxy.Pause
}

func newMonitor(recorder *history.Recorder, meter *metrics.Meter, load *Load) *monitor {
	return &monitor{
		recorder: recorder, meter: meter, load: load, wake: make(chan struct{}, 1),
		hits: map[*breakpoint.Breakpoint]hit{}, gates: map[string]*gate{}, onDelivery: map[*Injection]func(int){},
	}
}

func (m *monitor) signal() {
	select {
	case m.wake <- struct{}{}:
	default:
	}
}

// withLock runs f with no event being processed.
func (m *monitor) withLock(f func()) {
	m.mu.Lock()
	defer m.mu.Unlock()
	f()
}

// observe implements proxy.Observer.
func (m *monitor) observe(event protocol.Event) (pause *proxy.Pause) {
	m.mu.Lock()
	defer m.mu.Unlock()
	var update history.Update
	switch {
	case event.Instance == history.Producer && event.Kind == protocol.Requested && m.dropConfirms:
		pause = proxy.NewPause()
		pause.Resolve(proxy.DropReply)
	case event.BrokerEvent.Kind == protocol.Delivered && m.pauseDeliveries:
		pause = proxy.NewPause()
		m.pausedDeliveries = append(m.pausedDeliveries, pause)
	default:
		update = m.recorder.Record(event)
		m.measure(event, update)
		pause = m.choosePause(event, update)
	}
	if pause != nil {
		m.meter.RecordPause(event.Instance, pause)
	}
	if pause != nil || m.needsWake(event, update) {
		m.signal()
	}
	return pause
}

// needsWake leaves out idle polls, or the executor would sample an instance only while it is busy polling.
// Under load it leaves out everything that can wait for the next tick.
func (m *monitor) needsWake(event protocol.Event, update history.Update) bool {
	switch {
	case m.load == nil:
		return update.Kind != history.PollRequested && update.Kind != history.IdlePoll
	case update.Kind == history.Settled || update.SettledOnDelivery:
		return update.UnackedCount == 0 || update.UnackedCount == m.load.Backlog/2
	}
	return event.Call == nil && update.Kind == history.Other
}

func (m *monitor) measure(event protocol.Event, update history.Update) {
	switch entry := update.Entry; update.Kind {
	case history.Delivered:
		m.meter.RecordDelivery(event, entry.Redelivered)
		for _, notify := range m.onDelivery {
			notify(entry.Messages[0])
		}
	case history.Released:
		m.meter.RecordRelease(event.BrokerEvent.CopyID)
	case history.StepAnswered:
		if !entry.NeedsResend {
			m.meter.RecordStep(entry)
		}
	}
	if update.Kind == history.Settled || update.SettledOnDelivery {
		m.meter.RecordSettlement(event.BrokerEvent.CopyID, event.At)
	}
}

func (m *monitor) choosePause(event protocol.Event, update history.Update) *proxy.Pause {
	isStep := update.Kind == history.StepRequested || update.Kind == history.StepAnswered
	if isStep && !m.recorder.Instance(event.Instance).Stopped {
		if b := m.breakpoints.Match(update.Entry, update.Kind == history.StepAnswered); b != nil {
			return m.recordHit(b)
		}
	}
	if g := m.gates[event.Instance]; g != nil {
		g.evicted = g.evicted && event.BrokerEvent.Kind != protocol.Joined
		if g.pauses(update) {
			g.paused = append(g.paused, proxy.NewPause())
			return g.paused[len(g.paused)-1]
		}
	}
	if update.Kind != history.StepRequested || update.ExcessRepeats < throttleAfterRepeats {
		return nil
	}
	pause := proxy.NewPause()
	time.AfterFunc(throttleDelay, func() { pause.Resolve(proxy.Forward) })
	return pause
}

func (m *monitor) recordHit(b *breakpoint.Breakpoint) *proxy.Pause {
	m.recorder.RecordPause(b.Step.ID)
	m.hits[b] = hit{proxy.NewPause(), m.recorder.RecentSteps(b.Step.Instance), m.recorder.ListHeld(b.Step.Instance)}
	return m.hits[b].pause
}

func (g *gate) pauses(update history.Update) bool {
	switch step := update.Entry; update.Kind {
	case history.SubscribeRequested:
		return g.standby
	case history.PollRequested: // a standby's poller would take the work in which the other instance is to be paused
		return g.standby && !step.DuringStartup && !step.InTransaction
	case history.StepRequested:
		return g.withholdAcks && !g.evicted && step.IsAck()
	}
	return false
}

func (m *monitor) setGate(process string, g gate) {
	m.withLock(func() { m.gates[process] = &g })
}

// getGate returns a copy of the process's gate, which is zero if it has none.
func (m *monitor) getGate(process string) (g gate) {
	m.withLock(func() { g = lo.FromPtr(m.gates[process]) })
	return g
}

// openGate removes the process's gate and forwards what it paused.
func (m *monitor) openGate(process string) {
	m.withLock(func() {
		if g := m.gates[process]; g != nil {
			resolveAll(g.paused, proxy.Forward)
			delete(m.gates, process)
		}
	})
}

func resolveAll(pauses []*proxy.Pause, action proxy.FrameAction) {
	for _, pause := range pauses {
		pause.Resolve(action)
	}
}

// inspect returns a copy of a breakpoint, and its hit if it has one.
func (m *monitor) inspect(b *breakpoint.Breakpoint) (breakpoint.Breakpoint, hit) {
	m.mu.Lock()
	defer m.mu.Unlock()
	return *b, m.hits[b]
}

// removeBreakpoint deletes a breakpoint, and forwards its frame if that is still paused.
func (m *monitor) removeBreakpoint(b *breakpoint.Breakpoint) {
	m.withLock(func() {
		if hit, ok := m.hits[b]; ok {
			hit.pause.Resolve(proxy.Forward)
		}
		m.breakpoints.Remove(b)
		delete(m.hits, b)
	})
}
