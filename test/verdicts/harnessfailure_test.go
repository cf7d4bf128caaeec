package verdicts_test

import (
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"runtime"
	"strings"
	"testing"

	"github.com/shirou/gopsutil/v4/process"

	"github.com/mqdup/mqdup/internal/diagnosis"
	"github.com/mqdup/mqdup/internal/engine"
	"github.com/mqdup/mqdup/internal/launch"
	"github.com/mqdup/mqdup/internal/testenv"
	"github.com/mqdup/mqdup/verify"
)

// These tests break the harness on purpose. Unless a test expects a violation, its consumer is correct and would otherwise pass.

func TestFaultThatIsNotInjectedIsInconclusive(t *testing.T) {
	t.Parallel()
	const script = "message: file-exists {marker}; unless {last} redis EXISTS done:{id}; " + creditOnce + "; ack"
	for _, trial := range []string{"crash/m-1/before-cache-exists", "rebalance/m-1/after-cache-exists",
		"store-error/m-1/before-cache-exists/error"} {
		t.Run(strings.Split(trial, "/")[0], func(t *testing.T) {
			t.Parallel()
			o := consumer{script: script}.runWithTrialMarker(t, selectTrials(trial)).expectInconclusive(trial, "was not injected")
			if o.findTrial(trial).Injected {
				t.Error("Injected = true, expected false")
			}
		})
	}
}

func TestViolationOutranksAFaultThatWasNotInjected(t *testing.T) {
	t.Parallel()
	o := consumer{script: "message: file-exists {marker}; unless {last} redis EXISTS done:{id}; " + credit + "; ack"}.
		runWithTrialMarker(t, selectTrials("crash"))
	if o.Verdict != verify.Fail || o.findTrial("crash/m-1/before-cache-exists").Verdict != verify.Inconclusive {
		t.Errorf("verdict = %s, expected a failure with an inconclusive trial before cache-exists", o.Verdict)
	}
}

func TestFrameThatDoesNotDecodeIsInconclusive(t *testing.T) {
	t.Parallel()
	const correct = "message: " + claimDedupeKey + "; " + chargeOnce + "; ack\n"
	for server, invalidFrame := range map[string]string{
		"cache":  `*x\r\n`,
		"api":    `nonsense\r\n\r\n`,
		"broker": `\x00\x00\x00\x0c\x00\x03\x00\x01\x00\x00\x00\x01\x7f\xff\x00\x00`,
	} {
		send := fmt.Sprintf("send ${%[1]s.host}:${%[1]s.port} %s", server, invalidFrame)
		t.Run(server+" in the baseline run", func(t *testing.T) {
			t.Parallel()
			consumer{script: strings.Replace(correct, "; ack", "; "+send+"; ack", 1)}.run(t, "producer-retry").
				expectInconclusive("none", "could not be decoded")
		})
		t.Run(server+" on a duplicate", func(t *testing.T) {
			t.Parallel()
			consumer{script: correct + "duplicate: " + send + "; ack"}.run(t, "producer-retry").
				expectInconclusive("producer-retry/m-1", "could not be decoded")
		})
	}
}

func TestViolationOutranksAFrameThatDoesNotDecode(t *testing.T) {
	t.Parallel()
	const trial = "producer-retry/m-1"
	// The violation is detected after the first message, and the invalid frame comes with the second.
	consumer{
		script: "message: " + credit + `; if {final} goto audit; ack
			audit: redis EVAL "return redis.call('GET', KEYS[1]) - 470" 1 balance:ada; if {last} send ${cache.host}:${cache.port} *x\r\n; ack`,
		messages: []object{newOrder(1, object{"cents": 100}), newOrder(2, object{"cents": 370, "final": true})},
	}.run(t, trial).expectFailures(failures{trial: {verify.Duplicated, diagnosis.NoDedupe}})
}

func TestServerThatDiesInATrial(t *testing.T) {
	t.Parallel()
	testenv.RequireProgram(t, "redis-server")
	// This test has its own servers. The other tests' Redis is embedded, so the only child of that name is ours.
	runner, err := engine.New(launch.Local)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		if err := runner.Close(); err != nil {
			t.Error(err)
		}
	})
	address := startEchoServer(t, func() {
		if err := killChild("redis-server"); err != nil {
			t.Error(err)
		}
	})
	scenario := consumer{
		script:   "message: " + claimDedupeKey + "; " + credit + "; ack\nduplicate: send " + address + " x; ack",
		rabbitmq: true, allow: []string{address},
	}.buildScenario(t)
	testenv.SkipOrFailOnError(t, runner.StartServers(t.Context(), scenario))
	o := newOutcome(t, runner.Run(t.Context(), scenario, selectTrials("producer-retry/m-1")))
	if o.Verdict != verify.Inconclusive || o.findTrial("producer-retry/m-1").Verdict != verify.Inconclusive ||
		!strings.Contains(o.SetupError, "the server of cache died") {
		t.Errorf("verdict = %s, setup error = %q; expected inconclusive because the cache server exited", o.Verdict, o.SetupError)
	}
}

// killChild kills the child process with the given name.
func killChild(name string) error {
	children, err := (&process.Process{Pid: int32(os.Getpid())}).Children()
	for _, child := range children {
		if childName, _ := child.Name(); childName == name {
			return child.Kill()
		}
	}
	return errors.Join(fmt.Errorf("this test started no %s", name), err)
}

// startEchoServer starts a loopback server that has no proxy. For each connection it calls onConnect and echoes a byte.
func startEchoServer(t *testing.T, onConnect func()) string {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { listener.Close() })
	go func() {
		for {
			conn, err := listener.Accept()
			if err != nil {
				return
			}
			go func() {
				defer conn.Close()
				onConnect()
				if _, err := io.CopyN(conn, conn, 1); err == nil {
					_, _ = io.Copy(io.Discard, conn)
				}
			}()
		}
	}()
	return listener.Addr().String()
}

func TestConnectionThatBypassesTheProxies(t *testing.T) {
	t.Parallel()
	const correct = "message: " + claimDedupeKey + "; " + credit + "; ack\n"
	const shortLived = "closed immediately"
	for name, script := range map[string]string{
		"at the start":   correct + "start: send ADDRESS x",
		"in the handler": strings.Replace(correct, "; ack", "; send ADDRESS x; ack", 1),
		"on a duplicate": correct + "duplicate: send ADDRESS x; ack",
		shortLived:       strings.Replace(correct, "; ack", "; send ADDRESS x close; ack", 1),
		"after the ack":  strings.Replace(correct, "; ack", "; ack; fork; sleep 500ms; send ADDRESS x", 1),
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			testenv.Require(t, "Linux, to intercept a connection before it is established",
				name != shortLived || runtime.GOOS == "linux")
			address := startEchoServer(t, func() {})
			o := consumer{script: strings.ReplaceAll(script, "ADDRESS", address), messages: newOrders(1)}.run(t, "producer-retry")
			if o.Verdict == verify.Pass || !strings.Contains(o.SetupError, "connected to "+address) {
				t.Errorf("verdict = %s, setup error = %q; expected it to name %s", o.Verdict, o.SetupError, address)
			}
		})
	}
	t.Run("unless it is allowed", func(t *testing.T) {
		t.Parallel()
		address := startEchoServer(t, func() {})
		consumer{script: correct + "start: send " + address + " x", allow: []string{address}}.run(t, "producer-retry").expectPass()
	})
}
