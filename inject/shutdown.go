package inject

var shutdown = Fault{
	Name:      Shutdown,
	Summary:   "SIGTERM before every step, as in a rolling deploy; SIGKILL after a grace period",
	Default:   true,
	LowWeight: true,
	plan: func(handler HandlerProfile) (trials []Trial) {
		for _, p := range handler.listPoints() {
			// The handler waits for the same reply on both sides of a step, so one side suffices.
			if !p.After || p.Polled {
				trials = append(trials, newActionTrial(p, "", terminateAndReplace))
			}
		}
		return trials
	},
}

func terminateAndReplace(in Injector, b Breakpoint) {
	in.Terminate(b)
	in.Resume(b)
	in.WaitForExit(b.Instance)
	in.StartReplacement(b.Instance)
}
