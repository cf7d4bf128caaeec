package main

import (
	"context"
	"time"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo"

	"github.com/mqdup/mqdup/examples/consumers/shop"
	"github.com/mqdup/mqdup/examples/consumers/transport"
)

// newInboxMongoDBConsumer returns a consumer that writes the message id and the work in one MongoDB transaction, which
// needs a replica set.
//
// It is idempotent because both commit or neither does, and _id is unique.
func newInboxMongoDBConsumer() transport.Consumer {
	db := shop.NewMongoDBDatabase()
	return shop.NewConsumer(func(ctx context.Context, e shop.Event) error {
		session, err := db.Client().StartSession()
		if err != nil {
			return err
		}
		defer session.EndSession(ctx)
		_, err = session.WithTransaction(ctx, func(ctx context.Context) (any, error) {
			_, err := db.Collection("inbox").InsertOne(ctx, bson.M{"_id": e.ID, "received_at": time.Now()})
			if mongo.IsDuplicateKeyError(err) {
				return nil, transport.ErrDuplicate
			}
			if err != nil {
				return nil, err
			}
			return nil, shop.PlaceOrderInMongoDB(ctx, db, e)
		})
		return err
	})
}
