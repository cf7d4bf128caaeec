package main

import (
	"github.com/mqdup/mqdup/examples/consumers/transport"
)

// newAutoAckConsumer returns a consumer that has an idempotent handler, but acks each message on receipt.
//
// It fails on a crash at any time before the commit, because the broker does not redeliver an acked message.
func newAutoAckConsumer() transport.Consumer {
	consumer := newUniqueKeyConsumer()
	consumer.AckFirst = true
	return consumer
}
