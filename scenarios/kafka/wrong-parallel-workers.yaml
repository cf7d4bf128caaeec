# A later record commits past a slow one, and a crash then loses the slow one.
name: wrong-parallel-workers on Kafka
broker: {type: kafka, topic: orders}
stores:
  db: {type: postgres, setup: ../schema/postgres.sql}
consumer:
  build: go build -o ../../bin/consumers ../../examples/consumers
  command: ../../bin/consumers wrong-parallel-workers
  env:
    KAFKA_BROKERS: ${broker.url}
    DATABASE_URL: ${db.url}
messages:
  - {id: "m-${n}", key: ada, body: {order_id: "o-${n}", account: ada, cents: 100}}
  - {id: "m-${n}", key: bob, body: {order_id: "o-${n}", account: bob, cents: 250}}
timeout: 10s
