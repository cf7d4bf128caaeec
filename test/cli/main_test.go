// Package cli_test tests the installed mqdup binary end to end: from another working directory, through its
// arguments, streams, signals and files.
package cli_test

import (
	"flag"
	"fmt"
	"log"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
)

const (
	// parallelRuns can exceed the number of cores, because a run spends most of its time waiting.
	parallelRuns   = "4"
	repositoryRoot = "../.."
)

func listPrograms() []string {
	return []string{"./cmd/mqdup", "./examples/consumers", "./test/cli/flagconsumer"}
}

func TestMain(m *testing.M) {
	if err := flag.Set("test.parallel", parallelRuns); err != nil {
		log.Fatal(err)
	}
	// Child processes inherit an ignored signal, but a handled one is reset to its default action.
	if signal.Ignored(syscall.SIGHUP) {
		signal.Notify(make(chan os.Signal, 1), syscall.SIGHUP)
	}
	binDirectory, err := os.MkdirTemp("", "cli-bin-")
	if err != nil {
		log.Fatal(err)
	}
	if err = installPrograms(binDirectory); err == nil {
		m.Run()
	}
	_ = os.RemoveAll(binDirectory)
	if err != nil {
		log.Fatal(err)
	}
}

// installPrograms builds the programs into binDirectory, and prepends it to PATH.
func installPrograms(binDirectory string) error {
	command := exec.Command("go", append([]string{"install", "-ldflags=-s -w"}, listPrograms()...)...)
	command.Dir, command.Env = repositoryRoot, append(os.Environ(), "GOBIN="+binDirectory)
	if output, err := command.CombinedOutput(); err != nil {
		return fmt.Errorf("go install: %w\n%s", err, output)
	}
	if err := os.Chmod(binDirectory, 0o755); err != nil {
		return err
	}
	return os.Setenv("PATH", binDirectory+string(filepath.ListSeparator)+os.Getenv("PATH"))
}

// buildStaticBinary builds a statically linked Linux binary, for use in a container.
func buildStaticBinary(packagePath, outputPath string) error {
	build := exec.Command("go", "build", "-ldflags=-s -w", "-o", outputPath, packagePath)
	build.Env = append(os.Environ(), "GOOS=linux", "CGO_ENABLED=0")
	if output, err := build.CombinedOutput(); err != nil {
		return fmt.Errorf("go build: %w\n%s", err, output)
	}
	return nil
}

// getEnvironment returns this process's environment, without the variables that would make mqdup write to the summary
// of a real CI job or disable its colors.
func getEnvironment() []string {
	return slices.DeleteFunc(os.Environ(), func(entry string) bool {
		return strings.HasPrefix(entry, "GITHUB_") || strings.HasPrefix(entry, "NO_COLOR=")
	})
}

// dependOnSources reads the programs' source directories, so that `go test` invalidates its cached result when they change.
func dependOnSources(t *testing.T) {
	t.Helper()
	const format = "{{if and .Module .Module.Main}}{{.Dir}}{{end}}"
	list := exec.Command("go", append([]string{"list", "-deps", "-f", format}, listPrograms()...)...)
	list.Dir = repositoryRoot
	output, err := list.Output()
	requireNoError(t, err)
	for directory := range strings.Lines(string(output)) {
		_, err := os.ReadDir(strings.TrimSpace(directory))
		requireNoError(t, err)
	}
}

func requireNoError(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
