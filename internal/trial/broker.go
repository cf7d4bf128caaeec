package trial

import (
	"context"
	"time"

	"github.com/mqdup/mqdup/inject"
	"github.com/mqdup/mqdup/internal/brokers"
	"github.com/mqdup/mqdup/internal/proxy"
)

// getLog returns the operations of a broker that supports inject.Offsets, Truncation or Transactions.
func (e *Executor) getLog() brokers.Log { return e.sandbox.Broker.(brokers.Log) }

func (e *Executor) KillLeader() {
	var election string
	e.lease.CPU.Release()
	e.callServer("killing the leader", func(ctx context.Context) (err error) {
		election, err = e.sandbox.Broker.KillLeader(ctx, e.getMessage(e.currentNumber()))
		return err
	})
	e.recordFault("", "the leader node was killed; %s", election)
}

func (e *Executor) RestartBroker() {
	for _, instance := range e.instances {
		e.supervisor.Block(instance)
		defer instance.Unblock()
	}
	e.lease.CPU.Release()
	start := time.Now()
	if !e.callServer("restarting the broker", func(ctx context.Context) error { return e.config.Servers.WithPriority(ctx, e.sandbox.Broker.Restart) }) {
		return
	}
	// A client's backoff may last as long again as the broker was down.
	e.waits.ExtraStuckTime = time.Since(start)
	e.extendBudget(e.waits.ExtraStuckTime)
	e.recordFault("", "the broker was killed and restarted")
	e.monitor.withLock(func() {
		e.monitor.pauseDeliveries = false
		resolveAll(e.monitor.pausedDeliveries, proxy.Discard)
	})
	for _, p := range e.pausedSteps {
		e.recordEvidence(p.step.Instance, "lost its connection %s", p)
		e.resolve(p, proxy.Discard)
	}
}

func (e *Executor) RewindOffsets() {
	e.callServer("rewinding the offsets", func(ctx context.Context) error { return e.getLog().Rewind(ctx) })
	e.recordFault("", "the offsets were rewound")
	e.outcome.options.Replayed = true
	e.recorder.ReopenCopies()
	for i := range e.config.Messages {
		e.expectMessage(i + 1)
	}
}

func (e *Executor) TruncateLog(batch inject.Batch) {
	var truncation string
	e.callServer("truncating the log", func(ctx context.Context) (err error) {
		truncation, err = e.getLog().Truncate(ctx, e.getMessage(e.listNumbers(batch.Index)[0]))
		return err
	})
	e.batchStarts[batch.Index] = e.batchStarts[batch.Index-1] // the timeline includes the record that was dropped
	e.recorder.ReopenCopies()
	e.recordFault("", "%s", truncation)
}
