# The base scenario, to which each test applies its overrides.
broker: {type: kafka, topic: orders}
stores:
  cache: {type: redis}
consumer:
  command: consumers right-redis-script
  env:
    KAFKA_BROKERS: ${broker.url}
    REDIS_URL: ${cache.url}
messages:
  - {id: m-1, key: ada, body: {order_id: o-1, account: ada, cents: 100}}
  - {id: m-2, key: ada, body: {order_id: o-2, account: ada, cents: 250}}
faults: [ack-loss]
timeout: 10s
