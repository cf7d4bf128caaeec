name: wallet top-ups
broker:
  type: rabbitmq
  queue: topups
stores:
  db:    {type: postgres, setup: schema.sql}
  cache: {type: redis}
  bank:  {type: http, idempotency_key: Idempotency-Key}
  out:   {type: queue, name: receipts}
consumer:
  command: python3 consumer.py
  env:
    AMQP_URL: ${broker.url}
    DATABASE_URL: ${db.url}
    REDIS_URL: ${cache.url}
    BANK_URL: ${bank.url}
messages:
  - id: m-1
    body: {ref: t-1, owner: ada, cents: 100}
  - id: m-2
    body: {ref: t-2, owner: ada, cents: 250}
faults: [ack-loss, crash]
invariants:
  - {name: no double top-ups, store: db, unique: topups.ref}
  - {name: balances add up, store: db, query: SELECT sum(cents) FROM wallets, equals: 350}
  - {name: two charges, store: bank, count: 2}
ignore: [db.audit_log, db.wallets.attempts]
known:
  - {fault: replay, harm: stale, store: db, reason: ordering fix is planned, until: 2027-06-30}
timeout: 30s
