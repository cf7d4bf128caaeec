package process

import (
	"bytes"
	"fmt"
	"os"

	"github.com/prometheus/procfs"
	"golang.org/x/sys/unix"
)

// procFS is unusable if /proc is not mounted: every read then fails, as it does for a process that has exited.
var procFS, _ = procfs.NewDefaultFS()

func listProcesses() (pids []int) {
	processes, _ := procFS.AllProcs()
	for _, process := range processes {
		pids = append(pids, process.PID)
	}
	return pids
}

func inspectProcess(pid int) (m member, alive bool) {
	proc, err := procFS.Proc(pid)
	if err != nil {
		return member{}, false
	}
	stat, err := proc.Stat()
	// A zombie keeps its sockets open while any of its threads is alive.
	if err != nil || (stat.State == "Z" || stat.State == "X") && stat.NumThreads <= 1 {
		return member{}, false
	}
	return member{pid: pid, parent: stat.PPID, group: stat.PGRP, session: stat.Session, startTime: stat.Starttime}, true
}

func readEnviron(pid int) ([]byte, error) { return os.ReadFile(fmt.Sprintf("/proc/%d/environ", pid)) }

// IsBusy reports whether any thread of a member is runnable or in uninterruptible sleep.
func (t *Tree) IsBusy() bool {
	for _, m := range t.listCachedMembers() {
		threads, _ := procFS.AllThreads(m.pid)
		for _, thread := range threads {
			if state := readThreadState(m.pid, thread.PID); state == 'R' || state == 'D' {
				return true
			}
		}
	}
	return false
}

// readThreadState returns 0 for a thread that has exited. It is called thousands of times a second,
// and os.ReadFile would make three times as many system calls.
func readThreadState(pid, threadID int) byte {
	fd, err := unix.Open(fmt.Sprintf("/proc/%d/task/%d/stat", pid, threadID), unix.O_RDONLY|unix.O_CLOEXEC, 0)
	if err != nil {
		return 0
	}
	defer func() { _ = unix.Close(fd) }()
	var prefix [64]byte
	_, _ = unix.Read(fd, prefix[:])
	// The state follows the command name, which is short, is in parentheses, and may contain any character.
	return prefix[bytes.LastIndexByte(prefix[:], ')')+2]
}
