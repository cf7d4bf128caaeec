# Each order has its receipt, sent at least once under a stable id.
name: right-outbox on RabbitMQ
broker: {type: rabbitmq, queue: orders}
stores:
  db: {type: postgres, setup: ../schema/postgres.sql}
  out: {type: queue, name: receipts, expect: at-least-once}
consumer:
  build: go build -o ../../bin/consumers ../../examples/consumers
  command: ../../bin/consumers right-outbox
  env:
    AMQP_URL: ${broker.url}
    DATABASE_URL: ${db.url}
messages:
  - {id: "m-${n}", key: ada, body: {order_id: "o-${n}", account: ada, cents: 100}}
  - {id: "m-${n}", key: ada, body: {order_id: "o-${n}", account: ada, cents: 250}}
timeout: 10s
