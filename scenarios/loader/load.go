// Package loader reads and validates scenario files, and generates their JSON Schema and the `mqdup init` template.
package loader

import (
	"cmp"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/mqdup/mqdup/scenarios"
)

const defaultTimeout = 30 * time.Second

// Options are the inputs of loading that do not come from the file.
type Options struct {
	Faults    []string                    // the valid fault names; nil accepts any name
	LookupEnv func(string) (string, bool) // nil is an empty environment
}

// loader builds a Scenario and collects all validation errors.
type loader struct {
	*scenarios.Scenario
	options           Options
	errors            []validationError
	referencedServers map[string]bool // the servers whose address the consumer's command or env references
	serversByPort     map[int]string  // the servers that have a pinned port
	scriptBytes       int
}

// Load reads and validates a scenario file.
func Load(path string, options Options) (*scenarios.Scenario, error) {
	text, err := readLimited(path, maxFileBytes)
	if err != nil {
		return nil, fmt.Errorf("%s: %w; check the path, or create a scenario with `mqdup init`", path, unwrapPathError(err))
	}
	return Parse(path, text, options)
}

// Parse validates text as the scenario file at path. The error has one line for each
// validation error, in the form "file:line:column: description; hint".
func Parse(path string, text []byte, options Options) (*scenarios.Scenario, error) {
	directory, err := filepath.Abs(filepath.Dir(path))
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	scenario := &scenarios.Scenario{
		Path: path, Directory: directory, Source: string(text), Env: map[string]string{}, DetectQuoting: detectQuoting,
	}
	if !utf8.Valid(text) && len(text) <= maxFileBytes {
		scenario.Source = decodeText(text) // reports print Source, and redaction would miss a password in UTF-16
	}
	l := &loader{Scenario: scenario, options: options, referencedServers: map[string]bool{}, serversByPort: map[int]string{}}
	if root := l.parseDocument(); root != nil {
		var spec scenarioSpec
		l.decode(root, "a scenario", &spec)
		l.loadScenario(spec)
	}
	if len(l.errors) > 0 {
		return nil, l.joinErrors()
	}
	return scenario, nil
}

func (l *loader) loadScenario(spec scenarioSpec) {
	fileName := filepath.Base(l.Path)
	l.Name = cmp.Or(spec.Name, strings.TrimSuffix(fileName, filepath.Ext(fileName)))
	l.requireKey(spec.origin, "broker", "add one, such as `broker: {type: rabbitmq, queue: orders}`")
	l.requireKey(spec.origin, "consumer", "add one, such as `consumer: {command: ./consumer}`")
	l.requireKey(spec.origin, "messages", "add at least one, such as `messages: [{body: {order: o-1}}]`")
	l.loadBroker(spec.Broker)
	if len(spec.Stores) > maxStores {
		l.rejectNode(spec.Stores[maxStores].Key, "there are more than %d stores; split the scenario", maxStores)
		return
	}
	l.loadStores(spec.Stores)
	l.loadConsumer(spec)
	l.loadMessages(spec.Messages)
	l.loadFaults(spec)
	l.loadInvariants(spec.Invariants)
	l.loadIgnore(spec)
	l.loadKnownFailures(spec.Known)
	l.loadThresholds(spec.Thresholds)
	l.Timeout = defaultTimeout
	if n := spec.get("timeout"); n != nil {
		l.Timeout = l.parseDuration(n, spec.Timeout)
	}
}

func (l *loader) parseDuration(n *node, text string) time.Duration {
	duration, err := time.ParseDuration(strings.ToLower(strings.ReplaceAll(text, " ", "")))
	if err != nil || duration <= 0 {
		l.rejectNode(n, "%s is not a positive duration; write a number with its unit, such as 50ms, 30s or 2m", quote(n.text))
	}
	return duration
}

func (l *loader) addSecret(secret string) {
	if secret != "" && !slices.Contains(l.Secrets, secret) {
		l.Secrets = append(l.Secrets, secret)
	}
}

// The limits are far above what a scenario needs. They keep a mistake in the file from exhausting memory or CPU.
const (
	mib = 1 << 20

	maxFileBytes       = 4 * mib
	maxNestingDepth    = 64
	maxNodes           = 500_000  // after alias expansion
	maxExpandedBytes   = 32 * mib // after alias expansion
	maxMessages        = 100_000
	maxBodyBytes       = 16 * mib
	maxTotalBytes      = 256 * mib // of all messages, and separately of all setup scripts
	maxStores          = 64
	maxStoreNameLength = 63
	maxRoutes          = 1000
	maxPartitions      = 1000
	maxPort            = 65535
	maxCommandBytes    = 32 << 10
	maxMigrationDepth  = 4 // levels of subdirectories
	maxFormulaBytes    = 200
	maxIDBytes         = 255 // an AMQP short string
	maxErrors          = 20
)

// baselineFault is the fault name of the baseline run.
const baselineFault = "none"

var violationKinds = []string{"duplicated", "lost", "stale", "stuck", "different"}

func (l *loader) loadFaults(spec scenarioSpec) {
	list := spec.get("faults")
	if list != nil && list.isBlank() {
		l.rejectNode(list, "`faults` is empty, so no fault would be injected; list some, or omit the key for the defaults")
	}
	for i, name := range spec.Faults {
		if fault := l.parseFault(list.items[i], name); !slices.Contains(l.Faults, fault) {
			l.Faults = append(l.Faults, fault)
		}
	}
}

func (l *loader) parseFault(n *node, name string) string {
	if l.options.Faults == nil {
		return name
	}
	return l.parseChoice(n, name, "fault", l.options.Faults)
}

func (l *loader) loadKnownFailures(specs []knownFailureSpec) {
	for _, spec := range specs {
		failure := scenarios.KnownFailure{Fault: baselineFault, Store: spec.Store, Reason: spec.Reason, Line: spec.line}
		switch hasFault := l.requireKey(spec.origin, "fault", "specify the fault that exposes the failure"); {
		case hasFault && normalizeName(spec.Fault) == "soak":
			l.rejectNode(spec.get("fault"), "a failed soak cannot be accepted, because under load one violation can mask another; "+
				"specify the fault that exposes the failure in `mqdup run`, and select the other faults with `mqdup soak --fault`")
		case hasFault && normalizeName(spec.Fault) != baselineFault:
			failure.Fault = l.parseFault(spec.get("fault"), spec.Fault)
		}
		if l.requireKey(spec.origin, "harm", suggestChoice("", violationKinds)) {
			failure.ViolationKind = l.parseChoice(spec.get("harm"), spec.ViolationKind, "violation kind", violationKinds)
		}
		if n := spec.get("store"); n != nil {
			l.requireStore(n, spec.Store)
		}
		l.requireKey(spec.origin, "reason", "explain why the failure is accepted")
		if l.requireKey(spec.origin, "until", "specify the last day on which the failure is accepted, as YYYY-MM-DD") {
			var err error
			if failure.ExpiryDate, err = time.Parse("2006-1-2", strings.TrimSpace(spec.ExpiryDate)); err != nil {
				l.rejectNode(spec.get("until"), "%s is not a date; write it as YYYY-MM-DD", quote(spec.getSourceText("until")))
			}
		}
		l.KnownFailures = append(l.KnownFailures, failure)
	}
}
