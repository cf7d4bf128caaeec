package main

import (
	"github.com/mqdup/mqdup/examples/consumers/transport"
)

// newReadUncommittedConsumer returns a consumer that relies on a transactional producer to write each message once, and
// so dedupes by offset, but it reads at Kafka's default isolation level.
//
// It fails when the producer aborts and retries: it applies both the aborted record and the committed one.
func newReadUncommittedConsumer() transport.Consumer {
	consumer := newOffsetInboxConsumer()
	consumer.ReadUncommitted = true
	return consumer
}
