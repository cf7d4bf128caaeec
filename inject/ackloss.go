package inject

var ackLoss = Fault{
	Name:    AckLoss,
	Summary: "the ack or offset commit is dropped with its connection, so the message is redelivered",
	Default: true,
	plan: func(handler HandlerProfile) []Trial {
		return planBeforeAcks(handler.Representatives, "", dropAck, func(h Harness, p Point) {
			dropAckAndVerify(h, startAndRunTo(h, p))
		})
	},
}

// dropAck also evicts the instance, because Kafka clients would otherwise resend the dropped commit.
func dropAck(in Injector, b Breakpoint) {
	in.BlockBrokerTraffic(b.Instance)
	in.DropFrame(b)
	in.EvictInstance(b)
	in.UnblockWithoutAck(b.Instance)
}

func dropAckAndVerify(h Harness, b Breakpoint) {
	dropAck(h, b)
	h.CompleteAndVerify()
	h.RequireRedelivery()
}
