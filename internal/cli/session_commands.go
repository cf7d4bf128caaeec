package cli

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/mqdup/mqdup/inject"
	"github.com/mqdup/mqdup/internal/engine"
	"github.com/mqdup/mqdup/internal/soak"
	"github.com/mqdup/mqdup/reports"
	"github.com/mqdup/mqdup/reports/render"
	"github.com/mqdup/mqdup/scenarios"
	"github.com/mqdup/mqdup/scenarios/loader"
)

// Run injects every fault at every injection point of the scenarios that the arguments name.
func (s *Session) Run(ctx context.Context, args []string) error {
	if s.Options.Jobs < 0 || s.Options.Jobs > engine.MaxJobs {
		return fmt.Errorf("--jobs takes a number from 1 to %d, or 0 to leave it to the machine", engine.MaxJobs)
	}
	if s.KeepAlive < 0 {
		return errors.New("--stay takes a duration, as in --stay=30m")
	}
	return s.execute(ctx, args, command{name: "run", runScenario: (*engine.Runner).Run, printResult: s.printResult})
}

// Soak runs the scenarios under a load.
func (s *Session) Soak(ctx context.Context, args []string, load soak.Load) error {
	if err := load.Validate(); err != nil {
		return err
	}
	return s.execute(ctx, args, command{
		name: "soak",
		validate: func(scenario *scenarios.Scenario) error {
			_, err := scenario.MessageGenerator()
			return err
		},
		runScenario: func(runner *engine.Runner, ctx context.Context, scenario *scenarios.Scenario, options engine.Options) reports.Scenario {
			return soak.Run(ctx, runner, scenario, options, load)
		},
		printResult: s.printResult,
	})
}

// Plan makes the scenarios' baseline runs, and prints the trials that would follow.
func (s *Session) Plan(ctx context.Context, args []string) error {
	var plans []engine.Plan
	return s.execute(ctx, args, command{
		name: "plan",
		runScenario: func(runner *engine.Runner, ctx context.Context, scenario *scenarios.Scenario, options engine.Options) reports.Scenario {
			plans = append(plans, runner.Plan(ctx, scenario, options))
			return plans[len(plans)-1].BaselineResult()
		},
		printResult: func(result *reports.Result) (err error) {
			if result.ExitStatus() != reports.ExitPass {
				return render.WriteTable(s.Stdout, result, s.detectTerminal())
			}
			for _, plan := range plans {
				err = errors.Join(err, render.WritePlan(s.Stdout, &plan.Scenario, plan.Estimate.Round(time.Second), s.detectTerminal()))
			}
			return err
		},
	})
}

// loadScenarios returns the valid scenarios that the arguments name, and the errors of all the others.
// validate, if not nil, is an additional check.
func (c Console) loadScenarios(args []string, validate func(*scenarios.Scenario) error) (loaded []*scenarios.Scenario, err error) {
	paths, err := loader.Find(args)
	for _, path := range paths {
		scenario, loadErr := loader.Load(path, loader.Options{Faults: inject.Names(), LookupEnv: c.LookupEnv})
		if loadErr == nil && validate != nil {
			loadErr = validate(scenario)
		}
		if loadErr == nil {
			loaded = append(loaded, scenario)
		}
		err = errors.Join(err, loadErr)
	}
	return loaded, err
}

// Validate prints the paths of the valid scenarios, and returns the errors of the others.
func (c Console) Validate(args []string) error {
	loaded, err := c.loadScenarios(args, nil)
	for _, scenario := range loaded {
		c.Printf("%s: ok\n", scenario.Path)
	}
	return err
}
