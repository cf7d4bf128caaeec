package inject

var dedupeLoss = Fault{
	Name:    DedupeLoss,
	Summary: "Redis dedupe keys and locks are deleted before the redelivery, and while A is paused",
	plan: func(handler HandlerProfile) []Trial {
		if !handler.UsesExpiringKeys {
			return []Trial{{SkipReason: "the handler stores nothing in Redis"}}
		}
		trials := planBeforeAcks(handler.Representatives, Redelivered, nil, func(h Harness, p Point) {
			breakpoint := startAndRunTo(h, p)
			h.DeleteDedupeKeys()
			dropAckAndVerify(h, breakpoint)
		})
		for _, p := range handler.listPoints() {
			if !p.After {
				trials = append(trials, newTakeoverTrial(p, func(h Harness, b Breakpoint) {
					revokeMessage(h, b)
					h.DeleteDedupeKeys()
					resumeAfterTakeover(h, b)
				}))
			}
		}
		return trials
	},
}
