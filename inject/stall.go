package inject

var stall = Fault{
	Name:    Stall,
	Summary: "the first message's write hangs while later messages and commit timers run; then SIGKILL",
	Default: true,
	plan: func(handler HandlerProfile) (trials []Trial) {
		for _, batch := range handler.Representatives {
			if p, ok := batch.findPointBefore(Step.Mutates); ok {
				trial := newPointTrial(p, "", func(h Harness) {
					breakpoint := startAndRunTo(h, p)
					h.PublishRemaining()
					h.Stall(breakpoint)
					killAndReplace(h, breakpoint)
					h.CompleteAndVerify()
				})
				trial.Slow = true
				trials = append(trials, trial)
			}
		}
		return trials
	},
}
