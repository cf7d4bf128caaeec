# Redis is only a cache, so it may be unavailable or lose keys.
name: right-redis-fast-path on Kafka
broker: {type: kafka, topic: orders}
stores:
  db: {type: postgres, setup: ../schema/postgres.sql}
  cache: {type: redis}
consumer:
  build: go build -o ../../bin/consumers ../../examples/consumers
  command: ../../bin/consumers right-redis-fast-path
  env:
    KAFKA_BROKERS: ${broker.url}
    DATABASE_URL: ${db.url}
    REDIS_URL: ${cache.url}
messages:
  - {id: "m-${n}", key: ada, body: {order_id: "o-${n}", account: ada, cents: 100}}
  - {id: "m-${n}", key: ada, body: {order_id: "o-${n}", account: ada, cents: 250}}
faults: [ack-loss, crash, rebalance, leader-failover, producer-retry, store-error, stall, shutdown, replay, broker-restart, dedupe-loss]
timeout: 10s
