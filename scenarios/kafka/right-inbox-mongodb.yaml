# The inbox document and the work commit together, so every order is placed once.
name: right-inbox-mongodb on Kafka
broker: {type: kafka, topic: orders}
stores:
  db: {type: mongodb}
consumer:
  build: go build -o ../../bin/consumers ../../examples/consumers
  command: ../../bin/consumers right-inbox-mongodb
  env:
    KAFKA_BROKERS: ${broker.url}
    MONGODB_URL: ${db.url}
    MONGODB_DATABASE: ${db.database}
messages:
  - {id: "m-${n}", key: ada, body: {order_id: "o-${n}", account: ada, cents: 100}}
  - {id: "m-${n}", key: ada, body: {order_id: "o-${n}", account: ada, cents: 250}}
timeout: 10s
