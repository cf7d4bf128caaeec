package main

import (
	"context"
	"errors"

	"github.com/jackc/pgx/v5"

	"github.com/mqdup/mqdup/examples/consumers/shop"
	"github.com/mqdup/mqdup/examples/consumers/transport"
)

// newSaveThenProcessConsumer returns a consumer that stores each message as a job under its id and acks. A worker
// processes the jobs later.
//
// It is idempotent because the job is stored before the ack, and is marked as done in the same transaction as its work.
func newSaveThenProcessConsumer() transport.Consumer {
	db := shop.NewPostgresPool()
	consumer := shop.NewConsumer(func(ctx context.Context, e shop.Event) error {
		return shop.CheckRowsAffected(db.Exec(ctx, `INSERT INTO jobs (message_id, order_id, account, cents) VALUES ($1, $2, $3, $4)
			ON CONFLICT DO NOTHING`, e.ID, e.OrderID, e.Account, e.Cents))
	})
	consumer.Poll = func(ctx context.Context) error {
		for {
			var e shop.Event
			err := db.QueryRow(ctx, `SELECT message_id, order_id, account, cents FROM jobs
				WHERE status = 'pending' ORDER BY id LIMIT 1`).Scan(&e.ID, &e.OrderID, &e.Account, &e.Cents)
			if errors.Is(err, pgx.ErrNoRows) {
				return nil
			}
			if err == nil {
				err = shop.RunInTransaction(ctx, db, e, finishJob, shop.AddOrder, shop.CreditAccount)
			}
			if err != nil && !errors.Is(err, transport.ErrDuplicate) {
				return err
			}
		}
	}
	return consumer
}

// finishJob matches no row if another instance has already finished the job.
func finishJob(ctx context.Context, db shop.DB, e shop.Event) error {
	return shop.CheckRowsAffected(db.Exec(ctx, `UPDATE jobs SET status = 'done' WHERE message_id = $1 AND status = 'pending'`, e.ID))
}
