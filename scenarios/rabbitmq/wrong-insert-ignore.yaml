# The second insert is ignored, but the stock is decremented again.
name: wrong-insert-ignore on RabbitMQ
broker: {type: rabbitmq, queue: orders}
stores:
  db: {type: mysql, setup: ../schema/mysql.sql}
consumer:
  build: go build -o ../../bin/consumers ../../examples/consumers
  command: ../../bin/consumers wrong-insert-ignore
  env:
    AMQP_URL: ${broker.url}
    MYSQL_DSN: ${db.user}:${db.password}@tcp(${db.host}:${db.port})/${db.database}
messages:
  - {id: "m-${n}", key: tea, body: {order_id: "o-${n}", sku: tea}}
  - {id: "m-${n}", key: jam, body: {order_id: "o-${n}", sku: jam}}
timeout: 10s
