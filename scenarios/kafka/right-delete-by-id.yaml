# A second delete matches no row.
name: right-delete-by-id on Kafka
broker: {type: kafka, topic: orders}
stores:
  db: {type: postgres, setup: ../schema/postgres.sql}
consumer:
  build: go build -o ../../bin/consumers ../../examples/consumers
  command: ../../bin/consumers right-delete-by-id
  env:
    KAFKA_BROKERS: ${broker.url}
    DATABASE_URL: ${db.url}
messages:
  - {id: "m-${n}", key: tea, body: {order_id: "o-${n}"}}
  - {id: "m-${n}", key: jam, body: {order_id: "o-${n}"}}
