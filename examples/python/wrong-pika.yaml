# Two instances both find no order, and both insert it.
name: wrong-pika
broker: {type: rabbitmq, queue: orders}
stores:
  db: {type: postgres, setup: schema.sql}
consumer:
  build: make -sC .. python
  command: .venv/bin/python pika_orders.py wrong
  env:
    AMQP_URL: ${broker.url}
    DATABASE_URL: ${db.url}
messages:
  - {id: "m-${n}", body: {order_id: "o-${n}", account: ada, cents: 100}}
  - {id: "m-${n}", body: {order_id: "o-${n}", account: ada, cents: 250}}
