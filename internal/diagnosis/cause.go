package diagnosis

// Cause is a known faulty pattern.
type Cause uint8

// The causes. Unknown means that the history fits none.
const (
	Unknown Cause = iota
	ReadsUncommitted
	VolatileDedupeKey
	DedupesByMessageID
	CallWithoutKey
	PublishRepeated
	WriteRetried
	CheckThenAct
	DedupeAfterCommit
	ConflictIgnored
	NoDedupe
	DedupesByOffset
	TransientQueue
	AcksUnfinishedWork
	PublishUnconfirmed
	StartsPastMessage
	AcksBeforeWork
	ErrorSwallowed
	NoOutbox
	DedupeBeforeWork
	UnguardedUpdate
	ConflictRetried
	DuplicateNotAcked
)

var descriptions = map[Cause]string{
	ReadsUncommitted: "The consumer handles records of aborted transactions. Set isolation.level to read_committed.",
	VolatileDedupeKey: "Only a Redis key prevents a duplicate from being applied. " +
		"Back it with a unique constraint in the store that holds the work.",
	DedupesByMessageID: "The same event under a new message id is handled as a new one. Deduplicate by its business key.",
	CallWithoutKey: "The call is made again, and the API cannot recognize the repeat. " +
		"Send an idempotency key that is derived from the business id, and name its header in the scenario.",
	PublishRepeated: "The message is published again. Publish and commit in one Kafka transaction; or give the output a stable id " +
		"by which its readers can deduplicate, and declare `expect: at-least-once`.",
	WriteRetried: "After an error, the handler repeated a write that had already been applied. Retry only idempotent writes.",
	CheckThenAct: "Both instances checked for a duplicate before either had written. A lookup is not a lock: " +
		"rely on a unique constraint, in the same transaction as the work.",
	DedupeAfterCommit: "The work commits before the dedupe record is written. Write both in one transaction.",
	ConflictIgnored: "One write detected the duplicate, but the handler continued with the next. " +
		"Make the other writes conditional on that one.",
	NoDedupe: "No step of the second delivery detected the first. Insert the message id (not its offset or its redelivered flag) " +
		"under a unique key, in the same transaction as the work.",
	DedupesByOffset: "A new message is skipped because an earlier one had its offset. Deduplicate by the message id.",
	TransientQueue:  "The broker lost a message when it restarted. Declare the queue as durable.",
	AcksUnfinishedWork: "The message was acknowledged while its write was still in flight. Commit only finished work: " +
		"store offsets after the handler, and never past a message that a worker still has.",
	PublishUnconfirmed: "The handler acknowledges without knowing that the broker accepted its publish. Wait for the confirm first.",
	StartsPastMessage:  "The next instance starts past the message. Commit offsets after the work, and start from the committed offset.",
	AcksBeforeWork:     "The message is acknowledged before its work is done. Acknowledge last.",
	ErrorSwallowed: "A step failed, and the handler continued as if the message were done. " +
		"Treat only a conflict as a duplicate, and let every other error cause a redelivery.",
	NoOutbox: "The message counts as done before its output is sent. " +
		"Write the output to an outbox in the same transaction, and send it from there.",
	DedupeBeforeWork: "The dedupe record is written before the work is done. Write both in one transaction.",
	UnguardedUpdate: "An older message overwrote what a newer one wrote. " +
		"Carry a version in the message, or guard the update with the state that it expects.",
	ConflictRetried:   "The duplicate raises an error, and the error is retried forever. Treat a conflict as done, and acknowledge.",
	DuplicateNotAcked: "The handler detects the duplicate, but never acknowledges it. Acknowledge duplicates too.",
}

// String describes the pattern and its fix. It is empty for Unknown.
func (c Cause) String() string { return descriptions[c] }
