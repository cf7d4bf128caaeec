// Package reports defines the Result of a run and its verdict and exit status, and reads, merges and redacts results.
package reports

import (
	"path/filepath"
	"time"

	"github.com/samber/lo"

	"github.com/mqdup/mqdup/reports/internal/format"
	"github.com/mqdup/mqdup/verify"
)

const (
	// Format is the version of result.json that this release writes.
	Format = 1
	// BaselineID is both the ID and the Fault of the baseline run, the trial with no fault.
	BaselineID = "none"
	// BrokerName is the Store of a request to the broker, and the Name of the broker's Server.
	BrokerName = "broker"
)

// Result is the content of result.json. Every report is rendered from it alone.
type Result struct {
	Format      int            `json:"format"`
	Verdict     verify.Verdict `json:"verdict"`
	Command     string         `json:"command" redact:"never"`           // "run" or "soak"
	Runtime     string         `json:"runtime,omitempty" redact:"never"` // --runtime, unless it was auto
	Version     string         `json:"mqdup"`
	Started     time.Time      `json:"started"`
	Finished    time.Time      `json:"finished"`
	Interrupted bool           `json:"interrupted,omitempty"`
	Shard       *Shard         `json:"shard,omitempty"`
	CI          *CI            `json:"ci,omitempty"`
	// MergeErrors lists why the merged results do not form a complete run. A result with any never passes.
	MergeErrors []string   `json:"gaps,omitempty"`
	Scenarios   []Scenario `json:"scenarios"`
}

// Shard identifies the subset of the trials that one run executes. Index starts at 1.
type Shard struct {
	Index int `json:"index"`
	Count int `json:"of"`
}

// CI identifies the CI job that produced the result.
type CI struct {
	System    string `json:"system"`
	Run       string `json:"run"`
	Directory string `json:"folder,omitempty"` // the working directory, relative to the root of the checkout
}

// Origin is the run that a scenario of a merged result came from.
type Origin struct {
	Command string    `json:"command"`
	Runtime string    `json:"runtime,omitempty"`
	Version string    `json:"mqdup"`
	Started time.Time `json:"started"`
	CI      *CI       `json:"ci,omitempty"`
	Shards  int       `json:"shards,omitempty"`
}

// FindOrigin returns the run that produced s: s.Origin in a merged result, otherwise r itself.
func (r *Result) FindOrigin(s *Scenario) Origin {
	return lo.FromPtrOr(s.Origin, Origin{Command: r.Command, Runtime: r.Runtime, Version: r.Version, Started: r.Started, CI: r.CI})
}

// Scenario is the outcome of one scenario file.
type Scenario struct {
	Name    string         `json:"name"`
	Verdict verify.Verdict `json:"verdict"`
	// SetupError is the error that prevented a verdict, with a hint on how to fix it.
	SetupError     string         `json:"problem,omitempty"`
	Path           string         `json:"path"`
	Source         string         `json:"source"`
	SHA256         string         `json:"sha256" redact:"never"`
	Origin         *Origin        `json:"origin,omitempty"`
	Consumer       Consumer       `json:"subject"`
	Servers        []Server       `json:"servers"`
	Invariants     []Invariant    `json:"invariants,omitempty"`
	MessageClasses []MessageClass `json:"shapes,omitempty"`
	Effects        []Effect       `json:"effects,omitempty"`
	// Planned lists the id of every trial that matches the filters, across all shards, starting with the baseline run.
	Planned []string `json:"planned" redact:"never"`
	// Filters lists the options that restricted the plan: "faults: crash", "--trial ID", "--fail-fast".
	Filters       []string       `json:"filters,omitempty"`
	Trials        []Trial        `json:"trials"`
	Controls      []Control      `json:"controls,omitempty"`
	Masked        []verify.Mask  `json:"masked,omitempty"`
	Ignored       []string       `json:"ignored,omitempty"`
	KnownFailures []KnownFailure `json:"known,omitempty"`
	Warnings      []string       `json:"advice,omitempty"`
	Metrics       *Metrics       `json:"figures,omitempty"`
	Seconds       float64        `json:"seconds"`
}

// Consumer identifies the consumer under test.
type Consumer struct {
	Command string `json:"command,omitempty"`
	Image   string `json:"image,omitempty"`
	Digest  string `json:"digest,omitempty"`
	Commit  string `json:"commit,omitempty"`
	Dirty   bool   `json:"dirty,omitempty"`
}

func (c Consumer) String() string { return format.JoinNonEmpty(" ", c.Image, c.Command) }

// Server describes a broker or store as it was actually started.
type Server struct {
	Name      string            `json:"name"` // "broker", or the store's name
	Type      string            `json:"type" redact:"never"`
	Version   string            `json:"version,omitempty"`
	Runtime   string            `json:"runtime" redact:"never"`
	Image     string            `json:"image,omitempty"`
	Nodes     int               `json:"nodes,omitempty"`
	Guarantee string            `json:"expect,omitempty"`
	Settings  map[string]string `json:"settings,omitempty"` // the defaults that mqdup overrode
}

// String returns a description such as "kafka 4.1 (container, 3 nodes)".
func (s Server) String() string {
	details := format.JoinNonEmpty(", ", s.Runtime, format.If(s.Nodes > 1, format.Plural(s.Nodes, "node")), s.Guarantee)
	return format.JoinNonEmpty(" ", s.Type, s.Version) + " (" + details + ")"
}

// Invariant is a check declared in the scenario file, with its outcome in the baseline run.
type Invariant struct {
	verify.Observation
	Store string `json:"store"`
	Line  int    `json:"line"`
}

// MessageClass is a group of messages that are handled with the same steps. Trials target the first message.
type MessageClass struct {
	Messages []string `json:"messages"`
	Steps    []Step   `json:"steps"`
}

// Step is one request of the handler, with the names of the injection points around it.
type Step struct {
	Store  string `json:"store"`
	Kind   string `json:"kind" redact:"never"` // read, write, begin, commit, rollback or ack
	Text   string `json:"text"`
	Before string `json:"before,omitempty" redact:"never"`
	After  string `json:"after,omitempty" redact:"never"`
}

// Effect is what the baseline run changed in one table.
type Effect = verify.Effect

// Control is a self-check of mqdup, such as that it detects a deliberate difference.
type Control struct {
	Name   string `json:"name"`
	Passed bool   `json:"held"`
	Detail string `json:"detail"`
}

// KnownFailure is a `known` entry of the scenario file, which accepts a failure until it expires.
type KnownFailure struct {
	Fault         string `json:"fault" redact:"never"`
	ViolationKind string `json:"harm,omitempty" redact:"never"`
	Store         string `json:"store,omitempty"`
	Reason        string `json:"reason"`
	ExpiryDate    string `json:"until" redact:"never"` // the last valid day in UTC, as 2006-01-02
	Line          int    `json:"line"`
}

// Trial is the outcome of one fault at one injection point, or of the baseline run.
type Trial struct {
	ID        string               `json:"id" redact:"never"`
	Fault     string               `json:"fault" redact:"never"`
	Verdict   verify.Verdict       `json:"verdict"`
	Violation verify.ViolationKind `json:"harm,omitempty"`
	// Reason says why the trial is skipped or inconclusive, with a hint on how to fix it.
	Reason  string `json:"reason,omitempty"`
	Message string `json:"message,omitempty"`
	Point   string `json:"point,omitempty" redact:"never"` // a Step's Before or After
	// Injected is set if the proxies observed the fault. Evidence lists their observations.
	Injected  bool     `json:"fired"`
	Evidence  []string `json:"evidence,omitempty"`
	Simulated string   `json:"simulated,omitempty"`
	// Duplicates counts deliveries of a message beyond those of the baseline run.
	Duplicates   int                  `json:"duplicates"`
	Findings     []verify.Finding     `json:"findings,omitempty"`
	Observations []verify.Observation `json:"observations,omitempty"`
	// Cause is the likely root cause and the pattern that fixes it. It is empty if the steps are ambiguous.
	Cause string `json:"cause,omitempty"`
	// Timeline and Log are kept for trials that did not pass.
	Timeline []TimelineEvent `json:"timeline,omitempty"`
	Log      string          `json:"log,omitempty"`
	Seconds  float64         `json:"seconds"`
}

// TimelineEvent is one entry of a trial's timeline.
type TimelineEvent struct {
	Millis float64 `json:"ms"`
	// Actor is an instance ("A", "B"), "producer", or empty for an action of mqdup on a server.
	Actor string    `json:"actor,omitempty"`
	Kind  EventKind `json:"kind"`
	Store string    `json:"store,omitempty"` // "broker", or a store's name
	Text  string    `json:"text"`
	Reply string    `json:"reply,omitempty"`
}

// EventKind determines how a TimelineEvent is rendered.
type EventKind string

// The kinds of timeline event.
const (
	EventDelivery EventKind = "delivery" // broker to instance: "received m-1 again"
	EventStep     EventKind = "step"     // instance to store, with its Reply
	EventFault    EventKind = "fault"    // "killed before  cache SET done:m-1"
	EventNote     EventKind = "note"     // "resumes", "exited with status 1"
)

// Metrics are the operational measurements of a scenario. Durations exclude the time that mqdup paused a frame.
type Metrics struct {
	Soak               bool               `json:"soak,omitempty"` // measured under load
	Consumed           int                `json:"consumed"`
	Duplicates         int                `json:"duplicates"`
	Redeliveries       int                `json:"redeliveries"`
	Transactions       int                `json:"transactions"`
	FailedTransactions int                `json:"failed_transactions"`
	Processing         Latency            `json:"processing"`
	Stores             map[string]Latency `json:"stores,omitempty"`
	MaxLag             int                `json:"max_lag"`
	DrainSeconds       float64            `json:"drain_seconds"` // from the last publish until every message was settled
	Series             []Sample           `json:"series,omitempty"`
	FaultMarkers       []FaultMarker      `json:"marks,omitempty"`
	Thresholds         []ThresholdResult  `json:"gates,omitempty"`
}

// Latency summarizes durations, in seconds.
type Latency struct {
	Count  int     `json:"count"`
	Sum    float64 `json:"sum"`
	Median float64 `json:"median"`
	P99    float64 `json:"p99"`
}

func (l Latency) String() string {
	return format.If(l.Count > 0, "median "+format.Seconds(l.Median)+", p99 "+format.Seconds(l.P99))
}

// Sample is the lag and the throughput, in settled messages per second, at one time.
type Sample struct {
	Second float64 `json:"t"`
	Lag    int     `json:"lag"`
	Rate   float64 `json:"rate"`
}

// FaultMarker is a fault on the time axis of the samples.
type FaultMarker struct {
	Second float64 `json:"t"`
	Fault  string  `json:"fault" redact:"never"`
}

// ThresholdResult is a threshold of the scenario with the observed value. An exceeded threshold fails the scenario.
type ThresholdResult struct {
	MetricName string  `json:"figure" redact:"never"`
	Max        float64 `json:"max"`
	Observed   float64 `json:"observed"`
	Passed     bool    `json:"holds"`
	Line       int     `json:"line"`
}

// DetectCI identifies the current CI job from environment variables. It returns nil outside CI.
func DetectCI(getenv func(string) string) *CI {
	if getenv("GITHUB_ACTIONS") == "true" {
		ci := &CI{System: "GitHub Actions"}
		if id := getenv("GITHUB_RUN_ID"); id != "" {
			attempt := getenv("GITHUB_RUN_ATTEMPT")
			ci.Run = format.JoinNonEmpty("/", getenv("GITHUB_SERVER_URL"), getenv("GITHUB_REPOSITORY"),
				"actions/runs", id, format.If(attempt != "", "attempts/"+attempt))
		}
		if path, err := filepath.Rel(getenv("GITHUB_WORKSPACE"), getenv("PWD")); err == nil && path != "." && filepath.IsLocal(path) {
			ci.Directory = path
		}
		return ci
	}
	for _, system := range []struct{ name, markerVariable, runVariable string }{
		{"GitLab CI", "GITLAB_CI", "CI_JOB_URL"},
		{"Buildkite", "BUILDKITE", "BUILDKITE_BUILD_URL"},
		{"CircleCI", "CIRCLECI", "CIRCLE_BUILD_URL"},
		{"Jenkins", "JENKINS_URL", "BUILD_URL"},
		{"Kubernetes Job", "JOB_COMPLETION_INDEX", "HOSTNAME"},
	} {
		if getenv(system.markerVariable) != "" {
			return &CI{System: system.name, Run: getenv(system.runVariable)}
		}
	}
	return nil
}
