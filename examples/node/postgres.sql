CREATE TABLE accounts (name text PRIMARY KEY, balance bigint NOT NULL);
INSERT INTO accounts VALUES ('ada', 0);

CREATE TABLE orders (
    id         uuid PRIMARY KEY DEFAULT gen_random_uuid(),
    order_id   text NOT NULL,
    account    text NOT NULL REFERENCES accounts,
    cents      bigint NOT NULL,
    created_at timestamptz NOT NULL DEFAULT now()
);

CREATE TABLE inbox (message_id text PRIMARY KEY, received_at timestamptz NOT NULL DEFAULT now());
