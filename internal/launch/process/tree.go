package process

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// maxTableAge is the maximum age of the cached pids for queries that no kill depends on.
const maxTableAge = 50 * time.Millisecond

// Table caches the machine's pids for all trees of a run. Without it, listing them would cost more than the trials.
type Table struct {
	commandSessions sync.Map // the session ids of the running commands

	mu       sync.Mutex
	pids     []int
	listedAt time.Time
}

// listPIDs returns the machine's pids from a listing taken after oldest.
func (t *Table) listPIDs(oldest time.Time) []int {
	t.mu.Lock()
	defer t.mu.Unlock()
	if !t.listedAt.After(oldest) {
		t.listedAt = time.Now()
		t.pids = listProcesses()
	}
	return t.pids
}

// ListRecentPIDs returns the machine's pids from a listing no older than maxTableAge.
func (t *Table) ListRecentPIDs() []int { return t.listPIDs(time.Now().Add(-maxTableAge)) }

const (
	// markerVariable is set in every command's environment, so that daemons that it spawns can be attributed to it.
	markerVariable = "MQDUP_OWNER"
	killTimeout    = 10 * time.Second
	stopTimeout    = 2 * time.Second
)

// member is a live process.
type member struct {
	pid, parent, group, session int
	startTime                   uint64 // distinguishes processes that reuse a pid
}

// Tree finds the descendants of one or more commands: the processes in their sessions, those with their marker, and the
// children of both. Each unrelated process is inspected only once, so a scan costs little more than listing the pids.
type Tree struct {
	table     *Table
	marker    []byte
	sessions  []int
	createdAt time.Time

	mu            sync.Mutex
	startTimes    map[int]uint64 // of the members, by pid
	unrelatedPIDs map[int]bool
	invalidated   bool
	cached        []member
	cachedAt      time.Time
}

// NewTree returns the tree of sessions and of every marker that starts with markerPrefix.
// unrelatedPIDs are processes that existed before the commands, and need no inspection.
func (t *Table) NewTree(markerPrefix string, sessions, unrelatedPIDs []int) *Tree {
	tree := &Tree{table: t, marker: []byte(markerVariable + "=" + markerPrefix), sessions: sessions,
		createdAt: time.Now(), unrelatedPIDs: map[int]bool{}}
	for _, pid := range unrelatedPIDs {
		tree.unrelatedPIDs[pid] = !slices.Contains(sessions, pid)
	}
	return tree
}

// ListPIDs returns the pids of the current members.
func (t *Tree) ListPIDs() (pids []int) {
	for _, m := range t.listMembers(time.Now()) {
		pids = append(pids, m.pid)
	}
	return pids
}

// listMembers returns the members in a listing of the machine's pids that was taken after oldest.
func (t *Tree) listMembers(oldest time.Time) []member {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.invalidated {
		return nil
	}
	unrelatedPIDs := make(map[int]bool, len(t.unrelatedPIDs))
	var candidates, members []member
	for _, pid := range t.table.listPIDs(oldest) {
		if t.unrelatedPIDs[pid] || t.isInOtherCommand(pid) {
			unrelatedPIDs[pid] = true
		} else if m, alive := inspectProcess(pid); alive {
			candidates = append(candidates, m)
		}
	}

	startTimes := map[int]uint64{}
	for previousCount := -1; previousCount != len(members); { // repeats, because a child may be listed before its parent
		previousCount = len(members)
		candidates = slices.DeleteFunc(candidates, func(m member) bool {
			_, isChild := startTimes[m.parent]
			if !isChild && !t.isDirectMember(m, unrelatedPIDs) {
				return false
			}
			members, startTimes[m.pid] = append(members, m), m.startTime
			delete(unrelatedPIDs, m.pid)
			return true
		})
	}
	t.startTimes, t.unrelatedPIDs, t.cached, t.cachedAt = startTimes, unrelatedPIDs, members, time.Now()
	return members
}

// listCachedMembers is listMembers for callers that poll many times a second. A tree grows mostly at startup,
// so the cache lifetime increases with its age.
func (t *Tree) listCachedMembers() []member {
	t.mu.Lock()
	cached, lifetime := t.cached, min(t.cachedAt.Sub(t.createdAt)/2, 500*time.Millisecond)
	fresh := time.Since(t.cachedAt) < lifetime && !t.invalidated
	t.mu.Unlock()
	if fresh {
		return cached
	}
	return t.listMembers(time.Now().Add(-min(time.Since(t.createdAt)/2, maxTableAge)))
}

func (t *Tree) isInOtherCommand(pid int) bool {
	session, _ := unix.Getsid(pid)
	_, found := t.table.commandSessions.Load(session)
	return found && !slices.Contains(t.sessions, session)
}

// isDirectMember reports whether m is a member regardless of its parent. It adds m to unrelatedPIDs if it certainly is not.
func (t *Tree) isDirectMember(m member, unrelatedPIDs map[int]bool) bool {
	if startTime, ok := t.startTimes[m.pid]; ok && startTime == m.startTime || slices.Contains(t.sessions, m.session) {
		return true
	}
	if unrelatedPIDs[m.pid] {
		return false
	}
	env, err := readEnviron(m.pid)
	if bytes.Contains(env, t.marker) {
		return true
	}
	unrelatedPIDs[m.pid] = err != nil || len(env) > 0 // the environment is briefly empty during exec
	return false
}

// Invalidate empties the tree permanently. Call it once its pids may refer to other processes.
func (t *Tree) Invalidate() {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.invalidated, t.startTimes, t.unrelatedPIDs = true, nil, nil
}

// KillAll sends SIGKILL until no member is left, or killTimeout expires.
func (t *Tree) KillAll() (err error) {
	var survivors []member
	pollUntil(killTimeout, func() bool {
		survivors = t.listMembers(time.Now())
		// Process groups are killed first, atomically, so that no process observes another's death.
		for _, m := range survivors {
			if slices.Contains(t.sessions, m.group) {
				_ = sendSignal(-m.group, syscall.SIGKILL)
			}
		}
		for _, m := range survivors {
			err = sendSignal(m.pid, syscall.SIGKILL)
		}
		return len(survivors) == 0
	})
	if len(survivors) > 0 {
		return errors.Join(fmt.Errorf("process %d is still alive %s after SIGKILL", survivors[0].pid, killTimeout), err)
	}
	return nil
}

// SignalAndWait sends signals[pid], if not zero, to each member, and waits up to stopTimeout for those members to exit.
func (t *Tree) SignalAndWait(signals map[int]syscall.Signal) {
	hasSignal := func(pid int) bool { return signals[pid] != 0 }
	for _, pid := range t.ListPIDs() {
		if hasSignal(pid) {
			_ = sendSignal(pid, signals[pid]) // the caller sends SIGKILL next
		}
	}
	pollUntil(stopTimeout, func() bool { return !slices.ContainsFunc(t.ListPIDs(), hasSignal) })
}

// pollUntil polls condition until it is true or timeout expires. Only a parent is notified when a process exits.
func pollUntil(timeout time.Duration, condition func() bool) {
	for start := time.Now(); !condition() && time.Since(start) < timeout; {
		time.Sleep(min(100*time.Microsecond+time.Since(start)/4, 20*time.Millisecond))
	}
}

func sendSignal(pid int, signal syscall.Signal) error {
	if err := syscall.Kill(pid, signal); !errors.Is(err, syscall.ESRCH) {
		return err
	}
	return nil
}
