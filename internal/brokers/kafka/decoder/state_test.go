package decoder

import (
	"encoding/binary"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/mqdup/mqdup/internal/brokers/kafka/codec"
	"github.com/mqdup/mqdup/internal/protocol"
)

var inputPartition = TopicPartition{Topic: "topups"}

func encodeTestBatch(baseOffset int64, count int) []byte {
	batch := codec.EncodeBatch(slices.Repeat([]*kgo.Record{{Value: []byte("body")}}, count), -1, -1, -1)
	binary.BigEndian.PutUint64(batch, uint64(baseOffset))
	return batch
}

// newFetch returns a fetch of inputPartition from offset, and a response with count records.
func newFetch(offset int64, count int) (kmsg.Request, kmsg.Response) {
	requested := []kmsg.FetchRequestTopicPartition{{FetchOffset: offset}}
	results := []kmsg.FetchResponseTopicPartition{{RecordBatches: encodeTestBatch(offset, count)}}
	return &kmsg.FetchRequest{Version: 11, Topics: []kmsg.FetchRequestTopic{{Topic: "topups", Partitions: requested}}},
		&kmsg.FetchResponse{Version: 11, Topics: []kmsg.FetchResponseTopic{{Topic: "p1.topups", Partitions: results}}}
}

// newProduce returns a write of one record to inputPartition, and a response with errorCode.
func newProduce(errorCode int16) (kmsg.Request, kmsg.Response) {
	requested := []kmsg.ProduceRequestTopicPartition{{Records: encodeTestBatch(0, 1)}}
	results := []kmsg.ProduceResponseTopicPartition{{ErrorCode: errorCode}}
	return &kmsg.ProduceRequest{Version: 7, Acks: 1, Topics: []kmsg.ProduceRequestTopic{{Topic: "topups", Partitions: requested}}},
		&kmsg.ProduceResponse{Version: 7, Topics: []kmsg.ProduceResponseTopic{{Topic: "p1.topups", Partitions: results}}}
}

// newCommit returns a commit of offset in inputPartition by the group wallet, and a response with errorCode.
func newCommit(offset int64, errorCode int16) (kmsg.Request, kmsg.Response) {
	parts := []kmsg.OffsetCommitRequestTopicPartition{{Offset: offset}}
	requested := []kmsg.OffsetCommitRequestTopic{{Topic: "topups", Partitions: parts}}
	results := []kmsg.OffsetCommitResponseTopicPartition{{ErrorCode: errorCode}}
	return &kmsg.OffsetCommitRequest{Version: 8, Group: "wallet", Topics: requested},
		&kmsg.OffsetCommitResponse{Version: 8, Topics: []kmsg.OffsetCommitResponseTopic{{Topic: "p1.topups", Partitions: results}}}
}

// newExchanger returns a function that passes a request and its response through c, and describes the broker events.
func newExchanger(t *testing.T, c *connection) func(kmsg.Request, kmsg.Response) []string {
	kinds := map[protocol.BrokerEventKind]string{protocol.Ready: "ready", protocol.Delivered: "delivered"}
	return func(request kmsg.Request, response kmsg.Response) (events []string) {
		sendRequest(t, c, request)
		for _, event := range sendResponse(t, c, response).BrokerEvents {
			events = append(events, strings.TrimSpace(kinds[event.Kind]+string(event.Settlement)+" "+event.CopyID))
		}
		return events
	}
}

func TestOnlySuccessfulCommitSettles(t *testing.T) {
	runExchange := newExchanger(t, newTestConnection())
	requireEqual(t, "fetch", runExchange(newFetch(0, 2)), "ready", "delivered topups/0/0", "delivered topups/0/1")
	requireEqual(t, "failed commit", runExchange(newCommit(1, kerr.RebalanceInProgress.Code)))
	requireEqual(t, "commit", runExchange(newCommit(1, 0)), "acknowledged topups/0/0")
	requireEqual(t, "fetch of a committed offset", runExchange(newFetch(0, 1)), "delivered topups/0/0", "acknowledged topups/0/0")
}

func TestPipelinedCommitCoversOnlyNewCopies(t *testing.T) {
	c := newTestConnection()
	newExchanger(t, c)(newFetch(0, 3))
	first, _ := newCommit(1, 0)
	second, _ := newCommit(3, 0)
	requireEqual(t, "first commit", sendRequest(t, c, first).Call.CopyIDs, "topups/0/0")
	requireEqual(t, "second commit", sendRequest(t, c, second).Call.CopyIDs, "topups/0/1", "topups/0/2")
	if c.CloseRequest() == nil {
		t.Error("CloseRequest does not wait for the pending commits")
	}
}

func TestOffsetsBelowFirstFetchAreSkipped(t *testing.T) {
	events := newExchanger(t, newTestConnection())(newFetch(2, 1))
	requireEqual(t, "events", events, "ready", "skipped topups/0/0", "skipped topups/0/1", "delivered topups/0/2")
}

func TestFailedWriteMakesBacklogInexact(t *testing.T) {
	c := newTestConnection()
	runExchange := newExchanger(t, c)
	runExchange(newProduce(0))
	if count, isExact := c.CountBacklog(inputPartition); count != 1 || !isExact {
		t.Errorf("after a confirmed write: expected 1 and true, actual %d and %t", count, isExact)
	}
	runExchange(newProduce(kerr.RequestTimedOut.Code))
	if count, isExact := c.CountBacklog(inputPartition); count != 1 || isExact {
		t.Errorf("after a timeout: expected 1 and false, actual %d and %t", count, isExact)
	}
}

func TestReplaceTopicClampsCommittedOffsets(t *testing.T) {
	c := newTestConnection()
	c.AddTopic("topups", [16]byte{1}, 1)
	runExchange := newExchanger(t, c)
	runExchange(newFetch(0, 2))
	runExchange(newCommit(2, 0))
	_, offsets := c.ReplaceTopic(inputPartition, "p2.", map[TopicPartition][]*kgo.Record{inputPartition: {{}}})
	requireEqual(t, "offset", []int64{offsets[GroupPartition{"wallet", inputPartition}]}, 1)
	topics, groups := c.ListResources()
	requireEqual(t, "topics and groups", append(topics, groups...), "p1.topups", "p2.topups", "p1.wallet")
}

func TestUnansweredJoinIsResolvedByClientID(t *testing.T) {
	c := newTestConnection()
	header, _, err := codec.DecodeRequest(sendRequest(t, c, &kmsg.JoinGroupRequest{Group: "wallet"}).Bytes[4:])
	requireNoError(t, err)
	joining := c.ListUnansweredMembers("A")[0]
	listed := []kmsg.DescribeGroupsResponseGroupMember{{MemberID: "other", ClientID: "other"}}
	if c.ResolveMember("A", joining, listed, false) {
		t.Fatal("the join was resolved to another client's member")
	}
	listed = append(listed, kmsg.DescribeGroupsResponseGroupMember{MemberID: "own", ClientID: *header.ClientID})
	if !c.ResolveMember("A", joining, listed, false) {
		t.Fatalf("the join was not resolved to the member with client id %q", *header.ClientID)
	}
	members, _ := c.MarkEvicted("A", true)
	if len(members) != 1 || members[0].memberKey != (memberKey{"wallet", "own"}) {
		t.Errorf("expected the member own of wallet, actual %+v", members)
	}
}
