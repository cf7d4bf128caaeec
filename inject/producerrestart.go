package inject

var producerRestart = Fault{
	Name:    ProducerRestart,
	Summary: "the same business event is published again under a new message id",
	plan: func(handler HandlerProfile) (trials []Trial) {
		for _, batch := range handler.Representatives {
			trial := newBatchTrial(batch, "", func(h Harness) {
				startBefore(h, batch)
				h.Publish(batch)
				h.WaitUntilProcessed()
				h.PublishWithNewIDs(batch)
				h.CompleteAndVerify()
				h.RequireRedelivery()
			})
			if !batch.HasID {
				trial.SkipReason = "the message has no id to replace"
			}
			trials = append(trials, trial)
		}
		return trials
	},
}
