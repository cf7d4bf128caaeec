// Package engine runs a scenario from start to result: it prepares the servers and the consumer, makes the baseline
// runs, plans the trials, and runs them in parallel.
package engine

import (
	"context"
	"crypto/sha256"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/samber/lo"

	"github.com/mqdup/mqdup/inject"
	"github.com/mqdup/mqdup/internal/drivers"
	"github.com/mqdup/mqdup/internal/environment"
	"github.com/mqdup/mqdup/internal/history"
	"github.com/mqdup/mqdup/internal/launch"
	"github.com/mqdup/mqdup/reports"
	"github.com/mqdup/mqdup/scenarios"
)

// MaxJobs is the most sandboxes that the servers are configured for.
const MaxJobs = 128

// Runner owns what the scenarios of one run share. It is safe for concurrent use.
type Runner struct {
	environment  *environment.Environment
	builds       sync.Map       // of func() error, by directory and command
	closingPools sync.WaitGroup // of the scenarios that have ended
	kept         *Kept
}

// Options selects a scenario's trials, and says where its progress goes.
type Options struct {
	// Faults replaces the scenario's own list.
	Faults []string
	// Trial is the id of the only trial to run besides the baseline.
	Trial string
	Shard *reports.Shard
	// Jobs is the most trials that run at once. Zero leaves it to the machine's processors and memory.
	Jobs     int
	FailFast bool
	// KeepOnFailure stops at the first failure, and leaves its stores running until the Runner closes.
	KeepOnFailure bool
	// SaveHistory adds each trial's history to its Progress.
	SaveHistory bool
	// OnProgress, if set, is called from one goroutine at a time.
	OnProgress func(Progress)
}

// StopsAtFirstFailure reports whether FailFast or KeepOnFailure is set.
func (o Options) StopsAtFirstFailure() bool { return o.FailFast || o.KeepOnFailure }

// Progress is an update on a running scenario, with its secrets redacted.
type Progress struct {
	// Phase, if set, has just begun. Detail, if set, replaces the count of trials.
	Phase, Detail string
	Done, Total   int
	// Trial, if set, has just ended. Output is what its instances printed, and History is set with Options.SaveHistory.
	// Output without Trial is that of a baseline run that reached no verdict.
	Trial   *reports.Trial
	Output  string
	History []history.Entry
}

// Kept is a failed trial's stores, open for inspection.
type Kept struct {
	Trial string
	URLs  map[string]string // by server
	close func()
}

// Task is what a command does with a scenario whose baseline runs have passed.
type Task struct {
	// Run is called again if the baseline runs have to start over.
	Run func(context.Context, *Session) error
	// RunsTrials lets dedicated brokers start while a slow baseline run waits.
	RunsTrials bool
	// Finalize, if set, is called before the sandboxes close, and may edit the result before its verdict is computed.
	Finalize func(*reports.Scenario)
}

// New returns a Runner that starts servers with the given runtime.
func New(runtime launch.Runtime) (*Runner, error) {
	env, err := environment.New(runtime, drivers.Brokers(), drivers.Stores())
	if err != nil {
		return nil, err
	}
	return &Runner{environment: env}, nil
}

// StartServers starts those of a scenario's servers that are not running, and waits until all are ready.
func (r *Runner) StartServers(ctx context.Context, scenario *scenarios.Scenario) error {
	return r.environment.StartServers(scenario).WaitUntilStarted(ctx)
}

// Run runs a scenario's trials. Every error is reported in the result.
func (r *Runner) Run(ctx context.Context, scenario *scenarios.Scenario, options Options) reports.Scenario {
	runTrials := func(ctx context.Context, session *Session) error { return session.runTrials(ctx) }
	return r.Execute(ctx, scenario, options, Task{Run: runTrials, RunsTrials: true})
}

// Execute prepares a scenario, makes its baseline runs, runs the task and completes the result.
func (r *Runner) Execute(ctx context.Context, scenario *scenarios.Scenario, options Options, task Task) reports.Scenario {
	start := time.Now()
	session := &Session{Reporter: newReporter(scenario, options), Options: options}
	unlockBuild, err := session.prepare(ctx, r.environment.StartServers(scenario), &r.builds)
	defer unlockBuild()
	if err == nil {
		err = session.runBaseline(ctx, task)
	}
	result := &session.Result
	if err != nil && ctx.Err() == nil {
		result.SetupError = err.Error()
	}
	if session.Config.Baseline != nil {
		result.Masked = session.Config.Baseline.Masks()
	}
	if task.Finalize != nil {
		task.Finalize(result)
	}
	r.closePool(session)
	slices.Sort(result.Warnings)
	session.sortTrials()
	result.Seconds = time.Since(start).Seconds()
	reports.EvaluateThresholds(result, lo.Map(scenario.Thresholds, func(t scenarios.Threshold, _ int) reports.ThresholdResult {
		return reports.ThresholdResult{MetricName: t.MetricName, Max: t.Max, Line: t.Line}
	}))
	reports.Redact(result, scenario.Secrets)
	result.Verdict = result.ComputeVerdict(options.Shard)
	return *result
}

// closePool closes the sandboxes in the background, so that the verdict need not wait, or with the Runner if one is kept.
func (r *Runner) closePool(session *Session) {
	switch pool, kept := session.Config.Pool, session.kept; {
	case kept != nil:
		closeProxies := kept.close
		r.kept, kept.close = kept, func() {
			closeProxies()
			pool.Close()
		}
	case pool != nil:
		r.closingPools.Go(pool.Close)
	}
}

// ForgetBuilds makes the next scenarios run their build commands again.
func (r *Runner) ForgetBuilds() { r.builds.Clear() }

// Kept returns what Options.KeepOnFailure kept, or nil.
func (r *Runner) Kept() *Kept { return r.kept }

// Close stops everything that the Runner started.
func (r *Runner) Close() error {
	if r.kept != nil {
		r.kept.close()
	}
	return r.environment.Close(&r.closingPools)
}

// BaselineID is the trial id of the baseline run.
const BaselineID = string(inject.None)

// Reporter assembles a scenario's result and reports its progress. Its methods are safe for concurrent use.
type Reporter struct {
	// Result may be accessed directly only while no trial is running.
	Result reports.Scenario

	mu       sync.Mutex
	scenario *scenarios.Scenario
	options  Options
}

func newReporter(scenario *scenarios.Scenario, options Options) *Reporter {
	result := reports.Scenario{
		Name: scenario.Name, Path: scenario.Path, Source: scenario.Source, SHA256: fmt.Sprintf("%x", sha256.Sum256([]byte(scenario.Source))),
		Ignored: scenario.Ignore, Planned: []string{BaselineID}, Servers: []reports.Server{}, Trials: []reports.Trial{},
	}
	for _, known := range scenario.KnownFailures {
		result.KnownFailures = append(result.KnownFailures, reports.KnownFailure{
			Fault: known.Fault, ViolationKind: known.ViolationKind, Store: known.Store, Reason: known.Reason,
			ExpiryDate: known.ExpiryDate.Format(time.DateOnly), Line: known.Line,
		})
	}
	return &Reporter{Result: result, scenario: scenario, options: options}
}

// Warn adds warnings that the result does not have yet.
func (r *Reporter) Warn(warnings ...string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.Result.Warnings = lo.Union(r.Result.Warnings, warnings)
}

// Report adds the update's trial, if it has one, to the result, and passes the update to Options.OnProgress.
func (r *Reporter) Report(update Progress) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if update.Trial != nil {
		r.Result.Trials = append(r.Result.Trials, *update.Trial)
	}
	if r.options.OnProgress == nil {
		return
	}
	update.Done, update.Total = len(r.Result.Trials), len(r.Result.Planned)
	if shard := r.options.Shard; shard != nil {
		update.Total = len(shard.Select(r.Result.Planned))
	}
	if !r.options.SaveHistory {
		update.History = nil
	}
	reports.Redact(&update, r.scenario.Secrets)
	r.options.OnProgress(update)
}

func (r *Reporter) addServer(name, serverType, guarantee string, info environment.ServerInfo) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.Result.Servers = append(slices.Clip(r.Result.Servers), reports.Server{
		Name: name, Type: serverType, Version: info.Version, Runtime: string(info.Runtime),
		Image: info.Image, Nodes: info.NodeCount, Settings: info.Settings, Guarantee: guarantee,
	})
}

// sortTrials puts the result's trials in the order of its plan.
func (r *Reporter) sortTrials() {
	indexes := lo.SliceToMapI(r.Result.Planned, func(id string, index int) (string, int) { return id, index })
	slices.SortFunc(r.Result.Trials, func(a, b reports.Trial) int { return indexes[a.ID] - indexes[b.ID] })
}
