# Look up, work, mark: it passes a lost ack, but a crash before the marker is set duplicates the credit.
name: look up, work, then mark
broker: {type: kafka, topic: orders}
stores:
  cache: {type: redis}
consumer:
  build: go build -o ../../bin/consumers ../../examples/consumers
  command: ../../bin/consumers wrong-redis-balance
  env:
    KAFKA_BROKERS: ${broker.url}
    REDIS_URL: ${cache.url}
messages:
  - {id: "m-${n}", key: ada, body: {order_id: "o-${n}", account: ada, cents: 100}}
  - {id: "m-${n}", key: ada, body: {order_id: "o-${n}", account: ada, cents: 250}}
timeout: 5s
