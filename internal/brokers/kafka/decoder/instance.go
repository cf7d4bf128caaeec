package decoder

import (
	"fmt"
	"maps"
	"slices"

	"github.com/mqdup/mqdup/internal/protocol"
)

// instance is the protocol state of one consumer process.
type instance struct {
	clientIDSuffix  string // appended in JoinGroup requests, to identify its members in DescribeGroups
	connectionCount int
	started         bool // it has joined a group or received a fetch response
	blocked         bool // the broker withholds its offsets because another instance has an open transaction
	reportedReady   bool // the last readiness event was Ready

	members           map[memberKey]*Member
	evicted           map[memberKey]bool // true for classic members, whose ids are never reused
	pendingJoins      map[*exchange]bool // JoinGroup requests that have no response yet
	unansweredMembers map[*Member]bool   // initial joins without a response, which may have created a member

	groups map[string][]string // by topic, the groups in which it subscribes or commits
	// A group assigns it the subscribed topics. Any other fetched topic is manually assigned.
	subscribed, fetched map[string]bool
	assignments         map[TopicPartition]*assignment
	// uncommitted contains the offsets delivered to it and not committed. Group is "" until its group is known.
	uncommitted  map[GroupPartition]*offsetSet
	transactions map[string]*transaction // by transactional id
}

type memberKey struct{ Group, ID string }

// Member is a member of a consumer group.
type Member struct {
	memberKey
	InstanceID *string // group.instance.id of a static member
	IsKIP848   bool
	stable     bool // true from an assignment until the member rejoins or leaves
	partitions map[TopicPartition]bool
}

// assignment is one continuous period in which an instance owns a partition. Fetches sent before it do not affect it.
type assignment struct {
	hasFetched bool
	nextOffset int64                 // the offset after the highest fetched record
	positions  map[*connection]int64 // the next offset of each connection that fetches the partition
}

// newInstance returns the state of the instance with the given index, in order of first connection.
func newInstance(index int) *instance {
	return &instance{
		// With descending suffixes, assignors that sort by member id always prefer the newest instance, not a random one.
		clientIDSuffix:    fmt.Sprintf("-%06d", 999999-index),
		members:           map[memberKey]*Member{},
		evicted:           map[memberKey]bool{},
		pendingJoins:      map[*exchange]bool{},
		unansweredMembers: map[*Member]bool{},
		groups:            map[string][]string{},
		subscribed:        map[string]bool{},
		fetched:           map[string]bool{},
		assignments:       map[TopicPartition]*assignment{},
		uncommitted:       map[GroupPartition]*offsetSet{},
		transactions:      map[string]*transaction{},
	}
}

func (inst *instance) addGroup(group, topic string) {
	if !slices.Contains(inst.groups[topic], group) {
		inst.groups[topic] = append(inst.groups[topic], group)
	}
}

func (inst *instance) addSubscription(group, topic string) {
	inst.addGroup(group, topic)
	if !inst.subscribed[topic] {
		inst.subscribed[topic] = true
		maps.DeleteFunc(inst.assignments, func(tp TopicPartition, _ *assignment) bool { return tp.Topic == topic })
	}
}

func (inst *instance) ensureAssignment(tp TopicPartition) {
	if inst.assignments[tp] == nil {
		inst.assignments[tp] = &assignment{positions: map[*connection]int64{}}
	}
}

// assignPartitions replaces the partitions of member.
func (inst *instance) assignPartitions(member *Member, partitions map[TopicPartition]bool) {
	previous := member.partitions
	member.partitions = partitions
	for tp := range previous {
		if !hasValue(inst.members, func(other *Member) bool { return other.partitions[tp] }) {
			delete(inst.assignments, tp)
		}
	}
	for tp := range partitions {
		inst.addSubscription(member.Group, tp.Topic)
		inst.ensureAssignment(tp)
	}
}

// revokePartitions keeps the member itself, because the broker may still list it, and then it must be evicted.
func (inst *instance) revokePartitions(key memberKey) {
	if member := inst.members[key]; member != nil {
		inst.assignPartitions(member, nil)
		member.stable = false
	}
}

func (inst *instance) removeMember(key memberKey) {
	inst.revokePartitions(key)
	delete(inst.members, key)
}

func hasValue[K comparable, V any](m map[K]V, match func(V) bool) bool {
	for _, value := range m {
		if match(value) {
			return true
		}
	}
	return false
}

// isReady reports whether the instance would receive a message published to any of targets.
func (inst *instance) isReady(targets []TopicPartition) bool {
	if inst.connectionCount == 0 || len(inst.pendingJoins) > 0 {
		return false
	}
	for _, tp := range targets {
		if a := inst.assignments[tp]; a == nil || len(a.positions) == 0 {
			return false
		}
		for _, group := range inst.groups[tp.Topic] {
			isOwner := func(m *Member) bool { return m.Group == group && m.stable && m.partitions[tp] }
			if inst.subscribed[tp.Topic] && !hasValue(inst.members, isOwner) {
				return false
			}
		}
	}
	return true
}

// updateReadiness returns a Ready or NotReady event if isReady has changed since the last one.
func (inst *instance) updateReadiness(targets []TopicPartition) []protocol.BrokerEvent {
	ready := inst.isReady(targets)
	if ready == inst.reportedReady {
		return nil
	}
	inst.reportedReady = ready
	if ready {
		return []protocol.BrokerEvent{{Kind: protocol.Ready}}
	}
	return []protocol.BrokerEvent{{Kind: protocol.NotReady}}
}

// fetchPosition returns the next offset of the instance's slowest group in tp.
func (inst *instance) fetchPosition(tp TopicPartition) (offset int64, known bool) {
	a, groupCount := inst.assignments[tp], max(len(inst.groups[tp.Topic]), 1)
	if a == nil || len(a.positions) < groupCount {
		return 0, false
	}
	// Each group fetches on its own connection. Any additional connections are no longer in use.
	positions := slices.Sorted(maps.Values(a.positions))
	return positions[len(positions)-groupCount], true
}
