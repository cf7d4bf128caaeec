package loader

import (
	"net"
	"net/netip"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/mqdup/mqdup/scenarios"
)

var (
	validVariableName = regexp.MustCompile(`^[^=\s\x00]+$`)
	validHostName     = regexp.MustCompile(`^[\w.-]+$`)
)

func (l *loader) loadConsumer(scenario scenarioSpec) {
	spec := scenario.Consumer
	if spec.node == nil {
		return
	}
	l.Consumer = scenarios.Consumer{
		Command:          l.parseCommand(spec.Command.node, consumerScope),
		Image:            spec.Image,
		Build:            l.ExpandCommand(l.parseCommand(spec.Build.node, envScope), scenarios.Values{}),
		Env:              map[string]string{},
		AllowedAddresses: spec.Allow,
	}
	for _, variable := range spec.Env {
		if !validVariableName.MatchString(variable.Key.text) {
			l.rejectNode(variable.Key, "this is not a valid variable name; write NAME: value")
		}
		l.Consumer.Env[variable.Key.text] = l.checkUnexpanded(variable.Value.node, consumerScope)
	}
	if !containsError(spec.node) { // otherwise a misspelled reference would cause a second error
		l.requireAddresses(scenario)
	}
	switch {
	case spec.Image != "" && spec.Dockerfile != "":
		l.rejectNode(spec.get("dockerfile"), "`image` and `dockerfile` are mutually exclusive; remove one of them")
	case spec.Dockerfile != "":
		l.Consumer.Dockerfile = l.findDockerfile(spec.get("dockerfile"), l.resolvePath(spec.Dockerfile))
	case spec.Image == "":
		l.requireKey(spec.origin, "command", "specify the command that starts the consumer, or set `image` or `dockerfile`")
	}
	for i, address := range spec.Allow {
		if !isValidAddress(address) {
			l.rejectNode(spec.get("allow").items[i], "this is not a valid address; write host, host:port or :port")
		}
	}
}

// containsError reports whether n, or a map value nested in it, has an error.
func containsError(n *node) bool {
	return n.hasError || slices.ContainsFunc(n.entries, func(entry mapEntry) bool { return containsError(entry.value) })
}

// requireAddresses rejects each server that has neither a pinned port nor a reference in the consumer's command or env.
func (l *loader) requireAddresses(scenario scenarioSpec) {
	requireAddress := func(at position, server origin, name, serverType string) {
		if serverType != "" && !server.hasError && server.get("port") == nil && !l.referencedServers[name] {
			l.addError(at, "the consumer is not given the address of %q, so it would connect to a real server; "+
				"pass ${%s.url} in its `env`, or set `port` here to the port that it has hard-coded", name, name)
		}
	}
	if broker := scenario.Broker; broker.node != nil {
		requireAddress(broker.position, broker.origin, brokerName, l.Broker.Type)
	}
	for i, store := range l.Stores {
		if spec := scenario.Stores[i]; store.Output == "" && !spec.Key.hasError {
			requireAddress(spec.Key.position, spec.Value.origin, store.Name, store.Type)
		}
	}
}

// findDockerfile returns path, or the Dockerfile in it if path is a directory.
func (l *loader) findDockerfile(n *node, path string) string {
	if info, err := os.Stat(path); err != nil {
		l.rejectUnreadable(n, err)
	} else if info.IsDir() {
		path = filepath.Join(path, "Dockerfile")
		if _, err := os.Stat(path); err != nil {
			l.rejectNode(n, "the directory %s contains no Dockerfile; specify the file itself", quote(n.text))
		}
	}
	return path
}

func isValidAddress(address string) bool {
	host, port, err := net.SplitHostPort(address)
	if err != nil {
		return isValidHost(address)
	}
	portNumber, err := strconv.ParseUint(port, 10, 16)
	return err == nil && portNumber > 0 && (host == "" || isValidHost(host))
}

func isValidHost(host string) bool {
	_, err := netip.ParseAddr(host)
	return err == nil || validHostName.MatchString(host) && strings.Trim(host, "0123456789") != ""
}
