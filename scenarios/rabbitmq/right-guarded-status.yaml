# A status changes only from the expected one, so a duplicate matches no row.
name: right-guarded-status on RabbitMQ
broker: {type: rabbitmq, queue: orders}
stores:
  db: {type: postgres, setup: ../schema/postgres.sql}
consumer:
  build: go build -o ../../bin/consumers ../../examples/consumers
  command: ../../bin/consumers right-guarded-status
  env:
    AMQP_URL: ${broker.url}
    DATABASE_URL: ${db.url}
messages:
  - {id: "m-${n}", key: o-1, body: {order_id: o-1, from: NEW, to: PAID}}
  - {id: "m-${n}", key: o-1, body: {order_id: o-1, from: PAID, to: SHIPPED}}
