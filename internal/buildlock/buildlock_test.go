package buildlock

import (
	"context"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
)

// Each Lock opens its own descriptors, so two Locks in one process conflict exactly as they do in two processes.

type acquireFunc func(*Lock, context.Context, func(string)) error

var (
	exclusive acquireFunc = (*Lock).AcquireExclusive
	shared    acquireFunc = (*Lock).AcquireShared
)

// newLocks returns the locks of two scenarios in different directories, and the build directory that they share.
func newLocks(t *testing.T) (first, second *Lock, buildDirectory string) {
	t.Helper()
	root := createDirectories(t, "a", "b", "service")
	first = New(filepath.Join(root, "a"), "cd ../service && mvn package")
	second = New(filepath.Join(root, "b"), "mvn -f ../service/pom.xml package")
	t.Cleanup(first.Release)
	t.Cleanup(second.Release)
	return first, second, filepath.Join(root, "service")
}

func acquireWithoutWaiting(t *testing.T, lock *Lock, acquire acquireFunc) {
	t.Helper()
	requireNoError(t, acquire(lock, t.Context(), func(directory string) { t.Fatalf("unexpected wait for %s", directory) }))
}

// startBlockedAcquire returns once acquire has reported that it waits for expectedDirectory. The channel receives its result.
func startBlockedAcquire(ctx context.Context, t *testing.T, lock *Lock, acquire acquireFunc, expectedDirectory string) <-chan error {
	t.Helper()
	waiting := make(chan string, 1)
	result := make(chan error, 1)
	go func() { result <- acquire(lock, ctx, func(directory string) { waiting <- directory }) }()
	select {
	case actual := <-waiting:
		if actual != expectedDirectory {
			t.Fatalf("expected a wait for %s, actual %s", expectedDirectory, actual)
		}
	case err := <-result:
		t.Fatalf("acquire returned %v without waiting", err)
	}
	return result
}

func TestConflictingLockWaitsForRelease(t *testing.T) {
	for name, test := range map[string]struct{ held, requested acquireFunc }{
		"build during build": {exclusive, exclusive},
		"build during run":   {shared, exclusive},
		"run during build":   {exclusive, shared},
	} {
		t.Run(name, func(t *testing.T) {
			first, second, directory := newLocks(t)
			acquireWithoutWaiting(t, first, test.held)
			result := startBlockedAcquire(t.Context(), t, second, test.requested, directory)
			first.Release()
			requireNoError(t, <-result)

			result = startBlockedAcquire(t.Context(), t, first, exclusive, directory)
			second.Release()
			requireNoError(t, <-result)
		})
	}
}

func TestUnrelatedBuildsDoNotWait(t *testing.T) {
	for range 2 {
		lock := New(t.TempDir(), "npm ci")
		t.Cleanup(lock.Release)
		acquireWithoutWaiting(t, lock, exclusive)
	}
}

func TestRunsThatStartTogetherBuildAndThenRunConcurrently(t *testing.T) {
	first, second, directory := newLocks(t)
	acquireWithoutWaiting(t, first, exclusive)
	secondBuild := startBlockedAcquire(t.Context(), t, second, exclusive, directory)
	first.waitForHandover = func() {
		if err := <-secondBuild; err != nil {
			t.Error(err)
		}
	}
	firstRun := startBlockedAcquire(t.Context(), t, first, shared, directory)
	acquireWithoutWaiting(t, second, shared)
	requireNoError(t, <-firstRun)
}

func TestCancellationNamesTheDirectoryAndReleasesEverything(t *testing.T) {
	first, second, directory := newLocks(t)
	acquireWithoutWaiting(t, first, exclusive)
	ctx, cancel := context.WithCancel(t.Context())
	result := startBlockedAcquire(ctx, t, second, exclusive, directory)
	cancel()
	if err := <-result; !errors.Is(err, context.Canceled) || !strings.Contains(err.Error(), directory) {
		t.Fatalf("expected a cancellation that names %s, actual %v", directory, err)
	}

	// The scenario's directory sorts before the build directory, so it was locked during the wait.
	third := New(second.scenarioDirectory, "")
	acquireWithoutWaiting(t, third, exclusive)
	third.Release()

	// The abandoned flock call must not keep the lock that it eventually gets.
	first.Release()
	requireNoError(t, second.AcquireExclusive(t.Context(), nil))
}

func TestChildProcessDoesNotInheritTheLock(t *testing.T) {
	first, second, _ := newLocks(t)
	acquireWithoutWaiting(t, first, exclusive)
	child := exec.CommandContext(t.Context(), "cat")
	stdin, err := child.StdinPipe()
	requireNoError(t, err)
	requireNoError(t, child.Start())

	for _, file := range first.locked { // close without unlocking, as when mqdup is killed
		requireNoError(t, file.Close())
	}
	requireNoError(t, second.AcquireExclusive(t.Context(), nil))
	requireNoError(t, stdin.Close())
	requireNoError(t, child.Wait())
}

func TestFileSystemWithoutFlockDoesNotFail(t *testing.T) {
	first, second, _ := newLocks(t)
	first.flockSyscall = func(int, int) error { return syscall.ENOTSUP }
	second.flockSyscall = first.flockSyscall
	acquireWithoutWaiting(t, first, exclusive)
	acquireWithoutWaiting(t, second, exclusive)
	acquireWithoutWaiting(t, first, shared)
}

func requireNoError(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// createDirectories creates the named directories under a new root, and returns the root with its symlinks resolved.
func createDirectories(t *testing.T, names ...string) string {
	t.Helper()
	root, err := filepath.EvalSymlinks(t.TempDir())
	requireNoError(t, err)
	for _, name := range names {
		requireNoError(t, os.MkdirAll(filepath.Join(root, name), 0o750))
	}
	return root
}

func TestFindDirectories(t *testing.T) {
	root := createDirectories(t, "tests", "app/web", "my app", "bin", "home/project", "temp", "tools")
	requireNoError(t, os.WriteFile(filepath.Join(root, "app/pom.xml"), nil, 0o600))
	requireNoError(t, os.WriteFile(filepath.Join(root, "tools/make"), nil, 0o700))
	requireNoError(t, os.Symlink("app", filepath.Join(root, "link")))
	t.Setenv("HOME", filepath.Join(root, "home"))
	t.Setenv("TMPDIR", filepath.Join(root, "temp"))
	t.Setenv("ROOT", root)

	for command, expectedNames := range map[string][]string{
		"":                                     {"tests"},
		"npm ci":                               {"tests"},
		"go build ./...":                       {"tests"},
		"cd ../app && mvn package":             {"app", "tests"},
		"(cd ../app;make)":                     {"app", "tests"},
		"cd ../app && npm --prefix web ci":     {"app", "app/web", "tests"},
		"make -sC .. node":                     {".", "tests"},
		"make -C../app":                        {"app", "tests"},
		"npm --prefix=../app ci":               {"app", "tests"},
		"mvn -f ../app/pom.xml":                {"app", "tests"},
		"go build -o ../bin/consumer ../app":   {"app", "bin", "tests"},
		"make -C ../link && make -C ../app/":   {"app", "tests"},
		"make -C ../missing/directory":         {"tests"},
		`make -C "../my app"`:                  {"my app", "tests"},
		`make -C ../my\ app`:                   {"my app", "tests"},
		`dir='../my app'; make -C "$dir"`:      {"my app", "tests"},
		"sh -c 'cd ../app; make'":              {"app", "tests"},
		"make -C $ROOT/app -C ~/project":       {"app", "home/project", "tests"},
		"make -j$(nproc) -f <(cat) -C ../app":  {"app", "tests"},
		"make -C ../app 'unterminated":         {"app", "tests"},
		"$ROOT/tools/make >/dev/null":          {"tests"},
		"ls / /tmp ~ $TMPDIR/log ../home/file": {"tests"},
	} {
		t.Run(command, func(t *testing.T) {
			var expected []string
			for _, name := range expectedNames {
				expected = append(expected, filepath.Join(root, name))
			}
			if actual := findDirectories(filepath.Join(root, "tests"), command); !slices.Equal(actual, expected) {
				t.Errorf("expected %q, actual %q", expected, actual)
			}
		})
	}

	if actual := findDirectories(filepath.Join(root, "link"), ""); !slices.Equal(actual, []string{filepath.Join(root, "app")}) {
		t.Errorf("a scenario directory that is a symlink resolved to %q", actual)
	}
}
