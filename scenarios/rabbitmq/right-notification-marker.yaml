# An email may be sent twice, which is tolerated here, but is never lost.
name: right-notification-marker on RabbitMQ
broker: {type: rabbitmq, queue: orders}
stores:
  cache: {type: redis}
  mailer: {type: http, expect: at-least-once}
consumer:
  build: go build -o ../../bin/consumers ../../examples/consumers
  command: ../../bin/consumers right-notification-marker
  env:
    AMQP_URL: ${broker.url}
    REDIS_URL: ${cache.url}
    MAILER_URL: ${mailer.url}
messages:
  - {id: "m-${n}", key: ada, body: {order_id: "o-${n}", account: ada, cents: 100}}
  - {id: "m-${n}", key: ada, body: {order_id: "o-${n}", account: ada, cents: 250}}
timeout: 10s
