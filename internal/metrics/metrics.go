// Package metrics derives throughput, lag and latency from the events of trials, in bounded memory.
package metrics

import (
	"slices"
	"sync"
	"time"

	"github.com/HdrHistogram/hdrhistogram-go"
	"github.com/samber/lo"

	"github.com/mqdup/mqdup/inject"
	"github.com/mqdup/mqdup/internal/history"
	"github.com/mqdup/mqdup/internal/protocol"
	"github.com/mqdup/mqdup/reports"
)

// Collector sums the meters of a scenario's trials. It is safe for concurrent use.
type Collector struct {
	mu         sync.Mutex
	counts     reports.Metrics
	processing histogram
	stores     map[string]*histogram
}

// Summarize returns the sums, with the time series of one meter.
func (c *Collector) Summarize(meter *Meter) *reports.Metrics {
	c.mu.Lock()
	defer c.mu.Unlock()
	summary := c.counts
	summary.Processing = c.processing.summarize()
	summary.Stores = lo.MapValues(c.stores, func(store *histogram, _ string) reports.Latency { return store.summarize() })
	summary.Series, summary.FaultMarkers = meter.buildSeries(), meter.faultMarkers
	summary.DrainSeconds = max(0, meter.lastSettlement.Sub(meter.lastPublish).Seconds())
	return &summary
}

func (c *Collector) withLock(f func()) {
	c.mu.Lock()
	defer c.mu.Unlock()
	f()
}

func (c *Collector) getStoreHistogram(name string) *histogram {
	if c.stores == nil {
		c.stores = map[string]*histogram{}
	}
	if c.stores[name] == nil {
		c.stores[name] = &histogram{}
	}
	return c.stores[name]
}

// histogram holds durations in microseconds, with two significant digits.
type histogram struct {
	values *hdrhistogram.Histogram
	sum    time.Duration
}

func (h *histogram) add(d time.Duration) {
	if h.values == nil {
		h.values = hdrhistogram.New(1, time.Hour.Microseconds(), 2)
	}
	d = min(max(d, 0), time.Hour)
	_ = h.values.RecordValue(d.Microseconds()) // fails only out of range
	h.sum += d
}

func (h *histogram) summarize() reports.Latency {
	if h.values == nil {
		return reports.Latency{}
	}
	getSeconds := func(percentile float64) float64 { return float64(h.values.ValueAtQuantile(percentile)) / 1e6 }
	return reports.Latency{Count: int(h.values.TotalCount()), Sum: h.sum.Seconds(), Median: getSeconds(50), P99: getSeconds(99)}
}

// maxSamples limits the time series. Past it, adjacent samples are merged.
const maxSamples = 400

// Meter measures one trial. Its caller serializes the calls.
type Meter struct {
	collector  *Collector
	instances  map[string]*instance
	deliveries map[string]delivery // the unsettled ones, by copy id

	lag, stepCount                     int
	start, lastPublish, lastSettlement time.Time
	sampleWidth                        time.Duration
	samples                            []sample
	faultMarkers                       []reports.FaultMarker
}

// Pause is a frame that mqdup has paused.
type Pause interface {
	Duration() (duration time.Duration, ended bool)
}

// timestamp is a time, with the total for which an instance had been paused by then.
type timestamp struct {
	at     time.Time
	paused time.Duration
}

type delivery struct {
	timestamp
	instance *instance
}

type instance struct {
	pauses      []Pause
	endedPauses time.Duration
	// The instance's latest work ended at lastSettlement and began no earlier than workStart.
	lastSettlement, workStart timestamp
	stepCount                 int // the meter's, at workStart
}

type sample struct{ lag, settledCount int }

// NewMeter returns a meter that adds to the collector.
func (c *Collector) NewMeter() *Meter {
	return &Meter{collector: c, instances: map[string]*instance{}, deliveries: map[string]delivery{}, sampleWidth: time.Millisecond}
}

func (m *Meter) getInstance(name string) *instance {
	if m.instances[name] == nil {
		m.instances[name] = &instance{}
	}
	return m.instances[name]
}

func (i *instance) newTimestamp(at time.Time) timestamp {
	var ongoing time.Duration
	i.pauses = slices.DeleteFunc(i.pauses, func(pause Pause) bool {
		duration, ended := pause.Duration()
		if ended {
			i.endedPauses += duration
		} else {
			ongoing += duration
		}
		return ended
	})
	return timestamp{at, i.endedPauses + ongoing}
}

// RecordPause excludes a pause from the instance's processing time.
func (m *Meter) RecordPause(instance string, pause Pause) {
	i := m.getInstance(instance)
	i.pauses = append(i.pauses, pause)
}

// RecordPublish counts copies that the consumer is to settle.
func (m *Meter) RecordPublish(copyCount int, at time.Time) {
	m.lag, m.lastPublish = m.lag+copyCount, at
	m.updateSample(at)
	m.collector.withLock(func() { m.collector.counts.MaxLag = max(m.collector.counts.MaxLag, m.lag) })
}

// RecordDelivery counts a delivery. It is a duplicate if its message was delivered before, and also a redelivery if the
// broker repeated it rather than the producer.
func (m *Meter) RecordDelivery(event protocol.Event, isDuplicate bool) {
	receiver := m.getInstance(event.Instance)
	_, wasUnsettled := m.deliveries[event.BrokerEvent.CopyID]
	m.deliveries[event.BrokerEvent.CopyID] = delivery{receiver.newTimestamp(event.At), receiver}
	m.collector.withLock(func() {
		counts := &m.collector.counts
		counts.Consumed++
		if isDuplicate {
			counts.Duplicates++
		}
		if isDuplicate && (wasUnsettled || event.BrokerEvent.Redelivered) {
			counts.Redeliveries++
		}
	})
}

// RecordRelease forgets a copy that will not be settled, or whose settlement does not reduce the lag.
func (m *Meter) RecordRelease(copyID string) { delete(m.deliveries, copyID) }

// RecordSettlement ends a copy's processing. That began with its delivery or, if it then waited in the client's buffer,
// with the end of the instance's previous work. Copies that are settled with no step between them share their work.
func (m *Meter) RecordSettlement(copyID string, at time.Time) {
	m.lag, m.lastSettlement = max(0, m.lag-1), at
	m.updateSample(at).settledCount++
	delivered, ok := m.deliveries[copyID]
	if !ok {
		return
	}
	delete(m.deliveries, copyID)
	i := delivered.instance
	if i.stepCount != m.stepCount {
		i.workStart, i.stepCount = i.lastSettlement, m.stepCount
	}
	start, end := delivered.timestamp, i.newTimestamp(at)
	if i.workStart.at.After(start.at) {
		start = i.workStart
	}
	i.lastSettlement = end
	m.collector.withLock(func() { m.collector.processing.add(end.at.Sub(start.at) - (end.paused - start.paused)) })
}

// RecordStep counts a step that has its reply.
func (m *Meter) RecordStep(step history.Entry) {
	m.stepCount++
	m.collector.withLock(func() {
		m.collector.getStoreHistogram(step.Store).add(step.RepliedAt.Sub(step.At))
		if isRollback := step.Operation == inject.Rollback; step.IsDurable() || isRollback {
			m.collector.counts.Transactions++
			if step.Failed || isRollback {
				m.collector.counts.FailedTransactions++
			}
		}
	})
}

// RecordFault marks a fault on the time axis.
func (m *Meter) RecordFault(fault string, at time.Time) {
	m.faultMarkers = append(m.faultMarkers, reports.FaultMarker{Second: at.Sub(m.start).Seconds(), Fault: fault})
}

// updateSample sets the lag of the sample that the time falls in, and returns that sample.
func (m *Meter) updateSample(at time.Time) *sample {
	if m.start.IsZero() {
		m.start = at
	}
	for at.Sub(m.start) >= maxSamples*m.sampleWidth {
		merged := make([]sample, 0, maxSamples)
		for pair := range slices.Chunk(m.samples, 2) {
			last := pair[len(pair)-1]
			if len(pair) == 2 {
				last.settledCount += pair[0].settledCount
			}
			merged = append(merged, last)
		}
		m.samples, m.sampleWidth = merged, 2*m.sampleWidth
	}
	for len(m.samples) <= int(at.Sub(m.start)/m.sampleWidth) {
		m.samples = append(m.samples, sample{lag: lo.LastOrEmpty(m.samples).lag})
	}
	current := &m.samples[len(m.samples)-1]
	current.lag = m.lag
	return current
}

func (m *Meter) buildSeries() []reports.Sample {
	return lo.Map(m.samples, func(s sample, i int) reports.Sample {
		second := (time.Duration(i) * m.sampleWidth).Seconds()
		return reports.Sample{Second: second, Lag: s.lag, Rate: float64(s.settledCount) / m.sampleWidth.Seconds()}
	})
}
