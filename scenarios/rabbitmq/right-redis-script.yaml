# One script checks the marker, does the work and sets the marker atomically.
name: right-redis-script on RabbitMQ
broker: {type: rabbitmq, queue: orders}
stores:
  cache: {type: redis}
consumer:
  build: go build -o ../../bin/consumers ../../examples/consumers
  command: ../../bin/consumers right-redis-script
  env:
    AMQP_URL: ${broker.url}
    REDIS_URL: ${cache.url}
messages:
  - {id: "m-${n}", key: ada, body: {order_id: "o-${n}", account: ada, cents: 100}}
  - {id: "m-${n}", key: ada, body: {order_id: "o-${n}", account: ada, cents: 250}}
timeout: 10s
