package process

import "golang.org/x/sys/unix"

const stateZombie = 5

func listProcesses() (pids []int) {
	processes, _ := unix.SysctlKinfoProcSlice("kern.proc.all")
	for i := range processes {
		pids = append(pids, int(processes[i].Proc.P_pid))
	}
	return pids
}

func inspectProcess(pid int) (m member, alive bool) {
	info, err := unix.SysctlKinfoProc("kern.proc.pid", pid)
	if err != nil || info.Proc.P_stat == stateZombie {
		return member{}, false
	}
	session, _ := unix.Getsid(pid)
	startTime := uint64(info.Proc.P_starttime.Nano())
	return member{pid: pid, parent: int(info.Eproc.Ppid), group: int(info.Eproc.Pgid), session: session, startTime: startTime}, true
}

// readEnviron also returns the arguments, which does not affect a search for the marker.
func readEnviron(pid int) ([]byte, error) { return unix.SysctlRaw("kern.procargs2", pid) }

// IsBusy always returns false: macOS exposes thread states only through Mach calls.
func (t *Tree) IsBusy() bool { return false }
