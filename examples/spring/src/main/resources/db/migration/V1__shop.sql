CREATE TABLE accounts (name text PRIMARY KEY, balance bigint NOT NULL);

CREATE TABLE orders (
    id        bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    reference uuid NOT NULL,
    order_id  text NOT NULL,
    account   text NOT NULL,
    cents     bigint NOT NULL,
    placed_at timestamp NOT NULL
);

CREATE TABLE processed_messages (
    message_id   text PRIMARY KEY,
    processed_at timestamptz NOT NULL DEFAULT now()
);
