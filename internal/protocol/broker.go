package protocol

// BrokerEventKind classifies a change of subscription or delivery state.
type BrokerEventKind uint8

// The kinds of broker event.
const (
	Ready     BrokerEventKind = iota + 1 // the instance would receive a message on any input; repeated after each NotReady
	NotReady                             // the instance is no longer Ready
	Joined                               // the instance has joined the consumer group, with or without an assignment
	Delivered                            // a copy is delivered to the instance
	Settled                              // the broker will not redeliver the copy
	Returned                             // the instance no longer has the copy, and the broker will redeliver it
	Aborted                              // a record of an aborted transaction was fetched, even if the client will skip it
	Warning                              // risky client behaviour that is not a violation; Text describes it and the fix
)

// Settlement is how a copy was Settled.
type Settlement string

// The settlements.
const (
	Acked     Settlement = "acknowledged"
	AutoAcked Settlement = "acknowledged on delivery"
	Rejected  Settlement = "rejected"
	Skipped   Settlement = "skipped" // the instance started at a later offset, for example one that it stores itself
)

// BrokerEvent is a change of subscription or delivery state, decoded from a broker connection.
type BrokerEvent struct {
	Kind BrokerEventKind
	// CopyID identifies a copy of a message in the broker: "topic/partition/offset", or a new id for each delivery
	// if the broker has no stable one.
	CopyID string
	// Source, ID and Body describe the message, for Delivered, Aborted and a Skipped copy.
	// Body only needs to remain valid as long as Frame.Bytes.
	Source string
	ID     string
	Body   []byte
	Text   string
	// Settlement is set for Settled.
	Settlement Settlement
	// Redelivered is set if the broker marks the delivery as a redelivery.
	Redelivered bool
}

// Semantics describes how a broker delivers and settles messages. The engine branches on these properties,
// never on the type of the broker.
type Semantics struct {
	// CumulativeAck: an ack covers all earlier messages, so an unacknowledged message does not block later ones
	// and clients may commit on a timer.
	CumulativeAck bool
	// SkipsWithoutAck: a consumer can move past a message without acknowledging it, or start at an offset of its own.
	SkipsWithoutAck bool
	// RetainsAcked: an acknowledged copy keeps its CopyID and can be delivered again, with no further ack required.
	RetainsAcked bool
	// HasSessions: group membership and transactions outlive a connection until a timeout, and the broker rejects
	// the acks of an evicted member.
	HasSessions bool
	// Partitioned: each instance receives only the messages of the partitions assigned to it.
	Partitioned bool
	// HasTransientQueues: a consumer can declare a queue whose messages a broker restart deletes.
	HasTransientQueues bool
}
