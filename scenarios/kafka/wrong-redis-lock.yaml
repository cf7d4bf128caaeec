# When the lock is evicted while its holder is stalled, two instances insert the order.
name: wrong-redis-lock on Kafka
broker: {type: kafka, topic: orders}
stores:
  db: {type: postgres, setup: ../schema/postgres.sql}
  cache: {type: redis}
consumer:
  build: go build -o ../../bin/consumers ../../examples/consumers
  command: ../../bin/consumers wrong-redis-lock
  env:
    KAFKA_BROKERS: ${broker.url}
    DATABASE_URL: ${db.url}
    REDIS_URL: ${cache.url}
messages:
  - {id: "m-${n}", key: ada, body: {order_id: "o-${n}", account: ada, cents: 100}}
  - {id: "m-${n}", key: ada, body: {order_id: "o-${n}", account: ada, cents: 250}}
faults: [ack-loss, dedupe-loss]
timeout: 10s
