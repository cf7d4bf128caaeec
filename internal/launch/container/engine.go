// Package container manages the containers and images of one run, on Docker or another engine with the same API.
package container

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"
	"os/exec"
	"path"
	"runtime"
	"strings"
	"sync"
	"time"

	"github.com/containerd/errdefs"
	"github.com/distribution/reference"
	"github.com/moby/moby/api/pkg/authconfig"
	"github.com/moby/moby/client"
	"github.com/testcontainers/testcontainers-go"
	tclog "github.com/testcontainers/testcontainers-go/log"
	"golang.org/x/sync/errgroup"
)

const (
	runLabel       = "mqdup.run" // its value is the id of the run that owns the container or image
	connectTimeout = 10 * time.Second
	requestTimeout = 30 * time.Second
)

// Engine is one run's connection to a container engine.
type Engine struct {
	// PublishAddr is the address of published ports: loopback, unless mqdup runs in a container or the engine is remote.
	PublishAddr netip.Addr
	// InVM is set if containers do not share this machine's network or kernel.
	InVM bool

	api      client.APIClient
	provider *testcontainers.DockerProvider
	runID    string
}

// Connect finds the container engine, or fails after connectTimeout.
func Connect(runID string) (*Engine, error) {
	ctx, cancel := context.WithTimeout(context.Background(), connectTimeout)
	defer cancel()
	// Engine discovery in testcontainers takes no context, and can block on a socket.
	result := make(chan *Engine, 1)
	go func() { result <- findEngine(ctx, runID) }()
	select {
	case e := <-result:
		if e != nil {
			return e, nil
		}
	case <-ctx.Done():
	}
	if host := os.Getenv(client.EnvOverrideHost); host != "" {
		return nil, errors.New("no container engine responds at DOCKER_HOST=" + host)
	}
	return nil, errors.New("no container engine responds")
}

// configureTestcontainers applies the settings that testcontainers only supports process-wide.
var configureTestcontainers = sync.OnceFunc(func() {
	tclog.SetDefault(tclog.NewNoopLogger())
	// The watchdog replaces Ryuk, and needs neither an image nor a network port.
	if _, isSet := os.LookupEnv("TESTCONTAINERS_RYUK_DISABLED"); !isSet {
		_ = os.Setenv("TESTCONTAINERS_RYUK_DISABLED", "true")
	}
})

func findEngine(ctx context.Context, runID string) *Engine {
	configureTestcontainers()
	if os.Getenv(client.EnvOverrideHost) != "" && pingDockerHost(ctx) != nil {
		return nil // testcontainers would fall back to an engine other than DOCKER_HOST
	}
	provider, err := testcontainers.NewDockerProvider()
	if err != nil {
		return nil
	}
	e := &Engine{PublishAddr: netip.MustParseAddr("127.0.0.1"), api: provider.Client(), provider: provider, runID: runID}
	info, err := e.api.Info(ctx, client.InfoOptions{})
	if err != nil {
		return nil
	}
	e.InVM = runtime.GOOS != "linux" || strings.Contains(info.Info.OperatingSystem, "Docker Desktop")
	if host, err := provider.DaemonHost(ctx); err == nil && !e.InVM {
		if addrs, err := net.DefaultResolver.LookupNetIP(ctx, "ip4", host); err == nil {
			e.PublishAddr = addrs[0].Unmap()
		}
	}
	return e
}

func pingDockerHost(ctx context.Context) error {
	api, err := client.New(client.FromEnv)
	if err != nil {
		return err
	}
	defer func() { _ = api.Close() }()
	_, err = api.Ping(ctx, client.PingOptions{})
	return err
}

// Remove kills a container and removes it with its volumes. It takes no context, since it must work after cancellation.
func (e *Engine) Remove(id string) error {
	ctx, cancel := context.WithTimeout(context.Background(), requestTimeout)
	defer cancel()
	_, err := e.api.ContainerRemove(ctx, id, client.ContainerRemoveOptions{Force: true, RemoveVolumes: true})
	if errdefs.IsConflict(err) { // a removal is already in progress
		wait := e.api.ContainerWait(ctx, id, client.ContainerWaitOptions{Condition: "removed"})
		select {
		case <-wait.Result:
			return nil
		case err = <-wait.Error:
		}
	}
	if errdefs.IsNotFound(err) {
		return nil
	}
	return err
}

// RemoveAll removes every container and image of the run.
func (e *Engine) RemoveAll(ctx context.Context) error {
	filters := client.Filters{}.Add("label", runLabel+"="+e.runID)
	containers, err := e.api.ContainerList(ctx, client.ContainerListOptions{All: true, Filters: filters})
	if err != nil {
		return fmt.Errorf("list the containers labelled %s=%s: %w", runLabel, e.runID, err)
	}
	var removals errgroup.Group
	for _, c := range containers.Items {
		removals.Go(func() error { return e.Remove(c.ID) })
	}
	errs := []error{removals.Wait()}
	images, err := e.api.ImageList(ctx, client.ImageListOptions{Filters: filters})
	for _, image := range images.Items {
		_, err := e.api.ImageRemove(ctx, image.ID, client.ImageRemoveOptions{Force: true, PruneChildren: true})
		errs = append(errs, err)
	}
	return errors.Join(append(errs, err)...)
}

// ResolveImageName returns the name that testcontainers uses for image: a Docker Hub image gets the user's mirror prefix.
func (e *Engine) ResolveImageName(image string) string {
	named, err := reference.ParseNormalizedNamed(image)
	// Only images of the default registry have a familiar name that differs from the full name.
	if err != nil || reference.FamiliarName(named) == named.Name() || strings.HasPrefix(image, reference.Domain(named)+"/") {
		return image
	}
	return path.Join(e.provider.Config().Config.HubImageNamePrefix, image)
}

// PullIfMissing pulls image unless the engine has it. It tries once; testcontainers would retry for 15 minutes when offline.
func (e *Engine) PullIfMissing(ctx context.Context, image string) error {
	if _, err := e.api.ImageInspect(ctx, image); !errdefs.IsNotFound(err) {
		return err
	}
	var options client.ImagePullOptions
	if _, auth, err := testcontainers.DockerImageAuth(ctx, image); err == nil {
		options.RegistryAuth, _ = authconfig.Encode(auth) // a public image needs no credentials
	}
	progress, err := e.api.ImagePull(ctx, image, options)
	if err != nil {
		return err
	}
	return progress.Wait(ctx)
}

// GetImageDigest returns the registry digest of image, or its id if it has none.
func (e *Engine) GetImageDigest(ctx context.Context, image string) (string, error) {
	info, err := e.api.ImageInspect(ctx, image)
	if len(info.RepoDigests) > 0 {
		_, digest, _ := strings.Cut(info.RepoDigests[0], "@")
		return digest, nil
	}
	return info.ID, err
}

// NewBuildCommand returns the command that builds image. Many Dockerfiles need BuildKit, which only the docker CLI provides.
func (e *Engine) NewBuildCommand(ctx context.Context, dockerPath, image, contextDir, dockerfile string) *exec.Cmd {
	args := []string{dockerPath, "build", "--force-rm", "--label", runLabel + "=" + e.runID, "--tag", image}
	// The legacy builder caches layers as images, which another run's cleanup could remove during the build.
	if exec.CommandContext(ctx, dockerPath, "buildx", "version").Run() != nil {
		args = append(args, "--no-cache")
	}
	if dockerfile != "" {
		args = append(args, "--file", dockerfile)
	}
	env := append(os.Environ(), client.EnvOverrideHost+"="+e.api.DaemonHost())
	return &exec.Cmd{Path: dockerPath, Args: append(args, "."), Dir: contextDir, Env: env}
}
