package reports

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/samber/lo"

	"github.com/mqdup/mqdup/reports/internal/format"
)

const maxShards = 10_000

// ParseShard parses "INDEX/COUNT", such as "2/4".
func ParseShard(text string) (*Shard, error) {
	indexText, countText, _ := strings.Cut(text, "/")
	index, indexErr := strconv.Atoi(indexText)
	count, countErr := strconv.Atoi(countText)
	shard := &Shard{Index: index, Count: count}
	if indexErr != nil || countErr != nil || !shard.isValid() {
		return nil, fmt.Errorf("%q is not a shard; write I/N, such as 2/4, with I from 1 to N and N at most %d", text, maxShards)
	}
	return shard, nil
}

func (s Shard) isValid() bool { return 1 <= s.Index && s.Index <= s.Count && s.Count <= maxShards }

func (s Shard) String() string { return fmt.Sprintf("%d/%d", s.Index, s.Count) }

// Select returns the trial ids that this shard runs. Every shard runs the baseline run.
// The other trials are assigned round-robin, which spreads those of a slow fault over all shards.
func (s Shard) Select(planned []string) (selected []string) {
	faultTrialIndex := 0
	for _, id := range planned {
		if id == BaselineID || faultTrialIndex%s.Count == s.Index-1 {
			selected = append(selected, id)
		}
		if id != BaselineID {
			faultTrialIndex++
		}
	}
	return selected
}

// scenarioPart is a scenario as one of the merged results recorded it.
type scenarioPart struct {
	result *Result
	*Scenario
}

// Merge combines the shards of each scenario, and keeps the scenarios of unsharded runs separate.
// Missing or inconsistent shards are listed in MergeErrors, so the merged result cannot pass.
func Merge(results []*Result) (*Result, error) {
	if len(results) == 0 {
		return nil, errors.New("there is no result to report on")
	}
	merged := *results[0]
	if len(results) == 1 && merged.Shard == nil {
		return &merged, nil
	}
	merged.Shard, merged.MergeErrors, merged.Scenarios = nil, nil, []Scenario{}
	// With several results, an interruption becomes a merge error, so that a failure in another one sets the exit status.
	merged.Interrupted = merged.Interrupted && len(results) == 1
	merged.Started = slices.MinFunc(results, func(a, b *Result) int { return a.Started.Compare(b.Started) }).Started
	merged.Finished = slices.MaxFunc(results, func(a, b *Result) int { return a.Finished.Compare(b.Finished) }).Finished
	var groups [][]scenarioPart
	for i, result := range results {
		name := fmt.Sprintf("result %d", i+1)
		if result.Shard != nil {
			name = "shard " + result.Shard.String()
		}
		merged.MergeErrors = append(merged.MergeErrors, result.MergeErrors...)
		if result.Interrupted {
			merged.MergeErrors = append(merged.MergeErrors, name+" was interrupted")
		} else if len(result.Scenarios) == 0 {
			merged.MergeErrors = append(merged.MergeErrors, name+" has no scenario")
		}
		for j := range result.Scenarios {
			groups = addToGroup(groups, scenarioPart{result, &result.Scenarios[j]})
		}
	}
	for _, parts := range groups {
		if parts[0].result.Shard != nil {
			slices.SortStableFunc(parts, func(a, b scenarioPart) int { return a.result.Shard.Index - b.result.Shard.Index })
			for _, message := range findShardErrors(parts) {
				merged.MergeErrors = append(merged.MergeErrors, format.If(len(groups) > 1, parts[0].Path+": ")+message)
			}
		}
		merged.Scenarios = append(merged.Scenarios, mergeParts(parts))
	}
	merged.MergeErrors = lo.Uniq(merged.MergeErrors)
	merged.ComputeVerdict()
	return &merged, nil
}

// addToGroup adds a shard's part to the group with the same path or, since checkout directories may differ
// between shards, the same content. Any other part starts a new group.
func addToGroup(groups [][]scenarioPart, part scenarioPart) [][]scenarioPart {
	for _, matches := range []func(scenarioPart) bool{
		func(other scenarioPart) bool { return other.Path == part.Path && other.SHA256 == part.SHA256 },
		func(other scenarioPart) bool { return other.Path == part.Path && other.Name == part.Name },
		func(other scenarioPart) bool { return other.SHA256 == part.SHA256 },
	} {
		for i, group := range groups {
			if part.result.Shard != nil && group[0].result.Shard != nil && matches(group[0]) &&
				!slices.ContainsFunc(group, func(other scenarioPart) bool { return other.result == part.result }) {
				groups[i] = append(group, part)
				return groups
			}
		}
	}
	return append(groups, []scenarioPart{part})
}

// findShardErrors describes the repeated, inconsistent and missing shards of one scenario.
func findShardErrors(parts []scenarioPart) (messages []string) {
	first, countByIndex := parts[0].result.Shard, map[int]int{}
	for _, part := range parts {
		shard := part.result.Shard
		countByIndex[shard.Index]++
		if countByIndex[shard.Index] == 2 {
			messages = append(messages, fmt.Sprintf("shard %s is given more than once", shard))
		}
		if property := findMismatch(parts[0], part); property != "" {
			messages = append(messages, fmt.Sprintf("shards %s and %s disagree on %s", first, shard, property))
		}
	}
	missing := lo.FilterMap(lo.RangeFrom(1, first.Count), func(index, _ int) (string, bool) {
		return strconv.Itoa(index), countByIndex[index] == 0
	})
	if len(missing) == 1 {
		messages = append(messages, fmt.Sprintf("shard %s/%d is missing", missing[0], first.Count))
	} else if len(missing) > 1 {
		messages = append(messages, fmt.Sprintf("shards %s of %d are missing", format.List(missing, 10), first.Count))
	}
	return messages
}

func findMismatch(a, b scenarioPart) string {
	switch {
	case a.result.Shard.Count != b.result.Shard.Count:
		return "the number of shards"
	case a.result.Version != b.result.Version:
		return "the version of mqdup"
	case a.SHA256 != b.SHA256:
		return "the scenario file"
	case a.Consumer.Commit != b.Consumer.Commit:
		return "the consumer's commit"
	case a.Consumer.Commit == "" && a.Consumer.Digest != b.Consumer.Digest: // builds of one commit may differ in digest
		return "the consumer's image"
	case !slices.Equal(a.Planned, b.Planned):
		return "the plan"
	}
	return ""
}

// mergeParts combines the parts of one scenario. Of two outcomes of the same trial or check, it keeps the worse.
func mergeParts(parts []scenarioPart) Scenario {
	// A shard whose baseline run failed has no plan, so start from the part with the longest plan.
	s := *slices.MaxFunc(parts, func(a, b scenarioPart) int { return len(a.Planned) - len(b.Planned) }).Scenario
	// With the latest start time, a `known` entry that had expired for any shard is expired for all.
	latest := slices.MaxFunc(parts, func(a, b scenarioPart) int { return a.result.Started.Compare(b.result.Started) })
	s.Origin = new(latest.result.FindOrigin(latest.Scenario))
	if latest.result.Shard == nil {
		return s
	}
	s.Origin.Shards = latest.result.Shard.Count

	s.Trials, s.Servers, s.Controls, s.Invariants, s.Metrics = nil, nil, nil, nil, nil
	for _, part := range parts {
		s.Trials, s.Servers = append(s.Trials, part.Trials...), append(s.Servers, part.Servers...)
		s.Controls, s.Invariants = append(s.Controls, part.Controls...), append(s.Invariants, part.Invariants...)
		s.Masked = lo.Uniq(slices.Concat(s.Masked, part.Masked))
		s.Warnings = lo.Uniq(slices.Concat(s.Warnings, part.Warnings))
		s.Filters = lo.Uniq(slices.Concat(s.Filters, part.Filters))
		s.SetupError, s.Seconds = cmp.Or(s.SetupError, part.SetupError), max(s.Seconds, part.Seconds)
		s.Consumer.Dirty = s.Consumer.Dirty || part.Consumer.Dirty
		s.Metrics = mergeMetrics(s.Metrics, part.Metrics)
	}
	s.Trials = keepWorstPerKey(s.Trials, func(t Trial) (string, int) { return t.ID, slices.Index(verdictsBySeverity, t.Verdict) })
	s.Servers = lo.UniqBy(s.Servers, Server.String)
	s.Controls = keepWorstPerKey(s.Controls, func(c Control) (string, int) { return c.Name, lo.Ternary(c.Passed, 0, 1) })
	s.Invariants = keepWorstPerKey(s.Invariants, func(i Invariant) (string, int) { return i.Invariant, lo.Ternary(i.Passed, 0, 1) })
	// The ranks are negative, so that trials from a different plan sort last.
	order := lo.SliceToMapI(s.Planned, func(id string, i int) (string, int) { return id, i - len(s.Planned) })
	slices.SortStableFunc(s.Trials, func(a, b Trial) int { return order[a.ID] - order[b.ID] })
	return s
}

func keepWorstPerKey[T any, N cmp.Ordered](items []T, classify func(T) (key string, severity N)) []T {
	getKey := func(item T) string { key, _ := classify(item); return key }
	getSeverity := func(item T) N { _, severity := classify(item); return severity }
	return lo.Map(lo.PartitionBy(items, getKey), func(group []T, _ int) T {
		return slices.MaxFunc(group, func(a, b T) int { return cmp.Compare(getSeverity(a), getSeverity(b)) })
	})
}

// mergeMetrics sums the counters. Of values that cannot be summed, such as percentiles and thresholds, it keeps the worse.
func mergeMetrics(a, b *Metrics) *Metrics {
	if a == nil || b == nil {
		return cmp.Or(a, b)
	}
	merged := *a
	merged.Consumed += b.Consumed
	merged.Duplicates += b.Duplicates
	merged.Redeliveries += b.Redeliveries
	merged.Transactions += b.Transactions
	merged.FailedTransactions += b.FailedTransactions
	merged.MaxLag, merged.DrainSeconds = max(a.MaxLag, b.MaxLag), max(a.DrainSeconds, b.DrainSeconds)
	merged.Processing = mergeLatencies(a.Processing, b.Processing)
	merged.Stores = lo.Assign(a.Stores)
	for name, latency := range b.Stores {
		merged.Stores[name] = mergeLatencies(latency, a.Stores[name])
	}
	merged.Thresholds = keepWorstPerKey(slices.Concat(a.Thresholds, b.Thresholds),
		func(t ThresholdResult) (string, float64) { return t.MetricName, t.Observed - t.Max })
	return &merged
}

func mergeLatencies(a, b Latency) Latency {
	return Latency{Count: a.Count + b.Count, Sum: a.Sum + b.Sum, Median: max(a.Median, b.Median), P99: max(a.P99, b.P99)}
}
