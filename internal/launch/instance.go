package launch

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"net"
	"net/netip"
	"os"
	"os/exec"
	"path"
	"slices"
	"strings"

	"github.com/mqdup/mqdup/internal/launch/container"
	"github.com/mqdup/mqdup/internal/launch/netguard"
	"github.com/mqdup/mqdup/internal/launch/process"
)

const shellPath = "/bin/sh"

// InstanceSpec describes one instance of a consumer.
type InstanceSpec struct {
	// Command is run by sh -c. With an Image it is optional, and replaces the entry point.
	Command string
	Image   string
	// Dir is the working directory of a process. A container uses that of its image.
	Dir string
	// Env is added to [Environ] for a process, and to the image's variables for a container.
	Env map[string]string
	// Stdout and Stderr may be nil. Unless they are the same writer, two goroutines write to them. No write follows Done.
	Stdout, Stderr io.Writer
	// AllowConnection, if set, is called before a process opens a TCP connection, where the system supports that.
	// A rejected connection is never opened, and Peers then returns only its address.
	AllowConnection func(netip.AddrPort) bool
}

// Instance is a running consumer, including all processes that it starts.
type Instance interface {
	// Terminate sends SIGTERM to the main program, not to wrappers such as sh, npm or go run.
	Terminate() error
	// Kill sends SIGKILL to every process and waits until they have exited.
	Kill() error
	// Done is closed when the command and all its descendants have exited.
	Done() <-chan struct{}
	// ExitStatus waits for Done and returns the command's exit status.
	ExitStatus() Exit
	// IsObservable is false if a container's sockets cannot be listed, as on Docker Desktop. Owns and Peers then find nothing.
	IsObservable() bool
	// Owns reports whether this instance opened the connection that mqdup accepted with these addresses.
	// It needs both, because one source port can be connected to several destinations.
	Owns(local, remote net.Addr) bool
	// Peers returns the remote addresses of the TCP connections that the instance has opened or is opening.
	Peers() []netip.AddrPort
	// IsBusy reports whether any thread is runnable or waiting for disk I/O, where the system exposes that.
	IsBusy() bool
}

// Exit describes how an instance ended.
type Exit = process.Exit

// StartInstance starts a consumer instance. ctx applies only to the start.
func (h *Host) StartInstance(ctx context.Context, spec InstanceSpec) (Instance, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	spec.Stdout, spec.Stderr = cmp.Or(spec.Stdout, io.Discard), cmp.Or(spec.Stderr, io.Discard)
	if spec.Image != "" {
		return h.startContainerInstance(ctx, spec)
	}
	options := process.Options{Stdout: spec.Stdout, Stderr: spec.Stderr, AllowConnection: spec.AllowConnection}
	p, err := h.startProcess(h.newShellCommand(spec.Command, spec.Dir, spec.Env), options)
	if err != nil {
		return nil, err
	}
	return p, nil
}

// RunCommand runs a build or setup command in a consumer's environment, and returns its output, truncated to maxOutputBytes.
// Processes that remain after it exits are killed.
func (h *Host) RunCommand(ctx context.Context, command, dir string, env map[string]string) (string, error) {
	output := NewTail(maxOutputBytes)
	err := h.runProcess(ctx, h.newShellCommand(command, dir, env), output)
	return output.String(), err
}

func (h *Host) runProcess(ctx context.Context, cmd *exec.Cmd, output io.Writer) error {
	p, err := h.startProcess(cmd, process.Options{Stdout: output, Stderr: output})
	if err != nil {
		return err
	}
	select {
	case <-p.Done():
	case <-ctx.Done():
		return cmp.Or(p.Kill(), ctx.Err())
	}
	if exit := p.ExitStatus(); exit.Code != 0 {
		return errors.New(exit.String())
	}
	return nil
}

func (h *Host) newShellCommand(command, dir string, extraEnv map[string]string) *exec.Cmd {
	env := map[string]string{"TMPDIR": h.commandTmpDir}
	maps.Copy(env, extraEnv)
	return &exec.Cmd{Path: shellPath, Args: []string{"sh", "-c", command}, Dir: dir, Env: Environ(env)}
}

// containerInstance is a consumer in a container. If the engine shares this machine's kernel, its processes are tracked too.
type containerInstance struct {
	*container.Run
	*netguard.Monitor
	*process.Tree
}

// GetConsumerAddress returns the address that proxies must bind, and the host name that a consumer dials to reach them.
func (h *Host) GetConsumerAddress(_ context.Context, inContainer bool) (bindHost, advertisedHost string, err error) {
	if !inContainer {
		return loopback, loopback, nil
	}
	switch engine, err := h.connectEngine(); {
	case err != nil:
		return "", "", err
	case engine.InVM:
		return loopback, "host.docker.internal", nil
	case !engine.PublishAddr.IsLoopback():
		return "", "", &MissingError{
			Requirement: fmt.Sprintf("a consumer's container cannot reach mqdup from the engine at %s", engine.PublishAddr),
			Hint:        "run mqdup on the engine's machine, or run the consumer as a command",
		}
	}
	return loopback, loopback, nil // the container uses the host network, so a hard-coded localhost works too
}

func (h *Host) startContainerInstance(ctx context.Context, spec InstanceSpec) (Instance, error) {
	engine, err := h.ensureImage(ctx, spec.Image)
	if err != nil {
		return nil, err
	}
	name := h.generateName()
	id, err := h.createContainer(ctx, func(ctx context.Context) (string, error) {
		return engine.CreateConsumer(ctx, name, spec.Image, spec.Command, formatEnv(spec.Env))
	})
	if err != nil {
		return nil, fmt.Errorf("create the consumer's container: %w", err)
	}
	unrelatedPIDs := h.processes.ListRecentPIDs()
	run, err := engine.Start(ctx, id, spec.Stdout, spec.Stderr)
	if err != nil {
		return nil, err
	}

	// The container's init process is a session leader, so its pid identifies the other processes.
	tree := h.processes.NewTree(name, []int{run.PID()}, unrelatedPIDs)
	monitor, pidIsLocal := netguard.NewContainerMonitor(id, run.PID(), tree.ListPIDs)
	if !pidIsLocal {
		tree.Invalidate()
	}
	go func() {
		<-run.Done()
		tree.Invalidate()
		_ = engine.Remove(id) // the watchdog's final cleanup reports a container that remains
	}()
	return &containerInstance{Run: run, Monitor: monitor, Tree: tree}, nil
}

// inheritedVariables lists the variables that locate programs, libraries and certificates, or set the locale.
// The patterns must be narrow: GO* would match GOOGLE_APPLICATION_CREDENTIALS.
const inheritedVariables = `
	PATH HOME USER LOGNAME SHELL TMPDIR TZ LANG LANGUAGE LC_* XDG_*_HOME
	LD_LIBRARY_PATH DYLD_LIBRARY_PATH DYLD_FALLBACK_LIBRARY_PATH PKG_CONFIG_PATH CC CXX SDKROOT DEVELOPER_DIR
	GOROOT GOPATH GOBIN GOCACHE GOMODCACHE GOENV GOFLAGS GOTOOLCHAIN GOPROXY GOPRIVATE GONOPROXY
	GOSUMDB GONOSUMDB GOWORK GOEXPERIMENT GOTMPDIR CGO_*
	JAVA_HOME CLASSPATH M2_HOME MAVEN_HOME GRADLE_HOME GRADLE_USER_HOME SDKMAN_DIR
	VIRTUAL_ENV CONDA_PREFIX PYENV_* PYTHONPATH PYTHONHOME PYTHONUSERBASE PYTHONDONTWRITEBYTECODE
	NODE_PATH NVM_* VOLTA_HOME PNPM_HOME COREPACK_HOME
	CARGO_HOME RUSTUP_HOME RUSTUP_TOOLCHAIN DOTNET_ROOT GEM_HOME GEM_PATH RBENV_* ASDF_DIR ASDF_DATA_DIR
	SSL_CERT_FILE SSL_CERT_DIR CURL_CA_BUNDLE REQUESTS_CA_BUNDLE NODE_EXTRA_CA_CERTS PIP_CERT GIT_SSL_CAINFO`

// Environ returns the environment for a consumer: this process's inheritedVariables, overridden by extra.
// Other variables, such as a production DATABASE_URL, are not inherited.
func Environ(extra map[string]string) []string {
	env := map[string]string{}
	for _, entry := range os.Environ() {
		name, value, _ := strings.Cut(entry, "=")
		for pattern := range strings.FieldsSeq(inheritedVariables) {
			if matched, _ := path.Match(pattern, name); matched {
				env[name] = value
			}
		}
	}
	maps.Copy(env, extra)
	return formatEnv(env)
}

func formatEnv(env map[string]string) (entries []string) {
	for _, name := range slices.Sorted(maps.Keys(env)) {
		entries = append(entries, name+"="+env[name])
	}
	return entries
}
