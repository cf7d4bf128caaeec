package cli_test

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
)

// pauseCommand creates the marker file, and then blocks until the test calls resume. It runs in the scenario's directory.
const pauseCommand = "touch marker; until test -e resume; do sleep 0.05; done"

// buildDirectory is shared by scenarios in different directories. Their builds and consumers append events to a log in it.
type buildDirectory struct {
	t    *testing.T
	path string
}

func newBuildDirectory(t *testing.T) buildDirectory {
	t.Helper()
	path, err := filepath.EvalSymlinks(t.TempDir()) // mqdup prints the resolved path
	requireNoError(t, err)
	return buildDirectory{t: t, path: path}
}

// startSession starts a run whose build executes duringBuild, and whose instances execute beforeConsuming.
func (d buildDirectory) startSession(name, duringBuild, beforeConsuming string) *session {
	d.t.Helper()
	logEvent := func(event string) string {
		return fmt.Sprintf("(cd '%s' && echo %s-%s >>events.log)", d.path, name, event)
	}
	build := logEvent("build-start") + "; " + duringBuild + "; " + logEvent("build-end")
	command := beforeConsuming + "; " + logEvent("consumer") + "; exec flagconsumer"
	consumer := fmt.Sprintf("consumer: {build: %q, command: %q}", build, command)
	// A paused instance must not exceed the startup timeout while another mqdup process starts.
	return newRunSession(d.t, "--trial none", consumer, "timeout: 3m").start()
}

// readEvents returns the events so far that contain substring, with consecutive repetitions removed.
func (d buildDirectory) readEvents(substring string) []string {
	d.t.Helper()
	log, err := os.ReadFile(filepath.Join(d.path, "events.log"))
	requireNoError(d.t, err)
	events := slices.DeleteFunc(strings.Fields(string(log)), func(event string) bool { return !strings.Contains(event, substring) })
	return slices.Compact(events)
}

func (d buildDirectory) requireEvents(substring string, expected ...string) {
	d.t.Helper()
	if actual := d.readEvents(substring); !slices.Equal(actual, expected) {
		d.t.Fatalf("expected the events %q, actual %q", expected, actual)
	}
}

// waitForLockMessage waits until the session reports that it waits for d. It fails if the session's build starts instead.
func (d buildDirectory) waitForLockMessage(s *session, name string) {
	d.t.Helper()
	message := regexp.MustCompile(`(?m): waiting for another run that uses ` + regexp.QuoteMeta(d.path) + `( \(.*\))?$`)
	s.waitWhileRunning("output that matches "+message.String(), func() bool {
		d.requireEvents(name)
		return message.MatchString(s.getOutput())
	})
}

// resume ends the session's pauseCommand, and makes later executions of it return immediately.
func (s *session) resume() {
	s.t.Helper()
	requireNoError(s.t, os.WriteFile(filepath.Join(s.Dir, "resume"), nil, 0o644))
}

func TestBuildWaitsForAnotherProcessToBuildInTheSameDirectory(t *testing.T) {
	t.Parallel()
	directory := newBuildDirectory(t)
	first := directory.startSession("first", pauseCommand, "true")
	first.waitForMarkerFile()
	second := directory.startSession("second", "true", "true")
	directory.waitForLockMessage(second, "second")

	first.resume()
	first.requireExitStatus(0)
	second.requireExitStatus(0)
	directory.requireEvents("build", "first-build-start", "first-build-end", "second-build-start", "second-build-end")
}

func TestBuildWaitsWhileAnotherProcessRunsAConsumerFromTheSameDirectory(t *testing.T) {
	t.Parallel()
	directory := newBuildDirectory(t)
	first := directory.startSession("first", "true", pauseCommand)
	first.waitForMarkerFile()
	second := directory.startSession("second", "true", pauseCommand)
	directory.waitForLockMessage(second, "second")
	first.resume()
	first.requireExitStatus(0)

	// A process that had to wait for the lock must also hold it while its own consumer runs.
	second.waitForMarkerFile()
	third := directory.startSession("third", "true", "true")
	directory.waitForLockMessage(third, "third")
	second.resume()
	second.requireExitStatus(0)
	third.requireExitStatus(0)

	directory.requireEvents("",
		"first-build-start", "first-build-end", "first-consumer",
		"second-build-start", "second-build-end", "second-consumer",
		"third-build-start", "third-build-end", "third-consumer")
}
