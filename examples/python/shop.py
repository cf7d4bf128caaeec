"""The database work that the psycopg examples share."""

import os
from typing import TypedDict

import psycopg


class Order(TypedDict):
    order_id: str
    account: str
    cents: int


def connect_database() -> psycopg.Connection:
    return psycopg.connect(os.environ["DATABASE_URL"], autocommit=True)


def place_order(db: psycopg.Connection, order: Order) -> None:
    """Insert the order and add it to the balance. The caller supplies the transaction."""
    db.execute(
        "INSERT INTO orders (order_id, account, cents) VALUES (%(order_id)s, %(account)s, %(cents)s)", order
    )
    db.execute(
        "UPDATE accounts SET balance = balance + %(cents)s, updated_at = now() WHERE name = %(account)s",
        order,
    )


def place_order_once(db: psycopg.Connection, message_id: str, order: Order) -> None:
    """Place the order in one transaction with its inbox row, unless that row already exists."""
    with db.transaction():
        claim = db.execute("INSERT INTO inbox (message_id) VALUES (%s) ON CONFLICT DO NOTHING", [message_id])
        if claim.rowcount == 1:
            place_order(db, order)
