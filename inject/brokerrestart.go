package inject

var brokerRestart = Fault{
	Name:     BrokerRestart,
	Summary:  "the broker is killed with an ack and a delivery in flight, and restarts on the same data",
	Default:  true,
	Requires: []Feature{Restart},
	plan: func(handler HandlerProfile) (trials []Trial) {
		first := handler.Batches[0]
		p, acks := first.findPointBefore(Step.IsAck)
		if acks {
			trials = append(trials, newPointTrial(p, "", func(h Harness) {
				startAndRunTo(h, p)
				if len(handler.Batches) > 1 {
					h.PublishUndelivered(handler.Batches[1])
				}
				h.RestartBroker()
				h.CompleteAndVerify()
			}))
		}
		// Only an unprocessed message can show that the broker lost it.
		if !acks || len(handler.Batches) == 1 {
			trials = append(trials, newBatchTrial(first, Undelivered, func(h Harness) {
				h.StartInstance()
				h.PublishUndelivered(first)
				h.RestartBroker()
				h.CompleteAndVerify()
			}))
		}
		return trials
	},
}
