package shop

import (
	"context"
	"time"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo"
	"go.mongodb.org/mongo-driver/v2/mongo/options"
)

// PlaceOrderInMongoDB inserts the order and adds its amount to its account.
func PlaceOrderInMongoDB(ctx context.Context, db *mongo.Database, e Event) error {
	order := bson.M{"order_id": e.OrderID, "account": e.Account, "cents": e.Cents, "created_at": time.Now()}
	if _, err := db.Collection("orders").InsertOne(ctx, order); err != nil {
		return err
	}
	_, err := db.Collection("accounts").UpdateByID(ctx, e.Account,
		bson.M{"$inc": bson.M{"balance": e.Cents}}, options.UpdateOne().SetUpsert(true))
	return err
}
