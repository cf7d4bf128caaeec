package metrics_test

import (
	"math"
	"strconv"
	"testing"
	"time"

	"github.com/mqdup/mqdup/inject"
	"github.com/mqdup/mqdup/internal/history"
	"github.com/mqdup/mqdup/internal/metrics"
	"github.com/mqdup/mqdup/internal/protocol"
	"github.com/mqdup/mqdup/internal/proxy"
	"github.com/mqdup/mqdup/reports"
)

// trial drives a meter with fake times, in milliseconds.
type trial struct {
	*metrics.Meter
	collector *metrics.Collector
}

func newTrial() trial {
	collector := &metrics.Collector{}
	return trial{collector.NewMeter(), collector}
}

func at(millis int) time.Time { return time.Unix(1e9, 0).Add(time.Duration(millis) * time.Millisecond) }

func (t trial) deliver(instance, name string, millis int, duplicate, flagged bool) {
	t.RecordDelivery(protocol.Event{Instance: instance, At: at(millis), BrokerEvent: protocol.BrokerEvent{CopyID: name, Redelivered: flagged}}, duplicate)
}

func (t trial) recordStep(step history.Entry, failed bool, millis int) {
	step.Store, step.Failed, step.At, step.RepliedAt = "db", failed, at(0), at(millis)
	t.RecordStep(step)
}

func (t trial) summarize() *reports.Metrics { return t.collector.Summarize(t.Meter) }

// requireNear allows for the histogram's precision of 1%.
func requireNear(t *testing.T, name string, actual, expected float64) {
	t.Helper()
	if math.Abs(actual-expected) > expected/100 {
		t.Errorf("%s is %v, expected %v", name, actual, expected)
	}
}

func TestOnlyTheBrokersRepeatsAreRedeliveries(t *testing.T) {
	m := newTrial()
	m.deliver("A", "orders/0/0", 0, false, false)
	m.deliver("B", "orders/0/0", 1, true, false) // the same offset again
	m.deliver("B", "orders#2", 2, true, true)    // flagged by the broker
	m.deliver("B", "orders/0/1", 3, true, false) // the producer's resend
	if summary := m.summarize(); summary.Consumed != 4 || summary.Duplicates != 3 || summary.Redeliveries != 2 {
		t.Errorf("%d consumed, %d duplicates and %d redeliveries, expected 4, 3 and 2", summary.Consumed, summary.Duplicates, summary.Redeliveries)
	}
}

func TestProcessingExcludesTheWaitInTheClientsBuffer(t *testing.T) {
	m := newTrial()
	for i := range 10 {
		m.deliver("A", strconv.Itoa(i), 0, false, false)
	}
	for i := range 10 {
		m.recordStep(history.Entry{Operation: inject.Write}, false, 1)
		m.RecordSettlement(strconv.Itoa(i), at(20*(i+1)))
	}
	requireNear(t, "the median", m.summarize().Processing.Median, 0.02)
	requireNear(t, "p99", m.summarize().Processing.P99, 0.02)
}

func TestTheMessagesOfABatchShareItsTime(t *testing.T) {
	m := newTrial()
	for i := range 10 {
		m.deliver("A", strconv.Itoa(i), 0, false, false)
	}
	for i := range 10 {
		if i%5 == 0 {
			m.recordStep(history.Entry{Operation: inject.Write}, false, 1)
		}
		m.RecordSettlement(strconv.Itoa(i), at(30*(i/5+1)))
	}
	requireNear(t, "the median", m.summarize().Processing.Median, 0.03)
	requireNear(t, "the sum", m.summarize().Processing.Sum, 0.3)
}

func TestProcessingExcludesPauses(t *testing.T) {
	m := newTrial()
	m.deliver("A", "paused", 0, false, false)
	m.deliver("B", "free", 0, false, false)
	pause := proxy.NewPause()
	m.RecordPause("A", pause)
	for duration := time.Duration(0); duration < time.Millisecond; {
		duration, _ = pause.Duration()
	}
	pause.Resolve(proxy.Forward)
	duration, _ := pause.Duration()
	m.RecordSettlement("paused", at(10).Add(duration))
	m.RecordSettlement("free", at(10))
	requireNear(t, "p99", m.summarize().Processing.P99, 0.01)
}

func TestTransactionsAreCommitsRollbacksAndAutocommitWrites(t *testing.T) {
	m := newTrial()
	m.recordStep(history.Entry{Operation: inject.Read}, true, 1)
	m.recordStep(history.Entry{Operation: inject.Write, InTransaction: true}, true, 2)
	m.recordStep(history.Entry{Operation: inject.Rollback}, false, 3)
	m.recordStep(history.Entry{Operation: inject.Commit}, false, 4)
	m.recordStep(history.Entry{Operation: inject.Write}, true, 100)
	summary := m.summarize()
	if summary.Transactions != 3 || summary.FailedTransactions != 2 || summary.Stores["db"].Count != 5 {
		t.Errorf("%d of %d transactions failed in %d steps, expected 2 of 3 in 5", summary.FailedTransactions, summary.Transactions, summary.Stores["db"].Count)
	}
	requireNear(t, "the median", summary.Stores["db"].Median, 0.003)
	requireNear(t, "p99", summary.Stores["db"].P99, 0.1)
}

func TestALongTimeSeriesStaysBoundedAndLosesNothing(t *testing.T) {
	const messages = 100_000
	m := newTrial()
	m.RecordPublish(messages, at(0))
	m.RecordFault("crash", at(1500))
	for i := range messages {
		m.RecordSettlement(strconv.Itoa(i), at(i+1))
	}
	summary := m.summarize()
	if n := len(summary.Series); n < 200 || n > 400 {
		t.Fatalf("%d samples, expected from 200 to 400", n)
	}
	var settled float64
	for _, sample := range summary.Series {
		settled += sample.Rate * summary.Series[1].Second
	}
	if last := summary.Series[len(summary.Series)-1]; math.Round(settled) != messages || last.Lag != 0 || summary.MaxLag != messages {
		t.Errorf("%v settled, with a lag of %d at most and %d at last", settled, summary.MaxLag, last.Lag)
	}
	requireNear(t, "the lag halfway", float64(summary.Series[len(summary.Series)/2].Lag), messages/2)
	if summary.DrainSeconds != 100 || summary.FaultMarkers[0] != (reports.FaultMarker{Second: 1.5, Fault: "crash"}) {
		t.Errorf("drained in %v s with the fault markers %v", summary.DrainSeconds, summary.FaultMarkers)
	}
}
