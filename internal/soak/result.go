package soak

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/dustin/go-humanize/english"
	"github.com/samber/lo"

	"github.com/mqdup/mqdup/inject"
	"github.com/mqdup/mqdup/internal/history"
	"github.com/mqdup/mqdup/internal/trial"
	"github.com/mqdup/mqdup/reports"
	"github.com/mqdup/mqdup/verify"
)

// outcome is what the passes found.
type outcome struct {
	// These are of the faulted pass.
	trial.LoadResult
	messageCount, plannedFaults int
	start                       time.Time
	faults                      []injectedFault
	metrics                     *reports.Metrics

	output         string
	findings       []verify.Finding
	observations   []verify.Observation
	comparedTables []string
	notes          []string
}

// injectedFault is a fault with its position in the schedule, from 1.
type injectedFault struct {
	trial.FaultRecord
	number int
}

func (s *soak) recordFaultedPass(p *pass) {
	o := &s.outcome
	o.LoadResult, o.messageCount, o.plannedFaults, o.start = p.result, p.publishedCount, p.plannedFaults, p.start
	o.faults, o.findings, o.output = p.listInjected(), p.result.Findings, p.executor.Output()
	o.metrics = p.executor.SummarizeMetrics()
	o.metrics.Soak = true
	isPartitioned := p.executor.Sandbox().Broker.Semantics().Partitioned
	if broker := s.Config.Scenario.Broker; isPartitioned && !broker.HasExplicitPartitions && broker.Partitions > 1 {
		o.notes = append(o.notes, fmt.Sprintf("each topic had %d partitions, one for each instance", broker.Partitions))
	}
	for _, source := range slices.Sorted(maps.Keys(o.RedriveCounts)) {
		o.notes = append(o.notes, fmt.Sprintf("%d messages were dead-lettered to %s, and redriven", o.RedriveCounts[source], source))
	}
	// Each fault may move the work to another instance and back.
	if p.executor.Err() == nil && p.instanceCount > 1 && isPartitioned && o.InstanceSwitches < o.messageCount/50+4*len(o.faults) {
		s.Warn("The instances seldom worked at the same time, so a race between different messages may not have shown. " +
			`Spread the messages over the partitions with a key such as "k-${n}", if production does.`)
	}
}

func (s *soak) buildResult(problem error) reports.Trial {
	o := &s.outcome
	result := reports.Trial{
		ID: trialID, Fault: trialID, Injected: len(o.faults) > 0, Duplicates: o.Redeliveries, Findings: o.findings, Observations: o.observations,
	}
	if problem == nil && (len(o.faults) == 0 || 2*len(o.faults) < o.plannedFaults) {
		problem = fmt.Errorf("only %d of %d faults were injected, and half are required; increase --messages or --duration",
			len(o.faults), o.plannedFaults)
	}
	trial.SetVerdict(&result, problem)
	if result.Verdict == verify.Fail {
		result.Evidence, result.Timeline = s.describeRelatedFaults()
	}
	if o.messageCount > 0 {
		result.Evidence = append(result.Evidence, o.summarize(s.load.Instances))
	}
	result.Evidence = append(result.Evidence, o.notes...)
	for _, table := range o.comparedTables {
		result.Evidence = append(result.Evidence, "compared "+table)
	}
	if result.Verdict != verify.Pass {
		result.Log = trial.TruncateLog(o.output)
	}
	return result
}

func (o *outcome) summarize(instanceCount int) string {
	overlapCount := lo.CountBy(o.faults, func(fault injectedFault) bool { return fault.Overlapped })
	counts := lo.CountValuesBy(o.faults, func(fault injectedFault) inject.Name { return fault.Fault })
	parts := lo.MapToSlice(counts, func(name inject.Name, count int) string { return fmt.Sprintf("%s %d", name, count) })
	slices.Sort(parts)
	return fmt.Sprintf("%d messages, --instances %d; %d of %d faults injected, %d of them overlapping: %s",
		o.messageCount, instanceCount, len(o.faults), o.plannedFaults, overlapCount, strings.Join(parts, ", "))
}

func (o *outcome) describeFault(fault injectedFault) string {
	parts := lo.Map(fault.Evidence, func(entry history.Entry, _ int) string { return trial.DescribeEntry(entry) })
	seconds := fault.Evidence[0].At.Sub(o.start).Seconds()
	return fmt.Sprintf("fault %d, %s at %.2fs: %s", fault.number, fault.Fault, seconds, strings.Join(parts, "; "))
}

// formatLog returns the evidence of every fault, and what the last instances printed.
func (o *outcome) formatLog() string {
	lines := lo.Map(o.faults, func(fault injectedFault, _ int) string { return o.describeFault(fault) + "\n" })
	return "--- faults injected\n" + strings.Join(lines, "") + o.output
}

// listEntries returns what is kept of a soak's history: each fault, after the last steps of the instance that it paused.
func (o *outcome) listEntries() []history.Entry {
	return lo.FlatMap(o.faults, func(fault injectedFault, _ int) []history.Entry {
		return slices.Concat(fault.RecentSteps, fault.Evidence)
	})
}

// A failure describes at most maxDescribedMessages messages, with maxFaultsPerMessage faults for each.
const maxDescribedMessages, maxFaultsPerMessage = 5, 3

// findAffectedMessages returns the numbers of the messages that the findings concern, and whether one that was
// redelivered has a duplicated row.
func (s *soak) findAffectedMessages() (numbers []int, hasRedeliveredDuplicate bool) {
	o := &s.outcome
	subjects := make([]string, len(o.findings))
	for i, finding := range o.findings {
		if finding.Check != verify.CheckAllSettled {
			subjects[i] = finding.Subject
		}
	}
	affected := map[int]bool{}
	s.index.FindMentions(subjects, o.messageCount, func(i, number int) {
		affected[number] = true
		hasRedeliveredDuplicate = hasRedeliveredDuplicate || o.findings[i].Violation == verify.Duplicated && o.DeliveryCount(number) > 1
	})
	return slices.Concat(o.StuckMessages, slices.Sorted(maps.Keys(affected))), hasRedeliveredDuplicate
}

// findRelatedFaults returns the faults that affected a message. An instance may hold many messages, so the faults that
// came while it was working on this one are first.
func (s *soak) findRelatedFaults(number int) []injectedFault {
	var working, holding []injectedFault
	for _, fault := range s.outcome.faults {
		switch {
		case !slices.Contains(fault.AffectedMessages, number):
		case len(fault.AffectedMessages) == 1 || s.index.FindFirstMention(append(slices.Clip(fault.RecentSteps), fault.PausedStep), number) >= 0:
			working = append(working, fault)
		default:
			holding = append(holding, fault)
		}
	}
	return append(working, holding...)
}

// describeRelatedFaults lists the faults that affected each of the first affected messages. The timeline is that of the
// first such fault whose instance's last steps were for the message.
func (s *soak) describeRelatedFaults() (lines []string, timeline []reports.TimelineEvent) {
	numbers, _ := s.findAffectedMessages()
	if len(numbers) == 0 {
		return []string{"the differences name no single message; --fault NAME narrows down the cause, " +
			"and --instances 1 rules out a race between instances"}, nil
	}
	var otherNames []string
	for i, number := range numbers {
		name := s.message(number).Name
		if i >= maxDescribedMessages {
			otherNames = append(otherNames, name)
			continue
		}
		prefix := fmt.Sprintf("%s (delivered %s): ", name, english.Plural(s.outcome.DeliveryCount(number), "time", ""))
		faults := s.findRelatedFaults(number)
		if len(faults) == 0 {
			lines = append(lines, prefix+"no fault was injected while an instance held it")
			continue
		}
		for _, fault := range faults[:min(len(faults), maxFaultsPerMessage)] {
			lines = append(lines, prefix+s.outcome.describeFault(fault))
		}
		if start := s.index.FindFirstMention(faults[0].RecentSteps, number); start >= 0 && timeline == nil {
			timeline = trial.BuildTimeline(slices.Concat(faults[0].RecentSteps[start:], faults[0].Evidence))
		}
	}
	if len(otherNames) > 0 {
		lines = append(lines, "also affected: "+strings.Join(otherNames, ", "))
	}
	return lines, timeline
}
