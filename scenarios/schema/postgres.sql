-- The shop that the example consumers write to. Each pattern uses only a few of these tables.

-- Effects.

CREATE TABLE accounts (
    name       text PRIMARY KEY,
    balance    bigint NOT NULL,
    version    bigint NOT NULL DEFAULT 0,
    updated_at timestamptz NOT NULL DEFAULT now()
);

-- No unique index on order_id, so an order can be inserted twice.
CREATE TABLE orders (
    id         bigserial PRIMARY KEY,
    reference  uuid NOT NULL DEFAULT gen_random_uuid(),
    order_id   text NOT NULL,
    account    text NOT NULL,
    cents      bigint NOT NULL,
    created_at timestamptz NOT NULL DEFAULT now()
);
CREATE INDEX ON orders (order_id);

CREATE TABLE unique_orders (
    id         bigserial PRIMARY KEY,
    reference  uuid NOT NULL DEFAULT gen_random_uuid(),
    order_id   text NOT NULL UNIQUE,
    account    text NOT NULL,
    cents      bigint NOT NULL,
    created_at timestamptz NOT NULL DEFAULT now()
);

CREATE TABLE ledger (
    id            bigserial PRIMARY KEY,
    account       text NOT NULL REFERENCES accounts,
    order_id      text NOT NULL,
    cents         bigint NOT NULL,
    balance_after bigint NOT NULL,
    created_at    timestamptz NOT NULL DEFAULT now()
);

CREATE TABLE shipments (
    order_id   text PRIMARY KEY,
    status     text NOT NULL,
    updated_at timestamptz NOT NULL DEFAULT now()
);
INSERT INTO shipments (order_id, status) VALUES ('o-1', 'NEW');

CREATE TABLE reservations (
    order_id text PRIMARY KEY,
    sku      text NOT NULL
);
INSERT INTO reservations VALUES ('o-1', 'tea'), ('o-2', 'jam'), ('o-3', 'tea');

-- Deferred work.

CREATE TABLE outbox (
    id         bigserial PRIMARY KEY,
    message_id text NOT NULL UNIQUE,
    topic      text NOT NULL,
    key        text NOT NULL,
    body       text NOT NULL,
    sent_at    timestamptz
);
CREATE INDEX ON outbox (id) WHERE sent_at IS NULL;

CREATE TABLE jobs (
    id         bigserial PRIMARY KEY,
    message_id text NOT NULL UNIQUE,
    order_id   text NOT NULL,
    account    text NOT NULL,
    cents      bigint NOT NULL,
    status     text NOT NULL DEFAULT 'pending'
);
CREATE INDEX ON jobs (id) WHERE status = 'pending';

-- Dedupe records.

CREATE TABLE inbox (
    message_id      text PRIMARY KEY,
    status          text NOT NULL DEFAULT 'processed',
    topic           text,
    kafka_partition int,
    kafka_offset    bigint,
    received_at     timestamptz NOT NULL DEFAULT now()
);

CREATE TABLE offset_inbox (
    topic           text,
    kafka_partition int,
    kafka_offset    bigint,
    received_at     timestamptz NOT NULL DEFAULT now(),
    PRIMARY KEY (topic, kafka_partition, kafka_offset)
);

CREATE TABLE last_seen (
    account    text PRIMARY KEY,
    message_id text NOT NULL
);
