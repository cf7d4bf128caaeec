package topology

import (
	"cmp"
	"maps"
	"slices"

	"github.com/mqdup/mqdup/inject"
)

// UnsupportedReason returns why RabbitMQ, or one of the queues, rules out feature. It is empty if nothing does.
func (m *Model) UnsupportedReason(feature inject.Feature) string {
	switch feature {
	case inject.Groups:
		return "RabbitMQ has no consumer groups"
	case inject.Offsets, inject.Truncation:
		return "RabbitMQ keeps no log of settled messages"
	case inject.Transactions:
		return "RabbitMQ never delivers messages that a producer rolled back"
	case inject.Restart:
		return ""
	}
	var fallback string // a reason that concerns an input queue is more useful, so it takes precedence
	for _, name := range slices.Sorted(maps.Keys(m.Queues)) {
		q := m.Queues[name]
		// A per-instance queue has lost its bindings by the time its instance has stopped.
		isInput := m.IsInput(name) || q.ReceivedInput && q.IsPerInstance()
		if reason := q.checkFeature(feature, isInput); reason != "" {
			reason = m.DescribeQueue(name) + " " + reason
			if isInput {
				return reason
			}
			fallback = cmp.Or(fallback, reason)
		}
	}
	return fallback
}

const perInstanceReason = "is exclusive, auto-delete or has a generated name"

// checkFeature returns why q rules out Failover, Competition or Handover, or "".
func (q *Queue) checkFeature(feature inject.Feature, isInput bool) string {
	switch {
	case feature == inject.Failover:
		return q.checkFailover(isInput)
	case !isInput:
		return ""
	case feature == inject.Competition && q.HasExclusiveConsumer:
		return "has an exclusive consumer"
	case feature == inject.Competition && q.Args["x-single-active-consumer"] == true:
		return "has a single active consumer"
	case q.IsPerInstance():
		return perInstanceReason + ", so it does not outlive its instance"
	}
	return ""
}

// checkFailover also checks durable queues that are not inputs, because a queue whose node is down cannot even be declared.
func (q *Queue) checkFailover(isInput bool) string {
	const consequence = ", so it cannot be a quorum queue"
	switch {
	case !isInput && (!q.Durable || q.Exclusive):
		return ""
	case q.Args["x-queue-type"] == "classic":
		return "is declared as a classic queue, which is not replicated"
	case !q.Durable:
		return "is not durable" + consequence
	case q.IsPerInstance():
		return perInstanceReason + consequence
	case q.Args["x-queue-type"] == nil && q.findClassicArgument() != "":
		return "is declared with " + q.findClassicArgument() + consequence
	case q.HasGlobalPrefetch:
		return "is consumed under a global prefetch limit" + consequence
	}
	return ""
}

// findClassicArgument returns an argument of d that only a classic queue accepts, or "".
func (d Declaration) findClassicArgument() string {
	for _, name := range []string{"x-max-priority", "x-queue-mode", "x-queue-version"} {
		if d.Args[name] != nil {
			return name
		}
	}
	if d.Args["x-overflow"] == "reject-publish-dlx" {
		return "x-overflow reject-publish-dlx"
	}
	return ""
}
