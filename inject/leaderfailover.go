package inject

var leaderFailover = Fault{
	Name:     LeaderFailover,
	Summary:  "in a cluster of three, the leader is killed while the ack is paused",
	Default:  true,
	Requires: []Feature{Failover},
	// The handler sees the same redelivery as in ack-loss, which covers every message class, so one election suffices.
	plan: func(handler HandlerProfile) []Trial {
		return planBeforeAcks(handler.Representatives[:1], "", nil, func(h Harness, p Point) {
			breakpoint := startAndRunTo(h, p)
			h.BlockBrokerTraffic(breakpoint.Instance)
			h.KillLeader()
			dropAckAndVerify(h, breakpoint)
		})
	},
}
