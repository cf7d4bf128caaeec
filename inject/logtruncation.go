package inject

var logTruncation = Fault{
	Name:     LogTruncation,
	Summary:  "Kafka: an unclean election truncates the log, so another record reuses an offset",
	Requires: []Feature{Truncation},
	plan: func(handler HandlerProfile) []Trial {
		if len(handler.Batches) < 2 {
			return []Trial{{SkipReason: "reusing an offset requires two messages"}}
		}
		last := handler.lastBatch()
		return []Trial{newBatchTrial(last, "", func(h Harness) {
			h.StopInstance(startBefore(h, last))
			h.TruncateLog(last)
			h.StartInstance()
			h.Publish(last)
			h.CompleteAndVerify()
		})}
	},
}
