// Package launch starts servers and consumer instances, as containers or processes, and guarantees that none outlives the run.
// Its subpackages are implementation details: other packages use [Host].
package launch

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/mqdup/mqdup/internal/launch/container"
	"github.com/mqdup/mqdup/internal/launch/process"
	"github.com/mqdup/mqdup/internal/launch/watchdog"
)

var errClosed = errors.New("the run is shutting down")

// Host owns every resource that one run starts. It is safe for concurrent use.
type Host struct {
	runtime       Runtime
	runID         string
	watchdog      *watchdog.Client
	connectEngine func() (*container.Engine, error)
	nameCount     atomic.Int64
	processes     process.Table
	clusters      sync.Map // the set of open *Cluster
	commandTmpDir string   // the commands' TMPDIR; a killed `go run`, for example, leaves its build there
	closeOnce     func() error

	startMu sync.RWMutex // read-locked while a resource is started, so that Close cannot miss it
	closed  bool
}

// RunWatchdog must be called first in main. It returns immediately, unless this process was started as a run's watchdog.
func RunWatchdog() { watchdog.RunIfRequested() }

// NewHost returns a Host whose servers use runtime. The program must have called [RunWatchdog].
func NewHost(runtime Runtime) (*Host, error) {
	h := &Host{runtime: runtime, runID: strings.ToLower(rand.Text()[:12])}
	var err error
	if h.watchdog, err = watchdog.Start(h.runID); err != nil {
		return nil, err
	}
	h.closeOnce = sync.OnceValue(h.close)
	h.connectEngine = sync.OnceValues(func() (*container.Engine, error) {
		engine, err := container.Connect(h.runID)
		if err != nil {
			return nil, &MissingError{Requirement: err.Error(), Hint: "install and start Docker (or check that this user may use it)"}
		}
		return engine, nil
	})
	root := watchdog.TempRoot(h.runID)
	if err = os.Mkdir(root, 0o700); err == nil {
		err = os.Chmod(root, 0o711) //nolint:gosec // a server with RefusesRoot runs as nobody, and must traverse the directory
	}
	if err == nil {
		h.commandTmpDir, err = h.TempDir("tmp")
	}
	if err != nil {
		return nil, errors.Join(fmt.Errorf("create a temporary directory: %w", err), h.Close())
	}
	return h, nil
}

// Close stops every server and instance, and removes the containers, built images and temporary directories.
func (h *Host) Close() error { return h.closeOnce() }

func (h *Host) close() error {
	h.startMu.Lock()
	h.closed = true
	h.startMu.Unlock()

	var group sync.WaitGroup
	for cluster := range h.clusters.Range {
		group.Go(cluster.(*Cluster).Close)
	}
	group.Wait()
	return h.watchdog.Close()
}

// TempDir creates a private directory, which Close removes.
func (h *Host) TempDir(name string) (string, error) {
	return os.MkdirTemp(watchdog.TempRoot(h.runID), filepath.Base(name)+"-")
}

// startIfOpen calls start, and blocks Close until it returns. It returns errClosed if the host is closed.
func (h *Host) startIfOpen[T any](start func() (T, error)) (result T, err error) {
	h.startMu.RLock()
	defer h.startMu.RUnlock()
	if h.closed {
		return result, errClosed
	}
	return start()
}

// startProcess starts cmd and registers its session with the watchdog.
func (h *Host) startProcess(cmd *exec.Cmd, options process.Options) (*process.Process, error) {
	options.Marker = h.generateName()
	options.OnSession = func(id int, ended bool) {
		h.watchdog.Send(watchdog.Message{Session: id, StopSignal: options.StopSignal, Ended: ended})
	}
	return h.startIfOpen(func() (*process.Process, error) { return h.processes.Start(cmd, options) })
}

// createContainer notifies the watchdog and calls create. Cancelling ctx does not cancel the request,
// because the container could then appear after the final cleanup.
func (h *Host) createContainer(ctx context.Context, create func(context.Context) (id string, err error)) (string, error) {
	return h.startIfOpen(func() (string, error) {
		h.watchdog.Send(watchdog.Message{UsesEngine: true})
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), startupTimeout)
		defer cancel()
		return create(ctx)
	})
}

// generateName returns a name that is unique on the machine and starts with the run's prefix.
func (h *Host) generateName() string {
	return fmt.Sprintf("%s%06d", watchdog.NamePrefix(h.runID), h.nameCount.Add(1))
}

// FetchImage pulls an official image unless the engine has it, and returns its name with any mirror prefix.
func (h *Host) FetchImage(ctx context.Context, image string) (string, error) {
	engine, err := h.connectEngine()
	if err != nil {
		return "", err
	}
	image = engine.ResolveImageName(image)
	_, err = h.ensureImage(ctx, image)
	return image, err
}

// GetImageDigest pulls a consumer's image unless the engine has it, and returns its digest.
func (h *Host) GetImageDigest(ctx context.Context, image string) (string, error) {
	engine, err := h.ensureImage(ctx, image)
	if err != nil {
		return "", err
	}
	return engine.GetImageDigest(ctx, image)
}

// ensureImage returns the engine, after pulling image if necessary.
func (h *Host) ensureImage(ctx context.Context, image string) (*container.Engine, error) {
	engine, err := h.connectEngine()
	if err != nil {
		return nil, err
	}
	if err = engine.PullIfMissing(ctx, image); err == nil || ctx.Err() != nil {
		return engine, ctx.Err()
	}
	reason := strings.Join(strings.Fields(err.Error()), " ")
	return nil, &MissingError{
		Requirement: fmt.Sprintf("image %s is missing and could not be pulled (%s)", image, reason),
		Hint:        "check its name, and get it with `docker pull` or `docker load`",
	}
}

// BuildImage builds a consumer's image, which Close removes, and returns its name.
// dockerfile is absolute or relative to contextDir, and defaults to "Dockerfile".
func (h *Host) BuildImage(ctx context.Context, contextDir, dockerfile string) (string, error) {
	engine, err := h.connectEngine()
	if err != nil {
		return "", err
	}
	dockerPath, err := exec.LookPath("docker")
	if err != nil {
		return "", &MissingError{Requirement: "building an image needs docker on PATH", Hint: "install Docker's command-line client"}
	}
	h.watchdog.Send(watchdog.Message{UsesEngine: true})
	image, output := h.generateName(), NewTail(maxOutputBytes)
	if err := h.runProcess(ctx, engine.NewBuildCommand(ctx, dockerPath, image, contextDir, dockerfile), output); err != nil {
		return "", wrapWithOutput(fmt.Errorf("build the image in %s: %w", contextDir, err), output)
	}
	return image, nil
}
