package cli_test

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/shirou/gopsutil/v4/process"

	"github.com/mqdup/mqdup/internal/drivers"
	"github.com/mqdup/mqdup/internal/launch"
	"github.com/mqdup/mqdup/internal/testenv"
)

// hangCommand blocks for longer than the test runs. It creates a daemon, a child process that ignores signals,
// and a temporary file.
const hangCommand = "trap '' INT TERM HUP; mktemp; setsid sleep 3600 & sleep 3600 & touch marker; wait"

// listProcesses returns mqdup and its running descendants, including reparented ones, which it identifies by their TMPDIR.
// Some servers overwrite their environment with their process title, so it also follows parent ids.
func (s *session) listProcesses() (found []*process.Process) {
	all, err := process.Processes()
	requireNoError(s.t, err)
	children := map[int32][]*process.Process{}
	for _, p := range all {
		environ, _ := p.Environ()
		if slices.ContainsFunc(environ, func(entry string) bool { return strings.HasPrefix(entry, "TMPDIR="+s.tempDirectory) }) {
			found = append(found, p)
		} else if parent, err := p.Ppid(); err == nil {
			children[parent] = append(children[parent], p)
		}
	}
	for i := 0; i < len(found); i++ {
		found = append(found, children[found[i].Pid]...)
	}
	return slices.DeleteFunc(found, hasProcessExited)
}

func hasProcessExited(p *process.Process) bool {
	running, _ := p.IsRunning()
	status, _ := p.Status()
	return !running || slices.Contains(status, process.Zombie)
}

func (s *session) listTemporaryFiles() []string {
	files, err := filepath.Glob(filepath.Join(s.tempDirectory, "*"))
	requireNoError(s.t, err)
	return files
}

// assertCleanedUp checks that no process or temporary file remains.
// It also checks earlierProcesses, which listProcesses may no longer find once their parents have exited.
func (s *session) assertCleanedUp(earlierProcesses ...*process.Process) {
	s.t.Helper()
	for _, p := range slices.DeleteFunc(append(s.listProcesses(), earlierProcesses...), hasProcessExited) {
		command, _ := p.Cmdline()
		s.t.Errorf("process %d is still running: %s", p.Pid, command)
	}
	if files := s.listTemporaryFiles(); len(files) > 0 {
		s.t.Errorf("the temporary files %s were not removed", files)
	}
}

// terminateAndCheck sends signal to mqdup, and checks its exit status, its result and its cleanup, except of containers.
func (s *session) terminateAndCheck(signal syscall.Signal) {
	s.t.Helper()
	earlierProcesses := s.listProcesses()
	if len(earlierProcesses) < 2 || len(s.listTemporaryFiles()) == 0 {
		s.t.Fatalf("expected at least 2 processes and 1 temporary file to clean up, actual %d processes and the files %s",
			len(earlierProcesses), s.listTemporaryFiles())
	}
	requireNoError(s.t, s.Process.Signal(signal))
	if signal == syscall.SIGKILL {
		s.requireExitStatus(-1)
		s.waitUntil("the watchdog to clean up", func() bool { return len(s.listProcesses()) == 0 })
	} else {
		s.requireExitStatus(130)
	}
	s.assertCleanedUp(earlierProcesses...)
	if !strings.HasPrefix(s.readVerdicts(), "inconclusive interrupted\n") {
		s.t.Errorf("expected a result that is marked as interrupted, actual verdicts:\n%s", s.readVerdicts())
	}
}

func TestRunCleansUpAfterASignal(t *testing.T) {
	t.Parallel()
	// Only a trial starts a second instance.
	stages := map[string]string{
		"build":        `consumer: {build: "` + hangCommand + `"}`,
		"setup":        `stores: {cache: {setup: {command: "` + hangCommand + `"}}}`,
		"baseline run": `consumer: {command: "` + hangCommand + `"}`,
		"trials":       `consumer: {command: "test ${instance.id} = instance-a && exec flagconsumer; ` + hangCommand + `"}`,
	}
	for stage, override := range stages {
		for _, signal := range []syscall.Signal{syscall.SIGINT, syscall.SIGTERM, syscall.SIGKILL} {
			t.Run(stage+"/"+signal.String(), func(t *testing.T) {
				t.Parallel()
				s := newRunSession(t, "--trial crash/m-1/before-cache-set", override, "timeout: 1h").start()
				s.waitForMarkerFile()
				s.terminateAndCheck(signal)
				if stage == "trials" && signal != syscall.SIGKILL && !strings.Contains(s.readVerdicts(), "none pass") {
					t.Errorf("the partial result lacks the baseline run:\n%s", s.readVerdicts())
				}
				report := exec.Command("mqdup", "report", "mqdup-out/result.json", "--out", "regenerated")
				report.Dir, report.Env = s.Dir, getEnvironment()
				if output, _ := report.CombinedOutput(); report.ProcessState.ExitCode() != 130 {
					t.Errorf("expected exit status 130 from a report of the partial result, actual %v:\n%s", report.ProcessState, output)
				}
			})
		}
	}
}

func TestSoakCleansUpAfterASignal(t *testing.T) {
	t.Parallel()
	for _, signal := range []syscall.Signal{syscall.SIGINT, syscall.SIGHUP, syscall.SIGKILL} {
		t.Run(signal.String(), func(t *testing.T) {
			t.Parallel()
			s := newSoakSession(t, "--duration 1h").start()
			s.waitForOutput("faulted pass")
			s.terminateAndCheck(signal)
		})
	}
}

func TestLocalServersListenOnLoopbackAndStopAfterSIGKILL(t *testing.T) {
	t.Parallel()
	storeTypes := []string{"postgres", "mysql", "mongodb", "redis"}
	for broker, stores := range map[string][]string{"rabbitmq": storeTypes, "kafka": nil} {
		t.Run(broker, func(t *testing.T) {
			t.Parallel()
			overrides := []string{"stores: {cache: null}", "timeout: 1h", `consumer: {command: "` + hangCommand + `", env: {REDIS_URL: null}}`}
			if broker == "rabbitmq" {
				overrides = append(overrides, "broker: {type: rabbitmq, topic: null, queue: orders}")
			}
			for _, serverType := range stores {
				const format = `{stores: {%s: {type: %[1]s}}, consumer: {env: {%[1]s: "${%[1]s.url}"}}}`
				overrides = append(overrides, fmt.Sprintf(format, serverType))
			}
			for _, serverType := range append(stores, broker) {
				testenv.SkipOrFailOnError(t, testenv.NewHost(t, launch.Local).ChooseRuntime(drivers.Specs()[serverType]).Err)
			}
			s := newRunSession(t, "--runtime local", overrides...)
			s.start().waitForMarkerFile()
			var listenerCount int
			for _, p := range s.listProcesses() {
				if int(p.Pid) != s.Process.Pid {
					listenerCount += countLoopbackListeners(t, p.Pid)
				}
			}
			if listenerCount <= len(stores) {
				t.Errorf("expected more than %d listeners, actual %d", len(stores), listenerCount)
			}
			s.terminateAndCheck(syscall.SIGKILL)
		})
	}
}

func TestSIGHUPIsIgnoredUnderNohup(t *testing.T) {
	t.Parallel()
	s := newRunSession(t, "", "consumer: {build: touch marker}")
	s.Path, s.Args = testenv.RequireProgram(t, "nohup"), append([]string{"nohup"}, s.Args...)
	s.start().waitForMarkerFile()
	requireNoError(t, s.Process.Signal(syscall.SIGHUP))
	s.requireExitStatus(0)
}

func TestConcurrentRunsOfANonRootUserAreIsolated(t *testing.T) {
	t.Parallel()
	const nobody = 65534
	passing, killed := newRunSession(t, "--stay"), newRunSession(t, "", `consumer: {command: "`+hangCommand+`"}`, "timeout: 1h")
	for _, s := range []*session{passing, killed} {
		if os.Geteuid() == 0 {
			requireNoError(t, os.Chown(s.Dir, nobody, nobody))
			requireNoError(t, os.Chown(s.tempDirectory, nobody, nobody))
			s.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: nobody, Gid: nobody}}
		}
		s.start()
	}
	// One run's cleanup must not kill the other's processes.
	var sleepProcesses []*process.Process
	killed.waitWhileRunning("both sleep processes", func() bool {
		sleepProcesses = slices.DeleteFunc(killed.listProcesses(), func(p *process.Process) bool {
			name, _ := p.Name()
			return name != "sleep"
		})
		return len(sleepProcesses) >= 2
	})
	requireNoError(t, passing.stdin.Close())
	passing.requireExitStatus(0)
	passing.assertCleanedUp()
	if slices.ContainsFunc(sleepProcesses, hasProcessExited) {
		t.Error("a process of the other run was killed")
	}
	killed.terminateAndCheck(syscall.SIGKILL)
}
