// Command flagconsumer is an idempotent Kafka consumer whose behavior is configured by flags.
// With positional arguments, it sends them to Redis as one command instead of consuming.
package main

import (
	"context"
	"encoding/json"
	"flag"
	"log"
	"net"
	"os"
	"os/signal"
	"strings"
	"syscall"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/twmb/franz-go/pkg/kgo"
)

type config struct {
	topic, dialAddress                       string
	startAtLatest, skipWrites, ignoreSIGTERM bool
	paddingBytes                             int
}

func main() {
	var c config
	flag.StringVar(&c.topic, "topic", "orders", "the topic to read")
	flag.StringVar(&c.dialAddress, "dial", "", "also connect to this address, and stay connected")
	flag.BoolVar(&c.startAtLatest, "latest", false, "start from the latest offset if the group has none")
	flag.BoolVar(&c.skipWrites, "skip-writes", false, "commit offsets without writing to Redis")
	flag.BoolVar(&c.ignoreSIGTERM, "ignore-sigterm", false, "ignore SIGTERM")
	flag.IntVar(&c.paddingBytes, "padding", 0, "add this many bytes to each value")
	flag.Parse()

	options, err := redis.ParseURL(os.Getenv("REDIS_URL"))
	exitOnError(err)
	options.ReadTimeout = time.Minute
	cache := redis.NewClient(options)
	if flag.NArg() > 0 {
		var args []any
		for _, arg := range flag.Args() {
			args = append(args, arg)
		}
		exitOnError(cache.Do(context.Background(), args...).Err())
		return
	}
	if c.ignoreSIGTERM {
		signal.Ignore(syscall.SIGTERM)
	}
	if c.dialAddress != "" {
		conn, err := net.Dial("tcp", c.dialAddress)
		exitOnError(err)
		defer conn.Close()
	}
	c.consumeOrders(context.Background(), cache)
}

func (c config) consumeOrders(ctx context.Context, cache *redis.Client) {
	start := kgo.NewOffset().AtStart()
	if c.startAtLatest {
		start = kgo.NewOffset().AtEnd()
	}
	client, err := kgo.NewClient(
		kgo.SeedBrokers(strings.Split(os.Getenv("KAFKA_BROKERS"), ",")...),
		kgo.ConsumerGroup("flagconsumer"), kgo.ConsumeTopics(c.topic), kgo.ConsumeResetOffset(start),
		kgo.DisableAutoCommit(), kgo.HeartbeatInterval(200*time.Millisecond), kgo.FetchMaxWait(300*time.Millisecond),
	)
	exitOnError(err)
	for {
		for _, record := range client.PollFetches(ctx).Records() {
			var order struct {
				ID      string `json:"order_id"`
				Account string `json:"account"`
			}
			exitOnError(json.Unmarshal(record.Value, &order))
			if !c.skipWrites {
				exitOnError(cache.Set(ctx, "order:"+order.ID, order.Account+strings.Repeat(".", c.paddingBytes), 0).Err())
			}
			exitOnError(client.CommitRecords(ctx, record))
		}
	}
}

func exitOnError(err error) {
	if err != nil {
		log.Fatal(err)
	}
}
