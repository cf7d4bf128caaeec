# A task with acks_late may run twice; its inbox skips the second run.
name: right-celery
broker: {type: rabbitmq, queue: orders}
stores:
  db: {type: postgres, setup: schema.sql}
consumer:
  build: make -sC .. python
  command: .venv/bin/celery -A celery_orders worker -c 1 -n worker-${instance.id} --without-mingle
  env:
    AMQP_URL: ${broker.url}
    DATABASE_URL: ${db.url}
messages:
  - id: m-${n}
    headers: {lang: py, task: place_once, id: "m-${n}"}
    properties: {correlation_id: "m-${n}", content_encoding: utf-8}
    body: [[{order_id: "o-${n}", account: ada, cents: 100}], {}, {}]  # args, kwargs, workflow
  - id: m-${n}
    headers: {lang: py, task: place_once, id: "m-${n}"}
    properties: {correlation_id: "m-${n}", content_encoding: utf-8}
    body: [[{order_id: "o-${n}", account: ada, cents: 250}], {}, {}]
