package launch_test

import (
	"context"
	"errors"
	"net"
	"net/netip"
	"runtime"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/mqdup/mqdup/internal/launch"
	"github.com/mqdup/mqdup/internal/testenv"
)

// processTreeScript prints three pids: a child, one in another session with no environment, and a daemon
// in another session whose parent has exited.
const processTreeScript = `
sleep 600 & echo $!
setsid env -i sh -c 'echo $$; exec sleep 600' &
sh -c "setsid sh -c 'echo \$\$; exec sleep 600' &"
wait`

func TestKillKillsAllDescendantsAndNoOtherInstance(t *testing.T) {
	testenv.RequireProgram(t, "setsid")
	host := testenv.NewHost(t, launch.Local)
	instance, output := startInstance(t, host, launch.InstanceSpec{Command: processTreeScript})
	pids := []int{output.readPID(), output.readPID(), output.readPID()}
	_, otherOutput := startInstance(t, host, launch.InstanceSpec{Command: "echo $$; exec sleep 600"})
	other := otherOutput.readPID()

	requireNoError(t, instance.Kill())
	if i := slices.IndexFunc(pids, isAlive); i >= 0 {
		t.Errorf("process %d of %v is alive after Kill", pids[i], pids)
	}
	if !isAlive(other) {
		t.Error("Kill also killed another instance")
	}
	if actual := instance.ExitStatus().String(); actual != "killed by SIGKILL" {
		t.Errorf("exit is %q", actual)
	}
	requireNoError(t, instance.Kill())
}

func TestExitKillsRemainingChildren(t *testing.T) {
	host := testenv.NewHost(t, launch.Local)
	instance, output := startInstance(t, host, launch.InstanceSpec{Command: "sleep 600 & echo $!; exit 3"})
	child := output.readPID()
	waitForClose(t, "the exit", instance.Done())
	if exit := instance.ExitStatus(); exit.Code != 3 || isAlive(child) {
		t.Errorf("%v, child alive: %t; expected status 3 and no child", exit, isAlive(child))
	}
}

func TestKillWorksAfterIgnoredTerminate(t *testing.T) {
	const program = `trap "" TERM; echo ready; exec sleep 600`
	instance, output := startInstance(t, testenv.NewHost(t, launch.Local), launch.InstanceSpec{Command: program})
	output.expectLine("ready")
	requireNoError(t, instance.Terminate())
	requireNoError(t, instance.Kill())
	if exit := instance.ExitStatus(); exit.Signal != syscall.SIGKILL {
		t.Errorf("%v, expected SIGKILL", exit)
	}
}

// startClient starts runClientHelper under a wrapper, and returns the connection that it opened.
func startClient(t *testing.T, host *launch.Host, listener net.Listener) (launch.Instance, *outputPipe, net.Conn) {
	t.Helper()
	command := buildHelperCommand("client", listener.Addr().String()) + "; exit 7"
	instance, output := startInstance(t, host, launch.InstanceSpec{Command: command})
	conn := acceptConnection(t, listener)
	inbound, err := new(net.Dialer).DialContext(t.Context(), "tcp", output.readLine())
	requireNoError(t, err)
	t.Cleanup(func() { _ = inbound.Close() })
	output.expectLine("accepted")
	return instance, output, conn
}

func TestTerminateSignalsProgramButNotWrapper(t *testing.T) {
	instance, output, conn := startClient(t, testenv.NewHost(t, launch.Local), listenOnLoopback(t))
	requireNoError(t, instance.Terminate())
	output.expectLine("terminated")
	requireNoError(t, conn.Close())
	output.expectLine("finished")
	if exit := instance.ExitStatus(); exit.Code != 7 {
		t.Errorf("%v, expected the wrapper's own status 7", exit)
	}
}

func TestTerminatedProgramMayExitAfterItsWrapper(t *testing.T) {
	const program = `sh -c 'trap "while kill -0 $PPID; do :; done 2>&-; echo finished; exit" TERM; ` +
		`echo ready; while :; do :; done'; exit 7`
	instance, output := startInstance(t, testenv.NewHost(t, launch.Local), launch.InstanceSpec{Command: program})
	output.expectLine("ready")
	requireNoError(t, instance.Terminate())
	output.expectLine("finished")
	waitForClose(t, "the exit", instance.Done())
}

func TestConnectionsAreAttributedToTheirInstance(t *testing.T) {
	host, listener := testenv.NewHost(t, launch.Local), listenOnLoopback(t)
	a, _, fromA := startClient(t, host, listener)
	b, _, fromB := startClient(t, host, listener)
	checkConnections(t, a, fromA, fromB)
	checkConnections(t, b, fromB, fromA)
}

func checkConnections(t *testing.T, instance launch.Instance, own, other net.Conn) {
	t.Helper()
	if !instance.Owns(own.LocalAddr(), own.RemoteAddr()) {
		t.Error("the instance does not own its connection")
	}
	if instance.Owns(other.LocalAddr(), other.RemoteAddr()) {
		t.Error("the instance owns another instance's connection")
	}
	if instance.Owns(listenOnLoopback(t).Addr(), own.RemoteAddr()) {
		t.Error("the instance owns a connection that only shares its source port")
	}
	expected := []netip.AddrPort{netip.MustParseAddrPort(own.LocalAddr().String())}
	if actual := instance.Peers(); !slices.Equal(actual, expected) {
		t.Errorf("peers are %v, expected %v", actual, expected)
	}
}

func TestBusyDistinguishesRunningFromSleeping(t *testing.T) {
	testenv.Require(t, "Linux", runtime.GOOS == "linux")
	host := testenv.NewHost(t, launch.Local)
	computing, output := startInstance(t, host, launch.InstanceSpec{Command: "(echo ready; while :; do :; done) & wait"})
	output.expectLine("ready")
	if !computing.IsBusy() {
		t.Error("a looping child is not busy")
	}
	requireNoError(t, computing.Kill())
	waiting, _ := startInstance(t, host, launch.InstanceSpec{Command: "sleep 600"})
	waitUntil(t, "a sleeping process to be idle", func() bool { return !waiting.IsBusy() })
}

func TestCommandInheritsOnlyListedVariables(t *testing.T) {
	for _, name := range []string{"DATABASE_URL", "GOOGLE_APPLICATION_CREDENTIALS", "PGHOST", "NODE_OPTIONS"} {
		t.Setenv(name, "production")
	}
	t.Setenv("JAVA_HOME", "/jdk")
	t.Setenv("LC_TIME", "C")
	t.Setenv("TZ", "production")
	extraEnv := map[string]string{"TZ": "UTC", "A": "b c"}
	output, err := testenv.NewHost(t, launch.Local).RunCommand(t.Context(), "env", t.TempDir(), extraEnv)
	requireNoError(t, err)
	if strings.Contains(output, "production") {
		t.Errorf("the command inherited an unlisted variable:\n%s", output)
	}
	for _, expected := range []string{"JAVA_HOME=/jdk", "LC_TIME=C", "TZ=UTC", "A=b c"} {
		if !slices.Contains(strings.Split(output, "\n"), expected) {
			t.Errorf("%s is missing from:\n%s", expected, output)
		}
	}
}

func TestRunReportsFailureAndCancellation(t *testing.T) {
	host := testenv.NewHost(t, launch.Local)
	output, err := host.RunCommand(t.Context(), "echo one; echo two >&2; exit 4", "", nil)
	expectError(t, err, "exit status 4")
	if output != "one\ntwo\n" {
		t.Errorf("output is %q", output)
	}
	_, err = host.RunCommand(t.Context(), "true", "/no/such/directory", nil)
	expectError(t, err, "/no/such/directory")

	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	if _, err := host.RunCommand(ctx, "sleep 600", "", nil); !errors.Is(err, context.Canceled) {
		t.Errorf("a cancelled command returned %v", err)
	}
}

func BenchmarkInstance(b *testing.B) {
	host := testenv.NewHost(b, launch.Local)
	for b.Loop() {
		instance, err := host.StartInstance(b.Context(), launch.InstanceSpec{Command: "exec sleep 600"})
		if err = errors.Join(err, instance.Kill()); err != nil {
			b.Fatal(err)
		}
	}
}
