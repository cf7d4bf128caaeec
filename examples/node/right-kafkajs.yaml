# Stock is decremented only when the order is new.
name: right-kafkajs
broker: {type: kafka, topic: orders}
stores:
  db: {type: mysql, setup: mysql.sql}
consumer:
  build: make -sC .. node
  command: node kafkajs-orders.js right
  env:
    KAFKA_BROKERS: ${broker.url}
    DATABASE_URL: mysql://${db.user}:${db.password}@${db.host}:${db.port}/${db.database}
messages:
  - {id: "m-${n}", key: tea, body: {order_id: "o-${n}", sku: tea}}
  - {id: "m-${n}", key: jam, body: {order_id: "o-${n}", sku: jam}}
