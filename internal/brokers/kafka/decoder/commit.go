package decoder

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/mqdup/mqdup/internal/protocol"
)

func (c *connection) handleOffsetCommit(x *exchange, request *kmsg.OffsetCommitRequest) {
	group := request.Group
	commits := map[GroupPartition]int64{}
	for _, topic := range request.Topics {
		for _, part := range topic.Partitions {
			commits[GroupPartition{group, c.resolvePartition(topic.Topic, topic.TopicID, part.Partition)}] = part.Offset
		}
	}
	c.detectAck(x, commits)
	x.onResponse(func(response *kmsg.OffsetCommitResponse) {
		for _, topic := range response.Topics {
			for _, part := range topic.Partitions {
				key := GroupPartition{group, c.resolvePartition(topic.Topic, topic.TopicID, part.Partition)}
				if offset, ok := commits[key]; ok && !x.recordError(part.ErrorCode) {
					c.applyCommit(x, key, offset)
				}
			}
		}
	})
}

// detectAck sets x.call to an Ack if commits cover copies that no earlier commit did. A copy stays uncommitted until
// a commit succeeds, so a retry covers it again, but a commit pipelined behind a pending one does not.
func (c *connection) detectAck(x *exchange, commits map[GroupPartition]int64) {
	x.commits, x.changesState = commits, true
	uncommitted := c.instance.uncommitted
	var copyIDs []string
	for _, key := range sortCommitKeys(commits) {
		c.instance.addGroup(key.Group, key.Topic)
		if noGroup := (GroupPartition{"", key.TopicPartition}); uncommitted[key] == nil && uncommitted[noGroup] != nil {
			uncommitted[key] = uncommitted[noGroup]
			delete(uncommitted, noGroup)
		}
		var start int64
		for _, earlier := range c.pending {
			start = max(start, earlier.commits[key])
		}
		for _, offset := range getOrCreate(uncommitted, key).listBetween(start, commits[key]) {
			copyIDs = append(copyIDs, key.copyID(offset))
		}
	}
	if len(copyIDs) > 0 {
		x.call = &protocol.Call{
			Kind: protocol.Ack, Statement: "commit offsets", Label: "commit-offset",
			Text: protocol.TruncateText("commit " + formatCommits(commits)), CopyIDs: copyIDs,
		}
	}
}

// applyCommit records an offset that the broker has stored, and settles what all of the instance's groups have committed.
func (c *connection) applyCommit(x *exchange, key GroupPartition, offset int64) {
	c.committed[key] = offset
	getOrCreate(c.instance.uncommitted, key).removeBelow(offset)
	if end, known := c.minCommittedOffset(c.instance, key.TopicPartition); known {
		x.addEvents(c.settleBelow(key.TopicPartition, end, protocol.Acked)...)
	}
}

func sortCommitKeys(commits map[GroupPartition]int64) []GroupPartition {
	return slices.SortedFunc(maps.Keys(commits), func(a, b GroupPartition) int {
		return cmp.Or(a.compare(b.TopicPartition), cmp.Compare(a.Group, b.Group))
	})
}

func formatCommits(commits map[GroupPartition]int64) string {
	var texts []string
	for _, key := range sortCommitKeys(commits) {
		texts = append(texts, fmt.Sprintf("offset %d of %s", commits[key], key.TopicPartition))
	}
	return strings.Join(texts, ", ")
}

// handleOffsetFetchResponse reports offset 0 where a group has none, so that a new group behaves like an existing one.
// Otherwise a consumer that starts from the latest offset, and crashes before its first commit, would skip messages.
func (c *connection) handleOffsetFetchResponse(x *exchange, request *kmsg.OffsetFetchRequest, response *kmsg.OffsetFetchResponse) {
	c.names.StripPrefixes(request, nil)
	fillUnknownGroups(request, response)
	c.instance.blocked = false
	applyOffset := func(key GroupPartition, code int16, offset *int64) {
		if code != 0 {
			c.instance.blocked = c.instance.blocked || code == kerr.UnstableOffsetCommit.Code
			return
		}
		*offset = max(*offset, 0)
		if slices.Contains(c.instance.groups[key.Topic], key.Group) {
			c.applyCommit(x, key, *offset) // this reveals a commit whose own response was lost
		}
	}
	for _, topic := range response.Topics {
		for i, part := range topic.Partitions {
			key := GroupPartition{request.Group, TopicPartition{topic.Topic, part.Partition}}
			applyOffset(key, cmp.Or(response.ErrorCode, part.ErrorCode), &topic.Partitions[i].Offset)
		}
	}
	for _, group := range response.Groups {
		for _, topic := range group.Topics {
			for i, part := range topic.Partitions {
				key := GroupPartition{group.Group, c.resolvePartition(topic.Topic, topic.TopicID, part.Partition)}
				applyOffset(key, cmp.Or(group.ErrorCode, part.ErrorCode), &topic.Partitions[i].Offset)
			}
		}
	}
}

// fillUnknownGroups replaces kfake's error for an unknown group with the requested partitions, as Kafka returns them.
func fillUnknownGroups(request *kmsg.OffsetFetchRequest, response *kmsg.OffsetFetchResponse) {
	if request.Version < 8 && len(response.Topics) == 0 && (response.ErrorCode == kerr.GroupIDNotFound.Code || request.Version < 2) {
		response.ErrorCode = 0
		for _, requested := range request.Topics {
			topic := kmsg.OffsetFetchResponseTopic{Topic: requested.Topic}
			for _, partition := range requested.Partitions {
				topic.Partitions = append(topic.Partitions,
					kmsg.OffsetFetchResponseTopicPartition{Partition: partition, LeaderEpoch: -1, Metadata: new("")})
			}
			response.Topics = append(response.Topics, topic)
		}
	}
	for i := range min(len(response.Groups), len(request.Groups)) {
		group := &response.Groups[i]
		if group.ErrorCode != kerr.GroupIDNotFound.Code {
			continue
		}
		group.ErrorCode = 0
		for _, requested := range request.Groups[i].Topics {
			topic := kmsg.OffsetFetchResponseGroupTopic{Topic: requested.Topic, TopicID: requested.TopicID}
			for _, partition := range requested.Partitions {
				topic.Partitions = append(topic.Partitions,
					kmsg.OffsetFetchResponseGroupTopicPartition{Partition: partition, LeaderEpoch: -1, Metadata: new("")})
			}
			group.Topics = append(group.Topics, topic)
		}
	}
}
