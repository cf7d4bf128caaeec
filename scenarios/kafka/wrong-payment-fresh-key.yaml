# An idempotency key that is generated on each attempt prevents no duplicate.
name: wrong-payment-fresh-key on Kafka
broker: {type: kafka, topic: orders}
stores:
  payments: {type: http, idempotency_key: Idempotency-Key}
consumer:
  build: go build -o ../../bin/consumers ../../examples/consumers
  command: ../../bin/consumers wrong-payment-fresh-key
  env:
    KAFKA_BROKERS: ${broker.url}
    PAYMENTS_URL: ${payments.url}
messages:
  - {id: "m-${n}", key: ada, body: {order_id: "o-${n}", account: ada, cents: 100}}
  - {id: "m-${n}", key: ada, body: {order_id: "o-${n}", account: ada, cents: 250}}
timeout: 10s
