# The verdicts that mqdup must give each example. Paths are relative to the repository's root. An unknown key is an error.
#
#   description    ★ marks a faulty pattern that widely read tutorials recommend
#   correct        every default fault passes
#   fails          the faults that expose the pattern, each with its violation; `none` is the baseline run
#   passes         the faults that it passes
#   in_containers  the faults that `make test` also runs on Apache Kafka, besides the embedded broker; on RabbitMQ,
#                  `make test` runs leader-failover and broker-restart only if they are listed here
#   sample         `make test` runs a subset, which the commit hash selects: one shard out of this many for a correct
#                  consumer; for a faulty one, one fault in `fails` up to its first failure, and all of `passes`
#   soak           the `verdict` and `violation` of a soak of 400 messages, with `faults` or else the default faults
#
# An entry makes no claim about the faults that it does not cover.

- name: wrong-naive
  description: insert the order, add to the balance, ack
  scenarios: [scenarios/rabbitmq/wrong-naive.yaml, scenarios/kafka/wrong-naive.yaml]
  fails: {ack-loss: duplicated, crash: duplicated, rebalance: duplicated, leader-failover: duplicated, producer-retry: duplicated}
  in_containers: [ack-loss, producer-retry, leader-failover]

- name: wrong-redis-lookup
  description: ★ look up the message id in Redis, do the work, then record the id
  scenarios: [scenarios/rabbitmq/wrong-redis-lookup.yaml, scenarios/kafka/wrong-redis-lookup.yaml]
  fails: {crash: duplicated, rebalance: duplicated, store-error: duplicated}
  passes: [ack-loss]
  soak: {verdict: fail, violation: duplicated, faults: [crash]}
  in_containers: [ack-loss, crash]

- name: wrong-dedupe-after
  description: ★ look up the id in a dedupe table that is written after the work, ignoring a conflict
  scenarios: [scenarios/rabbitmq/wrong-dedupe-after.yaml, scenarios/kafka/wrong-dedupe-after.yaml]
  fails: {crash: duplicated, rebalance: duplicated}

- name: wrong-setnx
  description: ★ SETNX the id, then do the work
  scenarios: [scenarios/rabbitmq/wrong-setnx.yaml, scenarios/kafka/wrong-setnx.yaml]
  fails: {crash: lost, store-error: lost}
  soak: {verdict: fail, violation: lost, faults: [crash]}

- name: wrong-select-insert
  description: ★ SELECT by business key, then INSERT, with no unique index
  scenarios: [scenarios/rabbitmq/wrong-select-insert.yaml, scenarios/kafka/wrong-select-insert.yaml]
  fails: {rebalance: duplicated}
  soak: {verdict: fail, violation: duplicated, faults: [rebalance]}
  in_containers: [rebalance]

- name: wrong-offset-inbox
  description: ★ inbox keyed by topic, partition and offset
  scenarios: [scenarios/kafka/wrong-offset-inbox.yaml]
  fails: {producer-retry: duplicated, log-truncation: lost}
  in_containers: [producer-retry, log-truncation]

- name: wrong-absolute-update
  description: ★ absolute update (SET balance = 100)
  scenarios: [scenarios/rabbitmq/wrong-absolute-update.yaml, scenarios/kafka/wrong-absolute-update.yaml]
  fails: {replay: stale}

- name: wrong-unguarded-status
  description: ★ unguarded status change
  scenarios: [scenarios/rabbitmq/wrong-unguarded-status.yaml, scenarios/kafka/wrong-unguarded-status.yaml]
  fails: {replay: stale}

- name: wrong-never-ack
  description: ★ insert the id as primary key; on conflict, log and never ack
  scenarios: [scenarios/rabbitmq/wrong-never-ack.yaml]
  fails: {producer-retry: stuck, ack-loss: stuck}

- name: wrong-swallow-errors
  description: ★ treat every insert error as "already seen" and ack
  scenarios: [scenarios/rabbitmq/wrong-swallow-errors.yaml, scenarios/kafka/wrong-swallow-errors.yaml]
  fails: {store-error: lost}

- name: wrong-memory-set
  description: processed ids stored in process memory
  scenarios: [scenarios/rabbitmq/wrong-memory-set.yaml, scenarios/kafka/wrong-memory-set.yaml]
  fails: {crash: duplicated, rebalance: duplicated}

- name: wrong-inbox-apart
  description: inbox row committed separately from the work
  scenarios: [scenarios/rabbitmq/wrong-inbox-apart.yaml, scenarios/kafka/wrong-inbox-apart.yaml]
  fails: {crash: lost}

- name: wrong-insert-ignore
  description: INSERT IGNORE for the order, then an unconditional stock update
  scenarios: [scenarios/rabbitmq/wrong-insert-ignore.yaml, scenarios/kafka/wrong-insert-ignore.yaml]
  fails: {ack-loss: duplicated}

- name: wrong-retry-forever
  description: a unique violation is requeued or retried forever
  scenarios: [scenarios/rabbitmq/wrong-retry-forever.yaml, scenarios/kafka/wrong-retry-forever.yaml]
  fails: {producer-retry: stuck}

- name: wrong-redelivered-flag
  description: dedupes only when the redelivered flag is set
  scenarios: [scenarios/rabbitmq/wrong-redelivered-flag.yaml]
  fails: {producer-retry: duplicated}

- name: wrong-last-id
  description: stores only the last id of each entity
  scenarios: [scenarios/rabbitmq/wrong-last-id.yaml, scenarios/kafka/wrong-last-id.yaml]
  fails: {replay: duplicated}

- name: wrong-coarse-key
  description: the dedupe key is too coarse (the customer)
  scenarios: [scenarios/rabbitmq/wrong-coarse-key.yaml, scenarios/kafka/wrong-coarse-key.yaml]
  fails: {none: lost}

- name: wrong-auto-ack
  description: auto-ack
  scenarios: [scenarios/rabbitmq/wrong-auto-ack.yaml, scenarios/kafka/wrong-auto-ack.yaml]
  fails: {crash: lost}

- name: wrong-memory-buffer
  description: ack into a memory buffer
  scenarios: [scenarios/rabbitmq/wrong-memory-buffer.yaml, scenarios/kafka/wrong-memory-buffer.yaml]
  fails: {crash: lost}

- name: wrong-commit-timer
  description: offsets committed on a timer, past unfinished work
  scenarios: [scenarios/kafka/wrong-commit-timer.yaml]
  fails: {stall: lost}

- name: wrong-parallel-workers
  description: offsets committed by parallel workers, past unfinished work
  scenarios: [scenarios/kafka/wrong-parallel-workers.yaml]
  fails: {stall: lost}

- name: wrong-payment-no-key
  description: payment call with no idempotency key
  scenarios: [scenarios/rabbitmq/wrong-payment-no-key.yaml, scenarios/kafka/wrong-payment-no-key.yaml]
  fails: {crash: duplicated}

- name: wrong-payment-fresh-key
  description: payment call with a new idempotency key on each attempt
  scenarios: [scenarios/rabbitmq/wrong-payment-fresh-key.yaml, scenarios/kafka/wrong-payment-fresh-key.yaml]
  fails: {crash: duplicated}

- name: wrong-notify-after-commit
  description: notification sent after the inbox transaction commits
  scenarios: [scenarios/rabbitmq/wrong-notify-after-commit.yaml, scenarios/kafka/wrong-notify-after-commit.yaml]
  fails: {crash: lost}

- name: wrong-unconfirmed-publish
  description: publishes downstream without a confirm, then acks
  scenarios: [scenarios/rabbitmq/wrong-unconfirmed-publish.yaml]
  fails: {store-error: lost}

- name: wrong-transient-queue
  description: declares a queue that is not durable
  scenarios: [scenarios/rabbitmq/wrong-transient-queue.yaml]
  fails: {broker-restart: lost}
  in_containers: [broker-restart]

- name: wrong-redis-lock
  description: a Redis lock around check-then-insert, with no unique constraint
  scenarios: [scenarios/rabbitmq/wrong-redis-lock.yaml, scenarios/kafka/wrong-redis-lock.yaml]
  fails: {dedupe-loss: duplicated}

- name: wrong-read-uncommitted
  description: reads uncommitted records from a transactional producer
  scenarios: [scenarios/kafka/wrong-read-uncommitted.yaml]
  fails: {aborted-transaction: duplicated}
  in_containers: [aborted-transaction]

- name: wrong-lost-update
  description: a correct inbox, but the balance is read and then written
  scenarios: [scenarios/rabbitmq/wrong-lost-update.yaml, scenarios/kafka/wrong-lost-update.yaml]
  passes: [ack-loss, crash, rebalance]
  soak: {verdict: fail, violation: lost, faults: [rebalance]}

- name: wrong-small-cache
  description: the dedupe cache is too small
  scenarios: [scenarios/rabbitmq/wrong-small-cache.yaml, scenarios/kafka/wrong-small-cache.yaml]
  passes: [ack-loss, crash, rebalance]
  soak: {verdict: fail, violation: duplicated, faults: [replay]}

- name: wrong-naive-mongodb
  description: insert the order, add to the balance, ack, on MongoDB
  scenarios: [scenarios/rabbitmq/wrong-naive-mongodb.yaml, scenarios/kafka/wrong-naive-mongodb.yaml]
  fails: {ack-loss: duplicated}

- name: wrong-redis-balance
  description: ★ look up the id, do the work, then record the id, all in Redis
  scenarios: [scenarios/demo/wrong.yaml]
  fails: {crash: duplicated, rebalance: duplicated}
  passes: [ack-loss]

- name: right-inbox
  description: inbox row and work in one transaction, on PostgreSQL
  scenarios: [scenarios/rabbitmq/right-inbox.yaml, scenarios/kafka/right-inbox.yaml]
  correct: true
  fails: {producer-restart: duplicated}
  soak: {verdict: pass}
  in_containers: [ack-loss, crash, rebalance, leader-failover, producer-retry, replay, broker-restart]

- name: right-inbox-mysql
  description: inbox row and work in one transaction, on MySQL
  scenarios: [scenarios/rabbitmq/right-inbox-mysql.yaml, scenarios/kafka/right-inbox-mysql.yaml]
  correct: true
  fails: {producer-restart: duplicated}

- name: right-inbox-mongodb
  description: inbox document and work in one transaction, on MongoDB
  scenarios: [scenarios/rabbitmq/right-inbox-mongodb.yaml, scenarios/kafka/right-inbox-mongodb.yaml]
  correct: true
  sample: 3

- name: right-unique-key
  description: unique business key, later writes conditional on the insert
  scenarios: [scenarios/rabbitmq/right-unique-key.yaml, scenarios/kafka/right-unique-key.yaml]
  correct: true
  passes: [producer-restart]
  soak: {verdict: pass}
  sample: 3

- name: right-redis-fast-path
  description: Redis fast path, marked after commit, backed by a unique constraint
  scenarios: [scenarios/rabbitmq/right-redis-fast-path.yaml, scenarios/kafka/right-redis-fast-path.yaml]
  correct: true
  passes: [dedupe-loss]
  sample: 3

- name: right-lock
  description: a lock, a transaction and a constraint; waits for a dead holder's lease to expire
  scenarios: [scenarios/rabbitmq/right-lock.yaml, scenarios/kafka/right-lock.yaml]
  correct: true
  sample: 3

- name: right-guarded-status
  description: guarded status change (WHERE status = 'PAID')
  scenarios: [scenarios/rabbitmq/right-guarded-status.yaml, scenarios/kafka/right-guarded-status.yaml]
  correct: true
  sample: 3

- name: right-version-check
  description: version check, with the version in the message
  scenarios: [scenarios/rabbitmq/right-version-check.yaml, scenarios/kafka/right-version-check.yaml]
  correct: true
  sample: 3

- name: right-delete-by-id
  description: delete by id
  scenarios: [scenarios/rabbitmq/right-delete-by-id.yaml, scenarios/kafka/right-delete-by-id.yaml]
  correct: true
  sample: 3

- name: right-redis-script
  description: one Redis script that checks, applies and marks
  scenarios: [scenarios/demo/right.yaml, scenarios/rabbitmq/right-redis-script.yaml, scenarios/kafka/right-redis-script.yaml]
  correct: true
  soak: {verdict: pass}

- name: right-payment-key
  description: payment call keyed by the business id
  scenarios: [scenarios/rabbitmq/right-payment-key.yaml, scenarios/kafka/right-payment-key.yaml]
  correct: true
  sample: 3

- name: right-outbox
  description: transactional outbox with its relay
  scenarios: [scenarios/rabbitmq/right-outbox.yaml, scenarios/kafka/right-outbox.yaml]
  correct: true
  sample: 3

- name: right-save-then-process
  description: store the message as a job, ack, process it later
  scenarios: [scenarios/rabbitmq/right-save-then-process.yaml, scenarios/kafka/right-save-then-process.yaml]
  correct: true
  sample: 3

- name: right-kafka-transaction
  description: consume, transform and produce in one Kafka transaction
  scenarios: [scenarios/kafka/right-kafka-transaction.yaml]
  correct: true
  in_containers: [ack-loss, crash, rebalance, producer-retry]

- name: right-dead-letter
  description: dead-letters failed messages, and is safe to re-drive
  scenarios: [scenarios/rabbitmq/right-dead-letter.yaml, scenarios/kafka/right-dead-letter.yaml]
  correct: true
  sample: 3

- name: right-batch
  description: batches, flushed at N records or on a timer, with conflict-ignoring inserts
  scenarios: [scenarios/rabbitmq/right-batch.yaml, scenarios/kafka/right-batch.yaml]
  correct: true
  sample: 3

- name: right-notification-marker
  description: a notification with a short-lived Redis marker
  scenarios: [scenarios/rabbitmq/right-notification-marker.yaml, scenarios/kafka/right-notification-marker.yaml]
  correct: true
  sample: 3

- name: right-pika
  description: pika and psycopg, with an inbox
  scenarios: [examples/python/right-pika.yaml]
  correct: true
  sample: 4

- name: wrong-pika
  description: ★ pika and psycopg, SELECT then INSERT
  scenarios: [examples/python/wrong-pika.yaml]
  fails: {rebalance: duplicated}
  passes: [ack-loss, crash]
  sample: 4

- name: right-confluent-kafka
  description: confluent-kafka and psycopg, with an inbox and offsets stored after the work
  scenarios: [examples/python/right-confluent-kafka.yaml]
  correct: true
  in_containers: [ack-loss]
  sample: 4

- name: wrong-confluent-kafka
  description: confluent-kafka and psycopg, with an inbox and the default auto-commit
  scenarios: [examples/python/wrong-confluent-kafka.yaml]
  fails: {stall: lost}

- name: right-aio-pika
  description: aio-pika and asyncpg, with an inbox
  scenarios: [examples/python/right-aio-pika.yaml]
  correct: true
  sample: 4

- name: wrong-aio-pika
  description: aio-pika and asyncpg, with the inbox row committed separately from the work
  scenarios: [examples/python/wrong-aio-pika.yaml]
  fails: {crash: lost}
  passes: [ack-loss]
  sample: 4

- name: right-celery
  description: a Celery task with acks_late and an inbox
  scenarios: [examples/python/right-celery.yaml]
  correct: true
  sample: 6

- name: wrong-celery
  description: a Celery task with acks_late and no dedupe
  scenarios: [examples/python/wrong-celery.yaml]
  fails: {ack-loss: duplicated, crash: duplicated}
  sample: 6

- name: right-amqplib
  description: amqplib, pg and ioredis, with a Redis fast path backed by an inbox
  scenarios: [examples/node/right-amqplib.yaml]
  correct: true
  sample: 4

- name: wrong-amqplib
  description: ★ amqplib, pg and ioredis, look up, work, then mark
  scenarios: [examples/node/wrong-amqplib.yaml]
  fails: {crash: duplicated, rebalance: duplicated}
  passes: [ack-loss]
  sample: 4

- name: right-kafkajs
  description: kafkajs and mysql2, with the stock update conditional on a unique insert
  scenarios: [examples/node/right-kafkajs.yaml]
  correct: true
  in_containers: [leader-failover]
  sample: 4

- name: wrong-kafkajs
  description: kafkajs and mysql2, INSERT IGNORE then an unconditional stock update
  scenarios: [examples/node/wrong-kafkajs.yaml]
  fails: {ack-loss: duplicated, crash: duplicated}
  sample: 4

- name: right-spring-kafka
  description: spring-kafka and JDBC, with an inbox
  scenarios: [examples/spring/right-spring-kafka.yaml]
  correct: true
  sample: 24

- name: wrong-spring-kafka
  description: ★ spring-kafka and JDBC, SELECT then INSERT
  scenarios: [examples/spring/wrong-spring-kafka.yaml]
  fails: {rebalance: duplicated}
  passes: [ack-loss]
  sample: 12

- name: right-spring-amqp
  description: spring-amqp and JDBC, with an inbox
  scenarios: [examples/spring/right-spring-amqp.yaml]
  correct: true
  sample: 24

- name: wrong-spring-amqp
  description: ★ spring-amqp and JDBC, SELECT then INSERT
  scenarios: [examples/spring/wrong-spring-amqp.yaml]
  fails: {rebalance: duplicated}
  passes: [ack-loss]
  sample: 12
