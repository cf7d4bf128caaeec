// Package trial runs one trial in a sandbox. Its Executor implements inject.Harness: it publishes messages, injects
// faults and checks the stores, and carries out the decisions of the pure packages in one wait loop.
package trial

import (
	"context"
	"errors"
	"fmt"
	"math"
	"time"

	"github.com/mqdup/mqdup/inject"
	"github.com/mqdup/mqdup/internal/brokers"
	"github.com/mqdup/mqdup/internal/completion"
	"github.com/mqdup/mqdup/internal/environment"
	"github.com/mqdup/mqdup/internal/history"
	"github.com/mqdup/mqdup/internal/metrics"
	"github.com/mqdup/mqdup/internal/profile"
	"github.com/mqdup/mqdup/internal/supervisor"
	"github.com/mqdup/mqdup/reports"
	"github.com/mqdup/mqdup/scenarios"
	"github.com/mqdup/mqdup/verify"
)

const unlimited = time.Duration(math.MaxInt64)

// ErrStuck ends a trial whose consumer will not finish. The finding has the details.
var ErrStuck = errors.New("a message is stuck")

// skipError ends a trial that turned out not to apply.
type skipError struct{ error }

// Config is what the trials of a scenario share.
type Config struct {
	supervisor.Consumer
	Servers  *environment.Servers
	Pool     *environment.SandboxPool
	Messages []scenarios.Envelope
	Rules    verify.Rules
	Metrics  *metrics.Collector
	Paths    *PathSet
	// Profile is zero for the first baseline run, and Baseline is nil for both.
	Profile  profile.Profile
	Baseline *verify.Baseline
	// SingleInstanceErr is the reason why two instances cannot run at once, if they cannot.
	SingleInstanceErr error
	// Load is set for a pass of a soak.
	Load *Load
}

// Executor runs one trial. One goroutine calls its methods and supervises the instances whenever it waits,
// while the proxies' goroutines call the monitor. The operations of inject.Harness are documented there.
type Executor struct {
	ctx        context.Context
	config     Config
	lease      *environment.Lease
	sandbox    *environment.Sandbox
	recorder   *history.Recorder
	monitor    *monitor
	supervisor *supervisor.Supervisor
	instances  []*supervisor.Instance
	producer   brokers.Producer
	// pausedSteps is indexed by inject.Breakpoint.ID.
	pausedSteps []*pausedStep

	waits completion.Config // its Profile is the one in use, which the first baseline run extends
	clock completion.Clock
	// budget is the clock's elapsed time at which a wait times out.
	budget              time.Duration
	lastConnectionCheck time.Time

	currentBatch, nextBatch int
	batchStarts             map[int]int  // the index in the history of each batch's first publish
	batchDisturbed          bool         // a fault has affected the current batch
	unconfirmed             []int        // the messages of the publish that is to be retried
	highestNumber           int          // of the messages published
	redriven                map[int]bool // by message number
	learnedEntries          int          // how much of the history the first baseline run has accounted for
	injections              injections

	err             error // ends the trial
	inconclusiveErr error // lets the trial continue, but not pass
	faultInjected   bool
	evidence        []string
	outcome         outcome
}

var _ inject.Harness = (*Executor)(nil)

// newExecutor resets the lease's sandbox. The caller closes the executor, and then releases the lease.
func newExecutor(ctx context.Context, config Config, lease *environment.Lease) (_ *Executor, err error) {
	if err := lease.Sandbox.Reset(ctx); err != nil {
		return nil, err
	}
	now := time.Now()
	e := &Executor{
		ctx: ctx, config: config, lease: lease, sandbox: &lease.Sandbox, batchStarts: map[int]int{}, redriven: map[int]bool{},
		waits:               completion.Config{Timeout: config.Scenario.Timeout, Semantics: lease.Sandbox.Broker.Semantics(), Profile: config.Profile},
		outcome:             outcome{options: verify.Options{DeletedKeys: map[string][]string{}}},
		lastConnectionCheck: now, clock: completion.NewClock(now), budget: config.Scenario.Timeout + 2*config.Profile.Duration,
	}
	options := history.Options{
		Background: config.Profile.Background, MaxRepeats: config.Profile.MaxRepeats, MessageName: e.getMessageName,
	}
	if config.Load != nil {
		options.Load, e.budget = newLoadOptions(config.Profile), unlimited
	}
	e.recorder = history.NewRecorder(options, now)
	e.monitor = newMonitor(e.recorder, config.Metrics.NewMeter(), config.Load)
	e.supervisor, err = supervisor.New(config.Consumer, e.sandbox, e.recorder, e.monitor.observe)
	return e, err
}

// Start waits for a lease, with a dedicated broker if dedicatedNodes is positive, and returns an executor on a sandbox
// that has been reset. It calls onLease, if not nil, as soon as it has the lease. The caller must call Release.
func Start(ctx context.Context, config Config, dedicatedNodes int, onLease func(*environment.Lease)) (*Executor, error) {
	lease, err := config.Servers.AcquireLease(ctx, config.Pool, dedicatedNodes)
	if err != nil {
		return nil, err
	}
	if onLease != nil {
		onLease(lease)
	}
	e, err := newExecutor(ctx, config, lease)
	if err != nil {
		lease.Release()
		return nil, err
	}
	return e, nil
}

// Release closes the executor and releases its lease.
func (e *Executor) Release() {
	e.Close()
	e.lease.Release()
}

// Keep closes the executor, and makes Release leave the sandbox as the trial ended.
func (e *Executor) Keep() {
	e.Close()
	e.lease.Keep = true
}

// Close kills the instances and closes the proxies. It may be called again.
func (e *Executor) Close() {
	if e.producer != nil {
		e.producer.Close()
		e.producer = nil
	}
	e.supervisor.Close()
}

// Err returns the error that ended the trial, or nil.
func (e *Executor) Err() error { return e.err }

// Sandbox returns the trial's sandbox.
func (e *Executor) Sandbox() *environment.Sandbox { return e.sandbox }

// Output returns what the instances printed.
func (e *Executor) Output() string { return e.supervisor.Output() }

// History returns the trial's log.
func (e *Executor) History() []history.Entry { return e.recorder.EntriesSince(0) }

// SummarizeMetrics returns the metrics of all trials that share Config.Metrics, with this trial's time series.
func (e *Executor) SummarizeMetrics() *reports.Metrics {
	e.monitor.mu.Lock()
	defer e.monitor.mu.Unlock()
	return e.config.Metrics.Summarize(e.monitor.meter)
}

// fail ends the trial unless err is nil, and reports whether the trial continues.
func (e *Executor) fail(err error) (ok bool) {
	if e.err == nil {
		e.err = err
	}
	return e.err == nil
}

// failStuck ends the trial with a violation.
func (e *Executor) failStuck(subject, expected, actual string) {
	if e.err == nil {
		e.recordFindings(verify.Finding{Check: verify.CheckAllSettled, Violation: verify.Stuck, Subject: subject, Expected: expected, Actual: actual})
		e.err = ErrStuck
	}
}

// callServer runs an operation with a deadline, off the trial's clock, unless the trial has ended.
func (e *Executor) callServer(description string, operation func(context.Context) error) (ok bool) {
	if e.err != nil {
		return false
	}
	start := time.Now()
	ctx, cancel := context.WithTimeout(e.ctx, environment.ServerTimeout)
	defer cancel()
	err := operation(ctx)
	e.clock.Exclude(time.Since(start))
	return e.fail(environment.WrapError(description, err))
}

// recordNote adds a note about a client, or about the servers if client is "", to the history.
func (e *Executor) recordNote(client, format string, args ...any) {
	e.recorder.RecordAction(history.Entry{Kind: history.Note, At: time.Now(), Instance: client, Text: fmt.Sprintf(format, args...)})
}

// recordEvidence is recordNote for something that the verdict depends on.
func (e *Executor) recordEvidence(client, format string, args ...any) {
	e.recordEvidenceOfKind(history.Note, client, fmt.Sprintf(format, args...))
}

// recordFault is recordEvidence for the injected fault itself.
func (e *Executor) recordFault(client, format string, args ...any) {
	e.recordEvidenceOfKind(history.Fault, client, fmt.Sprintf(format, args...))
}

func (e *Executor) recordEvidenceOfKind(kind history.Kind, client, text string) {
	if e.err != nil {
		return
	}
	entry := history.Entry{Kind: kind, At: time.Now(), Instance: client, Text: text}
	e.recorder.RecordAction(entry)
	if kind == history.Fault {
		e.faultInjected, e.batchDisturbed = true, true
	}
	if e.injections.current != nil {
		e.injections.current.record(entry)
	} else {
		e.evidence = append(e.evidence, DescribeEntry(entry))
	}
}

// DescribeEntry returns an entry's text with its client as the subject.
func DescribeEntry(entry history.Entry) string {
	if entry.Instance == "" {
		return entry.Text
	}
	return history.DescribeClient(entry.Instance) + " " + entry.Text
}
