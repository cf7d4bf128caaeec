package launch_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/mqdup/mqdup/internal/launch"
	"github.com/mqdup/mqdup/internal/testenv"
)

// runHostHelper starts a process tree or, if dir is a build context, a container. Then it waits to be killed.
func runHostHelper(dir string) error {
	ctx := context.Background()
	host, err := launch.NewHost(launch.Local)
	if err != nil {
		return err
	}
	spec := launch.InstanceSpec{Command: processTreeScript, Stdout: os.Stdout}
	if dir != "" {
		if spec.Image, err = host.BuildImage(ctx, dir, ""); err != nil {
			return err
		}
		spec.Command = "echo " + spec.Image + "; exec sleep 600"
	}
	if _, err := host.StartCluster(ctx, newServerSpec(1)); err != nil {
		return err
	}
	if _, err := host.StartInstance(ctx, spec); err != nil {
		return err
	}
	_, err = io.Copy(io.Discard, os.Stdin)
	return err
}

// startHostHelper starts runHostHelper, and returns a function that kills its whole process group.
func startHostHelper(t *testing.T, tmp, dir string) (output *outputPipe, kill func()) {
	t.Helper()
	output = newOutputPipe(t)
	cmd := exec.CommandContext(t.Context(), "sh", "-c", "exec "+buildHelperCommand("host", dir))
	cmd.Env, cmd.Stdout = append(os.Environ(), "TMPDIR="+tmp), output.File
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	_, err := cmd.StdinPipe()
	requireNoError(t, errors.Join(err, cmd.Start()))
	return output, func() {
		requireNoError(t, syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL))
		_ = cmd.Wait()
	}
}

func isEmptyDirectory(dir string) bool {
	entries, err := os.ReadDir(dir)
	return err == nil && len(entries) == 0
}

func TestWatchdogRemovesProcessesAndDirectoryOfKilledRunOnly(t *testing.T) {
	t.Parallel()
	testenv.RequireProgram(t, "setsid")
	other := testenv.StartCluster(t, launch.Local, newServerSpec(1))
	tmp := filepath.Join(t.TempDir(), "a b")
	requireNoError(t, os.Mkdir(tmp, 0o700))
	output, kill := startHostHelper(t, tmp, "")
	pids := []int{output.readPID(), output.readPID(), output.readPID()}
	if isEmptyDirectory(tmp) {
		t.Fatal("the run created no temporary directory")
	}

	kill()
	waitUntil(t, fmt.Sprint("the exit of ", pids), func() bool { return !slices.ContainsFunc(pids, isAlive) })
	waitUntil(t, "removal of the temporary directory", func() bool { return isEmptyDirectory(tmp) })
	_, _, err := queryServer(t.Context(), other.Nodes[0].Addr("client"))
	requireNoError(t, err)
}

func TestWatchdogRemovesContainersAndImagesOfKilledRun(t *testing.T) {
	t.Parallel()
	output, kill := startHostHelper(t, t.TempDir(), writeDockerfile(t, testenv.NewHost(t, launch.Container)))
	image := output.readLine()
	listRemaining := func() []string {
		names := runDocker(t, "ps", "--all", "--format", "{{.Image}}") + runDocker(t, "images", "--format", "{{.Repository}}")
		return slices.DeleteFunc(strings.Fields(names), func(name string) bool { return name != image })
	}
	if actual := listRemaining(); len(actual) != 2 {
		t.Fatalf("found %v, expected a container and an image", actual)
	}
	kill()
	waitUntil(t, "removal of the container and image", func() bool { return len(listRemaining()) == 0 })
}

func TestCloseRemovesResourcesAndRejectsStarts(t *testing.T) {
	host := testenv.NewHost(t, launch.Local)
	dir, err := host.TempDir("work")
	requireNoError(t, err)
	spec := launch.InstanceSpec{Dir: dir, Command: "echo $TMPDIR; echo $$; exec sleep 600"}
	_, output := startInstance(t, host, spec)
	commandTmpDir, pid := output.readLine(), output.readPID()
	requireNoError(t, host.Close())
	if isAlive(pid) {
		t.Error("the instance is alive after Close")
	}
	for _, path := range []string{dir, commandTmpDir} {
		if _, err := os.Stat(path); err == nil || path == "" {
			t.Errorf("directory %q exists after Close", path)
		}
	}
	_, err = host.StartInstance(t.Context(), spec)
	expectError(t, err, "shutting down")
}

func runDocker(t *testing.T, args ...string) string {
	t.Helper()
	output, err := exec.CommandContext(t.Context(), testenv.RequireProgram(t, "docker"), args...).Output()
	requireNoError(t, err)
	return string(output)
}
