# For `mqdup soak`: under load, two instances overwrite each other's update of one balance.
name: wrong-lost-update on Kafka
broker: {type: kafka, topic: orders, partitions: 4}
stores:
  db: {type: postgres, setup: ../schema/postgres.sql}
consumer:
  build: go build -o ../../bin/consumers ../../examples/consumers
  command: ../../bin/consumers wrong-lost-update
  env:
    KAFKA_BROKERS: ${broker.url}
    DATABASE_URL: ${db.url}
messages:
  - {id: "m-${n}", key: "o-${n}", body: {order_id: "o-${n}", account: ada, cents: 100}}
  - {id: "m-${n}", key: "o-${n}", body: {order_id: "o-${n}", account: ada, cents: 250}}
invariants:
  - name: balances add up
    store: db
    query: SELECT sum(balance) FROM accounts
    equals: {store: db, query: SELECT sum(cents) FROM orders}
timeout: 10s
