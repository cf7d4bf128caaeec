// Package watchdog runs a second process that removes a run's processes, containers, images and temporary directory when its
// standard input is closed. The kernel closes it however the run's process dies, and a normal shutdown uses the same path.
package watchdog

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/mqdup/mqdup/internal/launch/container"
	"github.com/mqdup/mqdup/internal/launch/process"
)

const (
	// watchdogFlag has the form of a flag so that a program that does not call RunIfRequested rejects it.
	watchdogFlag   = "--mqdup-watchdog"
	readyLine      = "watching\n"
	cleanupTimeout = time.Minute
	// pendingRequestDelay is how long an engine may take to complete a request whose sender was killed.
	pendingRequestDelay = 2 * time.Second
)

// NamePrefix returns the prefix of a run's process markers, container names and image names.
func NamePrefix(runID string) string { return "mqdup-" + runID + "-" }

// TempRoot returns the path of a run's temporary directory.
func TempRoot(runID string) string { return filepath.Join(os.TempDir(), "mqdup-"+runID) }

// Message updates the watchdog's list of resources to clean up.
type Message struct {
	Session    int            `json:"session,omitempty"`
	StopSignal syscall.Signal `json:"stop_signal,omitempty"` // sent to the leader of Session before SIGKILL
	Ended      bool           `json:"ended,omitempty"`       // Session has no process left
	UsesEngine bool           `json:"engine,omitempty"`      // the run may create containers or images
	Closing    bool           `json:"closing,omitempty"`     // the run is ending normally, with no request in flight
}

// Client is a run's connection to its watchdog process.
type Client struct {
	cmd    *exec.Cmd
	stdin  io.WriteCloser // a pipe, whose Write calls do not interleave
	stdout io.Reader
}

// Start runs this executable as the watchdog of runID, and waits until it is ready.
func Start(runID string) (*Client, error) {
	executable, executableErr := os.Executable()
	cmd := exec.Command(executable, watchdogFlag, runID)
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true} // so that it survives Ctrl-C and a kill of the whole process group
	stdin, stdinErr := cmd.StdinPipe()
	stdout, stdoutErr := cmd.StdoutPipe()
	err := cmp.Or(executableErr, stdinErr, stdoutErr)
	if err == nil {
		err = cmd.Start()
	}
	if err != nil {
		return nil, fmt.Errorf("start the watchdog process: %w", err)
	}
	firstLine := make([]byte, len(readyLine))
	if _, err := io.ReadFull(stdout, firstLine); err != nil || string(firstLine) != readyLine {
		_ = cmd.Process.Kill()
		_ = cmd.Wait()
		return nil, errors.New("the watchdog process did not start: main or TestMain must first call launch.RunWatchdog")
	}
	return &Client{cmd: cmd, stdin: stdin, stdout: stdout}, nil
}

// Send sends message to the watchdog. It is safe for concurrent use.
func (c *Client) Send(message Message) {
	_ = json.NewEncoder(c.stdin).Encode(message) // Close reports a watchdog that has died
}

// Close makes the watchdog clean up and exit, and returns its errors.
func (c *Client) Close() error {
	c.Send(Message{Closing: true})
	_ = c.stdin.Close()
	output, _ := io.ReadAll(c.stdout)
	if err := c.cmd.Wait(); err != nil {
		return fmt.Errorf("clean up: %s (%w)", strings.TrimSpace(string(output)), err)
	}
	return nil
}

// RunIfRequested runs the watchdog and exits if this process was started by [Start]. Otherwise it returns immediately.
func RunIfRequested() {
	if len(os.Args) != 3 || os.Args[1] != watchdogFlag {
		return
	}
	signal.Ignore(syscall.SIGINT, syscall.SIGTERM, syscall.SIGHUP, syscall.SIGPIPE)
	_, _ = os.Stdout.WriteString(readyLine)
	if err := cleanUpAtEOF(os.Args[2], os.Stdin); err != nil {
		_, _ = os.Stdout.WriteString(err.Error())
		syscall.Exit(1)
	}
	syscall.Exit(0) // os.Exit sleeps for a second under the race detector
}

func cleanUpAtEOF(runID string, input io.Reader) error {
	sessions := map[int]syscall.Signal{}
	var usesEngine, closedNormally bool
	decoder := json.NewDecoder(input)
	for m := (Message{}); decoder.Decode(&m) == nil; m = (Message{}) {
		usesEngine, closedNormally = usesEngine || m.UsesEngine, closedNormally || m.Closing
		if m.Ended {
			delete(sessions, m.Session)
		} else if m.Session != 0 {
			sessions[m.Session] = m.StopSignal
		}
	}

	tree := new(process.Table).NewTree(NamePrefix(runID), slices.Collect(maps.Keys(sessions)), nil)
	tree.SignalAndWait(sessions)
	err := errors.Join(tree.KillAll(), os.RemoveAll(TempRoot(runID)))
	if !usesEngine {
		return err
	}
	ctx, cancel := context.WithTimeout(context.Background(), cleanupTimeout)
	defer cancel()
	engine, connectErr := container.Connect(runID)
	if connectErr != nil {
		return errors.Join(err, connectErr)
	}
	if !closedNormally {
		_ = engine.RemoveAll(ctx) // the second call reports what remains
		time.Sleep(pendingRequestDelay)
	}
	return errors.Join(err, engine.RemoveAll(ctx))
}
