"""RabbitMQ with pika and psycopg: `pika_orders.py right|wrong`.

Any error terminates the process. Its supervisor restarts it, and the broker requeues the message.
"""

import json
import os
import sys

import pika
import psycopg
from pika.adapters.blocking_connection import BlockingChannel
from pika.spec import Basic, BasicProperties

import shop


def select_then_insert(db: psycopg.Connection, _message_id: str, order: shop.Order) -> None:
    """Faulty: two instances that process the message concurrently both find no row, and both insert."""
    with db.transaction():
        if not db.execute("SELECT 1 FROM orders WHERE order_id = %(order_id)s", order).fetchone():
            shop.place_order(db, order)


def main() -> None:
    handle = {"right": shop.place_order_once, "wrong": select_then_insert}[sys.argv[1]]
    db = shop.connect_database()

    def on_message(
        channel: BlockingChannel, method: Basic.Deliver, properties: BasicProperties, body: bytes
    ) -> None:
        handle(db, str(properties.message_id), json.loads(body))
        channel.basic_ack(method.delivery_tag or 0)

    with db, pika.BlockingConnection(pika.URLParameters(os.environ["AMQP_URL"])) as broker:
        channel = broker.channel()
        channel.queue_declare("orders", durable=True)
        channel.basic_qos(prefetch_count=10)
        channel.basic_consume("orders", on_message)
        channel.start_consuming()


if __name__ == "__main__":
    main()
