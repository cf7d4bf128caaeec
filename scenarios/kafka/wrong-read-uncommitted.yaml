# The records of an aborted transaction are applied as well as its retry.
name: wrong-read-uncommitted on Kafka
broker: {type: kafka, topic: orders, idempotent_producer: true}
stores:
  db: {type: postgres, setup: ../schema/postgres.sql}
consumer:
  build: go build -o ../../bin/consumers ../../examples/consumers
  command: ../../bin/consumers wrong-read-uncommitted
  env:
    KAFKA_BROKERS: ${broker.url}
    DATABASE_URL: ${db.url}
messages:
  - {id: "m-${n}", key: ada, body: {order_id: "o-${n}", account: ada, cents: 100}}
  - {id: "m-${n}", key: ada, body: {order_id: "o-${n}", account: ada, cents: 250}}
faults: [ack-loss, aborted-transaction]
timeout: 10s
