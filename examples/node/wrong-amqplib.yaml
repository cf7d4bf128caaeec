# Look up, work, mark: it passes a lost ack, but a crash before the marker is set duplicates the order.
name: wrong-amqplib
broker: {type: rabbitmq, queue: orders}
stores:
  db: {type: postgres, setup: postgres.sql}
  cache: {type: redis}
consumer:
  build: make -sC .. node
  command: node amqplib-orders.js wrong
  env:
    AMQP_URL: ${broker.url}
    DATABASE_URL: ${db.url}
    REDIS_URL: ${cache.url}
messages:
  - {id: "m-${n}", body: {order_id: "o-${n}", account: ada, cents: 100}}
  - {id: "m-${n}", body: {order_id: "o-${n}", account: ada, cents: 250}}
