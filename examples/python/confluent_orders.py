"""Kafka with confluent-kafka and psycopg: `confluent_orders.py right|wrong`.

Both variants have a correct inbox, and use the client's auto-commit, which commits stored offsets every 5 s.
Faulty: by default an offset is stored when poll() returns, so it can be committed before the work is done.
Correct: the offset is stored manually, after the work.

Any error terminates the process, and its supervisor restarts it.
"""

import json
import os
import sys
from contextlib import closing

from confluent_kafka import Consumer

import shop


def main() -> None:
    store_manually = {"right": True, "wrong": False}[sys.argv[1]]
    settings = {
        "bootstrap.servers": os.environ["KAFKA_BROKERS"],
        "group.id": "orders",
        "auto.offset.reset": "earliest",
        "enable.auto.offset.store": not store_manually,
    }
    with shop.connect_database() as db, closing(Consumer(settings)) as consumer:
        consumer.subscribe(["orders"])
        while True:
            message = consumer.poll(1.0)
            if message is None:
                continue
            if message.error():
                print(message.error(), file=sys.stderr)
                continue
            order: shop.Order = json.loads(message.value() or b"")
            shop.place_order_once(db, order["order_id"], order)
            if store_manually:
                consumer.store_offsets(message)


if __name__ == "__main__":
    main()
