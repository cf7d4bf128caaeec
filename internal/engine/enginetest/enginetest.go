// Package enginetest runs scenarios in tests, on servers that all of a package's tests share.
package enginetest

import (
	"fmt"
	"os"
	"strings"
	"sync"
	"testing"

	"github.com/mqdup/mqdup/inject"
	"github.com/mqdup/mqdup/internal/engine"
	"github.com/mqdup/mqdup/internal/launch"
	"github.com/mqdup/mqdup/internal/testenv"
	"github.com/mqdup/mqdup/reports"
	"github.com/mqdup/mqdup/reports/render"
	"github.com/mqdup/mqdup/scenarios"
	"github.com/mqdup/mqdup/scenarios/loader"
)

// shared holds a Runner for each runtime, from its first use until Main ends.
var shared = struct {
	sync.Mutex
	runners map[launch.Runtime]*engine.Runner
}{runners: map[launch.Runtime]*engine.Runner{}}

// Main runs the tests, stops the shared servers and exits. Call it from TestMain.
func Main(m *testing.M) {
	status := m.Run()
	for _, runner := range shared.runners {
		if err := runner.Close(); err != nil {
			fmt.Println(err)
			status = 1
		}
	}
	os.Exit(status)
}

// LoadScenario reads a scenario file, and fails the test if it is invalid.
func LoadScenario(t testing.TB, path string) *scenarios.Scenario {
	t.Helper()
	scenario, err := loader.Load(path, loader.Options{Faults: inject.Names(), LookupEnv: os.LookupEnv})
	if err != nil {
		t.Fatal(err)
	}
	return scenario
}

// StartRunner starts the scenario's servers and returns the shared Runner. If a server is unavailable, it skips or fails the
// test as testenv.SkipOrFailOnError does.
func StartRunner(t testing.TB, runtime launch.Runtime, scenario *scenarios.Scenario) *engine.Runner {
	t.Helper()
	runner := sharedRunner(t, runtime)
	testenv.SkipOrFailOnError(t, runner.StartServers(t.Context(), scenario))
	return runner
}

func sharedRunner(t testing.TB, runtime launch.Runtime) *engine.Runner {
	t.Helper()
	shared.Lock()
	defer shared.Unlock()
	if shared.runners[runtime] == nil {
		runner, err := engine.New(runtime)
		if err != nil {
			t.Fatal(err)
		}
		shared.runners[runtime] = runner
	}
	return shared.runners[runtime]
}

// RunScenario runs a scenario, and fails the test on a setup error.
func RunScenario(t testing.TB, runtime launch.Runtime, scenario *scenarios.Scenario, options engine.Options) reports.Scenario {
	t.Helper()
	result := StartRunner(t, runtime, scenario).Run(t.Context(), scenario, options)
	if result.SetupError != "" {
		t.Fatal(result.SetupError)
	}
	return result
}

// FormatResult renders a result as the table that the CLI prints.
func FormatResult(result reports.Scenario) string {
	var text strings.Builder
	_ = render.WriteTable(&text, &reports.Result{Verdict: result.Verdict, Scenarios: []reports.Scenario{result}}, render.Terminal{}) // a Builder cannot fail
	return text.String()
}
