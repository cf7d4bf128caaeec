# The inbox row and the work commit together, so stock is decremented once.
name: right-inbox-mysql on Kafka
broker: {type: kafka, topic: orders}
stores:
  db: {type: mysql, setup: ../schema/mysql.sql}
consumer:
  build: go build -o ../../bin/consumers ../../examples/consumers
  command: ../../bin/consumers right-inbox-mysql
  env:
    KAFKA_BROKERS: ${broker.url}
    MYSQL_DSN: ${db.user}:${db.password}@tcp(${db.host}:${db.port})/${db.database}
messages:
  - {id: "m-${n}", key: tea, body: {order_id: "o-${n}", sku: tea}}
  - {id: "m-${n}", key: jam, body: {order_id: "o-${n}", sku: jam}}
timeout: 10s
