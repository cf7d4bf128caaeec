# The inbox row and the work commit together, so every order is placed once.
name: right-pika
broker: {type: rabbitmq, queue: orders}
stores:
  db: {type: postgres, setup: schema.sql}
consumer:
  build: make -sC .. python
  command: .venv/bin/python pika_orders.py right
  env:
    AMQP_URL: ${broker.url}
    DATABASE_URL: ${db.url}
messages:
  - {id: "m-${n}", body: {order_id: "o-${n}", account: ada, cents: 100}}
  - {id: "m-${n}", body: {order_id: "o-${n}", account: ada, cents: 250}}
