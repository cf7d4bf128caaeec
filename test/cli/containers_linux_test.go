package cli_test

import (
	"crypto/rand"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/testcontainers/testcontainers-go"

	"github.com/mqdup/mqdup/internal/drivers"
	"github.com/mqdup/mqdup/internal/launch"
	"github.com/mqdup/mqdup/internal/testenv"
)

// getContainerOverrides returns the overrides that put a store and the consumer in containers. The broker stays embedded.
func getContainerOverrides(t *testing.T, store string) []string {
	t.Helper()
	testenv.RequireProgram(t, "docker")
	image := testenv.RequireImage(t, testenv.NewHost(t, launch.Container), testenv.BaseImage)
	return []string{"stores: {cache: " + store + "}", "timeout: 1h", `consumer: {image: "` + image + `", command: sleep 3600}`}
}

func runDocker(t *testing.T, args ...string) []string {
	t.Helper()
	output, err := exec.Command("docker", args...).Output()
	if exit, ok := errors.AsType[*exec.ExitError](err); ok {
		t.Fatalf("docker %s: %s", args, exit.Stderr)
	}
	requireNoError(t, err)
	return strings.Fields(string(output))
}

// listNetworksAndVolumes returns the names of all networks and volumes of the container engine.
func listNetworksAndVolumes(t *testing.T) []string {
	t.Helper()
	return append(runDocker(t, "network", "ls", "--format", "{{.Name}}"), runDocker(t, "volume", "ls", "--quiet")...)
}

// startContainers starts the run, and waits until it has count containers. After the run has ended, assertRemoved
// checks that they were removed, along with the networks and volumes that were created for them.
func (s *session) startContainers(count int) (assertRemoved func()) {
	s.t.Helper()
	before := listNetworksAndVolumes(s.t)
	s.start().waitWhileRunning("a temporary directory", func() bool { return len(s.listTemporaryFiles()) > 0 })
	label := "label=mqdup.run=" + strings.TrimPrefix(filepath.Base(s.listTemporaryFiles()[0]), "mqdup-")
	listContainers := func(format string) []string {
		return runDocker(s.t, "ps", "--all", "--no-trunc", "--filter", label, "--format", format)
	}
	s.waitWhileRunning("the containers", func() bool { return len(listContainers("{{.ID}}")) >= count })
	used := strings.Split(strings.Join(listContainers("{{.Networks}} {{.Mounts}}"), ","), ",")
	return func() {
		s.t.Helper()
		if remaining := listContainers("{{.Names}}"); len(remaining) > 0 {
			s.t.Errorf("the containers %s were not removed", remaining)
		}
		for _, name := range listNetworksAndVolumes(s.t) {
			if slices.Contains(used, name) && !slices.Contains(before, name) {
				s.t.Errorf("the network or volume %s was not removed", name)
			}
		}
	}
}

// TESTCONTAINERS_RYUK_DISABLED is unset here, as on a user's machine.
func TestContainersAreRemovedAfterASignal(t *testing.T) {
	t.Parallel()
	overrides := getContainerOverrides(t, "{type: postgres}")
	for stage, count := range map[string]int{"server startup": 1, "baseline run": 2} {
		for _, signal := range []syscall.Signal{syscall.SIGINT, syscall.SIGTERM, syscall.SIGKILL} {
			t.Run(stage+"/"+signal.String(), func(t *testing.T) {
				t.Parallel()
				s := newRunSession(t, "", overrides...)
				s.Env = slices.DeleteFunc(s.Env, func(entry string) bool {
					return strings.HasPrefix(entry, "TESTCONTAINERS_RYUK_DISABLED=")
				})
				assertRemoved := s.startContainers(count)
				s.terminateAndCheck(signal)
				assertRemoved()
			})
		}
	}
}

func TestContainersAreRemovedAfterASignalWithRyukEnabled(t *testing.T) {
	t.Parallel()
	overrides := getContainerOverrides(t, "{type: postgres, image: postgres}")
	// A unique image prefix keeps other users of the container engine from running the mock Ryuk.
	prefix := "mqdup-test-" + strings.ToLower(rand.Text())
	postgresImage := prefix + "/postgres"
	ryukImage := prefix + "/" + testcontainers.ReaperDefaultImage //nolint:staticcheck // the only public name for it
	buildDirectory := t.TempDir()
	requireNoError(t, buildStaticBinary("./mockryuk", filepath.Join(buildDirectory, "mockryuk")))
	const dockerfile = "FROM scratch\nCOPY mockryuk /\nENTRYPOINT [\"/mockryuk\"]\n"
	requireNoError(t, os.WriteFile(filepath.Join(buildDirectory, "Dockerfile"), []byte(dockerfile), 0o644))
	runDocker(t, "build", "--tag", ryukImage, "--label", prefix, buildDirectory)
	t.Cleanup(func() { runDocker(t, "rmi", "--force", ryukImage) })
	sourceImage := testenv.RequireImage(t, testenv.NewHost(t, launch.Container), drivers.Stores()["postgres"].Spec("").Image)
	runDocker(t, "tag", sourceImage, postgresImage)
	t.Cleanup(func() { runDocker(t, "rmi", postgresImage) })

	countRyukContainers := func() int { return len(runDocker(t, "ps", "--all", "--quiet", "--filter", "ancestor="+ryukImage)) }
	// The runs are sequential, because all children of one process share a Ryuk container.
	for _, signal := range []syscall.Signal{syscall.SIGINT, syscall.SIGKILL} {
		s := newRunSession(t, "", overrides...)
		s.Env = append(s.Env, "TESTCONTAINERS_RYUK_DISABLED=false", "TESTCONTAINERS_HUB_IMAGE_NAME_PREFIX="+prefix)
		assertRemoved := s.startContainers(2)
		if countRyukContainers() != 1 {
			t.Errorf("expected 1 Ryuk container, actual %d", countRyukContainers())
		}
		s.terminateAndCheck(signal)
		assertRemoved()
		s.waitUntil("the Ryuk container to be removed", func() bool { return countRyukContainers() == 0 })
	}
}
