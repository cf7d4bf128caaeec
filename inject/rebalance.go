package inject

import "slices"

var rebalance = Fault{
	Name:     Rebalance,
	Summary:  "A is paused at every injection point and loses the message; B handles it; A resumes",
	Default:  true,
	Requires: []Feature{Handover},
	plan: func(handler HandlerProfile) (trials []Trial) {
		for _, p := range handler.listPoints() {
			trial := newTakeoverTrial(p, func(h Harness, b Breakpoint) { forceTakeover(h, b) })
			trial.Inject = forceTakeover
			trials = append(trials, trial)
		}
		if handler.supports(Groups) {
			trials = append(trials, planBeforeAcks(handler.Representatives, Orderly, nil, joinDuringCommit)...)
		}
		return trials
	},
}

func forceTakeover(in Injector, b Breakpoint) {
	revokeMessage(in, b)
	resumeAfterTakeover(in, b)
}

func revokeMessage(in Injector, b Breakpoint) {
	in.BlockBrokerTraffic(b.Instance)
	in.EvictInstance(b)
}

func resumeAfterTakeover(in Injector, b Breakpoint) {
	in.WaitForTakeover(b)
	in.Resume(b)
	in.UnblockBrokerTraffic(b.Instance)
	in.WaitForHandler(b.Instance)
}

// newTakeoverTrial returns the trial that calls takeOver with A paused at the point and B on standby.
func newTakeoverTrial(p Point, takeOver func(Harness, Breakpoint)) Trial {
	trial := newPointTrial(p, "", func(h Harness) {
		a, b := startPair(h, p.Batch)
		takeOver(h, runTo(h, a, p))
		completeWithFirstInstance(h, a, b, p.Batch)
	})
	trial.Requires, trial.LikelyToFail = []Feature{Handover}, !p.After && p.Durable
	// After the ack, only a polling worker can still race with the other instance.
	acked := p.AfterAck || p.IsAck() && p.After
	if acked && !slices.ContainsFunc(p.Batch.Steps, func(s Step) bool { return s.Polled }) {
		trial.SkipReason = "the broker has the ack by this point, so it has no message to reassign"
	}
	return trial
}

// joinDuringCommit has B join the group while A's offset commit is in flight.
func joinDuringCommit(h Harness, p Point) {
	a, b := startPair(h, p.Batch)
	breakpoint := runTo(h, a, p)
	h.AllowSubscribe(b)
	h.Resume(breakpoint)
	h.WaitUntilJoined(b)
	completeWithFirstInstance(h, a, b, p.Batch)
}

// startPair starts B before A is paused, so that a slow startup does not make A's requests time out.
func startPair(h Harness, batch Batch) (a, b Instance) {
	a = startBefore(h, batch)
	return a, h.StartStandby()
}

// completeWithFirstInstance stops B and leaves the later messages to A, so that B cannot hide a hung A.
func completeWithFirstInstance(h Harness, a, b Instance, batch Batch) {
	h.Verify()
	h.StopInstance(b)
	h.WaitUntilReady(a)
	h.CompleteAndVerify()
	if batch.IsLast {
		h.RequireLiveness()
	}
}
