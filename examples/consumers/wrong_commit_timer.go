package main

import (
	"time"

	"github.com/mqdup/mqdup/examples/consumers/transport"
)

// newCommitTimerConsumer returns a consumer that has an idempotent handler, but a timer commits the offset of every
// polled record.
//
// It fails when the timer fires during a slow write and the instance then crashes: the committed offset is past a
// record that was never processed.
func newCommitTimerConsumer() transport.Consumer {
	consumer := newUniqueKeyConsumer()
	consumer.CommitInterval = 200 * time.Millisecond
	return consumer
}
