package launch_test

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"net"
	"net/netip"
	"os"
	"os/signal"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/shirou/gopsutil/v4/process"

	"github.com/mqdup/mqdup/internal/launch"
)

const waitTimeout = 30 * time.Second

// TestMain runs a helper program instead of the tests if the arguments name one.
func TestMain(m *testing.M) {
	helpers := map[string]func(arg string) error{"client": runClientHelper, "server": runServerHelper, "host": runHostHelper}
	if len(os.Args) == 3 && helpers[os.Args[1]] != nil {
		if err := helpers[os.Args[1]](os.Args[2]); err != nil {
			fmt.Println("error:", err)
			syscall.Exit(1)
		}
		syscall.Exit(0)
	}
	m.Run()
}

// buildHelperCommand returns a shell command that runs a helper program.
func buildHelperCommand(helper, arg string) string {
	path, _ := os.Executable()
	return fmt.Sprintf("'%s' %s '%s'", path, helper, arg)
}

// runClientHelper dials addr and accepts one inbound connection. After SIGTERM it waits for the outbound connection to close.
func runClientHelper(addr string) error {
	signals := make(chan os.Signal, 1)
	signal.Notify(signals, syscall.SIGTERM)
	listener, err := new(net.ListenConfig).Listen(context.Background(), "tcp", "127.0.0.1:0")
	if err != nil {
		return err
	}
	conn, err := new(net.Dialer).DialContext(context.Background(), "tcp", addr)
	if err != nil {
		return err
	}
	fmt.Println(listener.Addr())
	inbound, err := listener.Accept()
	if err != nil {
		return err
	}
	fmt.Println("accepted")
	<-signals
	fmt.Println("terminated")
	_, _ = io.Copy(io.Discard, conn)
	fmt.Println("finished")
	return inbound.Close()
}

// runServerHelper sends each client its pid and the contents of the file "starts" in its working directory.
func runServerHelper(addr string) error {
	listener, err := new(net.ListenConfig).Listen(context.Background(), "tcp", addr)
	for err == nil {
		var conn net.Conn
		if conn, err = listener.Accept(); err == nil {
			starts, _ := os.ReadFile("starts")
			_, _ = fmt.Fprintf(conn, "%d %s", os.Getpid(), starts)
			err = conn.Close()
		}
	}
	return err
}

// outputPipe is a writer whose output a test can read line by line.
type outputPipe struct {
	*os.File
	t      *testing.T
	source *os.File
	reader *bufio.Reader
}

func newOutputPipe(t *testing.T) *outputPipe {
	t.Helper()
	r, w, err := os.Pipe()
	requireNoError(t, err)
	t.Cleanup(func() { _, _ = r.Close(), w.Close() })
	return &outputPipe{File: w, t: t, source: r, reader: bufio.NewReader(r)}
}

func (p *outputPipe) readLine() string {
	p.t.Helper()
	requireNoError(p.t, p.source.SetReadDeadline(time.Now().Add(waitTimeout)))
	line, err := p.reader.ReadString('\n')
	if err != nil || strings.HasPrefix(line, "error:") {
		p.t.Fatalf("waiting for a line of output: read %q, %v", line, err)
	}
	return strings.TrimSpace(line)
}

func (p *outputPipe) expectLine(expected string) {
	p.t.Helper()
	if actual := p.readLine(); actual != expected {
		p.t.Fatalf("output is %q, expected %q", actual, expected)
	}
}

func (p *outputPipe) readPID() int {
	p.t.Helper()
	pid, err := strconv.Atoi(p.readLine())
	requireNoError(p.t, err)
	return pid
}

func startInstance(t *testing.T, host *launch.Host, spec launch.InstanceSpec) (launch.Instance, *outputPipe) {
	t.Helper()
	output := newOutputPipe(t)
	spec.Stdout, spec.Stderr = output, output
	instance, err := host.StartInstance(t.Context(), spec)
	requireNoError(t, err)
	return instance, output
}

func listenOnLoopback(t *testing.T) *net.TCPListener {
	t.Helper()
	listener, err := net.ListenTCP("tcp", net.TCPAddrFromAddrPort(netip.MustParseAddrPort("127.0.0.1:0")))
	requireNoError(t, err)
	requireNoError(t, listener.SetDeadline(time.Now().Add(waitTimeout)))
	t.Cleanup(func() { _ = listener.Close() })
	return listener
}

func acceptConnection(t *testing.T, listener net.Listener) net.Conn {
	t.Helper()
	conn, err := listener.Accept()
	requireNoError(t, err)
	t.Cleanup(func() { _ = conn.Close() })
	return conn
}

func isAlive(pid int) bool {
	status, err := (&process.Process{Pid: int32(pid)}).Status()
	return err == nil && !slices.Contains(status, process.Zombie)
}

func waitForClose(t *testing.T, description string, done <-chan struct{}) {
	t.Helper()
	select {
	case <-done:
	case <-time.After(waitTimeout):
		t.Fatal("timed out waiting for " + description)
	}
}

// waitUntil polls condition, for state changes that have no notification.
func waitUntil(t *testing.T, description string, condition func() bool) {
	t.Helper()
	for deadline := time.Now().Add(waitTimeout); !condition(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatal("timed out waiting for " + description)
		}
	}
}

func requireNoError(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func expectError(t *testing.T, err error, substrings ...string) {
	t.Helper()
	for _, substring := range substrings {
		if err == nil || !strings.Contains(err.Error(), substring) {
			t.Errorf("error is %v, expected one with %q", err, substring)
		}
	}
}
