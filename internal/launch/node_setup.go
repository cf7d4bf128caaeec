package launch

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"syscall"

	"github.com/mqdup/mqdup/internal/launch/container"
	"github.com/mqdup/mqdup/internal/launch/process"
)

const (
	// enterWorkDirScript works for any user in any image. The directory persists until the container is removed.
	enterWorkDirScript = "mkdir -p /tmp/mqdup; cd /tmp/mqdup\n"
	firstContainerPort = 7000
)

// prepareContainerNodes creates a container for each node. Several nodes share the network namespace of an extra container
// that only sleeps. They then need no Docker network or DNS, and a connection to a killed node is refused immediately;
// if the node had its own IP address, the connection would time out.
func (h *Host) prepareContainerNodes(ctx context.Context, c *Cluster, spec Spec) ([]startFunc, error) {
	engine, err := h.connectEngine()
	if err != nil {
		return nil, err
	}
	if c.Image, err = h.FetchImage(ctx, spec.Image); err != nil {
		return nil, err
	}
	ports, publishedPorts := assignContainerPorts(spec)
	var networkOwner *container.Run
	create := func(script string) (string, error) {
		id, err := h.createContainer(ctx, func(ctx context.Context) (string, error) {
			return engine.CreateServer(ctx, spec.Image, spec.User, script, publishedPorts, networkOwner)
		})
		if err != nil {
			return "", fmt.Errorf("create a container for %s: %w", spec.Name, err)
		}
		c.addCleanup(func() { _ = engine.Remove(id) })
		return id, nil
	}

	if spec.Nodes > 1 {
		id, err := create("exec sleep 2147483647")
		if err != nil {
			return nil, err
		}
		if networkOwner, err = engine.Start(ctx, id, io.Discard, io.Discard); err != nil {
			return nil, fmt.Errorf("start %s: %w", spec.Name, err)
		}
	}
	startFuncs := make([]startFunc, spec.Nodes)
	for i := range startFuncs {
		id, err := create(enterWorkDirScript + spec.Command(NodeConfig{Index: i, BindAddress: "0.0.0.0", Ports: ports}).buildScript())
		if err != nil {
			return nil, err
		}
		startFuncs[i] = func(ctx context.Context, output io.Writer) (task, map[string]string, error) {
			run, err := engine.Start(ctx, id, output, output)
			if err != nil {
				return nil, nil, err
			}
			addrs := map[string]string{}
			for _, name := range spec.Ports {
				addrs[name] = cmp.Or(networkOwner, run).GetPublishedAddr(ports[i][name])
			}
			return run, addrs, nil
		}
	}
	return startFuncs, nil
}

// assignContainerPorts gives each port of each node a unique number in the containers' network namespace.
func assignContainerPorts(spec Spec) (ports []map[string]int, publishedPorts []int) {
	names := slices.Concat(spec.Ports, spec.PeerPorts)
	for node := range spec.Nodes {
		ports = append(ports, map[string]int{})
		for i, name := range names {
			ports[node][name] = firstContainerPort + node*len(names) + i
			if i < len(spec.Ports) {
				publishedPorts = append(publishedPorts, ports[node][name])
			}
		}
	}
	return ports, publishedPorts
}

// nobodyID is the id of the unprivileged user and group on Linux.
const nobodyID = 65534

// prepareLocalNodes reserves the ports and creates the directory of each node that runs programPath as a local process.
func (h *Host) prepareLocalNodes(c *Cluster, spec Spec, programPath string) ([]startFunc, error) {
	ports := make([]map[string]int, spec.Nodes)
	for i := range ports {
		ports[i] = map[string]int{}
		for _, name := range slices.Concat(spec.Ports, spec.PeerPorts) {
			port, release, err := ReservePort()
			if err != nil {
				return nil, err
			}
			c.addCleanup(release)
			ports[i][name] = port
		}
	}

	startFuncs := make([]startFunc, spec.Nodes)
	for i := range startFuncs {
		dir, err := h.TempDir("node")
		if err != nil {
			return nil, err
		}
		c.addCleanup(func() { _ = os.RemoveAll(dir) })
		var credential *syscall.Credential
		if spec.RefusesRoot && os.Geteuid() == 0 {
			credential = &syscall.Credential{Uid: nobodyID, Gid: nobodyID}
			if err := os.Chown(dir, nobodyID, nobodyID); err != nil {
				return nil, err
			}
		}
		script := spec.Command(NodeConfig{Index: i, BindAddress: loopback, Ports: ports}).buildScript()
		env := Environ(map[string]string{
			"PATH":   filepath.Dir(programPath) + string(os.PathListSeparator) + os.Getenv("PATH"),
			"TMPDIR": dir,
		})
		addrs := map[string]string{}
		for _, name := range spec.Ports {
			addrs[name] = formatLoopbackAddr(ports[i][name])
		}
		startFuncs[i] = func(_ context.Context, output io.Writer) (task, map[string]string, error) {
			cmd := &exec.Cmd{Path: shellPath, Args: []string{"sh", "-ec", script}, Dir: dir, Env: env}
			cmd.SysProcAttr = &syscall.SysProcAttr{Credential: credential}
			p, err := h.startProcess(cmd, process.Options{StopSignal: spec.StopSignal, Stdout: output, Stderr: output})
			return p, addrs, err
		}
	}
	return startFuncs, nil
}

const loopback = "127.0.0.1"

// Reserved ports are below the kernel's ephemeral range, so that no other socket takes one while its server starts or restarts.
const (
	firstPort       = 20000
	lastPort        = 32000
	maxPortAttempts = 100
)

// ReservePort returns a free TCP port for another process to listen on. Until release is called, no other run on this machine
// gets the same port: the UDP port with the same number is bound as a lock.
func ReservePort() (port int, release func(), err error) {
	for range maxPortAttempts {
		port = firstPort + rand.IntN(lastPort-firstPort) //nolint:gosec // not a secret
		var lock, listener io.Closer
		if lock, err = net.ListenPacket("udp", formatLoopbackAddr(port)); err != nil {
			continue
		}
		if listener, err = net.Listen("tcp", formatLoopbackAddr(port)); err == nil {
			err = listener.Close()
		}
		if err == nil {
			return port, func() { _ = lock.Close() }, nil
		}
		_ = lock.Close()
	}
	return 0, nil, fmt.Errorf("find a free port from %d to %d: %w", firstPort, lastPort, err)
}

func formatLoopbackAddr(port int) string { return net.JoinHostPort(loopback, strconv.Itoa(port)) }
