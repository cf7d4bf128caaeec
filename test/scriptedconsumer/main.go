// Scriptedconsumer is a consumer for tests. It runs the script in the variable SCRIPT, which has one routine a line:
//
//	message: redis EXISTS done:{id}; if {last} goto duplicate; redis INCRBY balance {cents}; ack
//	duplicate: ack
//
// These routines are event handlers:
//
//	start         before the consumer subscribes
//	message       for each delivery, one at a time
//	error         when a step of a message fails, instead of its remaining steps
//	ack-error     likewise when the broker rejects an ack; without it, the handler continues
//	assigned      Kafka: before the consumer fetches from {offset}
//	disconnected  RabbitMQ: when the subscription has ended; if it returns, the consumer subscribes again
//	sigterm       on SIGTERM; without it, the signal terminates the process
//	every 50ms    periodically
//	after 50ms    once, that long after the start
//
// Arguments are split at spaces, except in double quotes. {name} is a field of the body, {id}, {offset}, {instance},
// {now}, {uuid}, {random}, or {last}: the result of the last step. The verbs are in steps.go and clients.go.
package main

import (
	"context"
	"encoding/csv"
	"encoding/json"
	"log"
	"os"
	"os/signal"
	"strings"
	"sync"
	"syscall"
	"time"
)

const inputName = "orders"

// step is a verb and its arguments.
type step []string

type consumer struct {
	routines  map[string][]step
	broker    broker
	clients   clients
	seenKeys  sync.Map // of the verb test-and-set
	openConns sync.Map // of the verb send; a reference keeps the garbage collector from closing them

	mu     sync.Mutex
	buffer []message
}

// broker is the interface of the Kafka and RabbitMQ clients.
type broker interface {
	consume()
	// storeOffset marks a message as finished. With inOrder, commit covers it only once the earlier ones are finished too.
	storeOffset(m message, inOrder bool)
	commit() error
	nack(m message, requeue bool)
	publish(destination, id string, body []byte) error
	disconnect()
}

type message struct {
	id     string
	body   []byte
	offset int64 // on RabbitMQ, the delivery tag
}

func main() {
	c := &consumer{routines: parseScript(os.Getenv("SCRIPT")), clients: newClients()}
	if url := os.Getenv("BROKER"); strings.HasPrefix(url, "amqp") {
		c.broker = &rabbitMQClient{consumer: c, url: url}
	} else {
		c.broker = newKafkaClient(c, url)
	}
	if c.routines["sigterm"] != nil {
		signaled, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM)
		defer stop()
		context.AfterFunc(signaled, func() { c.runRoutine("sigterm", message{}) })
	}
	c.runRoutine("start", message{})
	for name := range c.routines {
		if period, ok := strings.CutPrefix(name, "every "); ok {
			go func() {
				for range time.Tick(must(time.ParseDuration(period))) {
					c.runRoutine(name, message{})
				}
			}()
		}
		if delay, ok := strings.CutPrefix(name, "after "); ok {
			time.AfterFunc(must(time.ParseDuration(delay)), func() { c.runRoutine(name, message{}) })
		}
	}
	c.broker.consume()
	blockForever()
}

func parseScript(script string) map[string][]step {
	routines := map[string][]step{}
	for line := range strings.Lines(strings.TrimSpace(script)) {
		name, text, _ := strings.Cut(strings.TrimSpace(line), ":")
		var steps []step
		for words := range strings.SplitSeq(text, ";") {
			reader := csv.NewReader(strings.NewReader(strings.TrimSpace(words)))
			reader.Comma = ' '
			steps = append(steps, must(reader.Read()))
		}
		routines[name] = steps
	}
	return routines
}

// runRoutine runs a routine, and only logs its errors.
func (c *consumer) runRoutine(routine string, m message) *task {
	t := c.newTask(m)
	if err := t.run(c.routines[routine]); err != nil {
		log.Printf("%s: %v", routine, err)
	}
	return t
}

func (c *consumer) handle(m message) { c.newTask(m).handle(c.routines["message"]) }

func (c *consumer) newTask(m message) *task {
	t := &task{consumer: c, message: m, values: map[string]any{}}
	if m.body != nil {
		exitOnError(json.Unmarshal(m.body, &t.values))
	}
	t.values["id"], t.values["offset"], t.values["instance"] = m.id, m.offset, os.Getenv("INSTANCE")
	return t
}

func blockForever() { time.Sleep(time.Hour) }

// must and exitOnError terminate the process on an error in the script or its environment.
func must[T any](value T, err error) T {
	exitOnError(err)
	return value
}

func exitOnError(err error) {
	if err != nil {
		log.Fatal(err)
	}
}
