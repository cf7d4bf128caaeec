// Package soak runs a scenario under load: many messages, several instances and overlapping faults. Baseline runs in other
// orders show what depends on order, a faulted pass handles the load, and a reference pass with one instance and no fault
// shows how that should have ended. The faults, delivery tracking and completion are those of package trial.
package soak

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/mqdup/mqdup/inject"
	"github.com/mqdup/mqdup/internal/diagnosis"
	"github.com/mqdup/mqdup/internal/engine"
	"github.com/mqdup/mqdup/internal/supervisor"
	"github.com/mqdup/mqdup/internal/trial"
	"github.com/mqdup/mqdup/reports"
	"github.com/mqdup/mqdup/scenarios"
	"github.com/mqdup/mqdup/verify"
	"github.com/mqdup/mqdup/verify/snapshot"
)

// trialID is the id and the fault of a soak's only trial. Its faults overlap and its stores are read only at the end,
// so no fault has a verdict of its own.
const trialID = "soak"

// soak is one scenario under load.
type soak struct {
	*engine.Session
	load    Load
	message func(number int) scenarios.Envelope
	index   diagnosis.MessageIndex

	// reorderedStates are the final states of baseline runs in other orders.
	reorderedStates []*snapshot.Snapshot
	// uncheckedReasons says why an invariant, by its name, cannot be checked under load.
	uncheckedReasons map[string]string
	outcome          outcome
}

// Run soaks a scenario with a valid load. Every error is reported in the result.
func Run(ctx context.Context, runner *engine.Runner, scenario *scenarios.Scenario, options engine.Options, load Load) reports.Scenario {
	partitioned := *scenario
	if !partitioned.Broker.HasExplicitPartitions {
		partitioned.Broker.Partitions = load.Instances
	}
	s := &soak{}
	return runner.Execute(ctx, &partitioned, options, engine.Task{
		Run: func(ctx context.Context, session *engine.Session) error {
			message, err := scenario.MessageGenerator()
			if err != nil {
				return err
			}
			s = &soak{Session: session, load: load, message: message, uncheckedReasons: map[string]string{}}
			s.index.Message = func(number int) verify.Message { return trial.ConvertMessage(message(number)) }
			s.index.CycleLength = len(session.Config.Messages)
			return s.run(ctx)
		},
		Finalize: func(result *reports.Scenario) {
			result.Metrics = s.outcome.metrics
			result.Filters = slices.DeleteFunc(result.Filters, func(filter string) bool { return strings.HasPrefix(filter, "--") })
			result.Filters = append(result.Filters, load.formatFlags()...)
			for _, name := range options.Faults {
				result.Filters = append(result.Filters, "--fault "+name)
			}
		},
	})
}

func (s *soak) run(ctx context.Context) error {
	if reason := s.UnsupportedReasons[inject.Handover]; reason != "" && s.load.Instances > 1 {
		s.load.Instances = 1
		s.Warn("Only one instance ran, since " + reason + ".")
	}
	if err := s.Config.SingleInstanceErr; err != nil && s.load.Instances > 1 {
		return fmt.Errorf("%w\nor soak it with --instances 1", err)
	}
	faults, handler := s.SelectFaults()
	schedule, skipped := newFaultSchedule(faults, handler, s.load)
	s.Result.Planned = []string{engine.BaselineID, trialID}
	for _, planned := range skipped {
		s.Result.Planned = append(s.Result.Planned, planned.ID)
		s.Report(engine.Progress{Trial: new(trial.NewResult(planned))})
	}
	if len(schedule.groups) == 0 {
		planned := inject.Trial{ID: trialID, Fault: trialID, SkipReason: "none of the selected faults can be injected under load"}
		s.Report(engine.Progress{Trial: new(trial.NewResult(planned))})
		return nil
	}

	start := time.Now()
	err := s.learnOrderDependence(ctx)
	if err == nil {
		err = s.comparePasses(ctx, schedule)
	}
	if ctx.Err() != nil || engine.IsSetupError(err) || engine.IsStartError(err) {
		return cmp.Or(context.Cause(ctx), err)
	}
	result := s.buildResult(err)
	result.Seconds = time.Since(start).Seconds()
	s.Report(engine.Progress{Trial: &result, Output: s.outcome.formatLog(), History: s.outcome.listEntries()})
	return nil
}

// roundUpToCycles rounds a number of messages up to whole cycles of the scenario's, so that an invariant's arithmetic holds
// for messages that differ.
func roundUpToCycles(count, cycleLength int) int {
	return (count + cycleLength - 1) / cycleLength * cycleLength
}

// The limits on a Load. Memory grows by a hash for each message and each row.
const (
	minMessages = 100
	maxMessages = 10_000_000
	maxDuration = 24 * time.Hour
	maxFaults   = 5000

	defaultFaults = 250
	// A fault uses up several messages while the handlers work toward its injection point.
	messagesPerFault = 20
)

// Load is the size of a soak.
type Load struct {
	// Messages is how many to publish, unless Duration says for how long.
	Messages  int
	Duration  time.Duration
	Instances int
	// FaultCount is how many faults to inject. Zero derives it from Messages.
	FaultCount int
	Seed       uint64
}

// Validate rejects a load that is out of range, naming the flag.
func (l Load) Validate() error {
	switch isTimed := l.Duration != 0; {
	case isTimed && (l.Duration < time.Second || l.Duration > maxDuration):
		return errors.New("--duration takes a time from 1s to 24h")
	case !isTimed && (l.Messages < minMessages || l.Messages > maxMessages):
		return fmt.Errorf("--messages takes a number from %d to %d", minMessages, maxMessages)
	case l.Instances < 1 || l.Instances > supervisor.MaxInstances:
		return fmt.Errorf("--instances takes a number from 1 to %d", supervisor.MaxInstances)
	case l.FaultCount < 0 || l.FaultCount > maxFaults:
		return fmt.Errorf("--faults takes a number from 1 to %d, or 0 to derive it from the number of messages", maxFaults)
	case !isTimed && l.FaultCount > l.Messages/messagesPerFault:
		return fmt.Errorf("--faults %d needs --messages %d or more", l.FaultCount, l.FaultCount*messagesPerFault)
	}
	return nil
}

// formatFlags returns the flags that reproduce the load.
func (l Load) formatFlags() []string {
	size := fmt.Sprint("--messages ", l.Messages)
	if l.Duration != 0 {
		size = fmt.Sprint("--duration ", l.Duration)
	}
	flags := []string{size, fmt.Sprint("--instances ", l.Instances), fmt.Sprint("--seed ", l.Seed)}
	if l.FaultCount != 0 {
		flags = append(flags, fmt.Sprint("--faults ", l.FaultCount))
	}
	return flags
}

func (l Load) countFaults() int {
	if l.Duration != 0 {
		return cmp.Or(l.FaultCount, defaultFaults)
	}
	return cmp.Or(l.FaultCount, min(defaultFaults, l.Messages/messagesPerFault))
}
