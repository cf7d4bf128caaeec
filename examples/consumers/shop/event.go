// Package shop has the message type, clients and store operations that the example consumers share.
package shop

import (
	"context"
	"encoding/json"
	"fmt"

	"github.com/mqdup/mqdup/examples/consumers/transport"
)

// Event is a message with its body decoded. Each pattern reads only the fields that it needs.
type Event struct {
	transport.Message `json:"-"`

	OrderID string `json:"order_id"`
	Account string `json:"account"`
	Cents   int64  `json:"cents"`
	SKU     string `json:"sku"`
	Balance int64  `json:"balance"`
	Version int64  `json:"version"`
	From    string `json:"from"`
	To      string `json:"to"`
}

// DecodeEvent parses the body of m. An invalid body returns transport.ErrReject, since a retry cannot succeed.
func DecodeEvent(m transport.Message) (Event, error) {
	e := Event{Message: m}
	if err := json.Unmarshal(m.Body, &e); err != nil {
		return e, fmt.Errorf("%w: %w", transport.ErrReject, err)
	}
	return e, nil
}

// NewConsumer returns a consumer that calls handle with one event at a time.
func NewConsumer(handle func(context.Context, Event) error) transport.Consumer {
	return transport.Consumer{Handle: func(ctx context.Context, batch []transport.Message) error {
		e, err := DecodeEvent(batch[0])
		if err != nil {
			return err
		}
		return handle(ctx, e)
	}}
}

// Receipt returns the downstream message for e. Its id depends only on the order id.
func (e Event) Receipt() transport.Message {
	return transport.Message{Topic: "receipts", ID: "receipt-" + e.OrderID, Key: e.Account, Body: e.Body}
}
