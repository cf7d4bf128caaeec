package container

import (
	"context"
	"fmt"
	"io"
	"net"
	"time"

	"github.com/containerd/errdefs"
	"github.com/moby/moby/api/pkg/stdcopy"
	"github.com/moby/moby/api/types/container"
	"github.com/moby/moby/api/types/network"
	"github.com/moby/moby/client"
	"github.com/testcontainers/testcontainers-go"

	"github.com/mqdup/mqdup/internal/launch/process"
)

// CreateServer creates a container that runs script as user, and returns its id. The container joins the network
// of networkOwner or, if that is nil, publishes ports on PublishAddr.
func (e *Engine) CreateServer(ctx context.Context, image, user, script string, ports []int, networkOwner *Run) (string, error) {
	host := container.HostConfig{PortBindings: network.PortMap{}}
	var exposedPorts []string
	if networkOwner != nil {
		host.NetworkMode = container.NetworkMode("container:" + networkOwner.id)
	} else {
		for _, port := range ports {
			exposedPorts = append(exposedPorts, newTCPPort(port).String())
			host.PortBindings[newTCPPort(port)] = []network.PortBinding{{HostIP: e.PublishAddr}}
		}
	}
	created, err := e.provider.CreateContainer(ctx, testcontainers.ContainerRequest{
		Image:              image,
		Entrypoint:         []string{"sh", "-ec", script},
		Labels:             map[string]string{runLabel: e.runID},
		ExposedPorts:       exposedPorts,
		ConfigModifier:     func(config *container.Config) { config.User = user },
		HostConfigModifier: func(config *container.HostConfig) { *config = host },
	})
	if err != nil {
		return "", err
	}
	return created.GetContainerID(), nil
}

// CreateConsumer creates a container, on the host network unless InVM, and returns its id. A command replaces the entry point.
func (e *Engine) CreateConsumer(ctx context.Context, name, image, command string, env []string) (string, error) {
	config := &container.Config{Image: image, Env: env, Labels: map[string]string{runLabel: e.runID}}
	if command != "" {
		config.Entrypoint = []string{"sh", "-c", command}
	}
	host := &container.HostConfig{LogConfig: container.LogConfig{Type: "none"}} // unbounded output must not fill the disk
	if !e.InVM {
		host.NetworkMode = "host"
	}
	created, err := e.api.ContainerCreate(ctx, client.ContainerCreateOptions{Name: name, Config: config, HostConfig: host})
	return created.ID, err
}

func newTCPPort(number int) network.Port { return network.MustParsePort(fmt.Sprintf("%d/tcp", number)) }

// Run is one execution of a container, from its start to its exit.
type Run struct {
	engine *Engine
	id     string
	info   client.ContainerInspectResult // from just after the start
	done   chan struct{}
	exit   process.Exit
}

// Start starts a new or stopped container, and copies its output until it exits.
func (e *Engine) Start(ctx context.Context, id string, stdout, stderr io.Writer) (*Run, error) {
	stream, err := e.api.ContainerAttach(ctx, id, client.ContainerAttachOptions{Stream: true, Stdout: true, Stderr: true})
	if err != nil {
		return nil, fmt.Errorf("attach to the container: %w", err)
	}
	r := &Run{engine: e, id: id, done: make(chan struct{})}
	if _, err = e.api.ContainerStart(ctx, id, client.ContainerStartOptions{}); err == nil {
		r.info, err = e.api.ContainerInspect(ctx, id, client.ContainerInspectOptions{})
	}
	if err != nil {
		stream.Close()
		return nil, fmt.Errorf("start the container: %w", err)
	}
	go func() {
		defer close(r.done)
		defer stream.Close()
		_, _ = stdcopy.StdCopy(stdout, stderr, stream.Reader)
		_, _ = io.Copy(io.Discard, stream.Reader) // a write error must not block the container
		wait := e.api.ContainerWait(context.WithoutCancel(ctx), id, client.ContainerWaitOptions{})
		select {
		case result := <-wait.Result:
			r.exit = process.Exit{Code: int(result.StatusCode)}
		case <-wait.Error: //nolint:errcheck // the exit status is unknown, whatever the error
			r.exit = process.Exit{Code: -1}
		}
	}()
	return r, nil
}

// PID returns the pid of the container's init process on the engine's machine.
func (r *Run) PID() int { return r.info.Container.State.Pid }

// GetPublishedAddr returns the host:port of a published port, or "" if the container exited before it was inspected.
func (r *Run) GetPublishedAddr(port int) string {
	bindings := r.info.Container.NetworkSettings.Ports[newTCPPort(port)]
	if len(bindings) == 0 {
		return ""
	}
	return net.JoinHostPort(r.engine.PublishAddr.String(), bindings[0].HostPort)
}

// Done is closed when the container has exited.
func (r *Run) Done() <-chan struct{} { return r.done }

// ExitStatus waits for Done and returns the container's exit status.
func (r *Run) ExitStatus() process.Exit {
	<-r.done
	return r.exit
}

func (r *Run) sendSignal(name string) error {
	ctx, cancel := context.WithTimeout(context.Background(), requestTimeout)
	defer cancel()
	_, err := r.engine.api.ContainerKill(ctx, r.id, client.ContainerKillOptions{Signal: name})
	if errdefs.IsConflict(err) || errdefs.IsNotFound(err) { // the container has already exited
		return nil
	}
	return err
}

// Terminate sends SIGTERM to the init process, as `docker stop` and Kubernetes do.
func (r *Run) Terminate() error { return r.sendSignal("TERM") }

// Kill sends SIGKILL and waits for Done.
func (r *Run) Kill() error {
	if err := r.sendSignal("KILL"); err != nil {
		return err
	}
	select {
	case <-r.done:
		return nil
	case <-time.After(requestTimeout):
		return fmt.Errorf("container %.12s is still alive %s after SIGKILL", r.id, requestTimeout)
	}
}

// Stop kills and removes the container.
func (r *Run) Stop() error { return r.engine.Remove(r.id) }
