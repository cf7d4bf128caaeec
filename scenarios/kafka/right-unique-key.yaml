# The order is its own dedupe record, even under a new message id.
name: right-unique-key on Kafka
broker: {type: kafka, topic: orders}
stores:
  db: {type: postgres, setup: ../schema/postgres.sql}
consumer:
  build: go build -o ../../bin/consumers ../../examples/consumers
  command: ../../bin/consumers right-unique-key
  env:
    KAFKA_BROKERS: ${broker.url}
    DATABASE_URL: ${db.url}
messages:
  - {id: "m-${n}", key: ada, body: {order_id: "o-${n}", account: ada, cents: 100}}
  - {id: "m-${n}", key: ada, body: {order_id: "o-${n}", account: ada, cents: 250}}
faults: [ack-loss, crash, rebalance, leader-failover, producer-retry, store-error, stall, shutdown, replay, broker-restart, producer-restart]
invariants:
  - {name: no order twice, store: db, unique: unique_orders.order_id}
  - name: balances add up
    store: db
    query: SELECT sum(balance) FROM accounts
    equals: {store: db, query: SELECT sum(cents) FROM unique_orders}
timeout: 10s
