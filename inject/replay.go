package inject

import "slices"

// maxReplays limits the batches that are replayed besides the representative of each message class.
const maxReplays = 16

var replay = Fault{
	Name:    Replay,
	Summary: "each old message is published again after the newer ones; on Kafka the offsets are also rewound",
	Default: true,
	plan: func(handler HandlerProfile) (trials []Trial) {
		if handler.OncePerOffset && !handler.SelectedByName {
			return []Trial{{SkipReason: "a Kafka transaction guarantees one output for each offset, " +
				"so a replayed message is published again by design; name `replay` to run it"}}
		}
		last := handler.lastBatch()
		// These trials are slow, because each waits for one ack after another.
		newTrial := func(repeat func(Harness, Instance)) Trial {
			return Trial{Slow: true, Run: func(h Harness) {
				a := startBefore(h, last)
				h.Publish(last)
				h.WaitUntilProcessed()
				repeat(h, a)
				h.CompleteAndVerify()
				h.RequireRedelivery()
			}}
		}
		for _, batch := range handler.Batches[:max(1, last.Index)] {
			if batch.Index < maxReplays || slices.ContainsFunc(handler.Representatives, func(b Batch) bool { return b.Index == batch.Index }) {
				replayBatch := func(in Injector, _ Breakpoint) { in.Replay(batch) }
				trial := newTrial(func(h Harness, _ Instance) { replayBatch(h, Breakpoint{}) })
				trial.Message, trial.Inject, trial.LikelyToFail = batch.Message, replayBatch, true
				trials = append(trials, trial)
			}
		}
		if handler.supports(Offsets) {
			trial := newTrial(func(h Harness, a Instance) {
				h.StopInstance(a)
				h.RewindOffsets()
				h.StartInstance()
			})
			trial.Variant = Rewind
			trials = append(trials, trial)
		}
		return trials
	},
}
