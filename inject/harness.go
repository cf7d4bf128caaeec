package inject

// Instance identifies one running copy of the consumer. A copy that exits is restarted under the same Instance.
type Instance int

// Breakpoint is the handle of a breakpoint, with the instance that it pauses. A trial may set any number of them.
type Breakpoint struct {
	ID       int
	Instance Instance
}

// Injector holds the operations that inject a fault, in a trial of its own or under load.
//
// Operations return no error. After one has failed, the rest do nothing and the trial cannot pass.
type Injector interface {
	// Kill sends SIGKILL to the paused instance, and makes the broker evict it at once.
	Kill(Breakpoint)
	// Terminate sends SIGTERM to the paused instance, and lets it react.
	Terminate(Breakpoint)
	// WaitForExit waits for a grace period after Terminate, and then kills the instance.
	WaitForExit(Instance)
	// StartReplacement starts an instance in place of one that was killed.
	StartReplacement(Instance)
	// BlockBrokerTraffic withholds everything that the instance sends to the broker.
	BlockBrokerTraffic(Instance)
	// UnblockBrokerTraffic ends BlockBrokerTraffic.
	UnblockBrokerTraffic(Instance)
	// UnblockWithoutAck is UnblockBrokerTraffic, but withholds the instance's acks until the message is redelivered.
	UnblockWithoutAck(Instance)
	// EvictInstance makes the broker take its messages from the paused instance, whose traffic must be blocked.
	EvictInstance(Breakpoint)
	// WaitForTakeover waits until another instance has handled the evicted one's message, or cannot continue.
	WaitForTakeover(Breakpoint)
	// WaitForHandler waits until the instance has handled its current message, or cannot continue.
	WaitForHandler(Instance)

	// Resume forwards the paused frame.
	Resume(Breakpoint)
	// DropFrame drops the paused frame and closes its connection.
	DropFrame(Breakpoint)
	// InjectError turns the paused request into a transient error.
	InjectError(Breakpoint)
	// StartOutage makes the paused request's server unreachable until end is called.
	StartOutage(Breakpoint) (end func())
	// WaitForRetries waits during an outage until the paused instance has retried several times, or has given up.
	WaitForRetries(Breakpoint)

	// PublishUnconfirmed publishes the batch through a producer whose confirm is dropped.
	PublishUnconfirmed(Batch)
	// RetryPublish is that producer's retry.
	RetryPublish()
	// Replay publishes an earlier batch again.
	Replay(Batch)
	// WaitUntilProcessed waits until the consumer has processed what was published.
	WaitUntilProcessed()
}

// Harness holds all operations of a trial: an Injector, and those that set the trial up and verify it.
type Harness interface {
	Injector

	// StartInstance starts an instance and waits until it can receive messages.
	StartInstance() Instance
	// StartStandby starts an instance with its subscribe request paused. WaitForTakeover resumes that request.
	StartStandby() Instance
	// AllowSubscribe resumes a standby's subscribe request.
	AllowSubscribe(Instance)
	// StopInstance stops an idle instance.
	StopInstance(Instance)
	// WaitUntilReady waits until the instance can receive messages.
	WaitUntilReady(Instance)
	// WaitUntilJoined waits until the instance is a member of the consumer group.
	WaitUntilJoined(Instance)

	// SetBreakpoint makes the instance pause when it reaches the point.
	SetBreakpoint(Instance, Point) Breakpoint
	// WaitForBreakpoint waits until the instance is paused there.
	WaitForBreakpoint(Breakpoint)
	// Stall keeps the frame paused while later messages and commit timers run.
	Stall(Breakpoint)

	// ProcessPrecedingBatches publishes all earlier batches, one at a time, and waits for their acks.
	ProcessPrecedingBatches(Batch)
	// Publish publishes the batch, which becomes the current batch.
	Publish(Batch)
	// PublishUndelivered is Publish with the delivery paused at the proxy.
	PublishUndelivered(Batch)
	// PublishAborted writes the batch in a transaction that aborts, and waits until the consumer fetches it.
	PublishAborted(Batch)
	// PublishRemaining publishes all remaining batches at once.
	PublishRemaining()
	// PublishWithNewIDs publishes an earlier batch again under new message ids.
	PublishWithNewIDs(Batch)
	// RetryPublishTo repeats the retry, dropping each confirm, until a copy reaches the instance.
	RetryPublishTo(Instance)

	// KillLeader kills the node that leads the current batch's input, and waits for a new leader.
	KillLeader()
	// RestartBroker kills the broker, discards all paused frames, and restarts the broker on the same data.
	RestartBroker()
	// DeleteDedupeKeys deletes the dedupe keys and locks.
	DeleteDedupeKeys()
	// RewindOffsets resets the consumer's offsets to the start.
	RewindOffsets()
	// TruncateLog drops the last record of the log, so that the batch gets an offset that was used before.
	TruncateLog(Batch)

	// Verify waits until all is processed, and compares the stores with the baseline after the same batches.
	Verify()
	// CompleteAndVerify is Verify, then the remaining batches, then Verify again with the invariants.
	CompleteAndVerify()
	// RequireRedelivery requires evidence of a second delivery, unless the consumer stores its own offsets.
	RequireRedelivery()
	// RequireRetryDelivered is RequireRedelivery after RetryPublish, unless the producer is idempotent.
	RequireRetryDelivered()
	// RequireLiveness publishes the current batch again and requires a step. Nothing is compared after it.
	RequireLiveness()
}
