// Package history records what the proxies observe in one trial: an ordered log of entries, and the state of
// deliveries and instances that derives from it. It does no I/O and reads no clock; every time comes from its caller.
package history

import (
	"encoding/json/jsontext"
	"encoding/json/v2"
	"time"

	"github.com/mqdup/mqdup/inject"
	"github.com/mqdup/mqdup/internal/protocol"
)

// The name of the broker among a scenario's servers, and those of the proxies' clients that are not instances.
const (
	Broker   = "broker"
	Producer = "producer"
	Setup    = "setup"
)

// DescribeClient returns the name of a client of the proxies as the subject of a sentence.
func DescribeClient(name string) string {
	if name == Producer || name == Setup {
		return "the " + name
	}
	return "instance " + name
}

// Kind is the type of an Entry. The values are those of a timeline in result.json.
type Kind string

// The kinds of entry.
const (
	Delivery Kind = "delivery" // the broker delivered a message to an instance
	Step     Kind = "step"     // an instance made a request
	Fault    Kind = "fault"    // mqdup injected a fault
	Note     Kind = "note"     // anything else that mqdup did or noticed
)

// Entry is one event of a trial. Its JSON form is one line of a saved history.
type Entry struct {
	// ID identifies a step from its request to its reply.
	ID       int       `json:"-"`
	Kind     Kind      `json:"kind"`
	At       time.Time `json:"at"`
	Instance string    `json:"instance,omitzero"`
	Text     string    `json:"text"`
	// Messages holds the number of a delivery's message, or those that an ack covers. Numbers count from 1 in
	// publish order; 0 is a message that the consumer published itself.
	Messages    []int `json:"messages,omitzero"`
	Redelivered bool  `json:"redelivered,omitzero"`
	AutoAcked   bool  `json:"auto_acked,omitzero"`

	inject.Statement
	// Server differs from Store for a publish to an output queue or topic.
	Server         string           `json:"server,omitzero"`
	Connection     int              `json:"connection,omitzero"`
	Operation      inject.Operation `json:"operation,omitzero"`
	Label          string           `json:"label,omitzero"`
	Keys           []string         `json:"keys,omitzero"`
	InTransaction  bool             `json:"in_transaction,omitzero"`
	NoReply        bool             `json:"no_reply,omitzero"`
	CanInjectError bool             `json:"can_inject_error,omitzero"`
	// Polled is set if the instance also makes this statement when it has no work.
	Polled bool `json:"polled,omitzero"`
	// DuringStartup is set if the instance had not yet sent its subscribe request.
	DuringStartup bool `json:"during_startup,omitzero"`
	// Dropped is set if the request never reached its server.
	Dropped bool `json:"dropped,omitzero"`

	RepliedAt   time.Time `json:"replied_at,omitzero"`
	Reply       string    `json:"reply,omitzero"`
	Failed      bool      `json:"failed,omitzero"`
	Empty       bool      `json:"empty,omitzero"`
	NeedsResend bool      `json:"needs_resend,omitzero"`
}

var operations = map[protocol.CallKind]inject.Operation{
	protocol.Read: inject.Read, protocol.Write: inject.Write, protocol.Begin: inject.Begin,
	protocol.Commit: inject.Commit, protocol.Rollback: inject.Rollback, protocol.Ack: inject.Ack,
}

func newStep(id int, event protocol.Event) *Entry {
	call := event.Call
	return &Entry{
		ID: id, Kind: Step, At: event.At, Instance: event.Instance, Text: call.Text,
		Store: event.Store(), Pattern: call.Statement, Server: event.Server, Connection: event.Connection,
		Operation: operations[call.Kind], Label: call.Label, Keys: call.Keys,
		InTransaction: call.InTransaction, NoReply: call.NoReply, CanInjectError: call.BuildErrorRequest != nil,
	}
}

// IsStep reports whether the entry is a request of an instance.
func (e Entry) IsStep() bool { return e.Kind == Step }

// IsAck reports whether the entry is an ack, a reject or an offset commit.
func (e Entry) IsAck() bool { return e.Operation == inject.Ack }

// HasReply reports whether the step's reply has reached the proxy.
func (e Entry) HasReply() bool { return !e.RepliedAt.IsZero() }

// IsDurable reports whether the step's change, if it makes one, survives the instance.
func (e Entry) IsDurable() bool {
	return e.Operation == inject.Commit || e.Operation == inject.Write && !e.InTransaction
}

// IsAppliedWrite reports whether the step is a write that changed something, in a transaction or not.
func (e Entry) IsAppliedWrite() bool { return e.Operation == inject.Write && e.hasEffect() }

// IsDurableChange reports whether the step made a change that survives the instance.
func (e Entry) IsDurableChange() bool { return e.IsDurable() && e.hasEffect() }

func (e Entry) hasEffect() bool {
	return (e.NoReply || e.HasReply()) && !e.Empty && !e.Failed && !e.NeedsResend
}

// MarshalJSONLines encodes entries as one JSON object a line.
func MarshalJSONLines(entries []Entry) (lines []byte, err error) {
	for _, entry := range entries {
		line, err := json.Marshal(entry, jsontext.AllowInvalidUTF8(true))
		if err != nil {
			return nil, err
		}
		lines = append(append(lines, line...), '\n')
	}
	return lines, nil
}
