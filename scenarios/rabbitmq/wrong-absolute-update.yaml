# A redelivered old message restores the old balance.
name: wrong-absolute-update on RabbitMQ
broker: {type: rabbitmq, queue: orders}
stores:
  db: {type: postgres, setup: ../schema/postgres.sql}
consumer:
  build: go build -o ../../bin/consumers ../../examples/consumers
  command: ../../bin/consumers wrong-absolute-update
  env:
    AMQP_URL: ${broker.url}
    DATABASE_URL: ${db.url}
messages:
  - {id: "m-${n}", key: ada, body: {account: ada, balance: 100}}
  - {id: "m-${n}", key: ada, body: {account: ada, balance: 250}}
timeout: 10s
