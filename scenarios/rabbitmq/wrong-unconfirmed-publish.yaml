# A closed connection drops the receipt, and the order is still acked.
name: wrong-unconfirmed-publish on RabbitMQ
broker: {type: rabbitmq, queue: orders}
stores:
  out: {type: queue, name: receipts, expect: at-least-once}
consumer:
  build: go build -o ../../bin/consumers ../../examples/consumers
  command: ../../bin/consumers wrong-unconfirmed-publish
  env:
    AMQP_URL: ${broker.url}
messages:
  - {id: "m-${n}", key: ada, body: {order_id: "o-${n}", account: ada, cents: 100}}
  - {id: "m-${n}", key: ada, body: {order_id: "o-${n}", account: ada, cents: 250}}
timeout: 10s
