package shop

import (
	"context"
	"database/sql"
	"log"
	"os"
	"time"

	"github.com/go-sql-driver/mysql"
	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/redis/go-redis/v9"
	"go.mongodb.org/mongo-driver/v2/mongo"
	"go.mongodb.org/mongo-driver/v2/mongo/options"
)

// Each client connects on first use and again after a failure. A missing or invalid variable terminates the program.

// NewPostgresPool returns a connection pool for DATABASE_URL.
func NewPostgresPool() *pgxpool.Pool {
	return must(pgxpool.New(context.Background(), requireEnv("DATABASE_URL")))
}

// NewMySQLPool returns a connection pool for MYSQL_DSN.
func NewMySQLPool() *sql.DB {
	config := must(mysql.ParseDSN(requireEnv("MYSQL_DSN")))
	config.InterpolateParams = true // one round trip for a statement, not two
	return sql.OpenDB(must(mysql.NewConnector(config)))
}

// NewRedisClient returns a client for REDIS_URL.
func NewRedisClient() *redis.Client {
	options := must(redis.ParseURL(requireEnv("REDIS_URL")))
	options.ReadTimeout = 30 * time.Second // the default of three seconds is too short for a loaded machine
	return redis.NewClient(options)
}

// NewMongoDBDatabase returns the database MONGODB_DATABASE at MONGODB_URL.
func NewMongoDBDatabase() *mongo.Database {
	return must(mongo.Connect(options.Client().ApplyURI(requireEnv("MONGODB_URL")))).Database(requireEnv("MONGODB_DATABASE"))
}

func requireEnv(name string) string {
	value := os.Getenv(name)
	if value == "" {
		log.Fatalf("this pattern needs %s", name)
	}
	return value
}

func must[T any](value T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return value
}
