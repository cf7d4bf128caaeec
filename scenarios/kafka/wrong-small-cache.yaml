# For `mqdup soak`: under load, an id is evicted from the cache before its duplicate arrives.
name: wrong-small-cache on Kafka
broker: {type: kafka, topic: orders, partitions: 4}
stores:
  db: {type: postgres, setup: ../schema/postgres.sql}
consumer:
  build: go build -o ../../bin/consumers ../../examples/consumers
  command: ../../bin/consumers wrong-small-cache
  env:
    KAFKA_BROKERS: ${broker.url}
    DATABASE_URL: ${db.url}
messages:
  - {id: "m-${n}", key: "o-${n}", body: {order_id: "o-${n}", account: ada, cents: 100}}
  - {id: "m-${n}", key: "o-${n}", body: {order_id: "o-${n}", account: ada, cents: 250}}
timeout: 10s
