CREATE TABLE wallets (owner text PRIMARY KEY, cents bigint NOT NULL);
