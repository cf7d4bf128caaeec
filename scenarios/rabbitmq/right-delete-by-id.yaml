# A second delete matches no row.
name: right-delete-by-id on RabbitMQ
broker: {type: rabbitmq, queue: orders}
stores:
  db: {type: postgres, setup: ../schema/postgres.sql}
consumer:
  build: go build -o ../../bin/consumers ../../examples/consumers
  command: ../../bin/consumers right-delete-by-id
  env:
    AMQP_URL: ${broker.url}
    DATABASE_URL: ${db.url}
messages:
  - {id: "m-${n}", key: tea, body: {order_id: "o-${n}"}}
  - {id: "m-${n}", key: jam, body: {order_id: "o-${n}"}}
