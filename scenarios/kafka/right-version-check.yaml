# The highest version wins, regardless of duplicates and of delivery order.
name: right-version-check on Kafka
broker: {type: kafka, topic: orders}
stores:
  db: {type: postgres, setup: ../schema/postgres.sql}
consumer:
  build: go build -o ../../bin/consumers ../../examples/consumers
  command: ../../bin/consumers right-version-check
  env:
    KAFKA_BROKERS: ${broker.url}
    DATABASE_URL: ${db.url}
messages:
  - id: m-${n}
    key: ada
    body:
      account: ada
      balance: 100
      version: ${n}
  - id: m-${n}
    key: ada
    body:
      account: ada
      balance: 250
      version: ${n}
timeout: 10s
