CREATE TABLE inbox (message_id text PRIMARY KEY, seen_at timestamptz NOT NULL DEFAULT now());
CREATE TABLE orders (
    id serial PRIMARY KEY,
    token uuid NOT NULL DEFAULT gen_random_uuid(),
    ref text NOT NULL UNIQUE,
    cents int NOT NULL,
    created_at timestamptz NOT NULL DEFAULT now()
);
CREATE TABLE lines (id serial PRIMARY KEY, order_id int NOT NULL REFERENCES orders, note text NOT NULL);
CREATE TABLE shipments (order_id text NOT NULL);
