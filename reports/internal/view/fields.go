package view

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/samber/lo"

	"github.com/mqdup/mqdup/reports"
	"github.com/mqdup/mqdup/reports/internal/format"
	"github.com/mqdup/mqdup/verify"
)

// Field is one row of a two-column list.
type Field struct{ Name, Value string }

// Fields is a two-column list.
type Fields []Field

// Add appends a field, unless value is empty.
func (f *Fields) Add(name, value string) {
	if value != "" {
		*f = append(*f, Field{name, value})
	}
}

// ListComponents returns the consumer and the servers.
func (s *Scenario) ListComponents() (fields Fields) {
	fields.Add("consumer", s.Consumer.String())
	for _, servers := range lo.PartitionBy(s.Servers, func(server reports.Server) string { return server.Name }) {
		fields.Add(servers[0].Name, format.JoinFunc(" and ", servers, reports.Server.String))
	}
	return fields
}

// ListProvenance returns what an auditor needs to reproduce the run.
func (s *Scenario) ListProvenance() (fields Fields) {
	commit := format.If(s.Consumer.Commit != "", "commit "+s.Consumer.Commit+format.If(s.Consumer.Dirty, " with uncommitted changes"))
	fields.Add("consumer", s.Consumer.String())
	fields.Add("revision", cmp.Or(format.JoinNonEmpty(", ", s.Consumer.Digest, commit), "unknown: neither a git checkout nor an image"))
	fields.Add("scenario", s.Path)
	fields.Add("SHA-256", s.SHA256)
	for _, server := range s.Servers {
		formatSetting := func(name string) string { return name + "=" + server.Settings[name] }
		settings := format.JoinFunc(", ", slices.Sorted(maps.Keys(server.Settings)), formatSetting)
		fields.Add(server.Name, format.JoinNonEmpty("; ", server.String(), server.Image, format.If(settings != "", "mqdup set "+settings)))
	}
	shards := format.If(s.Run.Shards > 0, "merged from "+format.Plural(s.Run.Shards, "shard"))
	fields.Add("mqdup", format.JoinNonEmpty(", ", s.Run.Version, s.Run.Command, shards))
	if ci := s.Run.CI; ci != nil {
		fields.Add("CI run", format.JoinNonEmpty(" ", ci.System, ci.Run))
	}
	return append(fields, Field{"run started", format.Time(s.Run.Started)}, Field{"duration", format.Seconds(s.Seconds)})
}

// ListCoverage returns the checked stores and the tested injection points, which define what a pass covers.
func (s *Scenario) ListCoverage() (fields Fields) {
	stores := lo.Map(s.Servers, func(server reports.Server, _ int) string { return server.Name })
	stores = lo.Without(stores, reports.BrokerName)
	locations := lo.Map(s.Effects, func(e reports.Effect, _ int) string { return e.Location })
	stores = append(stores, lo.Map(locations, func(location string, _ int) string { return strings.Split(location, ".")[0] })...)
	fields.Add("checked", format.JoinNonEmpty("; effects in ", strings.Join(lo.Uniq(stores), ", "), format.List(locations, 6)))
	if s.IsSoak {
		fields.Add("load", strings.Join(s.listLoadFlags(), " "))
		// The evidence names the injected faults and the compared tables. That of a failed soak is shown with the failure.
		for _, trial := range lo.Filter(s.Trials, func(t reports.Trial, _ int) bool { return t.Injected && !t.IsFailed() }) {
			for _, line := range trial.Evidence {
				fields.Add("evidence", line)
			}
		}
		return fields
	}
	stepCount := lo.SumBy(s.MessageClasses, func(class reports.MessageClass) int { return len(class.Steps) })
	messageCount := lo.SumBy(s.MessageClasses, func(class reports.MessageClass) int { return len(class.Messages) })
	injected := lo.Filter(s.Trials, func(t reports.Trial, _ int) bool { return t.Injected && t.Point != "" })
	points := lo.PartitionBy(injected, func(t reports.Trial) [2]string { return [2]string{t.Message, t.Point} })
	fields.Add("tested", format.If(stepCount > 0, fmt.Sprintf("%s around %s, in %s (%s)", format.Plural(len(points), "injection point"),
		format.Plural(stepCount, "step"), format.Plural(len(s.MessageClasses), "message class"), format.Plural(messageCount, "message"))))
	return fields
}

// listLoadFlags returns the entries of Filters that are needed to reproduce a soak.
func (s *Scenario) listLoadFlags() []string {
	return lo.Filter(s.Filters, func(filter string, _ int) bool { return s.IsSoak && strings.HasPrefix(filter, "--") })
}

// ListExclusions returns everything but the masks that limits the scope of the verdict.
func (s *Scenario) ListExclusions() (fields Fields) {
	for _, filter := range lo.Without(s.Filters, s.listLoadFlags()...) {
		fields.Add("filtered", filter)
	}
	for _, group := range s.groupByReason(verify.Skipped) {
		fields.Add("skipped", group.Faults+": "+group.Reason)
	}
	simulated := lo.Filter(s.Trials, func(t reports.Trial, _ int) bool { return isSimulated(t) })
	for _, group := range groupTrials(simulated, func(t reports.Trial) string { return t.Simulated }) {
		fields.Add("simulated", group.Faults+": "+group.Reason)
	}
	fields.Add("not run", format.List(s.NotRun, 3))
	fields.Add("ignored", strings.Join(s.Ignored, ", "))
	return fields
}

// ListMasks returns the masked locations, grouped by reason.
func (s *Scenario) ListMasks() (fields Fields) {
	for _, masks := range lo.PartitionBy(s.Masked, func(m verify.Mask) string { return m.Reason }) {
		fields.Add("masked", format.JoinFunc(", ", masks, func(m verify.Mask) string { return m.Location })+": "+masks[0].Reason)
	}
	return fields
}

// ListMetrics returns the formatted metrics.
func (s *Scenario) ListMetrics() (fields Fields) {
	m := s.Metrics
	if m == nil {
		return nil
	}
	fields.Add("consumed", format.Plural(m.Consumed, "message"))
	fields.Add("duplicates", format.Number(m.Duplicates)+" ("+format.Percent(reports.ComputeRatio(m.Duplicates, m.Consumed))+")")
	fields.Add("redeliveries", format.Number(m.Redeliveries))
	fields.Add("transactions", format.If(m.Transactions > 0, fmt.Sprintf("%s, of which %s failed (%s)", format.Number(m.Transactions),
		format.Number(m.FailedTransactions), format.Percent(reports.ComputeRatio(m.FailedTransactions, m.Transactions)))))
	fields.Add("processing", m.Processing.String())
	for _, store := range slices.Sorted(maps.Keys(m.Stores)) {
		fields.Add(store+" latency", m.Stores[store].String())
	}
	return append(fields, Field{"max lag", format.Plural(m.MaxLag, "message")}, Field{"backlog time", format.Seconds(m.DrainSeconds)})
}
