CREATE TABLE stock (sku varchar(64) PRIMARY KEY, units int NOT NULL);
INSERT INTO stock VALUES ('tea', 1000000), ('jam', 1000000);

CREATE TABLE orders (
    id         bigint AUTO_INCREMENT PRIMARY KEY,
    order_id   varchar(64) NOT NULL UNIQUE,
    sku        varchar(64) NOT NULL,
    created_at datetime NOT NULL DEFAULT CURRENT_TIMESTAMP
);
