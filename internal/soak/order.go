package soak

import (
	"github.com/samber/lo"

	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/mqdup/mqdup/internal/engine"
	"github.com/mqdup/mqdup/internal/profile"
	"github.com/mqdup/mqdup/internal/trial"
	"github.com/mqdup/mqdup/scenarios"
	"github.com/mqdup/mqdup/verify"
	"github.com/mqdup/mqdup/verify/snapshot"
)

const (
	// minOrderedMessages is the fewest messages from which order dependence is learned. They span at least two cycles,
	// since a message meets another for the same rows only in the next cycle.
	minOrderedMessages = 6
	// maxRotations limits the runs that put another of the scenario's messages last.
	maxRotations = 6

	constantReason = "what it expects does not grow with the load; write that with ${messages}"
)

// orderedRun is a baseline run of a few cycles in some order.
type orderedRun struct {
	verify.BaselineRun
	passed map[string]bool // by invariant
	err    error
}

// learnOrderDependence makes baseline runs of the load's first messages, twice in order and then in other orders.
// The first two replace the session's baseline.
func (s *soak) learnOrderDependence(ctx context.Context) error {
	scenario, config := s.Config.Scenario, s.Config
	count := roundUpToCycles(max(minOrderedMessages, 2*s.index.CycleLength), s.index.CycleLength)
	config.Profile, config.Messages = repeatProfile(s.Config.Profile, count, s.message)
	config.Rules = trial.NewRules(scenario, config.Messages, scenario.InvariantsFor(count))
	config.Rules.Since = s.Config.Rules.Since
	s.Report(engine.Progress{Phase: "baseline runs in other orders", Detail: fmt.Sprintf("of %d messages", count)})

	order := config.Profile.Order()
	orders := append([][]int{order, order}, listOtherOrders(order, len(s.Config.Profile.Batches))...)
	runs := make([]orderedRun, len(orders))
	group, groupCtx := errgroup.WithContext(ctx)
	for i, order := range orders {
		group.Go(func() error {
			runs[i] = runInOrder(groupCtx, config, order)
			if i >= 2 && errors.Is(runs[i].err, trial.ErrStuck) {
				return nil // a correct consumer may wait for a message that was to come first
			}
			return runs[i].err
		})
	}
	if err := group.Wait(); err != nil {
		return fmt.Errorf("a baseline run of the first %d messages did not end: %w", count, err)
	}
	s.Config.Baseline = verify.NewBaseline(config.Rules, runs[0].BaselineRun, runs[1].BaselineRun)
	if differences := s.Config.Baseline.Disagreements(); len(differences) > 0 {
		return fmt.Errorf("two baseline runs of the first %d messages ended differently, which may be a race in the consumer%s",
			count, trial.FormatIgnoreHint(differences))
	}
	others := slices.DeleteFunc(runs[2:], func(run orderedRun) bool { return run.err != nil })
	if len(others) == 0 {
		return errors.New("the consumer does not finish these messages in any other order, so mqdup cannot learn what depends " +
			"on order; give the scenario messages that do not wait for each other")
	}
	s.reorderedStates = lo.Map(others, func(run orderedRun, _ int) *snapshot.Snapshot { return lo.LastOrEmpty(run.After) })
	for _, invariant := range scenario.Invariants {
		switch name := invariant.Name; {
		case !runs[0].passed[name] && expectsConstant(invariant):
			s.uncheckedReasons[name] = constantReason
		case runs[0].passed[name] && slices.ContainsFunc(others, func(run orderedRun) bool { return !run.passed[name] }):
			s.uncheckedReasons[name] = "it depends on the order of the messages"
		}
	}
	return nil
}

func expectsConstant(invariant scenarios.Invariant) bool {
	return !invariant.DependsOnMessageCount && (invariant.Equals != nil || invariant.Count != nil)
}

// repeatProfile returns the profile with its batches repeated over the load's first count messages, and those messages.
func repeatProfile(p profile.Profile, count int, generate func(int) scenarios.Envelope) (_ profile.Profile, messages []scenarios.Envelope) {
	cycle := p.Batches
	p.Batches, p.Duration = nil, 0
	for len(messages) < count {
		for _, batch := range cycle {
			start := len(messages)
			for range batch.Messages {
				messages = append(messages, generate(len(messages)+1))
			}
			batch.Messages, batch.FirstNumber = messages[start:], start+1
			batch.IsCheckpoint = len(p.Batches) < profile.MaxCheckpoints || len(messages) == count
			p.Batches, p.Duration = append(p.Batches, batch), p.Duration+batch.Duration+p.QuiescenceWindow
		}
	}
	return p, messages
}

// listOtherOrders returns the same orders for every seed, so that every seed compares the same data.
func listOtherOrders(order []int, batchesPerCycle int) [][]int {
	reversed, shuffled := slices.Clone(order), slices.Clone(order)
	slices.Reverse(reversed)
	shuffle(rand.New(rand.NewPCG(0, 0)), shuffled) //nolint:gosec // must be reproducible, not secret
	orders := [][]int{reversed, shuffled}
	for shift := 1; shift < min(batchesPerCycle, maxRotations+1); shift++ {
		orders = append(orders, slices.Concat(order[shift:], order[:shift]))
	}
	return orders
}

func runInOrder(ctx context.Context, config trial.Config, order []int) orderedRun {
	executor, err := trial.Start(ctx, config, 0, nil)
	if err != nil {
		return orderedRun{err: err}
	}
	defer executor.Release()
	run := orderedRun{passed: map[string]bool{}}
	run.BaselineRun, _ = executor.RepeatBaseline(order)
	for _, observation := range executor.CheckInvariants(config.Baseline, run.After[len(run.After)-1]) {
		run.passed[observation.Invariant] = observation.Passed
	}
	run.err = executor.Problem()
	return run
}
