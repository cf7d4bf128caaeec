package trial

import "time"

// The methods in this file serve a caller that times its own faults instead of using breakpoints.

// BeginManualFaults removes the trial's time budget, and treats all later events as following a fault.
func (e *Executor) BeginManualFaults() {
	e.budget, e.faultInjected, e.batchDisturbed = unlimited, true, true
}

// WaitForNextStep waits until an instance makes a step, or all are blocked.
func (e *Executor) WaitForNextStep() {
	start := e.recorder.Progress().EntryCount
	e.waitUntil("the consumer's next step", func() bool { return e.idleTime() >= e.waits.BlockedThreshold() || e.hasStepSince(start) })
}

// CloseConnections closes every connection to a server.
func (e *Executor) CloseConnections(server string) { e.supervisor.Proxies.StartOutage(server)() }

// ExtendStuckTimeout allows the consumer more time with no progress.
func (e *Executor) ExtendStuckTimeout(by time.Duration) { e.waits.ExtraStuckTime += by }
