package launch

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"syscall"
)

// Spec describes a server once, for every runtime.
//
// A node is a POSIX shell script that runs in its own, initially empty directory, which persists across restarts. In a container
// the script replaces the entry point, so an image only needs a shell, the program and the service user.
type Spec struct {
	// Name is the server's name in messages, such as "PostgreSQL".
	Name  string
	Image string
	// User is the image's service user; empty means the image's default.
	User string
	// Programs are the names to look up on PATH. The directory of the first match is prepended to the script's PATH.
	Programs []string
	// FallbackPaths are glob patterns to try next, for packages that install nothing on PATH.
	FallbackPaths []string
	// InstallHint completes the sentence "To get the program, ...".
	InstallHint string
	// RefusesRoot makes a local server run as nobody when mqdup runs as root.
	RefusesRoot bool
	// StopSignal, if set, is sent before SIGKILL to a local server that would otherwise leak resources.
	StopSignal syscall.Signal

	// Nodes is the node count; 0 means 1.
	Nodes int
	// Ports names the ports that mqdup dials, and PeerPorts those that only nodes dial.
	Ports, PeerPorts []string
	Command          func(NodeConfig) Command
	// Probe checks once whether a node is ready, and if so returns the server's version.
	Probe func(context.Context, ProbeTarget) (version string, err error)
	// Settings lists, for reports, what Command changes from the server's defaults.
	Settings map[string]string

	// Embedded, if set, starts the server in this process and returns once it is ready.
	// A server with no Command is embedded under every runtime.
	Embedded func(context.Context) (*EmbeddedServer, error)
}

// NodeConfig is the network configuration of a node. The nodes of a cluster share one loopback interface,
// also in containers, so they reach each other at 127.0.0.1.
type NodeConfig struct {
	Index       int              // zero-based
	BindAddress string           // the address to listen on for Spec.Ports
	Ports       []map[string]int // the port numbers of every node, by name
}

// Port returns the number of one of this node's ports.
func (c NodeConfig) Port(name string) int { return c.Ports[c.Index][name] }

// Command starts one node.
type Command struct {
	// Files are written to the node's directory before every start.
	Files map[string]string
	Env   map[string]string
	// Script runs under `sh -e`, and must end with an exec of the server.
	Script string
}

// ProbeTarget describes the node that Spec.Probe checks.
type ProbeTarget struct {
	Index int
	// Addrs holds the address of each of Spec.Ports.
	Addrs map[string]string
	// Output is the node's output since its last start.
	Output fmt.Stringer
	// Restarted is false on the first start, when all other nodes are starting too.
	Restarted bool
}

// EmbeddedServer is a server that runs inside this process.
type EmbeddedServer struct {
	Nodes []NodeController
	// Version names the implementation, such as "miniredis".
	Version  string
	Settings map[string]string
	Stop     func()
}

// buildScript returns one script that sets Env, writes Files and runs Script.
func (c Command) buildScript() string {
	var script strings.Builder
	for _, name := range slices.Sorted(maps.Keys(c.Env)) {
		fmt.Fprintf(&script, "export %s=%s\n", name, quoteForShell(c.Env[name]))
	}
	for _, name := range slices.Sorted(maps.Keys(c.Files)) {
		fmt.Fprintf(&script, "printf %%s %s >%s\n", quoteForShell(c.Files[name]), quoteForShell(name))
	}
	return script.String() + c.Script
}

func quoteForShell(text string) string { return "'" + strings.ReplaceAll(text, "'", `'\''`) + "'" }

// FormatSettings concatenates fmt.Sprintf(format, name, value) for each setting, sorted by name.
func FormatSettings(format string, settings map[string]string) string {
	var text strings.Builder
	for _, name := range slices.Sorted(maps.Keys(settings)) {
		fmt.Fprintf(&text, format, name, settings[name])
	}
	return text.String()
}
