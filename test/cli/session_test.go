package cli_test

import (
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"testing"
	"time"
)

const waitTimeout = 3 * time.Minute

// session is an mqdup process with its own working directory, which a test can observe and signal.
type session struct {
	*exec.Cmd
	t *testing.T
	// tempDirectory is its TMPDIR, which all of its descendants inherit.
	tempDirectory string
	stdin         io.WriteCloser
	exited        chan struct{}

	mu     sync.Mutex
	output strings.Builder
}

// newRunSession writes s.yaml with the overrides, and returns a session for `mqdup run` that is not started yet.
func newRunSession(t *testing.T, flags string, overrides ...string) *session {
	t.Helper()
	root, err := os.MkdirTemp("", "cli with spaces ") // other OS users cannot access t.TempDir
	requireNoError(t, err)
	t.Cleanup(func() { requireNoError(t, os.RemoveAll(root)) })
	s := &session{t: t, tempDirectory: filepath.Join(root, "tmp"), exited: make(chan struct{})}
	requireNoError(t, os.Mkdir(s.tempDirectory, 0o755))
	requireNoError(t, os.Chmod(root, 0o755))
	requireNoError(t, writeScenario(filepath.Join(root, "s.yaml"), overrides...))
	s.Cmd = exec.Command("mqdup", append([]string{"run", "s.yaml", "--runtime", "embedded"}, strings.Fields(flags)...)...)
	s.Dir, s.Env, s.Stdout, s.Stderr = root, append(getEnvironment(), "TMPDIR="+s.tempDirectory), s, s
	s.stdin, err = s.StdinPipe()
	requireNoError(t, err)
	return s
}

// newSoakSession is like newRunSession, for `mqdup soak`.
func newSoakSession(t *testing.T, flags string, overrides ...string) *session {
	t.Helper()
	const distinctMessages = `messages: [{count: 2, key: "k-${n}", body: {order_id: "o-${n}", account: ada, cents: 100}}]`
	s := newRunSession(t, flags, append([]string{distinctMessages}, overrides...)...)
	s.Args[1] = "soak"
	return s
}

func (s *session) start() *session {
	s.t.Helper()
	requireNoError(s.t, s.Start())
	go func() {
		_ = s.Wait()
		close(s.exited)
	}()
	s.t.Cleanup(func() {
		_ = s.Process.Signal(os.Interrupt)
		s.waitUntil("mqdup to exit", s.hasExited)
	})
	return s
}

func (s *session) Write(p []byte) (int, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.output.Write(p)
}

func (s *session) getOutput() string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.output.String()
}

func (s *session) hasExited() bool {
	select {
	case <-s.exited:
		return true
	default:
		return false
	}
}

// waitUntil polls condition, because there is no notification of a change in another process's files or children.
func (s *session) waitUntil(description string, condition func() bool) {
	s.t.Helper()
	tick, timeout := time.Tick(20*time.Millisecond), time.After(waitTimeout)
	for !condition() {
		select {
		case <-tick:
		case <-timeout:
			s.t.Fatalf("timed out after %v waiting for %s; output of mqdup:\n%s", waitTimeout, description, s.getOutput())
		}
	}
}

// waitWhileRunning is like waitUntil, but fails if mqdup exits before condition is true.
func (s *session) waitWhileRunning(description string, condition func() bool) {
	s.t.Helper()
	s.waitUntil(description, func() bool {
		hasExited, isMet := s.hasExited(), condition()
		if hasExited && !isMet {
			s.t.Fatalf("mqdup exited during the wait for %s; its output:\n%s", description, s.getOutput())
		}
		return isMet
	})
}

// waitForOutput waits until the output matches pattern, and returns the submatches.
func (s *session) waitForOutput(pattern string) (match []string) {
	s.t.Helper()
	compiled := regexp.MustCompile(pattern)
	s.waitWhileRunning("output that matches "+pattern, func() bool {
		match = compiled.FindStringSubmatch(s.getOutput())
		return match != nil
	})
	return match[1:]
}

// waitForMarkerFile waits for one of the scenario's commands to run `touch marker`.
func (s *session) waitForMarkerFile() {
	s.t.Helper()
	s.waitWhileRunning("the marker file", func() bool {
		_, err := os.Stat(filepath.Join(s.Dir, "marker"))
		return err == nil
	})
}

// requireExitStatus waits for mqdup to exit. An expected status of -1 means termination by a signal.
func (s *session) requireExitStatus(expected int) {
	s.t.Helper()
	s.waitUntil("mqdup to exit", s.hasExited)
	if actual := s.ProcessState.ExitCode(); actual != expected {
		s.t.Fatalf("expected exit status %d, actual %d; output of mqdup:\n%s", expected, actual, s.getOutput())
	}
}

func (s *session) readVerdicts() string {
	s.t.Helper()
	verdicts, err := readVerdicts(filepath.Join(s.Dir, "mqdup-out"))
	requireNoError(s.t, err)
	return verdicts
}
