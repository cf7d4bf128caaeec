# One Redis script checks the marker, does the work and sets the marker atomically.
name: one Redis script
broker: {type: kafka, topic: orders}
stores:
  cache: {type: redis}
consumer:
  build: go build -o ../../bin/consumers ../../examples/consumers
  command: ../../bin/consumers right-redis-script
  env:
    KAFKA_BROKERS: ${broker.url}
    REDIS_URL: ${cache.url}
messages:
  - {id: "m-${n}", key: ada, body: {order_id: "o-${n}", account: ada, cents: 100}}
  - {id: "m-${n}", key: ada, body: {order_id: "o-${n}", account: ada, cents: 250}}
timeout: 5s
