# A rollback does not undo a charge, so a crash after the call charges twice.
name: wrong-payment-no-key on RabbitMQ
broker: {type: rabbitmq, queue: orders}
stores:
  db: {type: postgres, setup: ../schema/postgres.sql}
  payments: {type: http, idempotency_key: Idempotency-Key}
consumer:
  build: go build -o ../../bin/consumers ../../examples/consumers
  command: ../../bin/consumers wrong-payment-no-key
  env:
    AMQP_URL: ${broker.url}
    DATABASE_URL: ${db.url}
    PAYMENTS_URL: ${payments.url}
messages:
  - {id: "m-${n}", key: ada, body: {order_id: "o-${n}", account: ada, cents: 100}}
  - {id: "m-${n}", key: ada, body: {order_id: "o-${n}", account: ada, cents: 250}}
timeout: 10s
