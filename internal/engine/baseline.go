package engine

import (
	"github.com/samber/lo"

	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/mqdup/mqdup/inject"
	"github.com/mqdup/mqdup/internal/completion"
	"github.com/mqdup/mqdup/internal/environment"
	"github.com/mqdup/mqdup/internal/metrics"
	"github.com/mqdup/mqdup/internal/profile"
	"github.com/mqdup/mqdup/internal/supervisor"
	"github.com/mqdup/mqdup/internal/trial"
	"github.com/mqdup/mqdup/reports"
	"github.com/mqdup/mqdup/verify"
	"github.com/mqdup/mqdup/verify/snapshot"
)

// Session is one scenario in progress. A Task receives it once its Config is complete.
type Session struct {
	*Reporter
	Options Options
	Config  trial.Config
	// UnsupportedReasons holds the reason for each feature that the broker or the consumer lacks.
	UnsupportedReasons map[inject.Feature]string

	simulationNotes map[inject.Feature]string
	// failureIsFinal is set once a failure stands whatever the first baseline instance does next.
	failureIsFinal bool
	kept           *Kept
}

var (
	baselineTrial  = inject.Trial{ID: BaselineID, Fault: inject.None}
	baselinePhases = map[completion.ProfilingMode]string{
		completion.AckEndsHandler:  "baseline run",
		completion.StepsEndHandler: "baseline run, waiting for late work",
		completion.IdleEndsHandler: "baseline run, waiting after every message",
	}
)

// firstRun is the first baseline run. Its instance stays under observation after it.
type firstRun struct {
	mode     completion.ProfilingMode
	start    time.Time
	states   verify.BaselineRun
	restarts int
	// endObservation lets the observation end, waits for that, and returns what it found.
	endObservation func() error
}

// runBaseline makes the two baseline runs and then runs the task. Whenever the first instance shows that the profiling
// mode was wrong, it discards the result so far and starts over in the next mode.
func (s *Session) runBaseline(ctx context.Context, task Task) error {
	initial := s.Result
	for mode := completion.AckEndsHandler; ; mode++ {
		err := s.attemptBaseline(ctx, mode, task)
		if !errors.Is(err, trial.ErrLateRequest) || mode == completion.IdleEndsHandler {
			return err
		}
		s.Result, s.Config.Baseline, s.failureIsFinal = initial, nil, false
		s.Result.Trials = []reports.Trial{}
	}
}

func (s *Session) attemptBaseline(ctx context.Context, mode completion.ProfilingMode, task Task) error {
	s.Report(Progress{Phase: baselinePhases[mode]})
	s.Config.Profile, s.Config.Paths, s.Config.Metrics = profile.Profile{}, &trial.PathSet{}, &metrics.Collector{}
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	observationCtx, abortObservation := context.WithCancel(ctx)
	defer abortObservation()

	first := firstRun{mode: mode, start: time.Now()}
	executor, err := s.startBaselineExecutor(observationCtx)
	if err != nil {
		return err
	}
	s.Config.Profile, first.states = executor.LearnProfile(mode, s.newDedicatedBrokerStarter(task))
	if executor.Err() != nil {
		defer executor.Release()
		return s.reportFailedBaseline(ctx, executor, first.start)
	}
	s.readFeatures(executor.Sandbox())
	first.restarts = executor.CountRestarts()
	first.endObservation = observeInBackground(executor, s.chooseObservationTime(first), first.states, func(err error) {
		if observationCtx.Err() == nil {
			cancel(err)
		}
	})

	passed, err := s.runSecondBaseline(ctx, first)
	if err == nil && passed {
		err = task.Run(ctx, s)
	}
	// Any other error may come from a wrong mode, as when --trial names a step that is yet to be seen.
	if s.failureIsFinal || IsSetupError(err) || errors.Is(err, trial.ErrLateRequest) {
		abortObservation()
	}
	if observationErr := first.endObservation(); observationErr != nil && !errors.Is(observationErr, context.Canceled) {
		err = observationErr
	}
	s.Result.Metrics = executor.SummarizeMetrics()
	if errors.As(err, &trial.LateEffectError{}) {
		// The trials were compared with a state that was not final.
		s.Result.Planned = []string{BaselineID}
		s.Result.Trials = []reports.Trial{{ID: BaselineID, Fault: BaselineID, Verdict: verify.Inconclusive, Reason: err.Error()}}
		return nil
	}
	return err
}

// startBaselineExecutor also has the pool open another sandbox for whatever comes next.
func (s *Session) startBaselineExecutor(ctx context.Context) (*trial.Executor, error) {
	pool := s.Config.Pool
	return trial.Start(ctx, s.Config, 0, func(*environment.Lease) { pool.Grow() })
}

// observeInBackground runs ObserveLateWork and then releases the executor. It calls onError as soon as there is one.
func observeInBackground(executor *trial.Executor, minDuration time.Duration, states verify.BaselineRun, onError func(error)) (end func() error) {
	trialsDone, endTrials := context.WithCancel(context.Background())
	var observing sync.WaitGroup
	observing.Go(func() {
		executor.ObserveLateWork(trialsDone, minDuration, states.After[len(states.After)-1])
		executor.Release()
		if executor.Err() != nil {
			onError(executor.Err())
		}
	})
	return func() error {
		endTrials()
		observing.Wait()
		return executor.Err()
	}
}

// chooseObservationTime returns how long any request of the first instance restarts the baseline. It is longer if a store
// that exists only to receive effects has had none. It also warns of each unused store.
func (s *Session) chooseObservationTime(first firstRun) (duration time.Duration) {
	if first.mode < completion.IdleEndsHandler {
		duration = completion.Config{Timeout: s.scenario.Timeout}.IdleTimeout()
	}
	isUsed := lo.MapEntries(s.Config.Profile.MaxRepeats, func(statement inject.Statement, _ int) (string, bool) { return statement.Store, true })
	for _, store := range s.scenario.Stores {
		if isUsed[store.Name] {
			continue
		}
		s.Warn(fmt.Sprintf("These messages cause no request to %s, so nothing was proved about it.", store.Name))
		if layout := trial.FindLayout(first.states.Before, store.Name); layout == snapshot.Calls || layout == snapshot.Published {
			duration = s.scenario.Timeout / 2
		}
	}
	return duration
}

// readFeatures asks the broker which faults apply to the consumer that it has just served.
func (s *Session) readFeatures(sandbox *environment.Sandbox) {
	s.UnsupportedReasons, s.simulationNotes = map[inject.Feature]string{}, map[inject.Feature]string{}
	for _, feature := range inject.Features() {
		s.UnsupportedReasons[feature] = sandbox.Broker.UnsupportedReason(feature)
		s.simulationNotes[feature] = sandbox.Broker.SimulationNote(feature)
	}
}

// IsSetupError reports whether err is a mistake in the scenario or on the machine, which prevents every trial.
func IsSetupError(err error) bool { return errors.As(err, &supervisor.SetupError{}) }

// IsStartError reports whether err is an instance that did not get as far as subscribing.
func IsStartError(err error) bool { return errors.As(err, &supervisor.StartError{}) }

// reportFailedBaseline reports a baseline run that did not complete. It returns the error unless that is the run's verdict.
func (s *Session) reportFailedBaseline(ctx context.Context, executor *trial.Executor, start time.Time) error {
	if err := executor.Err(); errors.Is(err, trial.ErrLateRequest) || IsSetupError(err) || IsStartError(err) || ctx.Err() != nil {
		s.Report(Progress{Output: executor.Output(), History: executor.History()})
		return err
	}
	s.reportTrial(executor.Result(baselineTrial, start, executor.Problem()), executor)
	return nil
}

func (s *Session) reportTrial(result reports.Trial, executor *trial.Executor) {
	s.Report(Progress{Trial: &result, Output: executor.Output(), History: executor.History()})
}

// runSecondBaseline repeats the baseline run, builds the Baseline from both, and reports whether trials can rely on it.
func (s *Session) runSecondBaseline(ctx context.Context, first firstRun) (passed bool, err error) {
	executor, err := s.startBaselineExecutor(ctx)
	if err != nil {
		return false, err
	}
	states, batches := executor.RepeatBaseline(s.Config.Profile.Order())
	if _, limit := s.Config.Pool.Size(); limit > 1 && (IsStartError(executor.Err()) || executor.CountRestarts() > first.restarts) {
		// The first instance is still running, and may hold a port or a file that this one needs.
		s.Config.SingleInstanceErr = trial.NewSingleInstanceError(executor.Err())
		executor.Release()
		if err := first.endObservation(); err != nil {
			return false, err
		}
		s.Config.Pool.ShrinkToOne()
		return s.runSecondBaseline(ctx, first)
	}
	defer executor.Release()
	if executor.Err() != nil {
		return false, s.reportFailedBaseline(ctx, executor, first.start)
	}
	var unstable []inject.Step
	s.Config.Profile, unstable = s.Config.Profile.Intersect(batches)
	if len(unstable) > 0 && first.mode == completion.AckEndsHandler {
		return false, trial.ErrLateRequest
	}
	if i := slices.IndexFunc(unstable, inject.Step.Mutates); i >= 0 {
		s.Warn(fmt.Sprintf("Only one of the two baseline runs made the step `%s`, so no fault was injected there.", unstable[i].Text))
	}
	baseline := verify.NewBaseline(s.Config.Rules, first.states, states)
	s.Config.Baseline = baseline
	observations := executor.CheckInvariants(baseline, states.After[len(states.After)-1])
	if executor.Err() != nil {
		return false, supervisor.SetupError{Err: executor.Err()}
	}
	for i, observation := range observations {
		declared := s.scenario.Invariants[i]
		s.Result.Invariants = append(s.Result.Invariants, reports.Invariant{Observation: observation, Store: declared.Store, Line: declared.Line})
	}
	s.Result.Effects = baseline.Effects()
	controlErr := s.runControls(executor, first.states, states)
	result := executor.Result(baselineTrial, first.start, cmp.Or(executor.Problem(), controlErr))
	if result.Verdict == verify.Inconclusive {
		result.Findings = baseline.Disagreements()
	}
	s.reportTrial(result, executor)
	return result.Verdict == verify.Pass, nil
}

// runControls checks, in the second baseline run's sandbox, that a comparison can be trusted. It returns the first failure.
func (s *Session) runControls(executor *trial.Executor, first, second verify.BaselineRun) error {
	if len(s.Result.Effects) == 0 {
		return errors.New("the baseline run had no visible effect, so there is nothing to compare; declare every store that the " +
			"consumer writes to, check that it accepts these messages, and raise `timeout` if it works later than a fifth of that")
	}
	baseline := s.Config.Baseline
	agreement := reports.Control{Name: "two baseline runs agreed", Passed: true, Detail: "their stores were equal, apart from what is masked"}
	if differences := baseline.Disagreements(); len(differences) > 0 {
		agreement.Passed = false
		agreement.Detail = "two baseline runs ended differently, which may be a race in the consumer" + trial.FormatIgnoreHint(differences)
	}
	// A store that tolerates missing rows would tolerate the removed effects.
	if rules := s.Config.Rules; slices.Contains(lo.Values(rules.Guarantees), verify.AtMostOnce) {
		rules.Guarantees = nil
		baseline = verify.NewBaseline(rules, first, second)
	}
	var findings []verify.Finding
	if state := executor.ResetStores(); state != nil {
		findings = baseline.Compare(len(first.After)-1, state, verify.Options{})
	}
	s.Result.Controls = []reports.Control{agreement, trial.NewNegativeControl("a deliberate difference was detected", "the baseline run's effects", findings)}
	if failed, found := lo.Find(s.Result.Controls, func(control reports.Control) bool { return !control.Passed }); found {
		return errors.New(failed.Detail)
	}
	return nil
}
