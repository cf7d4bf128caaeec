package protocol

import (
	"time"
)

// EventKind classifies an event on a proxied connection.
type EventKind uint8

// The kinds of event. A call is Requested, then Sent or Dropped, then possibly Answered.
const (
	Opened    EventKind = iota + 1
	Closed              // the server side has closed; calls in flight get no reply
	Refused             // a connection was refused, by an injected outage or because the server is down
	Requested           // a call has reached the proxy; it can be paused
	Sent
	Dropped  // the call will never reach the server
	Answered // the server has applied the call and its reply has reached the proxy; it can be paused
	BrokerEventSeen
	DecodeFailed // the traffic could not be decoded, or the proxy itself failed
)

// Event is one entry in a trial's history.
type Event struct {
	Kind        EventKind
	At          time.Time
	Instance    string
	Server      string
	Connection  int
	Call        *Call
	Answer      Answer
	BrokerEvent BrokerEvent
	Err         error
}

// Store returns the name of the store that the event's call accesses.
func (e Event) Store() string {
	if e.Call != nil && e.Call.Store != "" {
		return e.Call.Store
	}
	return e.Server
}

// CallKind classifies a call by its effect.
type CallKind uint8

// The kinds of call.
const (
	Read      CallKind = iota // modifies nothing
	Write                     // may modify a store; includes a publish
	Begin                     // begins a transaction
	Commit                    // commits a transaction; also a pipeline or script that ends with a commit
	Rollback                  // rolls a transaction back
	Ack                       // settles or requeues deliveries: ack, nack, reject, offset commit
	Subscribe                 // requests messages or group membership; never a step
)

// Call is one request that may be a step of the handler.
type Call struct {
	Kind CallKind
	// Store overrides Event.Server as the store name, for a publish to an output store.
	Store string
	// Statement identifies the call and is equal in every run and for every message: it omits values, generated names and
	// list lengths. A commit's Statement includes its first write, to distinguish a poller's commit from the handler's.
	Statement string
	// Label is the short name used in trial ids: "insert-orders", "commit", "set", "ack".
	Label string
	// Text is the human-readable call, including its values, in at most MaxTextBytes.
	Text string
	// InTransaction is set if the call takes effect only at a later Commit.
	InTransaction bool
	// NoReply is set if the protocol has no reply to this call.
	NoReply bool
	// Keys are the keys that the call accesses in a key-value store.
	Keys []string
	// CopyIDs are the deliveries that an Ack covers and no earlier Ack did. An offset commit that covers none is not a Call.
	CopyIDs []string
	// BuildErrorRequest, if not nil, returns the bytes that replace the frame (and its RemainingBytes) so that the call has
	// no effect, the client receives a transient error, and the session is in the same state as after a real error.
	BuildErrorRequest func() []byte
}

// Answer is the result of a Call.
type Answer struct {
	Call        *Call
	Text        string // a summary: "1 row", "0", "OK", "error 23505 duplicate key"
	Failed      bool
	Empty       bool // the call matched and modified nothing, like an idle poll
	NeedsResend bool // the server only asked the client to prepare and resend the call (NOSCRIPT), so it is not a step
}
