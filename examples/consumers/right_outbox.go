package main

import (
	"context"
	"errors"

	"github.com/jackc/pgx/v5"

	"github.com/mqdup/mqdup/examples/consumers/shop"
	"github.com/mqdup/mqdup/examples/consumers/transport"
)

// newOutboxConsumer returns a consumer that writes the order and its receipt in one transaction. A relay publishes the
// receipts, then marks them as sent.
//
// Every order has a receipt, and no receipt is marked before the broker has confirmed it. A receipt may be published
// twice, always with the same id.
func newOutboxConsumer() transport.Consumer {
	db, publisher := shop.NewPostgresPool(), &transport.Publisher{}
	consumer := shop.NewConsumer(func(ctx context.Context, e shop.Event) error {
		return shop.RunInTransaction(ctx, db, e, shop.AddUniqueOrder, addToOutbox)
	})
	consumer.Poll = func(ctx context.Context) error { return relayOutbox(ctx, db, publisher) }
	return consumer
}

func addToOutbox(ctx context.Context, db shop.DB, e shop.Event) error {
	m := e.Receipt()
	_, err := db.Exec(ctx, `INSERT INTO outbox (message_id, topic, key, body) VALUES ($1, $2, $3, $4)`,
		m.ID, m.Topic, m.Key, string(m.Body))
	return err
}

func relayOutbox(ctx context.Context, db shop.DB, publisher *transport.Publisher) error {
	for {
		var m transport.Message
		err := db.QueryRow(ctx, `SELECT message_id, topic, key, body FROM outbox WHERE sent_at IS NULL ORDER BY id LIMIT 1`).
			Scan(&m.ID, &m.Topic, &m.Key, &m.Body)
		if errors.Is(err, pgx.ErrNoRows) {
			return nil
		}
		if err != nil {
			return err
		}
		if err := publisher.Publish(ctx, m); err != nil {
			return err
		}
		if _, err := db.Exec(ctx, `UPDATE outbox SET sent_at = now() WHERE message_id = $1`, m.ID); err != nil {
			return err
		}
	}
}
