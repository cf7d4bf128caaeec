package supervisor

import (
	"strconv"
	"strings"
	"time"

	"github.com/mqdup/mqdup/internal/launch"
)

// MaxInstances is the number of letters that name instances.
const MaxInstances = 26

// Instance is one copy of the consumer across its restarts.
type Instance struct {
	Letter string
	// Process is the current one, or the last if a restart is pending.
	*Process
	Restarts int
	// Unsupervised is set while the instance must not be restarted, as after it was told to stop.
	Unsupervised bool
	// Evicted is set if the broker was made to take the current process's messages.
	Evicted bool

	restartAt         time.Time
	unblock           func()
	earlierDeliveries int
}

// NewInstance returns the instance with the given index, from 0, which has not been started.
func NewInstance(index int) *Instance { return &Instance{Letter: string(rune('A' + index))} }

// ID is the value of ${instance.id}, which a restart keeps. It is long enough to be masked wherever a consumer stores it.
func (i *Instance) ID() string { return "instance-" + strings.ToLower(i.Letter) }

// NextName returns the name that the instance's next process gets: "A", and then "A2".
func (i *Instance) NextName() string {
	if i.Restarts == 0 {
		return i.Letter
	}
	return i.Letter + strconv.Itoa(i.Restarts+1)
}

// ScheduleRestart makes a stopped instance due to start again after a delay.
func (i *Instance) ScheduleRestart(delay time.Duration) {
	i.restartAt, i.Unsupervised = time.Now().Add(delay), false
	i.Restarts++
}

// IsBlocked reports whether the instance's traffic to the broker is blocked.
func (i *Instance) IsBlocked() bool { return i.unblock != nil }

// Unblock ends Supervisor.Block.
func (i *Instance) Unblock() {
	if i.unblock != nil {
		i.unblock()
		i.unblock = nil
	}
}

// Process is one start of the consumer.
type Process struct {
	launch.Instance
	Name string
	// IdleAtStart is the caller's total idle time when the process started.
	IdleAtStart time.Duration
	StartedAt   time.Time
	// Stopped is set once the supervisor has killed the process, or has cleaned up after its exit.
	Stopped bool

	output, stderr *launch.Tail
	port           int
	releasePort    func()
}

// HasExited reports whether the process and all its children have ended.
func (p *Process) HasExited() bool {
	select {
	case <-p.Done():
		return true
	default:
		return false
	}
}

// FormatOutputTail returns the end of an error message: the last lines of stderr, or of stdout if the process logs there.
func (p *Process) FormatOutputTail() string {
	const lineCount = 20
	for _, tail := range []*launch.Tail{p.stderr, p.output} {
		if strings.TrimSpace(tail.String()) != "" {
			return "; its output ends:\n    " + strings.Join(tail.LastLines(lineCount), "\n    ")
		}
	}
	return "; it printed nothing"
}
