package main

import (
	"github.com/mqdup/mqdup/examples/consumers/transport"
)

// newParallelWorkersConsumer returns a consumer that has an idempotent handler, but processes records concurrently and
// commits each when it finishes.
//
// Committing an offset also commits every earlier one. It fails when a later record finishes first and the instance
// crashes before an earlier one is processed.
func newParallelWorkersConsumer() transport.Consumer {
	consumer := newUniqueKeyConsumer()
	consumer.Parallel = true
	return consumer
}
