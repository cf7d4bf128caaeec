package trial

import (
	"github.com/samber/lo"

	"bytes"
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/dustin/go-humanize/english"
	"github.com/google/uuid"

	"github.com/mqdup/mqdup/inject"
	"github.com/mqdup/mqdup/internal/completion"
	"github.com/mqdup/mqdup/internal/history"
	"github.com/mqdup/mqdup/internal/supervisor"
	"github.com/mqdup/mqdup/scenarios"
)

// maxPublishRetries is enough for a broker that delivers round-robin to reach the second instance.
const maxPublishRetries = 4

func (e *Executor) getMessage(number int) scenarios.Envelope {
	if e.config.Load != nil {
		return e.config.Load.Message(number)
	}
	return e.config.Messages[number-1]
}

func (e *Executor) getMessageName(number int) string { return e.getMessage(number).Name }

// currentNumber returns the number of the current batch's first message.
func (e *Executor) currentNumber() int { return e.waits.Profile.Batches[e.currentBatch].FirstNumber }

func (e *Executor) listNumbers(batchIndex int) []int {
	return e.waits.Profile.Batches[batchIndex].Numbers()
}

// beginBatch makes a batch the current one, and returns the numbers of its messages.
func (e *Executor) beginBatch(index int) []int {
	e.currentBatch, e.nextBatch, e.batchDisturbed = index, index+1, false
	e.markBatchStart(index)
	e.recorder.BeginBatch()
	e.recorder.ExpectSteps(e.waits.Profile.Batches[index].StepCounts)
	return e.listNumbers(index)
}

func (e *Executor) markBatchStart(index int) {
	if _, ok := e.batchStarts[index]; !ok {
		e.batchStarts[index] = e.recorder.Progress().EntryCount
	}
}

// expectDeliveries tells the recorder of a message that is about to be published.
func (e *Executor) expectDeliveries(number int, message scenarios.Envelope, copyCount int) {
	now := time.Now()
	e.highestNumber = max(e.highestNumber, number)
	e.recorder.ExpectDeliveries(number, message.ID, message.Body, copyCount, now)
	e.monitor.withLock(func() { e.monitor.meter.RecordPublish(copyCount, now) })
}

// expectMessage is expectDeliveries for an unchanged message, which it returns.
func (e *Executor) expectMessage(number int) scenarios.Envelope {
	message := e.getMessage(number)
	e.expectDeliveries(number, message, e.sandbox.Broker.CountCopies(message))
	return message
}

// PublishMessages publishes the messages with the given numbers.
func (e *Executor) PublishMessages(numbers ...int) {
	if e.err != nil || len(numbers) == 0 {
		return
	}
	e.send(lo.Map(numbers, func(number, _ int) scenarios.Envelope { return e.expectMessage(number) }))
}

func (e *Executor) send(messages []scenarios.Envelope) {
	e.callServer("publishing", func(ctx context.Context) error { return e.sandbox.Broker.Publish(ctx, messages...) })
	e.monitor.signal()
}

func (e *Executor) Publish(batch inject.Batch) { e.PublishMessages(e.beginBatch(batch.Index)...) }

// processBatchesBefore publishes each unpublished batch below the index once the previous one's steps are done.
func (e *Executor) processBatchesBefore(index int) {
	for e.err == nil && e.nextBatch < index {
		e.PublishMessages(e.beginBatch(e.nextBatch)...)
		e.waitForCompletion(completion.StepsDone)
	}
}

func (e *Executor) ProcessPrecedingBatches(batch inject.Batch) {
	if batch.Index > 0 {
		e.processBatchesBefore(batch.Index)
		e.waitForCompletion(completion.Acked)
	}
}

func (e *Executor) PublishRemaining() {
	for _, batch := range e.waits.Profile.Batches[e.nextBatch:] {
		e.recorder.ExpectSteps(batch.StepCounts)
		e.PublishMessages(batch.Numbers()...)
		e.nextBatch++
	}
}

func (e *Executor) PublishUndelivered(batch inject.Batch) {
	e.monitor.withLock(func() { e.monitor.pauseDeliveries = true })
	e.Publish(batch)
	// A paused ack may keep the broker from delivering. The message then waits in the broker, which tests the same.
	if len(e.pausedSteps) == 0 {
		e.waitUntil("the broker to deliver", func() (delivered bool) {
			e.monitor.withLock(func() { delivered = len(e.monitor.pausedDeliveries) > 0 })
			return delivered
		})
	}
}

func (e *Executor) PublishUnconfirmed(batch inject.Batch) {
	e.publishUnconfirmed(e.beginBatch(batch.Index))
}

func (e *Executor) publishUnconfirmed(numbers []int) {
	if e.err == nil && e.producer == nil {
		proxies := e.supervisor.Proxies
		if endpoints, err := proxies.Listen(history.Producer, history.Broker, e.sandbox.Broker); e.fail(err) {
			e.producer = e.sandbox.Broker.NewProducer(proxies.LocalAddresses(endpoints))
		}
	}
	e.unconfirmed = numbers
	e.attemptPublish(e.expectMessage(numbers[0]), true)
}

// attemptPublish makes one attempt of the producer. Only the first message goes through the proxy; the rest of the
// batch follows directly, so that the consumer receives a whole one.
func (e *Executor) attemptPublish(message scenarios.Envelope, dropConfirm bool) {
	e.recordFault(history.Producer, "sent %s %s", message.Name, lo.Ternary(dropConfirm, "and lost the confirm", "again"))
	e.monitor.withLock(func() { e.monitor.dropConfirms = dropConfirm })
	e.callServer("publishing through Toxiproxy", func(ctx context.Context) error {
		err := e.producer.Send(ctx, message)
		switch {
		case !dropConfirm || ctx.Err() != nil:
			return err
		case err == nil:
			return errors.New("the confirm arrived although it was to be dropped")
		}
		return nil
	})
	e.PublishMessages(e.unconfirmed[1:]...)
}

func (e *Executor) retryPublish(dropConfirm bool) {
	if e.config.Scenario.Broker.IdempotentProducer {
		e.attemptPublish(e.getMessage(e.unconfirmed[0]), dropConfirm) // the broker discards it
	} else {
		e.attemptPublish(e.expectMessage(e.unconfirmed[0]), dropConfirm)
	}
}

func (e *Executor) RetryPublish() { e.retryPublish(false) }

func (e *Executor) RetryPublishTo(i inject.Instance) {
	e.withInstance(i, func(instance *supervisor.Instance) {
		for attempt := 1; e.err == nil && e.supervisor.CountDeliveries(instance) == 0; attempt++ {
			if attempt > maxPublishRetries {
				e.fail(errors.New("the broker delivered every copy to the first instance, so the fault was not injected"))
			}
			deliveries := e.recorder.DeliveryCount(e.currentNumber())
			e.retryPublish(true)
			e.waitUntil("the broker to deliver the copy", func() bool {
				return e.idleTime() >= e.waits.BlockedThreshold() || e.recorder.DeliveryCount(e.currentNumber()) > deliveries
			})
		}
	})
}

func (e *Executor) Replay(batch inject.Batch) { e.replay(e.listNumbers(batch.Index)) }

func (e *Executor) replay(numbers []int) {
	newerCount := e.highestNumber - numbers[len(numbers)-1]
	e.recordFault(history.Producer, "sent %s again, after %s", e.getMessageName(numbers[0]), english.Plural(newerCount, "newer message", ""))
	e.outcome.options.Replayed = true
	e.PublishMessages(numbers...)
}

func (e *Executor) PublishWithNewIDs(batch inject.Batch) {
	var messages []scenarios.Envelope
	for _, number := range e.listNumbers(batch.Index) {
		message := withNewID(e.getMessage(number))
		e.expectDeliveries(number, message, e.sandbox.Broker.CountCopies(message))
		messages, e.outcome.options.NewIDs = append(messages, message), append(e.outcome.options.NewIDs, message.ID)
	}
	e.recordFault(history.Producer, "sent %s again, as %s", batch.Message, messages[0].ID)
	e.send(messages)
}

// withNewID returns the message with a new id of the same format. The body stays, since it is the same business event.
func withNewID(message scenarios.Envelope) scenarios.Envelope {
	oldID := message.ID
	switch {
	case uuid.Validate(oldID) == nil:
		message.ID = uuid.NewSHA1(uuid.NameSpaceOID, []byte(oldID)).String()
	case strings.Trim(oldID, "0123456789") == "":
		message.ID = "900" + oldID
	default:
		message.ID = oldID + "-again"
	}
	message.Headers = slices.Clone(message.Headers)
	for i, header := range message.Headers {
		if raw, _ := header.Value.([]byte); header.Value == oldID || bytes.Equal(raw, []byte(oldID)) {
			message.Headers[i].Value = message.ID
		}
	}
	return message
}

func (e *Executor) PublishAborted(batch inject.Batch) {
	e.markBatchStart(batch.Index)
	e.recordFault(history.Producer, "wrote %s in a transaction and aborted it", batch.Message)
	for _, number := range e.listNumbers(batch.Index) {
		message := e.getMessage(number)
		e.expectDeliveries(number, message, 0)
		e.callServer("aborting a transaction", func(ctx context.Context) error { return e.getLog().PublishAborted(ctx, message) })
	}
	e.waitUntil("the aborted batch to be fetched", func() bool { return e.recorder.Progress().AbortedRecords > 0 })
	e.recordEvidence("", "the aborted batch was fetched")
}
