package inject

var abortedTransaction = Fault{
	Name:     AbortedTransaction,
	Summary:  "Kafka: a producer's transaction is aborted, and is then retried or not",
	Requires: []Feature{Transactions},
	plan: func(handler HandlerProfile) (trials []Trial) {
		for _, batch := range handler.Representatives {
			trials = append(trials, newBatchTrial(batch, Retried, func(h Harness) {
				startBefore(h, batch)
				h.PublishAborted(batch)
				h.WaitUntilProcessed()
				h.Publish(batch)
				h.CompleteAndVerify()
			}))
		}
		last := handler.lastBatch()
		return append(trials, newBatchTrial(last, NotRetried, func(h Harness) {
			startBefore(h, last)
			h.PublishAborted(last)
			h.Verify()
		}))
	},
}
