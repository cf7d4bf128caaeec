// Command consumers runs one example consumer, correct or faulty, on RabbitMQ or Kafka:
//
//	consumers PATTERN
//
// Each pattern is defined in the file of the same name.
package main

import (
	"context"
	"errors"
	"log"
	"maps"
	"os"
	"os/signal"
	"slices"
	"strings"
	"syscall"

	"github.com/mqdup/mqdup/examples/consumers/transport"
)

func listPatterns() map[string]func() transport.Consumer {
	return map[string]func() transport.Consumer{
		"wrong-naive":               newNaiveConsumer,
		"wrong-redis-lookup":        newRedisLookupConsumer,
		"wrong-dedupe-after":        newDedupeAfterConsumer,
		"wrong-setnx":               newSetNXConsumer,
		"wrong-select-insert":       newSelectInsertConsumer,
		"wrong-offset-inbox":        newOffsetInboxConsumer,
		"wrong-absolute-update":     newAbsoluteUpdateConsumer,
		"wrong-unguarded-status":    newUnguardedStatusConsumer,
		"wrong-never-ack":           newNeverAckConsumer,
		"wrong-swallow-errors":      newIgnoreErrorsConsumer,
		"wrong-memory-set":          newMemorySetConsumer,
		"wrong-inbox-apart":         newSeparateInboxConsumer,
		"wrong-insert-ignore":       newInsertIgnoreConsumer,
		"wrong-retry-forever":       newRetryForeverConsumer,
		"wrong-redelivered-flag":    newRedeliveredFlagConsumer,
		"wrong-last-id":             newLastIDConsumer,
		"wrong-coarse-key":          newCoarseKeyConsumer,
		"wrong-auto-ack":            newAutoAckConsumer,
		"wrong-memory-buffer":       newMemoryBufferConsumer,
		"wrong-commit-timer":        newCommitTimerConsumer,
		"wrong-parallel-workers":    newParallelWorkersConsumer,
		"wrong-payment-no-key":      newPaymentNoKeyConsumer,
		"wrong-payment-fresh-key":   newPaymentFreshKeyConsumer,
		"wrong-notify-after-commit": newNotifyAfterCommitConsumer,
		"wrong-unconfirmed-publish": newUnconfirmedPublishConsumer,
		"wrong-transient-queue":     newTransientQueueConsumer,
		"wrong-redis-lock":          newRedisLockConsumer,
		"wrong-read-uncommitted":    newReadUncommittedConsumer,
		"wrong-lost-update":         newLostUpdateConsumer,
		"wrong-small-cache":         newSmallCacheConsumer,
		"wrong-naive-mongodb":       newNaiveMongoDBConsumer,
		"wrong-redis-balance":       newRedisBalanceConsumer,

		"right-inbox":               newInboxConsumer,
		"right-inbox-mysql":         newInboxMySQLConsumer,
		"right-inbox-mongodb":       newInboxMongoDBConsumer,
		"right-unique-key":          newUniqueKeyConsumer,
		"right-redis-fast-path":     newRedisFastPathConsumer,
		"right-lock":                newLockAndConstraintConsumer,
		"right-guarded-status":      newGuardedStatusConsumer,
		"right-version-check":       newVersionCheckConsumer,
		"right-delete-by-id":        newDeleteByIDConsumer,
		"right-redis-script":        newRedisScriptConsumer,
		"right-payment-key":         newPaymentKeyConsumer,
		"right-outbox":              newOutboxConsumer,
		"right-save-then-process":   newSaveThenProcessConsumer,
		"right-kafka-transaction":   newKafkaTransactionConsumer,
		"right-dead-letter":         newDeadLetterConsumer,
		"right-batch":               newBatchConsumer,
		"right-notification-marker": newNotificationMarkerConsumer,
	}
}

func main() {
	log.SetFlags(log.Ltime | log.Lmicroseconds)
	if err := run(os.Args[1:]); err != nil {
		log.Fatal(err)
	}
}

func run(args []string) error {
	constructors := listPatterns()
	if len(args) != 1 || constructors[args[0]] == nil {
		names := slices.Sorted(maps.Keys(constructors))
		return errors.New("usage: consumers PATTERN, which is one of:\n  " + strings.Join(names, "\n  "))
	}
	stop, cancel := signal.NotifyContext(context.Background(), syscall.SIGTERM, os.Interrupt)
	defer cancel()
	return constructors[args[0]]().Run(stop)
}
