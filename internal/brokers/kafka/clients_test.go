package kafka

import (
	"context"
	"testing"
	"time"

	"github.com/IBM/sarama"
	kafkago "github.com/segmentio/kafka-go"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/mqdup/mqdup/internal/brokers"
	"github.com/mqdup/mqdup/internal/protocol"
)

// consumerStarter starts an instance that reads from the latest offset, and commits each message.
type consumerStarter func(h *harness, instance string)

func newFranzStarter(options func(instance string) []kgo.Opt) consumerStarter {
	return func(h *harness, instance string) {
		client := h.newClient(instance, withGroup("wallet", options(instance)...)...)
		h.runInBackground(func(ctx context.Context) error {
			for ctx.Err() == nil {
				for _, record := range client.PollFetches(ctx).Records() {
					_ = client.CommitRecords(ctx, record) // the proxy events show whether it succeeded
				}
			}
			return nil
		})
	}
}

type saramaHandler struct{}

func (saramaHandler) Setup(sarama.ConsumerGroupSession) error   { return nil }
func (saramaHandler) Cleanup(sarama.ConsumerGroupSession) error { return nil }

func (saramaHandler) ConsumeClaim(session sarama.ConsumerGroupSession, claim sarama.ConsumerGroupClaim) error {
	for received := range claim.Messages() {
		session.MarkMessage(received, "")
		session.Commit()
	}
	return nil
}

func startSaramaConsumer(h *harness, instance string) {
	config := sarama.NewConfig()
	config.Consumer.Group.Session.Timeout = 2 * testTimeout
	config.Consumer.Offsets.AutoCommit.Enable = false
	config.Metadata.Retry.Max, config.Consumer.Offsets.Retry.Max = 0, 0
	group, err := sarama.NewConsumerGroup(h.OpenInstance(instance), "wallet", config)
	requireNoError(h.t, err)
	h.runInBackground(func(ctx context.Context) error {
		defer func() { _ = group.Close() }()
		return group.Consume(ctx, []string{"topups"}, saramaHandler{})
	})
}

func startKafkaGoConsumer(h *harness, instance string) {
	reader := kafkago.NewReader(kafkago.ReaderConfig{
		Brokers: h.OpenInstance(instance), GroupID: "wallet", Topic: "topups", StartOffset: kafkago.LastOffset,
		SessionTimeout: 2 * testTimeout, HeartbeatInterval: 100 * time.Millisecond,
	})
	h.runInBackground(func(ctx context.Context) error {
		defer func() { _ = reader.Close() }()
		for {
			if _, err := reader.ReadMessage(ctx); err != nil {
				return err
			}
		}
	})
}

func listConsumerStarters() map[string]consumerStarter {
	dynamic := func(options ...kgo.Opt) consumerStarter {
		return newFranzStarter(func(string) []kgo.Opt { return options })
	}
	static := func(options ...kgo.Opt) consumerStarter {
		return newFranzStarter(func(instance string) []kgo.Opt { return append(options, kgo.InstanceID(instance)) })
	}
	return map[string]consumerStarter{
		"franz-go":                dynamic(),
		"franz-go static":         static(),
		"franz-go KIP-848":        dynamic(kgo.ServerSideBalancer()),
		"franz-go KIP-848 static": static(kgo.ServerSideBalancer()),
		"franz-go KIP-848 regex":  dynamic(kgo.ServerSideBalancer(), kgo.ConsumeRegex(), kgo.ConsumeTopics("^top.*s$")),
		"franz-go regex":          dynamic(kgo.ConsumeRegex(), kgo.ConsumeTopics("top")),
		"sarama":                  startSaramaConsumer,
		"kafka-go":                startKafkaGoConsumer,
	}
}

// Instance A crashes before the group's first commit. The namespaces run concurrently, with the same names.
func testCrashBeforeFirstCommit(t *testing.T, server brokers.Server) {
	for name, start := range listConsumerStarters() {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			h := newHarness(t, server)
			start(h, "A")
			h.waitForBrokerEvent("A", protocol.Joined, "")
			h.waitForBrokerEvent("A", protocol.Ready, "")
			h.pauseNextCall(protocol.Ack)
			h.publishMessages("m-1")
			event := h.waitForBrokerEvent("A", protocol.Delivered, "topups/0/0")
			requireEqual(t, "delivery", []string{event.Source, event.ID, string(event.Body)}, "topups", "m-1", "body of m-1")
			h.waitForCall("A", protocol.Requested, protocol.Ack)
			h.requireBacklog(0)

			h.crashInstance("A")
			h.requireBacklog(1)
			start(h, "B")
			event = h.waitForBrokerEvent("B", protocol.Settled, "topups/0/0")
			requireEqual(t, "settlement", []protocol.Settlement{event.Settlement}, protocol.Acked)
			requireNoError(t, h.ctx.Err())
			requireEqual(t, "deliveries", h.listBrokerEvents(protocol.Delivered), "A topups/0/0", "B topups/0/0")
			requireEqual(t, "steps", h.listSteps(), "server commit-offset [topups/0/0]", "server commit-offset [topups/0/0]")
			h.waitForCall("B", protocol.Requested, protocol.Subscribe)
			h.requireBacklog(0)
		})
	}
}
