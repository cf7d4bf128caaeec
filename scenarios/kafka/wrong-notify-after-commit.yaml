# A crash between the commit and the call loses the email.
name: wrong-notify-after-commit on Kafka
broker: {type: kafka, topic: orders}
stores:
  db: {type: postgres, setup: ../schema/postgres.sql}
  mailer: {type: http}
consumer:
  build: go build -o ../../bin/consumers ../../examples/consumers
  command: ../../bin/consumers wrong-notify-after-commit
  env:
    KAFKA_BROKERS: ${broker.url}
    DATABASE_URL: ${db.url}
    MAILER_URL: ${mailer.url}
messages:
  - {id: "m-${n}", key: ada, body: {order_id: "o-${n}", account: ada, cents: 100}}
  - {id: "m-${n}", key: ada, body: {order_id: "o-${n}", account: ada, cents: 250}}
timeout: 10s
