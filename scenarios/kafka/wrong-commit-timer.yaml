# The timer commits while a write is slow, and a crash then loses the order.
name: wrong-commit-timer on Kafka
broker: {type: kafka, topic: orders}
stores:
  db: {type: postgres, setup: ../schema/postgres.sql}
consumer:
  build: go build -o ../../bin/consumers ../../examples/consumers
  command: ../../bin/consumers wrong-commit-timer
  env:
    KAFKA_BROKERS: ${broker.url}
    DATABASE_URL: ${db.url}
messages:
  - {id: "m-${n}", key: ada, body: {order_id: "o-${n}", account: ada, cents: 100}}
  - {id: "m-${n}", key: ada, body: {order_id: "o-${n}", account: ada, cents: 250}}
timeout: 10s
