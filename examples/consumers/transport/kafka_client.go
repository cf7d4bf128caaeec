package transport

import (
	"context"
	"log"
	"os"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
)

const idHeader = "message-id"

func usesKafka() bool { return os.Getenv("KAFKA_BROKERS") != "" }

// clientOptions make a client find a new leader or coordinator in a fraction of a second.
func clientOptions() []kgo.Opt {
	return []kgo.Opt{
		kgo.SeedBrokers(strings.Split(os.Getenv("KAFKA_BROKERS"), ",")...),
		kgo.RetryBackoffFn(func(int) time.Duration { return retryBackoff }),
		kgo.MetadataMinAge(retryBackoff),
		kgo.ProducerLinger(0),
	}
}

func (c Consumer) groupOptions() []kgo.Opt {
	options := append(clientOptions(),
		kgo.ConsumerGroup(inputName),
		kgo.ConsumeTopics(inputName),
		kgo.HeartbeatInterval(200*time.Millisecond),
		kgo.FetchMaxWait(300*time.Millisecond),
	)
	if !c.ReadUncommitted {
		options = append(options, kgo.FetchIsolationLevel(kgo.ReadCommitted()))
	}
	if os.Getenv("KAFKA_GROUP_PROTOCOL") == "consumer" {
		options = append(options, kgo.ServerSideBalancer())
	}
	return options
}

// extractRecords returns the records of a poll. It only logs fetch errors, because the client recovers from them.
func extractRecords(ctx context.Context, fetches kgo.Fetches) []*kgo.Record {
	if err := fetches.Err(); err != nil && ctx.Err() == nil {
		log.Printf("fetching: %v", err)
	}
	return fetches.Records()
}

func fromRecord(r *kgo.Record) Message {
	m := Message{Key: string(r.Key), Body: r.Value, Topic: r.Topic, Partition: r.Partition, Offset: r.Offset}
	for _, header := range r.Headers {
		if header.Key == idHeader {
			m.ID = string(header.Value)
		}
	}
	return m
}

func toRecord(m Message) *kgo.Record {
	return &kgo.Record{
		Topic: m.Topic, Key: []byte(m.Key), Value: m.Body,
		Headers: []kgo.RecordHeader{{Key: idHeader, Value: []byte(m.ID)}},
	}
}
