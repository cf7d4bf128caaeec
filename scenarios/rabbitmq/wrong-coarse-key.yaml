# The customer's second order is dropped even with no fault, which only an invariant can show.
name: wrong-coarse-key on RabbitMQ
broker: {type: rabbitmq, queue: orders}
stores:
  db: {type: postgres, setup: ../schema/postgres.sql}
consumer:
  build: go build -o ../../bin/consumers ../../examples/consumers
  command: ../../bin/consumers wrong-coarse-key
  env:
    AMQP_URL: ${broker.url}
    DATABASE_URL: ${db.url}
messages:
  - {id: "m-${n}", key: ada, body: {order_id: "o-${n}", account: ada, cents: 100}}
  - {id: "m-${n}", key: ada, body: {order_id: "o-${n}", account: ada, cents: 250}}
invariants:
  - name: every order is placed
    store: db
    query: SELECT count(*) FROM orders
    equals: ${messages}
timeout: 10s
