-- The warehouse that the MySQL example consumers write to.

CREATE TABLE stock (
    sku        varchar(64) PRIMARY KEY,
    units      bigint NOT NULL,
    updated_at timestamp(6) NOT NULL DEFAULT CURRENT_TIMESTAMP(6) ON UPDATE CURRENT_TIMESTAMP(6)
);
INSERT INTO stock (sku, units) VALUES ('tea', 1000000), ('jam', 1000000);

-- No unique index on order_id, so an order can be inserted twice.
CREATE TABLE orders (
    id         bigint AUTO_INCREMENT PRIMARY KEY,
    reference  char(36) NOT NULL DEFAULT (uuid()),
    order_id   varchar(64) NOT NULL,
    sku        varchar(64) NOT NULL,
    created_at timestamp(6) NOT NULL DEFAULT CURRENT_TIMESTAMP(6)
);

CREATE TABLE unique_orders (
    id         bigint AUTO_INCREMENT PRIMARY KEY,
    reference  char(36) NOT NULL DEFAULT (uuid()),
    order_id   varchar(64) NOT NULL UNIQUE,
    sku        varchar(64) NOT NULL,
    created_at timestamp(6) NOT NULL DEFAULT CURRENT_TIMESTAMP(6)
);

CREATE TABLE inbox (
    message_id      varchar(255) PRIMARY KEY,
    status          varchar(16) NOT NULL,
    topic           varchar(255) NOT NULL,
    kafka_partition int NOT NULL,
    kafka_offset    bigint NOT NULL,
    received_at     timestamp(6) NOT NULL DEFAULT CURRENT_TIMESTAMP(6)
);
