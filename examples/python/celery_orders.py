"""Celery tasks on RabbitMQ. With acks_late, a task runs again if its worker dies before the ack."""

import os

import psycopg
from celery import Celery, Task
from celery.exceptions import Reject

import shop

app = Celery("orders", broker=os.environ["AMQP_URL"])
app.conf.update(
    task_default_queue="orders",
    task_acks_late=True,
    task_reject_on_worker_lost=True,
)


@app.task(name="place_once", bind=True)
def place_order_once(task: Task[[shop.Order], None], order: shop.Order) -> None:
    """Correct: the task id is inserted into the inbox in one transaction with the work."""
    try:
        with shop.connect_database() as db:
            shop.place_order_once(db, str(task.request.id), order)
    except psycopg.Error as error:
        # Celery acks a task that raises anything else, even with acks_late.
        raise Reject(str(error), requeue=True) from error


@app.task(name="place")
def place_order(order: shop.Order) -> None:
    """Faulty: a second run places the order again, and a database error drops it."""
    with shop.connect_database() as db, db.transaction():
        shop.place_order(db, order)
