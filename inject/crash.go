package inject

var crash = Fault{
	Name:    Crash,
	Summary: "SIGKILL at every injection point, then a new instance",
	Default: true,
	plan: func(handler HandlerProfile) (trials []Trial) {
		for _, p := range handler.listPoints() {
			trial := newActionTrial(p, "", killAndReplace)
			trial.LikelyToFail = p.After && p.Durable
			trials = append(trials, trial)
		}
		return trials
	},
}

func killAndReplace(in Injector, b Breakpoint) {
	in.Kill(b)
	in.StartReplacement(b.Instance)
}
