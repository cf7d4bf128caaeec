package cli_test

import (
	"errors"
	"fmt"
	"io/fs"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/mqdup/mqdup/internal/launch"
	"github.com/mqdup/mqdup/internal/testenv"
)

type testKey struct{}

func TestScripts(t *testing.T) {
	t.Parallel()
	dependOnSources(t)
	testscript.Run(t, testscript.Params{
		Dir: "testdata",
		Setup: func(env *testscript.Env) error {
			env.Vars = append(getEnvironment(), env.Vars...)
			env.Setenv("HOME", os.Getenv("HOME")) // for the Go caches and the container engine's settings
			env.Values[testKey{}] = env.T()
			root, err := filepath.Abs(repositoryRoot)
			env.Setenv("CHECKOUT", root)
			return err
		},
		Cmds: map[string]func(*testscript.TestScript, bool, []string){
			"write-scenario": rejectNegation(runWriteScenario),
			"expect-exit":    rejectNegation(runExpectExit),
			"print-verdicts": rejectNegation(runPrintVerdicts),
			"capture-stdout": rejectNegation(runCaptureStdout),
			"reserve-port":   rejectNegation(runReservePort),
			"start-server":   rejectNegation(runStartServer),
			"require":        rejectNegation(runRequire),
			"print-files":    rejectNegation(runPrintFiles),
			"build-consumer": rejectNegation(runBuildConsumer),
		},
	})
}

func rejectNegation(command func(*testscript.TestScript, []string)) func(*testscript.TestScript, bool, []string) {
	return func(ts *testscript.TestScript, negated bool, args []string) {
		if negated {
			ts.Fatalf("this command cannot be negated")
		}
		command(ts, args)
	}
}

// write-scenario FILE OVERRIDE... writes the base scenario with the overrides.
func runWriteScenario(ts *testscript.TestScript, args []string) {
	ts.Check(writeScenario(ts.MkAbs(args[0]), args[1:]...))
}

// expect-exit STATUS PROGRAM ARG... is like exec, but requires the exit status STATUS.
func runExpectExit(ts *testscript.TestScript, args []string) {
	status, err := 0, ts.Exec(args[1], args[2:]...)
	if exit, ok := errors.AsType[*exec.ExitError](err); ok {
		status, err = exit.ExitCode(), nil
	}
	ts.Check(err)
	if strconv.Itoa(status) != args[0] {
		ts.Fatalf("expected exit status %s, actual %d", args[0], status)
	}
}

// print-verdicts DIRECTORY prints the verdicts in DIRECTORY/result.json.
func runPrintVerdicts(ts *testscript.TestScript, args []string) {
	verdicts, err := readVerdicts(ts.MkAbs(args[0]))
	ts.Check(err)
	_, _ = fmt.Fprint(ts.Stdout(), verdicts)
}

// capture-stdout NAME PATTERN sets the variable NAME to the first submatch of PATTERN in stdout.
func runCaptureStdout(ts *testscript.TestScript, args []string) {
	match := regexp.MustCompile("(?m)" + args[1]).FindStringSubmatch(ts.ReadFile("stdout"))
	if match == nil {
		ts.Fatalf("no match for %#q in stdout", args[1])
	}
	ts.Setenv(args[0], match[1])
}

// reserve-port NAME... sets each variable to a free port.
func runReservePort(ts *testscript.TestScript, args []string) {
	for _, name := range args {
		port, release, err := launch.ReservePort()
		ts.Check(err)
		ts.Defer(release)
		ts.Setenv(name, strconv.Itoa(port))
	}
}

// start-server NAME starts a loopback HTTP server that responds 404 to every request, and sets the variable NAME to its port.
func runStartServer(ts *testscript.TestScript, args []string) {
	server := httptest.NewServer(http.NotFoundHandler())
	ts.Defer(server.Close)
	ts.Setenv(args[0], strconv.Itoa(server.Listener.Addr().(*net.TCPAddr).Port))
}

// require DEPENDENCY skips the script if DEPENDENCY is missing. That is a program, or "containers", which also sets BASE_IMAGE.
func runRequire(ts *testscript.TestScript, args []string) {
	t := ts.Value(testKey{}).(testing.TB)
	if args[0] == "containers" {
		ts.Setenv("BASE_IMAGE", testenv.RequireImage(t, testenv.NewHost(t, launch.Container), testenv.BaseImage))
	} else {
		testenv.RequireProgram(t, args[0])
	}
}

// print-files DIRECTORY prints each line of each file under DIRECTORY, prefixed with the file's path. An empty file has one line.
func runPrintFiles(ts *testscript.TestScript, args []string) {
	root, stdout := os.DirFS(ts.MkAbs(args[0])), ts.Stdout()
	ts.Check(fs.WalkDir(root, ".", func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		content, err := fs.ReadFile(root, path)
		for line := range strings.SplitSeq(string(content), "\n") {
			_, _ = fmt.Fprintf(stdout, "%s: %s\n", path, line)
		}
		return err
	}))
}

// build-consumer FILE builds flagconsumer as a static binary, for use in a container.
func runBuildConsumer(ts *testscript.TestScript, args []string) {
	ts.Check(buildStaticBinary("./flagconsumer", ts.MkAbs(args[0])))
}
