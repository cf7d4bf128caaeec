package launch

import (
	"fmt"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
)

// Runtime selects how a server is run.
type Runtime string

// Auto selects the first of the other runtimes, in this order, that is available for the server.
const (
	Auto      Runtime = "auto"
	Container Runtime = "container"
	Local     Runtime = "local"
	Embedded  Runtime = "embedded"
)

// ParseRuntime parses a runtime name, case-insensitively.
func ParseRuntime(name string) (Runtime, error) {
	runtime := Runtime(strings.ToLower(name))
	if !slices.Contains([]Runtime{Auto, Container, Local, Embedded}, runtime) {
		return "", fmt.Errorf("unknown runtime %q: use auto, container, local or embedded", name)
	}
	return runtime, nil
}

// MissingError describes, in one line, a missing dependency and how to install it.
type MissingError struct {
	Requirement string
	Hint        string
}

func (e *MissingError) Error() string { return e.Requirement + ": " + e.Hint }

// RuntimeOption describes the availability of one runtime for a server.
type RuntimeOption struct {
	Runtime Runtime
	Detail  string // the image name or the program path
	Err     error  // nil if the runtime is available; otherwise it says what to install
}

// ListRuntimes checks each runtime that spec supports, in Auto's order, without starting anything.
func (h *Host) ListRuntimes(spec Spec) []RuntimeOption {
	var options []RuntimeOption
	if spec.Command != nil {
		options = append(options, h.checkContainerRuntime(spec), checkLocalRuntime(spec))
	}
	if spec.Embedded != nil {
		options = append(options, RuntimeOption{Runtime: Embedded})
	}
	return options
}

// ChooseRuntime returns the option that StartCluster would use.
func (h *Host) ChooseRuntime(spec Spec) RuntimeOption {
	switch {
	case spec.Embedded != nil && (h.runtime == Embedded || spec.Command == nil):
		return RuntimeOption{Runtime: Embedded}
	case h.runtime == Container:
		return h.checkContainerRuntime(spec)
	case h.runtime == Local:
		return checkLocalRuntime(spec)
	}
	for _, option := range h.ListRuntimes(spec) {
		if option.Err == nil {
			return option
		}
	}
	return RuntimeOption{Err: &MissingError{
		Requirement: fmt.Sprintf("%s needs a container engine or %s on PATH", spec.Name, spec.Programs[0]),
		Hint:        "install and start Docker, or " + spec.InstallHint,
	}}
}

func (h *Host) checkContainerRuntime(spec Spec) RuntimeOption {
	engine, err := h.connectEngine()
	if err != nil {
		return RuntimeOption{Runtime: Container, Detail: spec.Image, Err: err}
	}
	return RuntimeOption{Runtime: Container, Detail: engine.ResolveImageName(spec.Image)}
}

func checkLocalRuntime(spec Spec) RuntimeOption {
	candidates := slices.Clone(spec.Programs)
	for _, pattern := range spec.FallbackPaths {
		matches, _ := filepath.Glob(pattern) // only a malformed pattern fails
		slices.Reverse(matches)              // the newest version first
		candidates = append(candidates, matches...)
	}
	for _, candidate := range candidates {
		if path, err := exec.LookPath(candidate); err == nil {
			return RuntimeOption{Runtime: Local, Detail: path}
		}
	}
	return RuntimeOption{Runtime: Local, Err: &MissingError{
		Requirement: fmt.Sprintf("%s needs %s on PATH", spec.Name, strings.Join(spec.Programs, " or ")),
		Hint:        spec.InstallHint,
	}}
}
