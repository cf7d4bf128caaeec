# With no dedupe at all, any second delivery places the order again.
name: wrong-naive on RabbitMQ
broker: {type: rabbitmq, queue: orders}
stores:
  db: {type: postgres, setup: ../schema/postgres.sql}
consumer:
  build: go build -o ../../bin/consumers ../../examples/consumers
  command: ../../bin/consumers wrong-naive
  env:
    AMQP_URL: ${broker.url}
    DATABASE_URL: ${db.url}
messages:
  - {id: "m-${n}", key: ada, body: {order_id: "o-${n}", account: ada, cents: 100}}
  - {id: "m-${n}", key: ada, body: {order_id: "o-${n}", account: ada, cents: 250}}
timeout: 10s
