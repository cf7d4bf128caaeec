package soak

import (
	"github.com/samber/lo"

	"context"
	"fmt"
	"time"

	"github.com/mqdup/mqdup/internal/engine"
	"github.com/mqdup/mqdup/internal/metrics"
	"github.com/mqdup/mqdup/internal/trial"
)

const (
	// maxOverlap is the most faults that are in progress at once.
	maxOverlap = 2
	// minBacklogsPerLoad keeps the faulted pass's backlog a small part of the load, so that the faults cover all of it.
	minBacklogsPerLoad = 8
	progressInterval   = 250 * time.Millisecond
)

// passSpec describes one pass over the load.
type passSpec struct {
	phase                       string
	messageCount, instanceCount int
	// schedule is nil for a pass with no fault.
	schedule *faultSchedule
	reversed bool
}

// pass is the trial.Generator of one pass, which starts from fresh state.
type pass struct {
	passSpec
	pacer
	executor    *trial.Executor
	reporter    *engine.Reporter
	cycleLength int

	start, lastReport time.Time
	nextFault         plannedFault
	injections        []*trial.Injection
	result            trial.LoadResult
}

// runPass returns once the consumer has handled the load or is stuck. The caller releases the pass's executor.
func (s *soak) runPass(ctx context.Context, spec passSpec) (_ *pass, err error) {
	p := &pass{passSpec: spec, reporter: s.Reporter, cycleLength: s.index.CycleLength}
	p.pacer = pacer{profile: s.Config.Profile, totalCount: spec.messageCount, backlog: defaultBacklog}
	if spec.schedule != nil {
		p.nextFault, p.plannedFaults = spec.schedule.takeNext(), s.load.countFaults()
		p.duration, p.backlog = s.load.Duration, min(defaultBacklog, spec.messageCount/minBacklogsPerLoad)
	}
	config := s.Config
	config.Metrics = &metrics.Collector{}
	config.Load = &trial.Load{Message: s.message, Index: s.index, Backlog: p.backlog, HasFaults: spec.schedule != nil}
	if p.executor, err = trial.Start(ctx, config, 0, nil); err != nil {
		return nil, err
	}
	s.Report(engine.Progress{Phase: spec.phase, Detail: "starting"})
	p.executor.StartInstances(spec.instanceCount)
	p.start = time.Now()
	p.result = p.executor.RunLoad(p)
	return p, nil
}

func (p *pass) Generate() (pending bool) {
	p.addDueFaults()
	if p.duration != 0 && (time.Since(p.start) >= p.duration || p.publishedCount == p.totalCount) {
		p.duration, p.totalCount, p.plannedFaults = 0, roundUpToCycles(max(p.publishedCount, 1), p.cycleLength), p.addedFaults
	}
	p.executor.PublishMessages(lo.Times(p.countDue(p.executor.LoadStatus()), func(int) int { return p.TakeNextMessage() })...)
	if time.Since(p.lastReport) >= progressInterval {
		p.lastReport = time.Now()
		p.reporter.Report(engine.Progress{Detail: p.describeProgress()})
	}
	return p.publishedCount < p.totalCount
}

func (p *pass) TakeNextMessage() (number int) {
	if p.publishedCount == p.totalCount {
		return 0
	}
	p.publishedCount++
	if p.reversed {
		return p.totalCount + 1 - p.publishedCount
	}
	return p.publishedCount
}

func (p *pass) IsExhausted() bool { return p.exhausted }

func (p *pass) addDueFaults() {
	for p.executor.Err() == nil && p.hasPendingFault() {
		activeCount := p.executor.LoadStatus().ActiveInjections
		if activeCount == 0 && !p.isFaultDue(time.Since(p.start)) || activeCount > 0 && !p.nextFault.overlaps || activeCount == maxOverlap {
			return
		}
		fault := p.nextFault
		injection := p.executor.AddInjection(fault.Trial, fault.random)
		p.injections, p.nextFault = append(p.injections, injection), p.schedule.takeNext()
		p.addedFaults++
		// A fault with no breakpoint would be over before the one that is to overlap it began.
		if fault.Point != nil || !p.hasPendingFault() || !p.nextFault.overlaps {
			injection.Advance()
		}
	}
}

// listInjected returns the faults that were injected and had their effect, each with its position in the schedule.
func (p *pass) listInjected() (faults []injectedFault) {
	for i, injection := range p.injections {
		if injection.IsInjected() {
			faults = append(faults, injectedFault{injection.FaultRecord, i + 1})
		}
	}
	return faults
}

func (p *pass) describeProgress() string {
	lag, elapsed := p.executor.LoadStatus().UnackedCount, time.Since(p.start)
	done := max(0, p.publishedCount-lag)
	rate := float64(done) / elapsed.Seconds()
	text, remaining := fmt.Sprintf("%d of %d", done, p.totalCount), time.Duration(float64(p.totalCount-done)/rate*float64(time.Second))
	if p.duration != 0 {
		text, remaining = fmt.Sprintf("%d done", done), max(0, p.duration-elapsed)
	}
	text += fmt.Sprintf(", %.0f/s, lag %d", rate, lag)
	if p.schedule != nil {
		text += fmt.Sprintf(", %d faults injected", len(p.listInjected()))
	}
	if done == p.totalCount {
		text += ", waiting for late work"
	} else if done > 0 {
		text += fmt.Sprintf(", %v left", remaining.Round(time.Second))
	}
	return text
}
