package engine

import (
	"github.com/samber/lo"

	"context"
	"fmt"
	"runtime"
	"slices"
	"strings"
	"time"

	"github.com/agnivade/levenshtein"

	"github.com/mqdup/mqdup/inject"
	"github.com/mqdup/mqdup/internal/completion"
	"github.com/mqdup/mqdup/internal/environment"
	"github.com/mqdup/mqdup/internal/history"
	"github.com/mqdup/mqdup/internal/launch"
	"github.com/mqdup/mqdup/internal/profile"
	"github.com/mqdup/mqdup/internal/stores"
	"github.com/mqdup/mqdup/internal/trial"
	"github.com/mqdup/mqdup/reports"
	"github.com/mqdup/mqdup/scenarios"
)

// Plan is what a run would do.
type Plan struct {
	// Scenario has the results of the baseline and of the skipped trials. The other trials are only planned.
	Scenario reports.Scenario
	Estimate time.Duration
}

// Plan makes only the baseline runs.
func (r *Runner) Plan(ctx context.Context, scenario *scenarios.Scenario, options Options) (plan Plan) {
	start := time.Now()
	plan.Scenario = r.Execute(ctx, scenario, options, Task{Run: func(_ context.Context, s *Session) error {
		trials, err := s.planTrials()
		plan.Estimate = time.Since(start) + s.estimateDuration(trials)
		return err
	}})
	return plan
}

// BaselineResult returns the result of the baseline run alone.
func (p Plan) BaselineResult() reports.Scenario {
	result := p.Scenario
	result.Planned, result.Trials = result.Planned[:1], result.Trials[:min(1, len(result.Trials))]
	result.Verdict = result.ComputeVerdict(nil)
	return result
}

// estimateDuration is rough. A trial starts the consumer once or twice, which takes a processor, and then waits about
// as long as the baseline run did, which takes only a sandbox.
func (s *Session) estimateDuration(trials []inject.Trial) time.Duration {
	const nodeStartup = 8 * time.Second
	p, idleTimeout := s.Config.Profile, completion.Config{Timeout: s.scenario.Timeout}.IdleTimeout()
	isEmbedded := s.Config.Servers.Describe()[history.Broker].Runtime == launch.Embedded
	var cpuTime, sandboxTime, serialTime time.Duration
	for _, planned := range trials {
		cpuTime += p.StartupDuration * 3 / 2
		sandboxTime += p.StartupDuration*3/2 + 2*p.Duration + profile.Margin
		if planned.Slow {
			sandboxTime += idleTimeout
		}
		if needsDedicatedBroker(planned) && !isEmbedded {
			serialTime += nodeStartup
		}
	}
	_, sandboxLimit := s.Config.Pool.Size()
	return max(cpuTime/time.Duration(runtime.GOMAXPROCS(0)), sandboxTime/time.Duration(sandboxLimit), idleTimeout) + serialTime
}

// selectFaults returns the faults to run, and the filter that selected them if one did.
func selectFaults(scenarioFaults []string, options Options) (selected []inject.Fault, filters []string) {
	names := scenarioFaults
	switch {
	case options.Trial != "":
		fault, _, _ := strings.Cut(options.Trial, "/")
		names, filters = []string{fault}, []string{"--trial " + options.Trial}
	case len(options.Faults) > 0:
		names, filters = options.Faults, []string{"--fault " + strings.Join(options.Faults, ", ")}
	case len(names) > 0:
		filters = []string{"faults: " + strings.Join(names, ", ")}
	}
	return slices.DeleteFunc(inject.Faults(), func(fault inject.Fault) bool {
		return !slices.Contains(names, string(fault.Name)) && (len(names) > 0 || !fault.Default)
	}), filters
}

// SelectFaults returns the selected faults and the profile to plan them with, and adds the message classes and the
// filters to the result.
func (s *Session) SelectFaults() (faults []inject.Fault, handler inject.HandlerProfile) {
	faults, s.Result.Filters = selectFaults(s.scenario.Faults, s.Options)
	classes := s.Config.Profile.Classify()
	s.Warn(classes.Warnings...)
	handler = classes.Handler
	handler.UnsupportedReasons, handler.SelectedByName = s.UnsupportedReasons, len(s.Result.Filters) > 0
	handler.OncePerOffset = s.scenario.Broker.IdempotentProducer && s.Config.Profile.Acks
	for _, batch := range s.Config.Profile.Batches {
		for _, step := range batch.Steps {
			_, canExpire := s.Config.Pool.Template.Store(step.Store).(stores.Expirer)
			handler.UsesExpiringKeys = handler.UsesExpiringKeys || canExpire
			handler.OncePerOffset = handler.OncePerOffset && (!step.Mutates() || step.Publishes && !step.Durable)
		}
	}
	for i, batch := range handler.Representatives {
		s.Result.MessageClasses = append(s.Result.MessageClasses, reports.MessageClass{Messages: classes.Messages[i], Steps: describeSteps(batch)})
	}
	return faults, handler
}

func describeSteps(batch inject.Batch) []reports.Step {
	return lo.Map(batch.Steps, func(step inject.Step, _ int) reports.Step {
		return reports.Step{
			Store: step.Store, Kind: string(step.Operation), Text: step.Text,
			Before: lo.Ternary(step.Polled, "", inject.Point{Step: step}.String()),
			After:  lo.Ternary(step.NoReply, "", inject.Point{Step: step, After: true}.String()),
		}
	})
}

// planTrials adds the plan to the result, reports this shard's skipped trials, and returns its other trials.
func (s *Session) planTrials() (runnable []inject.Trial, err error) {
	faults, handler := s.SelectFaults()
	trials := lo.FlatMap(faults, func(fault inject.Fault, _ int) []inject.Trial { return fault.Plan(handler) })
	if id := s.Options.Trial; id != "" && id != BaselineID {
		i := slices.IndexFunc(trials, func(t inject.Trial) bool { return t.ID == id })
		if i < 0 {
			return nil, fmt.Errorf("there is no trial %q%s; `mqdup plan %s` lists them", id, suggestTrial(id, trials), s.scenario.Path)
		}
		trials = trials[i : i+1]
	}
	s.Result.Planned = []string{BaselineID}
	for _, planned := range trials {
		s.Result.Planned = append(s.Result.Planned, planned.ID)
	}
	if shard := s.Options.Shard; shard != nil {
		selected := shard.Select(s.Result.Planned)
		trials = slices.DeleteFunc(trials, func(t inject.Trial) bool { return !slices.Contains(selected, t.ID) })
	}
	for _, planned := range trials {
		if planned.SkipReason == "" {
			runnable = append(runnable, planned)
		} else {
			s.Report(Progress{Trial: new(trial.NewResult(planned))})
		}
	}
	return runnable, nil
}

// suggestTrial returns the part of an error message that names the trial closest to a mistaken id.
func suggestTrial(id string, trials []inject.Trial) string {
	if len(trials) == 0 {
		return ""
	}
	return fmt.Sprintf(" (the nearest is %s)", slices.MinFunc(trials, func(a, b inject.Trial) int {
		return levenshtein.ComputeDistance(id, a.ID) - levenshtein.ComputeDistance(id, b.ID)
	}).ID)
}

func needsDedicatedBroker(planned inject.Trial) bool {
	return environment.CountDedicatedNodes(planned.Requires) > 0
}

// orderTrials puts the trials that wait longest first, so that they end with the rest. With failFast it puts those that
// fail most often first, and those that need a dedicated broker last.
func orderTrials(trials []inject.Trial, failFast bool) {
	rank := func(t inject.Trial) int {
		switch isDedicated := needsDedicatedBroker(t); {
		case isDedicated && failFast:
			return 4
		case isDedicated, failFast && t.LikelyToFail:
			return 0
		case t.Slow:
			return 1
		case t.LikelyToFail:
			return 2
		}
		return 3
	}
	slices.SortStableFunc(trials, func(a, b inject.Trial) int { return rank(a) - rank(b) })
}
