# Redis is only a cache; the inbox rejects duplicates.
name: right-amqplib
broker: {type: rabbitmq, queue: orders}
stores:
  db: {type: postgres, setup: postgres.sql}
  cache: {type: redis}
consumer:
  build: make -sC .. node
  command: node amqplib-orders.js right
  env:
    AMQP_URL: ${broker.url}
    DATABASE_URL: ${db.url}
    REDIS_URL: ${cache.url}
messages:
  - {id: "m-${n}", body: {order_id: "o-${n}", account: ada, cents: 100}}
  - {id: "m-${n}", body: {order_id: "o-${n}", account: ada, cents: 250}}
