package cli

import (
	"github.com/samber/lo"

	"bufio"
	"context"
	"errors"
	"maps"
	"os"
	"os/signal"
	"slices"
	"syscall"
	"time"

	"github.com/mqdup/mqdup/inject"
	"github.com/mqdup/mqdup/internal/engine"
	"github.com/mqdup/mqdup/internal/history"
	"github.com/mqdup/mqdup/internal/launch"
	"github.com/mqdup/mqdup/reports"
	"github.com/mqdup/mqdup/reports/render"
	"github.com/mqdup/mqdup/scenarios"
	"github.com/mqdup/mqdup/scenarios/loader"
)

// Session is one invocation of a command that starts servers, as its flags describe it.
type Session struct {
	Console
	Version string // of mqdup
	Runtime string
	// OutputDirectory is empty if the command writes no reports.
	OutputDirectory string
	// KeepAlive is how long the servers wait for another round.
	KeepAlive time.Duration
	Options   engine.Options
}

// command is what distinguishes the commands that start servers.
type command struct {
	name string
	// validate, if set, may reject a scenario before any server starts.
	validate    func(*scenarios.Scenario) error
	runScenario func(*engine.Runner, context.Context, *scenarios.Scenario, engine.Options) reports.Scenario
	printResult func(*reports.Result) error
}

// execute runs the command for each scenario that the arguments name, on shared servers.
func (s *Session) execute(ctx context.Context, args []string, c command) error {
	runtime, err := launch.ParseRuntime(s.Runtime)
	if err != nil {
		return err
	}
	if s.Options.Faults, err = loader.FaultNames(s.Options.Faults, inject.Names()); err != nil {
		return err
	}
	loaded, err := s.loadScenarios(args, c.validate)
	if err != nil {
		return err
	}
	ctx, stop := cancelOnSignal(ctx)
	defer stop()
	runner, err := engine.New(runtime)
	if err != nil {
		return err
	}
	defer func() {
		if err := runner.Close(); err != nil {
			s.logError(err)
		}
	}()
	runRound := func() error {
		result := s.newResult(c.name, runtime)
		// If this process is killed, an earlier run's pass must not be taken for this one's.
		if err := s.saveResult(result, true); err != nil {
			return err
		}
		result.Interrupted = false
		logErr := s.runScenarios(ctx, runner, loaded, c, result)
		if err := errors.Join(s.saveResult(result, ctx.Err() != nil), logErr, c.printResult(result)); err != nil {
			return err
		}
		return s.printEpilogue(result, s.OutputDirectory)
	}
	err = runRound()
	s.waitWhileKept(ctx, runner.Kept())
	return s.repeatOnEnter(ctx, err, func() (err error) {
		if loaded, err = s.loadScenarios(args, c.validate); err != nil {
			return err
		}
		runner.ForgetBuilds()
		return runRound()
	})
}

// cancelOnSignal cancels the context at the first signal. A second one ends the program at once, and the watchdog cleans up.
func cancelOnSignal(ctx context.Context) (context.Context, context.CancelFunc) {
	signals := []os.Signal{os.Interrupt, syscall.SIGTERM}
	if !signal.Ignored(syscall.SIGHUP) { // as it is under nohup
		signals = append(signals, syscall.SIGHUP)
	}
	ctx, stop := signal.NotifyContext(ctx, signals...)
	context.AfterFunc(ctx, stop)
	return ctx, stop
}

func (s *Session) newResult(command string, runtime launch.Runtime) *reports.Result {
	result := &reports.Result{
		Format: reports.Format, Command: command, Version: s.Version, Started: time.Now().UTC(),
		Shard: s.Options.Shard, CI: reports.DetectCI(s.getenv), Scenarios: []reports.Scenario{},
	}
	if runtime != launch.Auto {
		result.Runtime = string(runtime)
	}
	return result
}

// runScenarios adds each scenario's outcome to the result. It returns the first error in writing a log, which stops nothing.
func (s *Session) runScenarios(ctx context.Context, runner *engine.Runner, loaded []*scenarios.Scenario, c command, result *reports.Result) (logErr error) {
	for _, scenario := range loaded {
		progress, options := newProgressPrinter(s.Stderr, s.isInteractive(s.Stderr), scenario.Name), s.Options
		options.OnProgress = func(update engine.Progress) {
			progress.update(update)
			if s.OutputDirectory != "" && logErr == nil {
				logErr = s.writeTrialFiles(scenario.Path, update)
			}
		}
		outcome := c.runScenario(runner, ctx, scenario, options)
		result.Scenarios = append(result.Scenarios, outcome)
		progress.finish(lo.Ternary(len(loaded) > 1, string(outcome.Verdict), ""))
		if ctx.Err() != nil || options.StopsAtFirstFailure() && result.ExitStatus() == reports.ExitViolation {
			break
		}
	}
	return logErr
}

// writeTrialFiles writes the log and the history of the update's trial, or of a baseline run that reached no verdict.
func (s *Session) writeTrialFiles(scenarioPath string, update engine.Progress) error {
	trial := update.Trial
	if trial == nil && update.Output == "" && update.History == nil {
		return nil
	} else if trial == nil {
		trial = &reports.Trial{ID: engine.BaselineID}
	}
	jsonLines, err := history.MarshalJSONLines(update.History)
	return errors.Join(err, render.WriteTrialFiles(s.OutputDirectory, scenarioPath, *trial, update.Output, jsonLines))
}

func (s *Session) saveResult(result *reports.Result, interrupted bool) error {
	result.Interrupted, result.Finished = interrupted, time.Now().UTC()
	result.ComputeVerdict()
	if s.OutputDirectory == "" {
		return nil
	}
	return render.WriteAll(s.OutputDirectory, result)
}

// waitWhileKept prints the addresses of a failed trial's servers, and waits for Ctrl-C.
func (s *Session) waitWhileKept(ctx context.Context, kept *engine.Kept) {
	if kept == nil {
		if s.Options.KeepOnFailure {
			s.logf("Nothing is kept: --keep needs a failure under a fault.")
		}
		return
	}
	s.Printf("\nThe servers are as %s left them:\n", kept.Trial)
	for _, name := range slices.Sorted(maps.Keys(kept.URLs)) {
		s.Printf("  %-8s %s\n", name, kept.URLs[name])
	}
	s.Printf("Press Ctrl-C to stop them.\n")
	<-ctx.Done()
}

// repeatOnEnter calls runRound for each line of stdin, until none comes within KeepAlive, and returns the last outcome.
func (s *Session) repeatOnEnter(ctx context.Context, outcome error, runRound func() error) error {
	if s.KeepAlive == 0 {
		return outcome
	}
	lines := make(chan bool)
	go func() {
		for scanner := bufio.NewScanner(s.Stdin); scanner.Scan(); {
			lines <- true
		}
		close(lines)
	}()
	for {
		status := exitStatus(s.ReportError(outcome))
		if ctx.Err() != nil {
			return status
		}
		s.logf("Press Enter to run again, or Ctrl-C to stop the servers. They stop by themselves in %v.", s.KeepAlive)
		var hasLine bool
		select {
		case hasLine = <-lines:
		case <-time.After(s.KeepAlive):
		case <-ctx.Done():
		}
		if !hasLine {
			return status
		}
		outcome = runRound()
	}
}
