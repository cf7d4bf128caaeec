package kafka

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/mqdup/mqdup/inject"
	"github.com/mqdup/mqdup/internal/brokers"
	"github.com/mqdup/mqdup/internal/brokers/kafka/admin"
	"github.com/mqdup/mqdup/internal/brokers/kafka/cluster"
	"github.com/mqdup/mqdup/internal/brokers/kafka/codec"
	"github.com/mqdup/mqdup/internal/launch"
	"github.com/mqdup/mqdup/internal/protocol"
	"github.com/mqdup/mqdup/internal/proxy"
	"github.com/mqdup/mqdup/internal/proxy/proxytest"
	"github.com/mqdup/mqdup/internal/testenv"
	"github.com/mqdup/mqdup/scenarios"
)

func TestEmbedded(t *testing.T) {
	server := startBroker(t, launch.Embedded, 1)
	t.Run("namespaces", func(t *testing.T) { testNamespaces(t, server) })
	t.Run("restart", func(t *testing.T) { testRestart(t, server) })
}

func TestEmbeddedFailover(t *testing.T) { testFailover(t, startBroker(t, launch.Embedded, 3)) }

func TestRealBroker(t *testing.T) {
	testenv.Require(t, "Apache Kafka", testenv.NewHost(t, launch.Auto).ChooseRuntime(Driver().Spec("", 1)).Runtime != launch.Embedded)
	server := startBroker(t, launch.Auto, 1)
	t.Run("namespaces", func(t *testing.T) { testNamespaces(t, server) })
	t.Run("restart", func(t *testing.T) { testRestart(t, server) })
}

func testNamespaces(t *testing.T, server brokers.Server) {
	for name, test := range map[string]func(*testing.T, brokers.Server){
		"crash before the first commit": testCrashBeforeFirstCommit,
		"lost commit":                   testLostCommit,
		"evicted member":                testEvictedMember,
		"join in flight":                testJoinInFlight,
		"two groups":                    testTwoGroups,
		"manual assignment":             testManualAssignment,
		"transaction":                   testTransaction,
		"outputs":                       testOutputs,
		"producer retry":                testProducerRetry,
		"aborted":                       testAbortedRecords,
		"rewind and truncate":           testRewindAndTruncate,
		"reset":                         testReset,
		"rebalance under load":          testRebalanceUnderLoad,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, server)
		})
	}
}

func testLostCommit(t *testing.T, server brokers.Server) {
	h := newHarness(t, server)
	client := h.newClient("A", withGroup("wallet")...)
	h.publishMessages("m-1", "m-2")
	records := h.pollRecords(client, 2)
	h.pauseNextCall(protocol.Ack).Resolve(proxy.Drop)
	requireNoError(t, client.CommitRecords(h.ctx, records...))
	requireNoError(t, client.CommitRecords(h.ctx, records...))
	const both = "server commit-offset [topups/0/0 topups/0/1]"
	requireEqual(t, "a commit, its retry, and one that covers nothing", h.listSteps(), both, both)
	requireEqual(t, "settled", h.listBrokerEvents(protocol.Settled), "A topups/0/0", "A topups/0/1")

	// This commit bypasses the proxy, as if its response was lost. The next instance's OffsetFetch reveals it.
	h.publishMessages("m-3")
	h.pollRecords(client, 1)
	member, generation := client.GroupMetadata()
	n := h.namespace.(*namespace)
	current := n.current.Load()
	direct, err := kgo.NewClient(cluster.ClientOptions(n.server.cluster.Nodes)...)
	requireNoError(t, err)
	defer direct.Close()
	response, err := (&kmsg.OffsetCommitRequest{
		Group: current.prefix + "wallet", MemberID: member, Generation: generation,
		Topics: []kmsg.OffsetCommitRequestTopic{{
			Topic: current.BrokerTopic("topups"), TopicID: current.TopicID("topups"),
			Partitions: []kmsg.OffsetCommitRequestTopicPartition{{Offset: 3}},
		}},
	}).RequestWith(h.ctx, direct)
	requireNoError(t, err)
	requireEqual(t, "error code", []int16{response.Topics[0].Partitions[0].ErrorCode}, 0)
	h.crashInstance("A")
	h.newClient("B", withGroup("wallet")...)
	settled := h.waitForBrokerEvent("B", protocol.Settled, "topups/0/2")
	requireEqual(t, "settlement", []protocol.Settlement{settled.Settlement}, protocol.Acked)
}

func testEvictedMember(t *testing.T, server brokers.Server) {
	h := newHarness(t, server)
	// A sends no heartbeat during the test, so it keeps fetching. A cooperative member would send one soon after joining.
	eager := kgo.Balancers(kgo.RangeBalancer())
	a := h.newClient("A", withGroup("wallet", eager, kgo.HeartbeatInterval(testTimeout))...)
	h.publishMessages("m-1")
	uncommitted := h.pollRecords(a, 1)
	requireNoError(t, h.namespace.Evict(h.ctx, "A", false))
	h.waitForBrokerEvent("A", protocol.NotReady, "")
	h.publishMessages("m-2")
	h.pollRecords(a, 1)
	requireEqual(t, "Ready", h.listBrokerEvents(protocol.Ready), "A ")

	b := h.newClient("B", withGroup("wallet", eager)...)
	requireNoError(t, b.CommitRecords(h.ctx, h.pollRecords(b, 2)...))
	requireEqual(t, "settled", h.listBrokerEvents(protocol.Settled), "B topups/0/0", "B topups/0/1")
	if a.CommitRecords(h.ctx, uncommitted...) == nil {
		t.Fatal("the broker accepted a commit from an evicted member")
	}
	if answer := h.waitForCall("A", protocol.Answered, protocol.Ack).Answer; !answer.Failed {
		t.Fatalf("expected a failed answer to the commit, actual %+v", answer)
	}
}

// Before JoinGroup version 4, a new member does not receive its id until all other members have rejoined.
func testJoinInFlight(t *testing.T, server brokers.Server) {
	h := newHarness(t, server)
	h.newClient("A", withGroup("wallet", kgo.Balancers(kgo.RangeBalancer()))...)
	h.waitForBrokerEvent("A", protocol.Ready, "")
	h.BlockTraffic("A", proxytest.ServerName)
	startKafkaGoConsumer(h, "B")
	h.waitForCall("B", protocol.Sent, protocol.Subscribe)
	h.crashInstance("B")
	h.crashInstance("A")
	current := h.namespace.(*namespace).current.Load()
	members, err := current.admin.ListMembers(h.ctx, current.prefix+"wallet")
	requireNoError(t, err)
	if len(members) > 0 {
		t.Fatalf("expected no members, actual %+v", members)
	}
}

func testTwoGroups(t *testing.T, server brokers.Server) {
	h := newHarness(t, server)
	wallet, audit := h.newClient("A", withGroup("wallet")...), h.newClient("A", withGroup("audit")...)
	for _, group := range []string{"wallet", "audit"} {
		h.WaitForEvent("a member of "+group, func(e protocol.Event) bool {
			return e.BrokerEvent.Kind == protocol.Joined && e.BrokerEvent.Text == group
		})
	}
	h.publishMessages("m-1")
	requireNoError(t, wallet.CommitRecords(h.ctx, h.pollRecords(wallet, 1)...))
	requireEqual(t, "settled after one group's commit", h.listBrokerEvents(protocol.Settled))
	requireNoError(t, audit.CommitRecords(h.ctx, h.pollRecords(audit, 1)...))
	requireEqual(t, "settled", h.listBrokerEvents(protocol.Settled), "A topups/0/0")
	requireEqual(t, "deliveries", h.listBrokerEvents(protocol.Delivered), "A topups/0/0")
	requireEqual(t, "steps", h.listSteps(), "server commit-offset [topups/0/0]", "server commit-offset [topups/0/0]")
}

func testManualAssignment(t *testing.T, server brokers.Server) {
	h := newHarness(t, server)
	h.publishMessages("m-1")
	a := h.newClient("A", withStartOffset(0))
	h.pollRecords(a, 1)
	h.waitForCall("A", protocol.Requested, protocol.Subscribe)
	a.SetOffsets(map[string]map[int32]kgo.EpochOffset{"topups": {0: {Epoch: -1, Offset: 0}}})
	h.pollRecords(a, 1)
	requireEqual(t, "deliveries with a seek back", h.listBrokerEvents(protocol.Delivered), "A topups/0/0", "A topups/0/0")
	requireEqual(t, "settled", h.listBrokerEvents(protocol.Settled))
	if reason := h.namespace.UnsupportedReason(inject.Handover); !strings.Contains(reason, "assigns itself") {
		t.Fatalf("UnsupportedReason(Handover) = %q", reason)
	}
	a.Close()

	h.publishMessages("m-2", "m-3")
	h.pollRecords(h.newClient("B", withStartOffset(2)), 1)
	requireEqual(t, "settled", h.listBrokerEvents(protocol.Settled), "B topups/0/0", "B topups/0/1")
	skipped := h.waitForBrokerEvent("B", protocol.Settled, "topups/0/1")
	requireEqual(t, "undelivered copy", []string{string(skipped.Settlement), skipped.ID, string(skipped.Body)},
		string(protocol.Skipped), "m-2", "body of m-2")
}

func testTransaction(t *testing.T, server brokers.Server) {
	h := newHarness(t, server)
	processMessage := func(instance string) *kgo.GroupTransactSession {
		session, err := kgo.NewGroupTransactSession(withGroup("wallet", kgo.SeedBrokers(h.OpenInstance(instance)...),
			kgo.WithContext(h.ctx), // so that Close does not retry LeaveGroup through the closed proxy
			kgo.TransactionalID("tx-"+instance), kgo.FetchIsolationLevel(kgo.ReadCommitted()))...)
		requireNoError(t, err)
		h.runInBackground(func(ctx context.Context) error {
			<-ctx.Done()
			session.Close()
			return nil
		})
		h.pollRecords(session.Client(), 1)
		requireNoError(t, session.Begin())
		requireNoError(t, session.ProduceSync(h.ctx, &kgo.Record{Topic: "receipts", Value: []byte("by " + instance)}).FirstErr())
		return session
	}
	h.publishMessages("m-1")
	a := processMessage("A")
	h.pauseNextCall(protocol.Ack)
	h.runInBackground(func(ctx context.Context) error {
		_, err := a.End(ctx, kgo.TryCommit)
		return err
	})
	h.waitForCall("A", protocol.Requested, protocol.Ack)
	requireNoError(t, h.newClient("other").ProduceSync(h.ctx, &kgo.Record{Topic: "receipts", Value: []byte("plain")}).FirstErr())
	requireEqual(t, "output around an open transaction", h.readOutput(), "plain")

	// While A is running, its transaction stays open and blocks the partition's next owner.
	h.BlockTraffic("A", proxytest.ServerName)
	requireNoError(t, h.namespace.Evict(h.ctx, "A", false))
	waiter := h.newClient("waiter", withGroup("wallet")...)
	requireNoError(t, admin.Retry(h.ctx, "waiting for the next owner to be blocked", func(ctx context.Context) error {
		if blocked, err := h.namespace.(*namespace).IsBlocked(ctx); err != nil || blocked {
			return err
		}
		return errors.New("no instance is blocked")
	}))
	waiter.Close()

	h.crashInstance("A")
	_, err := processMessage("B").End(h.ctx, kgo.TryCommit)
	requireNoError(t, err)
	requireEqual(t, "output", h.readOutput(), "plain", "by B")
	requireEqual(t, "settled", h.listBrokerEvents(protocol.Settled), "B topups/0/0")
	handler := []string{"out produce-receipts []", "server add-offsets []", "server commit-offset [topups/0/0]"}
	requireEqual(t, "steps", h.listSteps(), slices.Concat(handler, handler[:1], handler)...)
	if !h.waitForCall("B", protocol.Requested, protocol.Write).Call.InTransaction {
		t.Fatal("a transactional produce is not InTransaction")
	}
}

func testOutputs(t *testing.T, server brokers.Server) {
	h := newHarness(t, server)
	client := h.newClient("A", kgo.ProducerBatchCompression(kgo.ZstdCompression()), kgo.ConsumeTopics("retry"))
	created, err := (&kmsg.CreateTopicsRequest{Topics: []kmsg.CreateTopicsRequestTopic{
		{Topic: "topups", NumPartitions: 1, ReplicationFactor: 5}, {Topic: "dead", NumPartitions: 1, ReplicationFactor: 5},
	}}).RequestWith(h.ctx, client)
	requireNoError(t, err)
	for _, topic := range created.Topics {
		if topic.ErrorCode != 0 || topic.Configs == nil {
			t.Fatalf("the consumer's CreateTopics returned %+v", topic)
		}
	}

	longBody := strings.Repeat("paid ", 100)
	h.pauseNextCall(protocol.Write).Resolve(proxy.InjectError)
	requireNoError(t, client.ProduceSync(h.ctx, &kgo.Record{Topic: "receipts", Value: []byte(longBody)}).FirstErr())
	requireEqual(t, "injected error", []string{h.waitForCall("A", protocol.Answered, protocol.Write).Answer.Text},
		"error NOT_ENOUGH_REPLICAS")
	requireEqual(t, "output", h.readOutput(), longBody)

	requireNoError(t, client.ProduceSync(h.ctx, &kgo.Record{Topic: "retry"}).FirstErr())
	h.pollRecords(client, 1)
	client.PauseFetchTopics("retry")
	noAcks := h.newClient("B", kgo.RequiredAcks(kgo.NoAck()), kgo.DisableIdempotentWrite())
	letter := &kgo.Record{Topic: "dead", Value: []byte("x"), Headers: []kgo.RecordHeader{{Key: codec.IDHeader, Value: []byte("m-9")}}}
	requireNoError(t, noAcks.ProduceSync(h.ctx, letter).FirstErr())
	if !h.waitForCall("B", protocol.Sent, protocol.Write).Call.NoReply {
		t.Fatal("a produce with acks=0 is not NoReply")
	}
	noAcks.Close()
	requireNoError(t, h.Drain(h.ctx, "B"))
	deadLetters, err := h.namespace.ListDeadLetters(h.ctx)
	requireNoError(t, err)
	requireEqual(t, "dead letters", []string{fmt.Sprintf("%s", deadLetters)}, "[{dead m-9 x}]")
}

func testProducerRetry(t *testing.T, server brokers.Server) {
	for idempotent, expected := range map[bool]int{false: 3, true: 2} {
		h := newHarness(t, server, func(topology *brokers.Topology) { topology.Broker.IdempotentProducer = idempotent })
		producer := h.namespace.NewProducer(h.OpenInstance("producer"))
		t.Cleanup(producer.Close)
		h.pauseNextCall(protocol.Write).Resolve(proxy.DropReply)
		if producer.Send(h.ctx, newMessage("m-1")) == nil {
			t.Fatal("a send with no confirm succeeded")
		}
		h.requireBacklog(1)
		requireNoError(t, producer.Send(h.ctx, newMessage("m-1")))
		requireNoError(t, producer.Send(h.ctx, newMessage("m-2")))
		requireEqual(t, "writes", []int{len(h.listSteps())}, 3)
		h.requireBacklog(expected)
	}
}

func testAbortedRecords(t *testing.T, server brokers.Server) {
	h := newHarness(t, server)
	requireNoError(t, h.namespace.(brokers.Log).PublishAborted(h.ctx, newMessage("m-1")))
	h.publishMessages("m-2")
	visible := h.pollRecords(h.newClient("committed", withStartOffset(0), kgo.FetchIsolationLevel(kgo.ReadCommitted())), 1)[0]
	h.pollRecords(h.newClient("uncommitted", withStartOffset(0)), 2)
	second := fmt.Sprint("topups/0/", visible.Offset) // before or after the marker
	requireEqual(t, "aborted", h.listBrokerEvents(protocol.Aborted), "committed topups/0/0", "uncommitted topups/0/0")
	requireEqual(t, "deliveries", h.listBrokerEvents(protocol.Delivered),
		"committed "+second, "uncommitted topups/0/0", "uncommitted "+second)
}

func testRewindAndTruncate(t *testing.T, server brokers.Server) {
	h := newHarness(t, server)
	consumeRecords := func(instance string, count int) (seen []string) {
		client := h.newClient(instance, withGroup("wallet")...)
		records := h.pollRecords(client, count)
		requireNoError(t, client.CommitRecords(h.ctx, records...))
		client.Close()
		for _, record := range records {
			seen = append(seen, fmt.Sprint(codec.MessageID(record), "@", record.Offset))
		}
		return seen
	}
	log := h.namespace.(brokers.Log)
	h.publishMessages("m-1", "m-2")
	consumeRecords("A", 2)
	requireNoError(t, log.Rewind(h.ctx))
	h.requireBacklog(2)
	requireEqual(t, "after a rewind", consumeRecords("B", 2), "m-1@0", "m-2@1")

	evidence, err := log.Truncate(h.ctx, newMessage("m-3"))
	requireNoError(t, err)
	requireEqual(t, "evidence", []string{evidence}, "offset 1 of topups/0")
	h.publishMessages("m-3")
	h.requireBacklog(1)
	requireEqual(t, "after a truncation", consumeRecords("C", 1), "m-3@1")
	requireEqual(t, "settled", h.listBrokerEvents(protocol.Settled),
		"A topups/0/0", "A topups/0/1", "B topups/0/0", "B topups/0/1", "C topups/0/1")
}

func testReset(t *testing.T, server brokers.Server) {
	h := newHarness(t, server)
	h.publishMessages("m-1")
	a := h.newClient("A", withGroup("group-of-A")...)
	requireNoError(t, a.CommitRecords(h.ctx, h.pollRecords(a, 1)...))
	requireNoError(t, a.ProduceSync(h.ctx, &kgo.Record{Topic: "receipts"}, &kgo.Record{Topic: "extra"}).FirstErr())
	requireEqual(t, "UnsupportedReason(Groups)", []string{h.namespace.UnsupportedReason(inject.Groups)}, "")
	a.Close()
	previous := h.namespace.(*namespace).current.Load()

	requireNoError(t, h.namespace.Reset(h.ctx))
	h.requireBacklog(0)
	requireEqual(t, "output", h.readOutput())
	b := h.newClient("B", withGroup("group-of-B")...)
	h.waitForBrokerEvent("B", protocol.Ready, "")
	if reason := h.namespace.UnsupportedReason(inject.Groups); !strings.Contains(reason, "group of its own") {
		t.Fatalf("UnsupportedReason(Groups) = %q", reason)
	}
	metadata, err := kmsg.NewPtrMetadataRequest().RequestWith(h.ctx, b)
	requireNoError(t, err)
	var topics []string
	for _, topic := range metadata.Topics {
		topics = append(topics, *topic.Topic)
	}
	slices.Sort(topics)
	requireEqual(t, "topics", topics, "receipts", "topups")
	requireNoError(t, admin.Retry(h.ctx, "waiting for the previous topics to be deleted", func(ctx context.Context) error {
		if _, err := previous.admin.DescribeTopic(ctx, previous.BrokerTopic("extra")); err == nil {
			return errors.New("the topic still exists")
		}
		return nil
	}))
}

// Two instances share four partitions, and the second joins while the first is consuming.
func testRebalanceUnderLoad(t *testing.T, server brokers.Server) {
	const count = 2000
	h := newHarness(t, server, func(topology *brokers.Topology) { topology.Broker.Partitions = 4 })
	messages := make([]scenarios.Envelope, count)
	for i := range messages {
		messages[i] = scenarios.Envelope{Name: fmt.Sprint(i), Body: make([]byte, 1000)}
	}
	requireNoError(t, h.namespace.Publish(h.ctx, messages...))
	h.requireBacklog(count)
	for _, instance := range []string{"A", "B"} {
		client := h.newClient(instance, withGroup("wallet", kgo.Balancers(kgo.RangeBalancer()))...)
		h.runInBackground(func(ctx context.Context) error {
			for ctx.Err() == nil {
				_ = client.CommitRecords(ctx, client.PollRecords(ctx, 100).Records()...) // fails during a rebalance
			}
			return nil
		})
		h.waitForBrokerEvent(instance, protocol.Joined, "")
	}
	settled := map[string]bool{}
	h.WaitForEvent("every copy to be settled", func(e protocol.Event) bool {
		if e.BrokerEvent.Kind == protocol.Settled {
			settled[e.BrokerEvent.CopyID] = true
		}
		return len(settled) == count
	})
	current := h.namespace.(*namespace).current.Load()
	written := current.ListWrittenPartitions(func(_ string, isConsumed bool) bool { return isConsumed })
	requireEqual(t, "partitions in use", []int{len(written)}, 4)
	for _, e := range h.ListEvents(protocol.BrokerEventSeen) {
		if e.BrokerEvent.Settlement == protocol.Skipped {
			t.Fatalf("%s was reported as skipped", e.BrokerEvent.CopyID)
		}
	}
}

// checkRecovery calls injectFault while A's commit is paused. B must then receive the message, and another
// namespace must keep its messages.
func checkRecovery(t *testing.T, server brokers.Server, injectFault func(*harness)) {
	h, other := newHarness(t, server), newHarness(t, server)
	other.publishMessages("m-1")
	start := listConsumerStarters()["franz-go"]
	start(h, "A")
	h.pauseNextCall(protocol.Ack)
	h.publishMessages("m-1")
	h.waitForCall("A", protocol.Requested, protocol.Ack)
	h.ctx, other.ctx = t.Context(), t.Context() // a node may take longer than testTimeout to start
	h.BlockTraffic("A", proxytest.ServerName)   // otherwise it would commit again on a new connection
	injectFault(h)
	h.crashInstance("A")
	h.publishMessages("m-2")
	start(h, "B")
	h.waitForBrokerEvent("B", protocol.Settled, "topups/0/1")
	h.waitForBrokerEvent("B", protocol.Delivered, "topups/0/0")
	other.publishMessages("m-2")
	other.requireBacklog(2)
}

func testRestart(t *testing.T, server brokers.Server) {
	checkRecovery(t, server, func(h *harness) { requireNoError(t, h.namespace.Restart(h.ctx)) })
}

func testFailover(t *testing.T, server brokers.Server) {
	for range 2 {
		t.Run("", func(t *testing.T) {
			checkRecovery(t, server, func(h *harness) {
				evidence, err := h.namespace.KillLeader(h.ctx, newMessage("m-1"))
				requireNoError(t, err)
				t.Log(evidence)
				if !regexp.MustCompile(`^leader of topups/0 .*group coordinator.* from node \d to node \d$`).MatchString(evidence) {
					t.Fatalf("KillLeader returned %q", evidence)
				}
				// A client asks the new leader whether records of the previous epoch were truncated.
				partitions := []kmsg.OffsetForLeaderEpochRequestTopicPartition{{CurrentLeaderEpoch: -1}}
				response, err := (&kmsg.OffsetForLeaderEpochRequest{
					ReplicaID: -1, Topics: []kmsg.OffsetForLeaderEpochRequestTopic{{Topic: "topups", Partitions: partitions}},
				}).RequestWith(h.ctx, h.newClient("C"))
				requireNoError(t, err)
				requireEqual(t, "end of the first epoch", []int64{response.Topics[0].Partitions[0].EndOffset}, 1)
			})
		})
	}
}
