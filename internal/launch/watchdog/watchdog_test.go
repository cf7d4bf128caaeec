package watchdog

import (
	"crypto/rand"
	"errors"
	"io/fs"
	"os"
	"os/exec"
	"syscall"
	"testing"
)

func TestMain(m *testing.M) {
	RunIfRequested()
	m.Run()
}

// startSleepSession starts a process in its own session, with env as its whole environment.
func startSleepSession(t *testing.T, env ...string) *exec.Cmd {
	t.Helper()
	cmd := exec.Command("sleep", "600")
	cmd.Env = append([]string{"LANG=C"}, env...)
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = cmd.Process.Kill() })
	return cmd
}

func TestCloseRemovesOnlyResourcesOfItsRun(t *testing.T) {
	t.Setenv("TMPDIR", t.TempDir())
	runID := rand.Text()
	client, err := Start(runID)
	if err := errors.Join(err, os.Mkdir(TempRoot(runID), 0o700)); err != nil {
		t.Fatal(err)
	}
	registered, withStopSignal, ended := startSleepSession(t), startSleepSession(t), startSleepSession(t)
	marked := startSleepSession(t, "MQDUP_OWNER="+NamePrefix(runID)+"000001")
	otherRun := startSleepSession(t, "MQDUP_OWNER="+NamePrefix(rand.Text())+"000001")
	client.Send(Message{Session: withStopSignal.Process.Pid, StopSignal: syscall.SIGTERM})
	client.Send(Message{Session: ended.Process.Pid})
	client.Send(Message{Session: ended.Process.Pid, Ended: true})
	client.Send(Message{Session: registered.Process.Pid})
	if err := client.Close(); err != nil {
		t.Fatal(err)
	}

	// SIGUSR1 is the exit signal only of the processes that the watchdog left running.
	for name, c := range map[string]struct {
		cmd      *exec.Cmd
		expected syscall.Signal
	}{
		"registered session":       {registered, syscall.SIGKILL},
		"session with stop signal": {withStopSignal, syscall.SIGTERM},
		"process with the marker":  {marked, syscall.SIGKILL},
		"ended session":            {ended, syscall.SIGUSR1},
		"process of another run":   {otherRun, syscall.SIGUSR1},
	} {
		_ = c.cmd.Process.Signal(syscall.SIGUSR1)
		_ = c.cmd.Wait()
		if actual := c.cmd.ProcessState.Sys().(syscall.WaitStatus).Signal(); actual != c.expected {
			t.Errorf("%s: exit signal is %q, expected %q", name, actual, c.expected)
		}
	}
	if _, err := os.Stat(TempRoot(runID)); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("stat of the temporary directory returned %v, expected fs.ErrNotExist", err)
	}
}
