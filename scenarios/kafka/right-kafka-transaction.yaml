# One receipt for each record read, in the transaction that commits its offset.
name: right-kafka-transaction on Kafka
broker: {type: kafka, topic: orders, idempotent_producer: true}
stores:
  out: {type: topic, name: receipts}
consumer:
  build: go build -o ../../bin/consumers ../../examples/consumers
  command: ../../bin/consumers right-kafka-transaction
  env:
    KAFKA_BROKERS: ${broker.url}
messages:
  - {id: "m-${n}", key: ada, body: {order_id: "o-${n}", account: ada, cents: 100}}
  - {id: "m-${n}", key: ada, body: {order_id: "o-${n}", account: ada, cents: 250}}
timeout: 10s
