package soak

import (
	"github.com/samber/lo"

	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/mqdup/mqdup/internal/engine"
	"github.com/mqdup/mqdup/internal/environment"
	"github.com/mqdup/mqdup/internal/trial"
	"github.com/mqdup/mqdup/verify"
	"github.com/mqdup/mqdup/verify/snapshot"
)

// finalState is the stores at the end of a pass, with the results of the invariants.
type finalState struct {
	verify.SoakPass
	observations []verify.Observation
	findings     []verify.Finding
}

// comparePasses makes the passes and compares their final states. An error prevents a pass verdict, and hides no finding.
func (s *soak) comparePasses(ctx context.Context, schedule *faultSchedule) error {
	spool, err := newSpool()
	if err != nil {
		return err
	}
	defer spool.close()
	checker, faulted, err := s.runFaultedPass(ctx, schedule, spool)
	if err != nil {
		return err
	}
	o := &s.outcome
	o.comparedTables = faulted.Digest.DescribeTables()
	reference, err := s.runReferencePass(ctx, checker, false, func(reference finalState, sandbox *environment.Sandbox) (err error) {
		s.reportPhase("comparing the passes")
		if o.findings, err = checker.Compare(reference.SoakPass, faulted.SoakPass); err != nil {
			return err
		}
		return s.runNegativeControl(ctx, checker, reference.Digest, sandbox)
	})
	differenceCount := len(o.findings)
	s.addInvariantResults(faulted, reference)
	// Order alone cannot break an invariant that is checked, or give a redelivered message an extra row.
	_, hasRedeliveredDuplicate := s.findAffectedMessages()
	if err != nil || differenceCount == 0 || len(o.findings) > differenceCount || hasRedeliveredDuplicate {
		return err
	}
	return s.excludeOrderDependence(ctx, checker, reference)
}

func (s *soak) reportPhase(phase string) {
	s.Report(engine.Progress{Phase: phase, Detail: fmt.Sprintf("after %d messages", s.outcome.messageCount)})
}

func (s *soak) runFaultedPass(ctx context.Context, schedule *faultSchedule, spool *spool) (*verify.Soak, finalState, error) {
	count := lo.Ternary(s.load.Duration != 0, maxMessages, s.load.Messages)
	p, err := s.runPass(ctx, passSpec{
		phase: "faulted pass", messageCount: roundUpToCycles(count, s.index.CycleLength), instanceCount: s.load.Instances, schedule: schedule,
	})
	if err != nil {
		return nil, finalState{}, err
	}
	defer p.executor.Release()
	s.recordFaultedPass(p)
	if err := p.executor.Problem(); err != nil {
		return nil, finalState{}, err
	}
	s.reportPhase("reading the stores")
	sandbox := p.executor.Sandbox()
	if err := sandbox.Scan(ctx, spool); err != nil {
		return nil, finalState{}, err
	}
	// Before the last scan, one instance may need twice as long as all of them together.
	referenceTime := 2 * time.Duration(s.load.Instances) * time.Since(p.start)
	load := verify.Load{Reordered: s.reorderedStates, Until: time.Now().Add(trial.MaxRunDuration + referenceTime)}
	for number := 1; number <= p.publishedCount; number++ {
		load.MessageTokens.Add(s.index.Message(number))
	}
	checker := s.Config.Baseline.NewSoak(load)
	state, err := s.readFinalState(ctx, checker, sandbox, spool.scan)
	// Without the reset, an embedded server would keep the load in this process's memory.
	return checker, state, cmp.Or(err, sandbox.Reset(ctx))
}

// runReferencePass handles the load with one instance and no fault, so that nothing can race. It calls inspect while
// the stores are as the pass left them.
func (s *soak) runReferencePass(ctx context.Context, checker *verify.Soak, reversed bool,
	inspect func(finalState, *environment.Sandbox) error,
) (finalState, error) {
	o := &s.outcome
	spec := passSpec{phase: "reference pass", messageCount: o.messageCount, instanceCount: 1, reversed: reversed}
	if reversed {
		spec.phase = "reference pass in reverse, to rule out order"
	}
	p, err := s.runPass(ctx, spec)
	if err != nil {
		return finalState{}, err
	}
	defer p.executor.Release()
	if err := p.executor.Problem(); err != nil {
		if !reversed {
			o.findings, o.output = p.result.Findings, p.executor.Output()
			o.notes = append(o.notes, "the faulted pass ended, but the reference pass, with one instance and no fault, did not")
		}
		return finalState{}, fmt.Errorf("the pass with no fault: %w", err)
	}
	s.reportPhase("reading the stores")
	sandbox := p.executor.Sandbox()
	state, err := s.readFinalState(ctx, checker, sandbox, func(sink snapshot.Sink) error { return sandbox.Scan(ctx, sink) })
	if err != nil {
		return finalState{}, err
	}
	return state, inspect(state, sandbox)
}

func (s *soak) readFinalState(ctx context.Context, checker *verify.Soak, sandbox *environment.Sandbox,
	scan func(snapshot.Sink) error,
) (state finalState, err error) {
	scenario := s.Config.Scenario
	invariants := trial.NewRules(scenario, nil, scenario.InvariantsFor(s.outcome.messageCount)).Invariants
	invariants = slices.DeleteFunc(invariants, func(invariant verify.Invariant) bool { return s.uncheckedReasons[invariant.Name] != "" })
	state.SoakPass = verify.SoakPass{Digest: checker.NewDigest(invariants), Scan: scan}
	if err := scan(state.Digest); err != nil {
		return state, err
	}
	state.observations, state.findings, err = state.Digest.CheckInvariants(scan, sandbox.NewQueryFunc(ctx))
	return state, err
}

// runNegativeControl resets the stores and requires the checker to notice that the load's effects are missing.
func (s *soak) runNegativeControl(ctx context.Context, checker *verify.Soak, reference *verify.Digest, sandbox *environment.Sandbox) error {
	emptied := checker.NewDigest(nil)
	if err := cmp.Or(sandbox.Reset(ctx), sandbox.Scan(ctx, emptied)); err != nil {
		return err
	}
	findings, err := checker.Compare(verify.SoakPass{Digest: reference}, verify.SoakPass{Digest: emptied})
	switch {
	case err != nil:
		return err
	case len(findings) > 0:
		control := trial.NewNegativeControl("a deliberate difference was detected under load", "the load's effects", findings)
		s.Result.Controls = append(s.Result.Controls, control)
	case !slices.Contains(lo.Values(s.Config.Rules.Guarantees), verify.AtMostOnce): // which tolerates missing rows
		return errors.New("all that the consumer writes depends on the order of the messages, so nothing could be compared; " +
			"`mqdup run` keeps the order and can")
	}
	return nil
}

// addInvariantResults adds the invariants' findings. One that expects a constant counts only if it holds with no fault.
func (s *soak) addInvariantResults(faulted, reference finalState) {
	o := &s.outcome
	for _, invariant := range s.Config.Scenario.Invariants {
		name := invariant.Name
		isOwn := func(finding verify.Finding) bool { return finding.Check == name }
		faultedIndex, referenceIndex := slices.IndexFunc(faulted.findings, isOwn), slices.IndexFunc(reference.findings, isOwn)
		if expectsConstant(invariant) && (referenceIndex >= 0 || reference.Digest == nil) {
			s.uncheckedReasons[name] = constantReason
		}
		switch {
		case s.uncheckedReasons[name] != "":
			s.Warn(fmt.Sprintf("The invariant %q was checked on the baseline run only, since %s.", name, s.uncheckedReasons[name]))
			continue
		case faultedIndex >= 0:
			o.findings = append(o.findings, faulted.findings[faultedIndex])
		case referenceIndex >= 0:
			o.findings = append(o.findings, reference.findings[referenceIndex])
		}
		if referenceIndex >= 0 {
			o.notes = append(o.notes, fmt.Sprintf("%q does not hold with one instance and no fault", name))
		}
		index := slices.IndexFunc(faulted.observations, func(observation verify.Observation) bool { return observation.Invariant == name })
		o.observations = append(o.observations, faulted.observations[index])
	}
}

// excludeOrderDependence removes the differences in tables that also differ when the load comes in reverse. Some order
// dependence shows only under load, as when stock runs out. It can hide a violation, so it makes the soak inconclusive.
func (s *soak) excludeOrderDependence(ctx context.Context, checker *verify.Soak, reference finalState) error {
	var orderDependent []verify.Finding
	_, err := s.runReferencePass(ctx, checker, true, func(reversed finalState, _ *environment.Sandbox) (err error) {
		orderDependent, err = checker.Compare(verify.SoakPass{Digest: reference.Digest}, verify.SoakPass{Digest: reversed.Digest})
		return err
	})
	if err != nil {
		return err // the consumer cannot handle that order, so the findings stand
	}
	tables := map[string]bool{}
	s.outcome.findings = slices.DeleteFunc(s.outcome.findings, func(f verify.Finding) bool {
		isExcluded := slices.ContainsFunc(orderDependent, func(other verify.Finding) bool { return other.Store == f.Store && other.Table == f.Table })
		if isExcluded {
			tables[f.Store+"."+f.Table] = true
		}
		return isExcluded
	})
	if len(tables) == 0 {
		return nil
	}
	return fmt.Errorf("%s ended differently, but under this load that also happens with one instance, no fault and another order, "+
		"so a violation cannot be distinguished from order; declare an invariant on it, which also shows a race inside one instance, "+
		"and `ignore` what depends on order", strings.Join(slices.Sorted(maps.Keys(tables)), " and "))
}
