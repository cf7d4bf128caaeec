package supervisor

import (
	"time"

	"github.com/mqdup/mqdup/internal/completion"
	"github.com/mqdup/mqdup/internal/history"
)

// Action is what the restart policy requires for an instance.
type Action uint8

// The actions.
const (
	None                Action = iota
	StartNext                  // its restart is due
	RestartExited              // it exited, and a production supervisor would restart it
	RestartUnsubscribed        // it lost the broker and does not subscribe again
	FailExited                 // it exited before it had a message, with no fault to explain that
	FailStartTimeout           // it has not sent a subscribe request in time
)

// Status is the input of the restart policy.
type Status struct {
	history.InstanceState
	Exited, RestartDue, Evicted, Blocked bool
	Restarts, TotalDeliveries            int
	FaultInjected                        bool
	// IdleTime is the trial's. StartupIdle and StartupElapsed count from the start of the process.
	IdleTime, StartupIdle, StartupElapsed time.Duration
}

// Status returns the fields of an instance's Status that the supervisor knows; the caller adds the trial's.
func (s *Supervisor) Status(instance *Instance) Status {
	return Status{
		InstanceState: s.recorder.Instance(instance.Name), Exited: instance.HasExited(), RestartDue: time.Now().After(instance.restartAt),
		Evicted: instance.Evicted, Blocked: instance.IsBlocked(), Restarts: instance.Restarts, TotalDeliveries: s.CountDeliveries(instance),
	}
}

// Decide applies the restart policy.
func Decide(config completion.Config, s Status) Action {
	isUnprovoked := !s.FaultInjected && s.TotalDeliveries == 0
	switch {
	case s.Stopped && s.RestartDue:
		return StartNext
	case s.Stopped:
		return None
	case s.Exited && (!s.SubscribeRequested && s.Restarts == 0 || isUnprovoked && (!s.WasReady || s.Restarts > 0)):
		return FailExited
	case s.Exited:
		return RestartExited
	case !s.SubscribeRequested && (s.StartupIdle > 2*config.Timeout || s.StartupElapsed > 10*config.Timeout):
		return FailStartTimeout
	}
	// A member of a group is also not ready during a rebalance, which it survives unless its connections are gone.
	lostBroker := (s.WasReady || s.Joined) && !s.Ready && (!config.Semantics.HasSessions || s.BrokerConnections == 0 || s.Refused)
	// An evicted instance that never finished its message is hung, and a restart would hide that.
	isHung := s.Evicted && s.Working && config.Profile.AcksLast
	if lostBroker && !isHung && !s.Blocked && s.IdleTime >= config.IdleTimeout() {
		return RestartUnsubscribed
	}
	return None
}

// ComputeBackoff returns the delay before the restart of an instance that has been restarted so often.
func ComputeBackoff(restarts int) time.Duration {
	return time.Duration(min(restarts, 10)) * 100 * time.Millisecond
}
