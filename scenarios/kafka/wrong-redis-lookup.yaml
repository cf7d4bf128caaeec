# Look up, work, mark: it passes a lost ack, but a crash before the marker is set duplicates the order.
name: wrong-redis-lookup on Kafka
broker: {type: kafka, topic: orders}
stores:
  db: {type: postgres, setup: ../schema/postgres.sql}
  cache: {type: redis}
consumer:
  build: go build -o ../../bin/consumers ../../examples/consumers
  command: ../../bin/consumers wrong-redis-lookup
  env:
    KAFKA_BROKERS: ${broker.url}
    DATABASE_URL: ${db.url}
    REDIS_URL: ${cache.url}
messages:
  - {id: "m-${n}", key: ada, body: {order_id: "o-${n}", account: ada, cents: 100}}
  - {id: "m-${n}", key: ada, body: {order_id: "o-${n}", account: ada, cents: 250}}
timeout: 10s
