// Package process starts a command, and tracks and kills all of its descendants.
package process

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"net/netip"
	"os"
	"os/exec"
	"reflect"
	"slices"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/mqdup/mqdup/internal/launch/netguard"
)

// Exit describes how a command ended.
type Exit struct {
	Code   int // the exit status, or -1 after a signal
	Signal syscall.Signal
}

func (e Exit) String() string {
	if e.Signal != 0 {
		return "killed by " + unix.SignalName(e.Signal)
	}
	return fmt.Sprintf("exit status %d", e.Code)
}

// Options configures [Table.Start].
type Options struct {
	Marker          string         // the command's unique value of the marker variable
	StopSignal      syscall.Signal // if set, Stop sends it before SIGKILL
	Stdout, Stderr  io.Writer
	AllowConnection func(netip.AddrPort) bool // if set, called before each TCP connect, where the system supports that
	// OnSession is called with the session id when the command has started, and again when its whole tree has ended.
	OnSession func(id int, ended bool)
}

// Process is a command in its own session, together with its descendants.
type Process struct {
	*Tree
	*netguard.Monitor
	stopSignal syscall.Signal
	done       chan struct{}
	exit       Exit

	mu          sync.Mutex
	terminating []int // pids that were sent SIGTERM; they may finish even if their wrapper exits first
}

// Start starts cmd in a new session.
func (t *Table) Start(cmd *exec.Cmd, options Options) (*Process, error) {
	cmd.Env = append(slices.Clip(cmd.Env), markerVariable+"="+options.Marker)
	cmd.SysProcAttr = cmp.Or(cmd.SysProcAttr, &syscall.SysProcAttr{})
	cmd.SysProcAttr.Setsid = true

	var output outputPipes
	err := output.attach(cmd, options.Stdout, options.Stderr)
	unrelatedPIDs := t.ListRecentPIDs()
	guardFD := -1
	if err == nil && options.AllowConnection != nil {
		guardFD, err = netguard.StartGuarded(cmd)
	} else if err == nil {
		err = cmd.Start()
	}
	output.closeWriters()
	if err != nil {
		output.drain()
		return nil, fmt.Errorf("start a command in %q: %w", cmd.Dir, err)
	}

	pid := cmd.Process.Pid
	options.OnSession(pid, false)
	t.commandSessions.Store(pid, true)
	tree := t.NewTree(options.Marker, []int{pid}, unrelatedPIDs)
	p := &Process{Tree: tree, Monitor: netguard.NewMonitor(tree.ListPIDs), stopSignal: options.StopSignal, done: make(chan struct{})}
	if guardFD >= 0 {
		p.EnforcePolicy(guardFD, options.AllowConnection, p.done)
	}
	go func() {
		defer close(p.done)
		p.waitForExit(cmd)
		t.commandSessions.Delete(pid)
		options.OnSession(pid, true)
		output.drain()
	}()
	return p, nil
}

func (p *Process) waitForExit(cmd *exec.Cmd) {
	_ = cmd.Wait() // ProcessState has the result
	p.exit = Exit{Code: cmd.ProcessState.ExitCode()}
	if status, ok := cmd.ProcessState.Sys().(syscall.WaitStatus); ok && status.Signaled() {
		p.exit.Signal = status.Signal()
	}
	for p.hasTerminatingMember() {
		time.Sleep(2 * time.Millisecond) // polls, because only a parent is notified of an exit
	}
	_ = p.KillAll() // the watchdog's final cleanup reports survivors
	p.Invalidate()
}

func (p *Process) hasTerminatingMember() bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	isTerminating := func(pid int) bool { return slices.Contains(p.terminating, pid) }
	return len(p.terminating) > 0 && slices.ContainsFunc(p.ListPIDs(), isTerminating)
}

// Done is closed when the command and all its descendants have exited.
func (p *Process) Done() <-chan struct{} { return p.done }

// ExitStatus waits for Done and returns the command's exit status.
func (p *Process) ExitStatus() Exit {
	<-p.done
	return p.exit
}

// Kill sends SIGKILL to the whole tree and waits for Done.
func (p *Process) Kill() error {
	if err := p.KillAll(); err != nil {
		return err
	}
	<-p.done
	return nil
}

// Stop sends Options.StopSignal, if set, and then calls Kill.
func (p *Process) Stop() error {
	if p.stopSignal != 0 {
		p.SignalAndWait(map[int]syscall.Signal{p.sessions[0]: p.stopSignal})
	}
	return p.Kill()
}

// Terminate sends SIGTERM to the main program: the outermost process with an outbound connection. If its wrappers were
// signalled too, one that forwards signals would deliver SIGTERM twice; and a process supervisor does not signal workers.
// If no process has a connection, all are signalled.
func (p *Process) Terminate() error {
	p.mu.Lock()
	defer p.mu.Unlock()
	members, parents := p.listMembers(time.Now()), map[int]int{}
	for _, m := range members {
		parents[m.pid] = m.parent
	}
	connected := p.FindConnectedPIDs()
	var errs []error
	for _, m := range members {
		outermost := connected[m.pid]
		for pid := m.parent; pid != 0; pid = parents[pid] {
			outermost = outermost && !connected[pid]
		}
		if outermost || len(connected) == 0 {
			p.terminating = append(p.terminating, m.pid)
			errs = append(errs, sendSignal(m.pid, syscall.SIGTERM))
		}
	}
	return errors.Join(errs...)
}

// drainTimeout limits the wait for remaining output, in case an untracked process keeps a pipe open.
const drainTimeout = time.Second

// outputPipes copies a command's output. Unlike exec.Cmd's own pipes, they let Wait return while an orphan has them open.
type outputPipes struct {
	readers, writers []*os.File
	copiers          sync.WaitGroup
}

func (p *outputPipes) attach(cmd *exec.Cmd, stdout, stderr io.Writer) (err error) {
	if cmd.Stdout, err = p.openPipe(stdout); err != nil {
		return err
	}
	cmd.Stderr = cmd.Stdout
	if !reflect.ValueOf(stdout).Comparable() || stdout != stderr {
		cmd.Stderr, err = p.openPipe(stderr)
	}
	return err
}

func (p *outputPipes) openPipe(destination io.Writer) (*os.File, error) {
	r, w, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	p.readers, p.writers = append(p.readers, r), append(p.writers, w)
	p.copiers.Go(func() {
		_, _ = io.Copy(destination, r)
		_, _ = io.Copy(io.Discard, r) // a write error in destination must not block or kill the command
		_ = r.Close()
	})
	return w, nil
}

func (p *outputPipes) closeWriters() {
	for _, w := range p.writers {
		_ = w.Close()
	}
}

func (p *outputPipes) drain() {
	for _, r := range p.readers {
		_ = r.SetReadDeadline(time.Now().Add(drainTimeout))
	}
	p.copiers.Wait()
}
