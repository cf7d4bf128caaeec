package process

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
)

// startScript starts script with a marker that is unique to the test, and kills it when the test ends.
func startScript(t *testing.T, table *Table, script string, options Options) *Process {
	t.Helper()
	options.Marker = fmt.Sprintf("%s-%d-%s.", t.Name(), os.Getpid(), options.Marker)
	if options.OnSession == nil {
		options.OnSession = func(int, bool) {}
	}
	cmd := exec.Command("sh", "-c", script)
	cmd.Env = os.Environ()
	p, err := table.Start(cmd, options)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = p.Kill() })
	return p
}

// startAndReadPID starts a script whose first line of output is a pid.
func startAndReadPID(t *testing.T, table *Table, script string, options Options) (*Process, int) {
	t.Helper()
	reader, writer := io.Pipe()
	defer reader.Close()
	options.Stdout, options.Stderr = writer, io.Discard
	p := startScript(t, table, script, options)
	line, readErr := bufio.NewReader(reader).ReadString('\n')
	pid, err := strconv.Atoi(strings.TrimSpace(line))
	if err := errors.Join(readErr, err); err != nil {
		t.Fatal(err)
	}
	return p, pid
}

func TestStartReportsOutputExitStatusAndSession(t *testing.T) {
	var stdout, stderr bytes.Buffer
	var events []string
	p := startScript(t, new(Table), "echo $$; echo warning >&2; exit 3", Options{
		Stdout: &stdout, Stderr: &stderr,
		OnSession: func(id int, ended bool) { events = append(events, fmt.Sprint(id, ended)) },
	})
	if exit := p.ExitStatus(); exit.String() != "exit status 3" || stderr.String() != "warning\n" {
		t.Errorf("%v with stderr %q, expected exit status 3 and a warning", exit, &stderr)
	}
	pid := strings.TrimSpace(stdout.String())
	if expected := []string{pid + " false", pid + " true"}; !slices.Equal(events, expected) {
		t.Errorf("OnSession calls are %q, expected %q", events, expected)
	}
}

func TestTreeContainsOnlyDescendantsOfItsCommand(t *testing.T) {
	const script = "sleep 600 & echo $!; wait"
	var table Table
	p, child := startAndReadPID(t, &table, script, Options{Marker: "a"})
	_, otherChild := startAndReadPID(t, &table, script, Options{Marker: "b"})
	if pids := p.ListPIDs(); len(pids) != 2 || !slices.Contains(pids, child) {
		t.Errorf("members are %v, expected the shell and its child %d", pids, child)
	}
	if err := p.Kill(); err != nil {
		t.Fatal(err)
	}
	if _, alive := inspectProcess(child); alive {
		t.Error("the child is alive after Kill")
	}
	if _, alive := inspectProcess(otherChild); !alive {
		t.Error("Kill also killed another command's child")
	}
}

func TestTreeFindsProcessByMarkerPrefixUntilInvalidated(t *testing.T) {
	_, pid := startAndReadPID(t, new(Table), "echo $$; while :; do sleep 600; done", Options{})
	tree := new(Table).NewTree(fmt.Sprintf("%s-%d-", t.Name(), os.Getpid()), nil, nil)
	if pids := tree.ListPIDs(); !slices.Contains(pids, pid) {
		t.Errorf("members are %v, expected them to include %d", pids, pid)
	}
	tree.Invalidate()
	if pids := tree.ListPIDs(); len(pids) > 0 {
		t.Errorf("members after Invalidate are %v, expected none", pids)
	}
}

func TestStopSendsStopSignalBeforeSIGKILL(t *testing.T) {
	for stopSignal, expected := range map[syscall.Signal]string{0: "killed by SIGKILL", syscall.SIGTERM: "killed by SIGTERM"} {
		p, _ := startAndReadPID(t, new(Table), "echo $$; exec sleep 600", Options{StopSignal: stopSignal})
		if err := p.Stop(); err != nil {
			t.Fatal(err)
		}
		if actual := p.ExitStatus().String(); actual != expected {
			t.Errorf("with StopSignal %d: %s, expected %s", stopSignal, actual, expected)
		}
	}
}

// failingWriter is not comparable, so comparing two of them with == panics.
type failingWriter []byte

func (failingWriter) Write([]byte) (int, error) { return 0, io.ErrClosedPipe }

func TestWriteErrorDoesNotBlockOrKillCommand(t *testing.T) {
	p := startScript(t, new(Table), "head -c 1000000 /dev/zero", Options{Stdout: failingWriter{}, Stderr: failingWriter{}})
	if exit := p.ExitStatus(); exit.Code != 0 {
		t.Errorf("%v, expected exit status 0", exit)
	}
}
