// Package testenv provides servers and programs to tests. If one is unavailable, it skips the test and names the requirement.
// With MQDUP_NO_SKIP=1 the test fails instead.
package testenv

import (
	"errors"
	"os"
	"os/exec"
	"testing"

	"github.com/mqdup/mqdup/internal/launch"
)

// A test binary is also its own watchdog executable. With this hook, test packages do not need a TestMain.
func init() { launch.RunWatchdog() }

// Require skips the test unless the requirement is satisfied.
func Require(t testing.TB, requirement string, satisfied bool) {
	t.Helper()
	if satisfied {
		return
	}
	if os.Getenv("MQDUP_NO_SKIP") == "1" {
		t.Fatalf("MQDUP_NO_SKIP=1, but this test needs %s", requirement)
	}
	t.Skipf("SKIPPED: needs %s", requirement)
}

// RequireProgram returns the path of a program on PATH, or skips the test.
func RequireProgram(t testing.TB, name string) string {
	t.Helper()
	path, err := exec.LookPath(name)
	Require(t, name+" on PATH", err == nil)
	return path
}

// SkipOrFailOnError skips the test if err is a [launch.MissingError], and fails it for any other error.
func SkipOrFailOnError(t testing.TB, err error) {
	t.Helper()
	if missing, ok := errors.AsType[*launch.MissingError](err); ok {
		Require(t, "a missing dependency: "+missing.Error(), false)
	}
	if err != nil {
		t.Fatal(err)
	}
}

// NewHost returns a host that is closed when the test ends. For [launch.Container] it skips the test if no engine responds.
func NewHost(t testing.TB, runtime launch.Runtime) *launch.Host {
	t.Helper()
	host, err := launch.NewHost(runtime)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		if err := host.Close(); err != nil {
			t.Error(err)
		}
	})
	if runtime == launch.Container {
		SkipOrFailOnError(t, host.ChooseRuntime(launch.Spec{}).Err)
	}
	return host
}

// StartCluster starts a server that runs until the test ends, or skips the test.
func StartCluster(t testing.TB, runtime launch.Runtime, spec launch.Spec) *launch.Cluster {
	t.Helper()
	cluster, err := NewHost(t, runtime).StartCluster(t.Context(), spec)
	SkipOrFailOnError(t, err)
	return cluster
}

// BaseImage is a small image with a shell, on which tests can build consumers.
const BaseImage = "debian:bookworm-slim"

// RequireImage returns the local name of an official image, for use in a Dockerfile or by a consumer, or skips the test.
func RequireImage(t testing.TB, host *launch.Host, image string) string {
	t.Helper()
	name, err := host.FetchImage(t.Context(), image)
	SkipOrFailOnError(t, err)
	return name
}
