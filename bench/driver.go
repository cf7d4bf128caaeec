package main

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/mqdup/mqdup/inject"
	"github.com/mqdup/mqdup/internal/engine"
	"github.com/mqdup/mqdup/internal/trial"
	"github.com/mqdup/mqdup/reports"
	"github.com/mqdup/mqdup/scenarios"
	"github.com/mqdup/mqdup/verify"
	"github.com/mqdup/mqdup/verify/snapshot"
)

// method is an alternative to mqdup's technique for testing a consumer.
type method struct {
	// messages are those that run may publish, by their numbers from 1.
	messages []scenarios.Envelope
	run      func(*driver)
}

// driver gives a method mqdup's servers, consumer and checker, so that the comparison is fair.
// Its operations do nothing once a message is stuck.
type driver struct {
	*trial.Executor
	instance       inject.Instance
	publishedCount int
}

// publishNext publishes the next count messages.
func (d *driver) publishNext(count int) {
	var numbers []int
	for range count {
		d.publishedCount++
		numbers = append(numbers, d.publishedCount)
	}
	d.PublishMessages(numbers...)
}

// crashConsumer kills the consumer, evicts it and starts it again.
func (d *driver) crashConsumer() {
	d.StopInstance(d.instance)
	d.instance = d.StartInstance()
}

// runMethod runs a method from fresh state. It reports whether the stores then differ from those of a run of the same
// messages with no fault, and how long the method elapsed. The runs with no fault are not timed.
func runMethod(
	ctx context.Context, runner *engine.Runner, scenario *scenarios.Scenario, m method,
) (detected bool, duration time.Duration, err error) {
	var session *engine.Session
	var methodErr error
	result := runner.Execute(ctx, scenario, engine.Options{}, engine.Task{
		Run: func(_ context.Context, s *engine.Session) error {
			session = s
			return nil
		},
		// The method runs after the baseline's observation has ended, so that the two do not compete.
		Finalize: func(*reports.Scenario) {
			if session != nil {
				detected, duration, methodErr = compareWithBaseline(ctx, session.Config, m)
			}
		},
	})
	if result.SetupError != "" {
		return false, 0, errors.New(result.SetupError)
	}
	// Any method would detect an invariant that fails with no fault.
	baselineFailed := slices.ContainsFunc(result.Trials, func(t reports.Trial) bool { return t.Verdict == verify.Fail })
	return detected || baselineFailed, duration, methodErr
}

func compareWithBaseline(ctx context.Context, config trial.Config, m method) (detected bool, duration time.Duration, err error) {
	config.Messages = m.messages
	start := time.Now()
	faulted, count, err := runDriver(ctx, config, m.run)
	duration = time.Since(start)
	if errors.Is(err, trial.ErrStuck) {
		return true, duration, nil
	}
	var baselines [2]verify.BaselineRun
	for i := 0; i < len(baselines) && err == nil; i++ {
		baselines[i], _, err = runDriver(ctx, config, func(d *driver) { d.publishNext(count) })
	}
	if err != nil {
		return false, duration, err
	}
	baseline := verify.NewBaseline(trial.NewRules(config.Scenario, m.messages[:count], nil), baselines[0], baselines[1])
	return len(baseline.Compare(0, faulted.After[0], verify.Options{SnapshotTime: time.Now()})) > 0, duration, nil
}

func runDriver(
	ctx context.Context, config trial.Config, run func(*driver),
) (states verify.BaselineRun, publishedCount int, err error) {
	executor, err := trial.Start(ctx, config, 0, nil)
	if err != nil {
		return states, 0, err
	}
	defer executor.Release()
	executor.BeginManualFaults()
	d := &driver{Executor: executor, instance: executor.StartInstance()}
	states.Before = d.TakeSnapshot()
	run(d)
	// A consumer may ack its whole backlog before it does the work.
	d.ExtendStuckTimeout(time.Duration(d.publishedCount) * 2 * config.Profile.SlowestBatch)
	d.WaitUntilProcessed()
	states.After = []*snapshot.Snapshot{d.TakeSnapshot()}
	return states, d.publishedCount, d.Problem()
}
