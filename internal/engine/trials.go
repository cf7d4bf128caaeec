package engine

import (
	"cmp"
	"context"
	"errors"
	"sync"
	"time"

	"github.com/mqdup/mqdup/inject"
	"github.com/mqdup/mqdup/internal/environment"
	"github.com/mqdup/mqdup/internal/history"
	"github.com/mqdup/mqdup/internal/trial"
	"github.com/mqdup/mqdup/reports"
	"github.com/mqdup/mqdup/verify"
)

// errFailFast cancels the other trials after a failure.
var errFailFast = errors.New("stopped at the first failure")

// newDedicatedBrokerStarter returns a function that starts the dedicated brokers that the trials are likely to need.
func (s *Session) newDedicatedBrokerStarter(task Task) func() {
	faults, _ := selectFaults(s.scenario.Faults, s.Options)
	if !task.RunsTrials || s.Options.StopsAtFirstFailure() || s.Options.Shard != nil {
		faults = nil
	}
	servers := s.Config.Servers
	return func() {
		for _, fault := range faults {
			servers.PrestartDedicatedBroker(fault.Requires)
		}
	}
}

// runTrials plans the trials and runs them in parallel. Each is started once the previous one has its sandbox.
func (s *Session) runTrials(ctx context.Context) error {
	trials, err := s.planTrials()
	if err != nil {
		return err
	}
	orderTrials(trials, s.Options.StopsAtFirstFailure())
	s.Report(Progress{Phase: "trials"})

	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	var firstFailure sync.Once
	onFailure := func(result reports.Trial, executor *trial.Executor) {
		if s.Options.StopsAtFirstFailure() && !s.Result.Accepts(result, time.Now()) {
			firstFailure.Do(func() {
				// A failure with a diagnosis does not depend on the assumption that the baseline run was complete.
				s.failureIsFinal = result.Cause != ""
				cancel(cmp.Or(s.keepSandbox(result.ID, executor), errFailFast))
			})
		}
	}
	var running sync.WaitGroup
	for _, planned := range trials {
		if !planned.Slow && !needsDedicatedBroker(planned) {
			s.Config.Servers.YieldToPriority(ctx)
		}
		admitted := make(chan struct{})
		running.Go(func() {
			if err := s.runTrial(ctx, planned, sync.OnceFunc(func() { close(admitted) }), onFailure); err != nil {
				cancel(err)
			}
		})
		<-admitted
		if ctx.Err() != nil {
			break
		}
	}
	running.Wait()
	if err := context.Cause(ctx); !errors.Is(err, errFailFast) {
		return err
	}
	s.Result.Filters = append(s.Result.Filters, "--fail-fast")
	return nil
}

// runTrial runs and reports one trial. It calls admitNext once the next trial may start, and onFailure before it releases
// a failed trial's sandbox. It returns an error only if the whole scenario must stop.
func (s *Session) runTrial(ctx context.Context, planned inject.Trial, admitNext func(), onFailure func(reports.Trial, *trial.Executor)) error {
	defer admitNext()
	if needsDedicatedBroker(planned) {
		admitNext() // the wait for that broker can be long
	}
	servers := s.Config.Servers
	executor, err := trial.Start(ctx, s.Config, environment.CountDedicatedNodes(planned.Requires), func(lease *environment.Lease) {
		admitNext()
		if broker := lease.DedicatedBroker(); broker.NodeCount > 1 {
			s.addServer(history.Broker, s.scenario.Broker.Type, "", broker)
		}
	})
	if err != nil {
		if ctx.Err() == nil {
			result := trial.NewResult(planned)
			trial.SetVerdict(&result, err)
			s.Report(Progress{Trial: &result})
		}
		return servers.CheckAlive()
	}
	defer executor.Release()
	start := time.Now()
	executor.Run(planned)
	problem := executor.Problem()
	// The observation of the first instance may have noticed a server's death first, and canceled this trial.
	if death := servers.CheckAlive(); death != nil && executor.Err() != nil {
		problem = death
	} else if ctx.Err() != nil || IsSetupError(executor.Err()) {
		return executor.Err()
	}
	result := executor.Result(planned, start, problem)
	for _, feature := range planned.Requires {
		result.Simulated = cmp.Or(result.Simulated, s.simulationNotes[feature])
	}
	s.reportTrial(result, executor)
	if result.Verdict == verify.Fail {
		onFailure(result, executor)
	}
	return servers.CheckAlive()
}

// keepSandbox, with Options.KeepOnFailure, leaves a failed trial's stores as they are, behind proxies for the user.
func (s *Session) keepSandbox(trialID string, executor *trial.Executor) error {
	if !s.Options.KeepOnFailure {
		return nil
	}
	executor.Keep()
	addresses, closeProxies, err := s.Config.OpenPassthrough(executor.Sandbox(), func(error) {})
	if err != nil {
		return err
	}
	s.kept = &Kept{Trial: trialID, URLs: map[string]string{}, close: closeProxies}
	for name, address := range addresses {
		s.kept.URLs[name] = address.URL
	}
	reports.Redact(&s.kept.URLs, s.scenario.Secrets)
	return nil
}
