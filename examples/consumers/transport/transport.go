// Package transport delivers messages to a handler from RabbitMQ (when AMQP_URL is set) or Kafka (when KAFKA_BROKERS is set).
//
// By default, delivery is at least once and in order: a message is acknowledged
// only after its handler has succeeded, and a failed message is retried before any later one.
package transport

import (
	"context"
	"errors"
	"log"
	"os"
	"time"
)

const (
	inputName       = "orders"      // the queue or topic, and the Kafka group
	deadLetterTopic = "orders.dead" // Kafka only: RabbitMQ routes rejected messages itself
	retryBackoff    = 50 * time.Millisecond
)

// Errors with a special meaning when a handler returns them. Any other error causes a retry.
var (
	// ErrDuplicate acknowledges the message and counts it as a duplicate.
	ErrDuplicate error = DuplicatesError(1)
	// ErrReject sends the message to the dead-letter queue or topic.
	ErrReject = errors.New("rejected")
	// ErrSkipAck continues without acknowledging the message.
	ErrSkipAck = errors.New("left unacknowledged")
)

// Message is a consumed or published message.
type Message struct {
	ID          string
	Key         string // Kafka
	Body        []byte
	Redelivered bool   // RabbitMQ
	Topic       string // or queue
	Partition   int32  // Kafka
	Offset      int64  // Kafka
}

// Consumer is a handler with its delivery settings.
type Consumer struct {
	// Handle receives up to BatchSize messages at a time.
	Handle func(context.Context, []Message) error
	// Poll, if set, runs every 100 ms, concurrently with the handler.
	Poll func(context.Context) error

	BatchSize int           // the maximum number of messages in one call of Handle; 0 means 1
	Linger    time.Duration // how long a batch may wait to fill

	AckFirst        bool          // acknowledge on receipt, before Handle runs
	TransientQueue  bool          // RabbitMQ: declare the queue as non-durable
	Transactional   bool          // Kafka: commit the offset in one transaction with the messages passed to Produce
	CommitInterval  time.Duration // Kafka: commit all polled offsets at this interval
	Parallel        bool          // Kafka: each record is handled and committed by its own goroutine
	ReadUncommitted bool          // Kafka: also read the records of aborted transactions
}

// Run consumes until stop is done, and then finishes the current message.
func (c Consumer) Run(stop context.Context) error {
	c.BatchSize = max(c.BatchSize, 1)
	consume, err := c.selectConsumeFunc()
	if err != nil {
		return err
	}
	if c.Handle, err = withMetrics(c.Handle); err != nil {
		return err
	}
	if c.Poll != nil {
		go c.runPollLoop(stop)
	}
	for stop.Err() == nil {
		if err := consume(c, stop); err != nil {
			log.Printf("reconnecting: %v", err)
			sleepContext(stop, retryBackoff)
		}
	}
	return nil
}

// selectConsumeFunc returns the function that consumes over one connection, until that fails or stop is done.
func (c Consumer) selectConsumeFunc() (func(Consumer, context.Context) error, error) {
	switch {
	case usesKafka() && c.Transactional:
		return Consumer.consumeTransactionally, nil
	case usesKafka():
		return Consumer.consumeKafka, nil
	case c.Transactional:
		return nil, errors.New("this pattern needs Kafka: set KAFKA_BROKERS")
	case os.Getenv("AMQP_URL") != "":
		return Consumer.consumeRabbit, nil
	}
	return nil, errors.New("set AMQP_URL or KAFKA_BROKERS")
}

func (c Consumer) runPollLoop(stop context.Context) {
	for sleepContext(stop, 100*time.Millisecond) {
		if err := c.Poll(stop); err != nil {
			log.Printf("polling: %v", err)
		}
	}
}

// sleepContext waits for d, and reports false if ctx ends first.
func sleepContext(ctx context.Context, d time.Duration) bool {
	select {
	case <-ctx.Done():
		return false
	case <-time.After(d):
		return true
	}
}
