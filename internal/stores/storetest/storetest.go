// Package storetest contains helpers for the tests and benchmarks of store drivers.
package storetest

import (
	"fmt"
	"reflect"
	"sync"
	"testing"
	"time"

	"github.com/mqdup/mqdup/internal/launch"
	"github.com/mqdup/mqdup/internal/protocol"
	"github.com/mqdup/mqdup/internal/proxy"
	"github.com/mqdup/mqdup/internal/proxy/proxytest"
	"github.com/mqdup/mqdup/internal/stores"
	"github.com/mqdup/mqdup/internal/testenv"
	"github.com/mqdup/mqdup/scenarios"
	"github.com/mqdup/mqdup/verify/snapshot"
)

// Must returns value, or panics if err is not nil.
func Must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// RequireNoError fails and stops the test if err is not nil.
func RequireNoError(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// AssertEqual fails the test unless actual and expected are deeply equal.
func AssertEqual(t testing.TB, actual, expected any) {
	t.Helper()
	if !reflect.DeepEqual(actual, expected) {
		t.Errorf("actual   %.2000s\nexpected %.2000s", fmt.Sprintf("%+v", actual), fmt.Sprintf("%+v", expected))
	}
}

// Sandbox is one test's namespace and the proxy in front of it.
type Sandbox struct {
	stores.Namespace
	*testing.T
	Proxy *proxytest.Proxy
}

// StartServer starts a server that runs until the test ends. It skips the test if the server is not available.
func StartServer(t testing.TB, runtime launch.Runtime, driver stores.Driver) stores.Server {
	t.Helper()
	server := Must(driver.Connect(t.Context(), testenv.StartCluster(t, runtime, driver.Spec(""))))
	t.Cleanup(server.Close)
	return server
}

// OpenInitialized opens a namespace, applies script, and saves the result as its initial state. The caller closes the namespace.
func OpenInitialized(t testing.TB, server stores.Server, store scenarios.Store, script string) stores.Namespace {
	t.Helper()
	namespace := Must(server.Open(t.Context(), store, nil))
	RequireNoError(t, namespace.Apply(t.Context(), scenarios.Script{Path: "setup", Text: script}))
	RequireNoError(t, namespace.SaveInitialState(t.Context()))
	return namespace
}

// RunOnClones initializes a namespace with script and runs each test on its own clone. Every call that a test sends must be answered.
func RunOnClones(t *testing.T, server stores.Server, store scenarios.Store, script string, tests map[string]func(Sandbox)) {
	source := OpenInitialized(t, server, store, script)
	t.Cleanup(source.Close)
	for name, test := range tests {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			clone := Must(server.Open(t.Context(), store, source))
			t.Cleanup(clone.Close)
			sandbox := Sandbox{clone, t, proxytest.New(t, clone)}
			test(sandbox)
			AssertEqual(t, len(sandbox.Proxy.ListEvents(protocol.DecodeFailed)), 0)
			AssertEqual(t, len(sandbox.Proxy.ListEvents(protocol.Answered)), len(sandbox.Proxy.ListEvents(protocol.Sent)))
		})
	}
}

// CheckCloneLifecycle concurrently opens, modifies, resets and closes clones. Each must start in the state that setupScript created,
// and after all are closed, countDatabases must fall to spareCount.
func CheckCloneLifecycle(t *testing.T, server stores.Server, setupScript, changeScript string, spareCount int, countDatabases func() int) {
	ctx, store, change := t.Context(), scenarios.Store{Name: "db"}, scenarios.Script{Text: changeScript}
	source := OpenInitialized(t, server, store, setupScript)
	initialTables := Sandbox{Namespace: source, T: t}.SnapshotTables()
	RequireNoError(t, source.Apply(ctx, change))
	var workers sync.WaitGroup
	for range 2 {
		workers.Go(func() {
			for range 2 {
				sandbox := Sandbox{Namespace: Must(server.Open(ctx, store, source)), T: t}
				AssertEqual(t, sandbox.SnapshotTables(), initialTables)
				AssertEqual(t, sandbox.Apply(ctx, change), nil)
				AssertEqual(t, sandbox.Reset(ctx), nil)
				AssertEqual(t, sandbox.SnapshotTables(), initialTables)
				AssertEqual(t, sandbox.Apply(ctx, change), nil)
				sandbox.Close()
			}
		})
	}
	workers.Wait()
	source.Close()
	deadline := time.Now().Add(time.Minute)
	for ticks := time.Tick(10 * time.Millisecond); countDatabases() > spareCount; <-ticks {
		if time.Now().After(deadline) {
			t.Fatalf("%d databases remain, expected %d", countDatabases(), spareCount)
		}
	}
}

// SnapshotTables takes a snapshot and returns its tables.
func (s Sandbox) SnapshotTables() []snapshot.Table {
	var contents snapshot.Snapshot
	RequireNoError(s.T, s.Snapshot(s.Context(), &contents))
	return contents.Tables
}

// QueryValue returns the first column of the first row of query's result.
func (s Sandbox) QueryValue(query string) string { return Must(s.Query(s.Context(), query))[0][0] }

// InjectError makes the proxy inject a transient error into the next call with the given label.
func (s Sandbox) InjectError(label string) {
	matches := func(e protocol.Event) bool { return e.Kind == protocol.Requested && e.Call.Label == label }
	s.Proxy.PauseNext(matches).Resolve(proxy.InjectError)
}

// CheckAnswerTexts runs each query in expectedTexts, all of which must find a row, and checks the text of its answer.
func CheckAnswerTexts(s Sandbox, runQuery func(query string), expectedTexts map[string]string) {
	s.Helper()
	for query, expected := range expectedTexts {
		runQuery(query)
		events := s.Proxy.ListEvents(protocol.Answered)
		if answer := events[len(events)-1].Answer; answer.Text != expected || answer.Empty {
			s.Errorf("%s: answer text is %q, expected %q; empty: %t", query, answer.Text, expected, answer.Empty)
		}
	}
}

// FormatAnswers formats each answer so far as "Label|Statement|Answer.Text|InTransaction Answer.Empty".
func (s Sandbox) FormatAnswers() (lines []string) {
	for _, e := range s.Proxy.ListEvents(protocol.Answered) {
		line := fmt.Sprintf("%s|%s|%s|%t %t", e.Call.Label, e.Call.Statement, e.Answer.Text, e.Call.InTransaction, e.Answer.Empty)
		lines = append(lines, line)
	}
	return lines
}
