// Package examples_test checks that mqdup gives every example the verdicts that catalogue.yaml states.
package examples_test

import (
	"encoding/json"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/mqdup/mqdup/internal/engine"
	"github.com/mqdup/mqdup/internal/engine/enginetest"
	"github.com/mqdup/mqdup/internal/launch"
	"github.com/mqdup/mqdup/internal/testenv"
	"github.com/mqdup/mqdup/reports"
	"github.com/mqdup/mqdup/scenarios/loader"
	"github.com/mqdup/mqdup/verify"
)

var (
	fullFlag    = flag.Bool("full", false, "run every claim with all servers in containers, and rewrite the table in docs/patterns.md")
	resultsFlag = flag.String("results", "", "a directory in which to save each subtest's result")
)

func TestMain(m *testing.M) { enginetest.Main(m) }

// testCase is one run of a scenario.
type testCase struct {
	name    string // the last element of the subtest name
	runtime launch.Runtime
	options engine.Options
}

func newTestCase(runtime launch.Runtime, options engine.Options) testCase {
	return testCase{name: string(runtime), runtime: runtime, options: options}
}

func TestCatalogue(t *testing.T) {
	entries, seed := loadCatalogue(t), getSampleSeed(t)
	table := &verdictTable{trials: map[string][]reports.Trial{}}
	if *fullFlag {
		t.Cleanup(func() { table.writePage(t, entries) })
	} else {
		t.Logf("to repeat this sample of trials: go test ./examples -sample %s", seed)
	}
	for _, e := range entries {
		for scenarioIndex, path := range e.Scenarios {
			scenario := enginetest.LoadScenario(t, filepath.Join("..", path))
			testCases := e.planSample(seed, scenarioIndex, scenario.Broker.Type == "kafka")
			if *fullFlag {
				testCases = []testCase{e.planFull(path)}
			}
			for _, c := range testCases {
				t.Run(fmt.Sprintf("%s/%s/%s", e.Name, scenario.Broker.Type, c.name), func(t *testing.T) {
					t.Parallel()
					requireToolchain(t, path)
					if e.Sample > 0 && !*fullFlag {
						t.Logf("-sample %s selects the faults %v and the shard %v", seed, c.options.Faults, c.options.Shard)
					}
					result := enginetest.RunScenario(t, c.runtime, scenario, omitDefaultFaults(c.options))
					table.addResult(e.Name, result)
					saveResult(t, result)
					e.checkResult(t, result, c.options)
				})
			}
		}
	}
}

func killsNode(fault string) bool { return fault == "leader-failover" || fault == "broker-restart" }

// planFull returns the run that -full makes of the scenario at path. The Go examples start quickly, so they also
// run the default faults that have no claim, to complete the table in the docs.
func (e entry) planFull(path string) testCase {
	faults := e.claimedFaults()
	if strings.HasPrefix(path, "scenarios/") {
		faults = append(faults, slices.DeleteFunc(listDefaultFaults(), killsNode)...)
	}
	return newTestCase(launch.Container, engine.Options{Faults: faults})
}

// planSample returns the runs that `make test` makes of the entry's scenario at scenarioIndex.
func (e entry) planSample(seed string, scenarioIndex int, isKafka bool) []testCase {
	var testCases []testCase
	runtime, faults := launch.Container, e.claimedFaults()
	if isKafka {
		runtime = launch.Embedded
		if len(e.InContainers) > 0 {
			testCases = append(testCases, newTestCase(launch.Container, engine.Options{Faults: e.InContainers}))
		}
	} else {
		faults = slices.DeleteFunc(faults, func(fault string) bool { return killsNode(fault) && !slices.Contains(e.InContainers, fault) })
	}

	options := engine.Options{Faults: faults}
	switch {
	case e.Sample == 0:
	case e.Correct:
		options.Shard = new(e.chooseShard(seed, scenarioIndex))
	default:
		options = engine.Options{Faults: []string{e.chooseFailingFault(seed, scenarioIndex)}, FailFast: true}
		// Passes needs a run of its own, since FailFast cancels the trials that follow the expected failure.
		if len(e.Passes) > 0 {
			testCases = append(testCases, testCase{name: "passes", runtime: runtime, options: engine.Options{Faults: e.Passes}})
		}
	}
	return append(testCases, newTestCase(runtime, options))
}

// omitDefaultFaults clears options.Faults if it is exactly the default set, so that the run is one without --fault.
func omitDefaultFaults(options engine.Options) engine.Options {
	faults := slices.Compact(slices.Sorted(slices.Values(options.Faults)))
	if slices.Equal(faults, slices.Sorted(slices.Values(listDefaultFaults()))) {
		options.Faults = nil
	}
	return options
}

// requireToolchain skips the test unless the programs that build the scenario at path are on PATH.
func requireToolchain(t *testing.T, path string) {
	t.Helper()
	switch filepath.Dir(path) {
	case "examples/python":
		version, err := os.ReadFile("python/.python-version")
		if err != nil {
			t.Fatal(err)
		}
		testenv.RequireProgram(t, "python"+strings.TrimSpace(string(version)))
	case "examples/node":
		testenv.RequireProgram(t, "npm")
	case "examples/spring":
		testenv.RequireProgram(t, "mvn")
	}
}

// saveResult writes result to the -results directory, if there is one, in a file named after the subtest.
func saveResult(t *testing.T, result reports.Scenario) {
	t.Helper()
	if *resultsFlag == "" {
		return
	}
	text, err := json.Marshal(reports.Result{Format: reports.Format, Scenarios: []reports.Scenario{result}})
	if err != nil {
		t.Fatal(err)
	}
	path := filepath.Join(*resultsFlag, strings.ReplaceAll(t.Name(), "/", "_")+".json")
	if err := os.WriteFile(path, text, 0o600); err != nil {
		t.Fatal(err)
	}
}

func (e entry) checkResult(t *testing.T, result reports.Scenario, options engine.Options) {
	violations := map[string][]verify.ViolationKind{} // by fault
	for _, trial := range result.Trials {
		e.checkTrial(t, trial)
		if trial.Verdict == verify.Fail {
			violations[trial.Fault] = append(violations[trial.Fault], trial.Violation)
		}
	}
	for fault, expected := range e.Fails {
		wasRun := fault == baselineFault || slices.Contains(options.Faults, fault)
		if wasRun && !slices.Contains(violations[fault], expected) {
			t.Errorf("%s: violations are %q, expected %q among them", fault, violations[fault], expected)
		}
	}
	if _, failsBaseline := e.Fails[baselineFault]; !failsBaseline {
		checkTrialsRan(t, result, options)
	}
	if t.Failed() {
		t.Log(enginetest.FormatResult(result))
	}
}

func (e entry) checkTrial(t *testing.T, trial reports.Trial) {
	_, mayFail := e.Fails[trial.Fault]
	mustPass := !mayFail && (e.Correct || slices.Contains(e.Passes, trial.Fault))
	if trial.Verdict == verify.Fail && mustPass {
		t.Errorf("false positive: %s", trial.ID)
	}
	if trial.Verdict == verify.Inconclusive {
		t.Errorf("inconclusive: %s", trial.ID)
	}
	isFailover := trial.Fault == "leader-failover" && trial.Verdict != verify.Skipped
	if isFailover && !strings.Contains(strings.Join(trial.Evidence, "\n"), "moved from") {
		t.Errorf("%s: the evidence does not name the new leader: %q", trial.ID, trial.Evidence)
	}
}

// checkTrialsRan fails the test if a selected trial has no result, or if no fault was injected.
func checkTrialsRan(t *testing.T, result reports.Scenario, options engine.Options) {
	selected := result.Planned
	if options.Shard != nil {
		selected = options.Shard.Select(selected)
	}
	if !options.FailFast && len(result.Trials) != len(selected) {
		t.Errorf("%d trials ran, expected %d", len(result.Trials), len(selected))
	}
	if !slices.ContainsFunc(result.Trials, func(trial reports.Trial) bool { return trial.Injected }) {
		t.Errorf("no fault was injected in the trials %v", selected)
	}
}

func TestEveryScenarioIsInTheCatalogue(t *testing.T) {
	var listed []string
	for _, e := range loadCatalogue(t) {
		listed = append(listed, e.Scenarios...)
	}
	paths, err := loader.Find([]string{"../scenarios/kafka", "../scenarios/rabbitmq", "../scenarios/demo", "python", "node", "spring"})
	if err != nil {
		t.Fatal(err)
	}
	for _, path := range paths {
		pathFromRoot := filepath.Join("examples", path)
		if !slices.Contains(listed, pathFromRoot) {
			t.Errorf("%s is not in the catalogue", pathFromRoot)
		}
		scenario := enginetest.LoadScenario(t, path)
		if len(scenario.Ignore) > 0 || strings.Count(scenario.Source, "\n") > 30 {
			t.Errorf("%s must have at most 30 lines and no `ignore`", pathFromRoot)
		}
	}
}

// Every wait scales with `timeout`, so examples that all lowered it would leave the default waits untested.
func TestEachBrokerHasExamplesAtTheDefaultTimeout(t *testing.T) {
	type group struct {
		directory string
		correct   bool
	}
	hasDefault := map[group]bool{}
	for _, e := range loadCatalogue(t) {
		for _, path := range e.Scenarios {
			if !strings.Contains(enginetest.LoadScenario(t, filepath.Join("..", path)).Source, "\ntimeout:") {
				hasDefault[group{filepath.Dir(path), e.Correct}] = true
			}
		}
	}
	for _, directory := range []string{"scenarios/kafka", "scenarios/rabbitmq"} {
		if !hasDefault[group{directory, true}] || !hasDefault[group{directory, false}] {
			t.Errorf("%s needs a correct and a faulty example with no `timeout`", directory)
		}
	}
}
