package decoder

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/mqdup/mqdup/internal/protocol"
)

// maxHeartbeatMillis caps the heartbeat interval of KIP-848 members, which receive assignments only in heartbeats.
const maxHeartbeatMillis = 100

func (c *connection) handleJoinGroup(x *exchange, request *kmsg.JoinGroupRequest) {
	inst := c.instance
	joining := &Member{Group: request.Group, ID: request.MemberID, InstanceID: request.InstanceID}
	if request.ProtocolType == "consumer" && len(request.Protocols) > 0 {
		var metadata kmsg.ConsumerMemberMetadata
		_ = metadata.ReadFrom(request.Protocols[0].Metadata) // clients differ in the fields after Topics
		for _, topic := range metadata.Topics {
			inst.addSubscription(request.Group, topic)
		}
	}
	isInitial := request.MemberID == ""
	if isInitial {
		x.call = newSubscribeCall("join group " + request.Group)
		inst.unansweredMembers[joining] = true
	} else if member := inst.members[joining.memberKey]; member != nil {
		member.stable = false
	}
	// From version 4, the broker responds to an initial join immediately, with the member id for the next one.
	x.mayBlock = !isInitial || request.Version < 4 || request.InstanceID != nil
	x.changesState = true
	inst.pendingJoins[x] = true
	x.requestEvents = inst.updateReadiness(c.targets)
	x.ClientID = new(*cmp.Or(x.ClientID, new("")) + inst.clientIDSuffix)

	x.onResponse(func(response *kmsg.JoinGroupResponse) {
		delete(inst.unansweredMembers, joining)
		if response.ErrorCode != kerr.MemberIDRequired.Code && x.recordError(response.ErrorCode) {
			inst.applyMemberError(joining.memberKey, response.ErrorCode)
			return
		}
		inst.started = true
		if key := (memberKey{joining.Group, response.MemberID}); inst.members[key] == nil && !inst.evicted[key] {
			inst.members[key] = &Member{memberKey: key, InstanceID: joining.InstanceID}
		}
	})
}

func (c *connection) handleSyncGroup(x *exchange, request *kmsg.SyncGroupRequest) {
	inst, key := c.instance, memberKey{request.Group, request.MemberID}
	x.mayBlock = true
	x.onResponse(func(response *kmsg.SyncGroupResponse) {
		member := inst.members[key]
		if member == nil || response.ErrorCode != 0 {
			inst.applyMemberError(key, response.ErrorCode)
			return
		}
		var assigned kmsg.ConsumerMemberAssignment
		_ = assigned.ReadFrom(response.MemberAssignment) // an empty assignment may be zero bytes
		partitions := map[TopicPartition]bool{}
		for _, topic := range assigned.Topics {
			for _, partition := range topic.Partitions {
				partitions[TopicPartition{topic.Topic, partition}] = true
			}
		}
		inst.assignPartitions(member, partitions)
		member.stable = true
		for tp := range partitions {
			// A client may seek to the committed offset even in a partition that it keeps.
			if len(inst.groups[tp.Topic]) == 1 {
				clear(inst.assignments[tp].positions)
			}
		}
		x.addEvents(protocol.BrokerEvent{Kind: protocol.Joined, Text: key.Group})
	})
}

// applyMemberError updates a member after the coordinator has returned code to it.
func (inst *instance) applyMemberError(key memberKey, code int16) {
	switch code {
	case kerr.UnknownMemberID.Code, kerr.FencedInstanceID.Code:
		inst.removeMember(key)
	case kerr.IllegalGeneration.Code, kerr.FencedMemberEpoch.Code:
		inst.revokePartitions(key)
	}
}

func (c *connection) handleLeaveGroup(x *exchange, request *kmsg.LeaveGroupRequest) {
	c.instance.revokePartitions(memberKey{request.Group, request.MemberID})
	for _, member := range request.Members {
		c.instance.revokePartitions(memberKey{request.Group, member.MemberID})
	}
	x.changesState = true
}

// handleConsumerGroupHeartbeat handles KIP-848, where one API joins (epoch 0), assigns and leaves (negative epoch).
func (c *connection) handleConsumerGroupHeartbeat(x *exchange, request *kmsg.ConsumerGroupHeartbeatRequest) {
	inst := c.instance
	sender := &Member{Group: request.Group, ID: request.MemberID, InstanceID: request.InstanceID, IsKIP848: true}
	for _, topic := range request.SubscribedTopicNames {
		inst.addSubscription(request.Group, topic)
	}
	if regex := request.SubscribedTopicRegex; regex != nil && *regex != "" {
		*regex = c.names.PrefixPattern(*regex)
	}
	isJoin := request.MemberEpoch == 0
	if request.MemberEpoch <= 0 {
		inst.revokePartitions(sender.memberKey)
		x.changesState = true
	}
	if isJoin {
		x.call = newSubscribeCall("join group " + request.Group)
		inst.unansweredMembers[sender] = true
		x.requestEvents = inst.updateReadiness(c.targets)
	}
	x.onResponse(func(response *kmsg.ConsumerGroupHeartbeatResponse) {
		delete(inst.unansweredMembers, sender)
		if x.recordError(response.ErrorCode) {
			inst.applyMemberError(sender.memberKey, response.ErrorCode)
			return
		}
		response.HeartbeatIntervalMillis = min(response.HeartbeatIntervalMillis, maxHeartbeatMillis)
		if isJoin {
			if response.MemberID != nil {
				sender.ID = *response.MemberID
			}
			inst.removeMember(sender.memberKey)
			inst.members[sender.memberKey], inst.started, sender.stable = sender, true, true
			x.addEvents(protocol.BrokerEvent{Kind: protocol.Joined, Text: sender.Group})
		}
		if member := inst.members[sender.memberKey]; member != nil && member.stable && response.Assignment != nil {
			partitions := map[TopicPartition]bool{}
			for _, topic := range response.Assignment.Topics {
				for _, partition := range topic.Partitions {
					partitions[TopicPartition{c.topicNames[topic.TopicID], partition}] = true
				}
			}
			inst.assignPartitions(member, partitions)
		}
	})
}

// ListInstances returns the names of the instances that have connected.
func (s *State) ListInstances() []string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Collect(maps.Keys(s.instances))
}

// HasBlockedInstance reports whether a connected instance owns a partition and waits for another's transaction to end.
func (s *State) HasBlockedInstance() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return hasValue(s.instances, func(i *instance) bool { return i.blocked && i.connectionCount > 0 && len(i.assignments) > 0 })
}

// FindManuallyAssignedInput returns an input topic that an instance fetches without subscribing, or "".
func (s *State) FindManuallyAssignedInput() string {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, topic := range slices.Sorted(maps.Keys(s.Inputs)) {
		if hasValue(s.instances, func(i *instance) bool { return i.fetched[topic] && !i.subscribed[topic] }) {
			return topic
		}
	}
	return ""
}

// ListInputGroups returns, for each instance that has any, the groups in which it reads the first message's topic.
func (s *State) ListInputGroups() (groupsByInstance [][]string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, inst := range s.instances {
		if groups := inst.groups[s.targets[0].Topic]; len(groups) > 0 {
			groupsByInstance = append(groupsByInstance, slices.Clone(groups))
		}
	}
	return groupsByInstance
}

// FindGroup returns a group that reads tp, or "".
func (s *State) FindGroup(tp TopicPartition) string {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, inst := range s.instances {
		if inst.assignments[tp] != nil && len(inst.groups[tp.Topic]) > 0 {
			return inst.groups[tp.Topic][0]
		}
	}
	return ""
}

// ListUnansweredMembers returns the initial joins without a response of the instance name, one of ListInstances.
func (s *State) ListUnansweredMembers(name string) []*Member {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Collect(maps.Keys(s.instances[name].unansweredMembers))
}

// ResolveMember adds to the instance name the member that the broker created for joining, one of ListUnansweredMembers.
// listed contains the members of its classic group. If none matches and force is false, it returns false and changes nothing.
func (s *State) ResolveMember(name string, joining *Member, listed []kmsg.DescribeGroupsResponseGroupMember, force bool) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	inst := s.instances[name]
	if inst.unansweredMembers[joining] && !inst.addListedMember(joining, listed) && !force {
		return false
	}
	if joining.IsKIP848 && joining.ID != "" && inst.members[joining.memberKey] == nil {
		inst.members[joining.memberKey] = &Member{memberKey: joining.memberKey, IsKIP848: true}
	}
	delete(inst.unansweredMembers, joining)
	return true
}

func (inst *instance) addListedMember(joining *Member, listed []kmsg.DescribeGroupsResponseGroupMember) bool {
	for _, member := range listed {
		key := memberKey{joining.Group, member.MemberID}
		// A static member that replaces another one may inherit its client id.
		sameInstanceID := joining.InstanceID != nil && member.InstanceID != nil && *member.InstanceID == *joining.InstanceID
		if inst.members[key] == nil && (sameInstanceID || strings.HasSuffix(member.ClientID, inst.clientIDSuffix)) {
			inst.members[key] = &Member{memberKey: key, InstanceID: member.InstanceID}
			return true
		}
	}
	return false
}

// MarkEvicted removes the members of the instance name, one of ListInstances. It returns them and, if dead is true,
// the instance's transactional ids. The caller must remove and fence these in the broker.
func (s *State) MarkEvicted(name string, dead bool) (members []*Member, transactionalIDs []string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	inst := s.instances[name]
	members = slices.Collect(maps.Values(inst.members))
	for _, member := range members {
		inst.removeMember(member.memberKey)
		inst.evicted[member.memberKey] = !member.IsKIP848
	}
	if dead {
		clear(inst.assignments)
		for id, owner := range s.transactionOwners {
			if owner == inst {
				transactionalIDs = append(transactionalIDs, id)
				delete(s.transactionOwners, id)
			}
		}
	}
	return members, transactionalIDs
}
