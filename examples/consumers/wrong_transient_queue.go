package main

import (
	"github.com/mqdup/mqdup/examples/consumers/transport"
)

// newTransientQueueConsumer returns a consumer that has an idempotent handler, but declares a queue that is not
// durable.
//
// It fails when the broker restarts: the queue is deleted with all of its messages.
func newTransientQueueConsumer() transport.Consumer {
	consumer := newUniqueKeyConsumer()
	consumer.TransientQueue = true
	return consumer
}
