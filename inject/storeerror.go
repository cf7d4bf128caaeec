package inject

var storeError = Fault{
	Name:    StoreError,
	Summary: "every store step loses its connection before and after it applies, and gets a transient error; each store has an outage",
	Default: true,
	plan: func(handler HandlerProfile) (trials []Trial) {
		for _, batch := range handler.Representatives {
			hasOutage := map[string]bool{}
			for _, p := range batch.Points() {
				if p.IsAck() {
					continue
				}
				trials = append(trials, newActionTrial(p, Cut, Injector.DropFrame))
				if !p.After && p.CanInjectError {
					trials = append(trials, newActionTrial(p, Error, Injector.InjectError))
				}
				if !p.After && !p.Publishes && !hasOutage[p.Store] {
					hasOutage[p.Store] = true
					trial := newActionTrial(p, Outage, injectOutage)
					trial.Slow = true
					trials = append(trials, trial)
				}
			}
		}
		return trials
	},
}

func injectOutage(in Injector, b Breakpoint) {
	endOutage := in.StartOutage(b)
	in.WaitForRetries(b)
	endOutage()
}
