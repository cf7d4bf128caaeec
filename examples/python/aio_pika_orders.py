"""RabbitMQ with aio-pika and asyncpg: `aio_pika_orders.py right|wrong`."""

import asyncio
import json
import os
import sys

import aio_pika
import asyncpg
from aio_pika.abc import AbstractIncomingMessage
from asyncpg.pool import PoolConnectionProxy


async def handle_atomically(db: PoolConnectionProxy, message: AbstractIncomingMessage) -> None:
    """Correct: the inbox row and the work commit together."""
    async with db.transaction():
        if await claim_message(db, message):
            await place_order(db, message)


async def handle_in_two_commits(db: PoolConnectionProxy, message: AbstractIncomingMessage) -> None:
    """Faulty: the inbox row commits first, so a crash before the second commit loses the order."""
    if await claim_message(db, message):
        async with db.transaction():
            await place_order(db, message)


async def claim_message(db: PoolConnectionProxy, message: AbstractIncomingMessage) -> bool:
    insert = "INSERT INTO inbox (message_id) VALUES ($1) ON CONFLICT DO NOTHING RETURNING true"
    return bool(await db.fetchval(insert, message.message_id))


async def place_order(db: PoolConnectionProxy, message: AbstractIncomingMessage) -> None:
    order = json.loads(message.body)
    account, cents = order["account"], order["cents"]
    await db.execute(
        "INSERT INTO orders (order_id, account, cents) VALUES ($1, $2, $3)", order["order_id"], account, cents
    )
    await db.execute(
        "UPDATE accounts SET balance = balance + $2, updated_at = now() WHERE name = $1", account, cents
    )


async def main() -> None:
    handle = {"right": handle_atomically, "wrong": handle_in_two_commits}[sys.argv[1]]
    pool = await asyncpg.create_pool(os.environ["DATABASE_URL"], min_size=1)

    async def on_message(message: AbstractIncomingMessage) -> None:
        async with message.process(requeue=True), pool.acquire() as db:
            await handle(db, message)

    async with await aio_pika.connect_robust(os.environ["AMQP_URL"]) as broker:
        channel = await broker.channel()
        await channel.set_qos(prefetch_count=10)
        queue = await channel.declare_queue("orders", durable=True)
        await queue.consume(on_message)
        await asyncio.Future()


if __name__ == "__main__":
    asyncio.run(main())
