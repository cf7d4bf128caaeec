package inject

var producerRetry = Fault{
	Name:    ProducerRetry,
	Summary: "the publisher's confirm is dropped, so it publishes the message again under the same id",
	Default: true,
	plan: func(handler HandlerProfile) (trials []Trial) {
		for _, batch := range handler.Representatives {
			publishTwice := func(in Injector, _ Breakpoint) {
				in.PublishUnconfirmed(batch)
				in.WaitUntilProcessed()
				in.RetryPublish()
			}
			trial := newBatchTrial(batch, "", func(h Harness) {
				startBefore(h, batch)
				publishTwice(h, Breakpoint{})
				h.WaitUntilProcessed()
				h.RequireRetryDelivered()
				h.CompleteAndVerify()
			})
			trial.Inject = publishTwice
			trials = append(trials, trial)
		}
		for _, p := range handler.listPoints() {
			if handler.supports(Competition) && !p.After && p.Mutates() {
				trials = append(trials, newPointTrial(p, "", func(h Harness) { raceCopies(h, p) }))
			}
		}
		return trials
	},
}

// raceCopies delivers the retried copy to B while A is paused in the original.
func raceCopies(h Harness, p Point) {
	a, b := startPair(h, p.Batch)
	breakpoint := h.SetBreakpoint(a, p)
	h.PublishUnconfirmed(p.Batch)
	h.WaitForBreakpoint(breakpoint)
	h.AllowSubscribe(b)
	h.WaitUntilReady(b)
	h.RetryPublishTo(b)
	h.WaitForHandler(b)
	h.Resume(breakpoint)
	h.WaitForHandler(a)
	completeWithFirstInstance(h, a, b, p.Batch)
}
