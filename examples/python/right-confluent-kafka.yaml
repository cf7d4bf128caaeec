# Offsets are stored after the work, so the auto-commit timer never commits an unprocessed record.
name: right-confluent-kafka
broker: {type: kafka, topic: orders}
stores:
  db: {type: postgres, setup: schema.sql}
consumer:
  build: make -sC .. python
  command: .venv/bin/python confluent_orders.py right
  env:
    KAFKA_BROKERS: ${broker.url}
    DATABASE_URL: ${db.url}
messages:
  - {id: "m-${n}", key: ada, body: {order_id: "o-${n}", account: ada, cents: 100}}
  - {id: "m-${n}", key: ada, body: {order_id: "o-${n}", account: ada, cents: 250}}
