# Every attempt has the same idempotency key, so the charges match the orders.
name: right-payment-key on Kafka
broker: {type: kafka, topic: orders}
stores:
  db: {type: postgres, setup: ../schema/postgres.sql}
  payments: {type: http, idempotency_key: Idempotency-Key}
consumer:
  build: go build -o ../../bin/consumers ../../examples/consumers
  command: ../../bin/consumers right-payment-key
  env:
    KAFKA_BROKERS: ${broker.url}
    DATABASE_URL: ${db.url}
    PAYMENTS_URL: ${payments.url}
messages:
  - {id: "m-${n}", key: ada, body: {order_id: "o-${n}", account: ada, cents: 100}}
  - {id: "m-${n}", key: ada, body: {order_id: "o-${n}", account: ada, cents: 250}}
invariants:
  - name: charges match orders
    store: payments
    query: sum(body.cents)
    equals: {store: db, query: SELECT sum(cents) FROM unique_orders}
timeout: 10s
