package main

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"time"

	"github.com/jackc/pgx/v5"
	amqp "github.com/rabbitmq/amqp091-go"
)

const (
	queueName    = "orders"
	messageCount = 1500
)

// route maps "broker" and "db" to the host:port through which a consumer connects to them.
type route map[string]string

func (r route) brokerURL() string { return "amqp://mqdup:mqdup@" + r["broker"] }
func (r route) dbURL() string     { return "postgres://postgres@" + r["db"] + "/postgres?sslmode=disable" }

// measureThroughput runs the inbox example on a backlog, and returns the messages per second between its first and last order.
func (r route) measureThroughput(ctx context.Context) (rate float64, err error) {
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	schema, err := os.ReadFile("scenarios/schema/postgres.sql")
	if err != nil {
		return 0, err
	}
	db, err := pgx.Connect(ctx, r.dbURL())
	if err != nil {
		return 0, err
	}
	defer db.Close(ctx)
	notifyOnLastOrder := fmt.Sprintf(`CREATE FUNCTION notify_done() RETURNS trigger
		LANGUAGE plpgsql AS 'BEGIN NOTIFY done; RETURN NULL; END';
		CREATE TRIGGER last AFTER INSERT ON orders FOR EACH ROW WHEN (NEW.id = %d) EXECUTE FUNCTION notify_done();
		LISTEN done;`, messageCount)
	if _, err := db.Exec(ctx, "DROP SCHEMA public CASCADE; CREATE SCHEMA public;"+string(schema)+notifyOnLastOrder); err != nil {
		return 0, err
	}
	if err := r.publishBacklog(ctx); err != nil {
		return 0, err
	}
	consumer := exec.CommandContext(ctx, "bin/consumers", "right-inbox")
	consumer.Env = []string{"AMQP_URL=" + r.brokerURL(), "DATABASE_URL=" + r.dbURL()}
	if err := consumer.Start(); err != nil {
		return 0, err
	}
	defer func() {
		_ = consumer.Process.Signal(os.Interrupt)
		_ = consumer.Wait()
	}()
	if _, err := db.WaitForNotification(ctx); err != nil {
		return 0, fmt.Errorf("waiting for the last order: %w", err)
	}
	const rateQuery = "SELECT (count(*) - 1) / extract(epoch FROM max(created_at) - min(created_at)) FROM orders"
	err = db.QueryRow(ctx, rateQuery).Scan(&rate)
	return rate, err
}

func (r route) publishBacklog(ctx context.Context) error {
	conn, err := amqp.Dial(r.brokerURL())
	if err != nil {
		return err
	}
	defer conn.Close() // Close waits until the broker has received every message
	channel, err := conn.Channel()
	if err == nil {
		_, err = channel.QueueDeclare(queueName, true, false, false, false, nil)
	}
	for n := 0; n < messageCount && err == nil; n++ {
		body := fmt.Appendf(nil, `{"order_id":"o-%d","account":"a-%d","cents":100}`, n, n%100)
		err = channel.PublishWithContext(ctx, "", queueName, false, false, amqp.Publishing{MessageId: fmt.Sprint("m-", n), Body: body})
	}
	return err
}
