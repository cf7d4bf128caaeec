package cli_test

import (
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/redis/go-redis/v9"
)

func TestKeepLeavesTheStoresOfTheFailedTrialRunning(t *testing.T) {
	t.Parallel()
	s := newRunSession(t, "--keep --trial "+failingTrial, faultyConsumer).start()
	options, err := redis.ParseURL(s.waitForOutput(`cache +(\S+)\nPress Ctrl-C`)[0])
	requireNoError(t, err)
	cache := redis.NewClient(options)
	defer cache.Close()
	if balance, err := cache.HGet(t.Context(), "balances", "ada").Result(); balance != "450" {
		t.Errorf("expected the balance 450 (the first order twice, the second once), actual %q (error: %v)", balance, err)
	}
	requireNoError(t, s.Process.Signal(os.Interrupt))
	s.requireExitStatus(1)
	if !strings.HasPrefix(s.readVerdicts(), "fail\n") {
		t.Errorf("expected a failure that is not marked as interrupted, actual verdicts:\n%s", s.readVerdicts())
	}
}

func TestStayReloadsAndRerunsTheScenarioOnEnter(t *testing.T) {
	t.Parallel()
	const build = "consumer: {build: echo built >>builds.txt}"
	s := newRunSession(t, "--stay --trial "+failingTrial, build, faultyConsumer).start()
	editAndRerun := func(override string) {
		requireNoError(t, writeScenario(filepath.Join(s.Dir, "s.yaml"), build, override))
		_, err := io.WriteString(s.stdin, "\n")
		requireNoError(t, err)
	}
	s.waitForOutput(`(?s)FAIL.*Press Enter`)
	editAndRerun("timeout: soon")
	s.waitForOutput(`(?s)s\.yaml:\d+.*Press Enter`)
	editAndRerun("consumer: {command: flagconsumer}")
	requireNoError(t, s.stdin.Close())
	s.requireExitStatus(0)
	if builds, _ := os.ReadFile(filepath.Join(s.Dir, "builds.txt")); string(builds) != "built\nbuilt\n" {
		t.Errorf("expected one build for each of the two runs, actual builds.txt %q", builds)
	}
}

func TestStayExitsWithTheLastStatusAfterItsIdleTimeout(t *testing.T) {
	t.Parallel()
	newRunSession(t, "--stay=10ms --trial "+failingTrial, faultyConsumer).start().requireExitStatus(1)
}
