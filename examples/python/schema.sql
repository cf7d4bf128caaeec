CREATE TABLE accounts (
    name       text PRIMARY KEY,
    balance    bigint NOT NULL DEFAULT 0,
    updated_at timestamptz NOT NULL DEFAULT now()
);
INSERT INTO accounts (name) VALUES ('ada');

CREATE TABLE orders (
    id         bigserial PRIMARY KEY,
    reference  uuid NOT NULL DEFAULT gen_random_uuid(),
    order_id   text NOT NULL,
    account    text NOT NULL REFERENCES accounts,
    cents      bigint NOT NULL,
    created_at timestamptz NOT NULL DEFAULT now()
);

CREATE TABLE inbox (
    message_id  text PRIMARY KEY,
    received_at timestamptz NOT NULL DEFAULT now()
);
