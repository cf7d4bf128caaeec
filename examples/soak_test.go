package examples_test

import (
	"fmt"
	"path/filepath"
	"slices"
	"testing"

	"github.com/mqdup/mqdup/internal/engine"
	"github.com/mqdup/mqdup/internal/engine/enginetest"
	"github.com/mqdup/mqdup/internal/launch"
	"github.com/mqdup/mqdup/internal/soak"
	"github.com/mqdup/mqdup/reports"
)

// TestSoakClaims checks the `soak` key of each entry, on every scenario of the entry.
func TestSoakClaims(t *testing.T) {
	// Twenty faults inject every default fault more than once, or one named fault at each of its injection points.
	load := soak.Load{Messages: 400, Instances: 3, FaultCount: 20, Seed: 1}
	for _, e := range loadCatalogue(t) {
		if e.Soak == nil {
			continue
		}
		for _, path := range e.Scenarios {
			scenario := enginetest.LoadScenario(t, filepath.Join("..", path))
			t.Run(fmt.Sprintf("%s/%s/soak", e.Name, scenario.Broker.Type), func(t *testing.T) {
				t.Parallel()
				runtime := launch.Container
				if scenario.Broker.Type == "kafka" && !*fullFlag {
					runtime = launch.Embedded
				}
				requireToolchain(t, path)
				runner := enginetest.StartRunner(t, runtime, scenario)
				result := soak.Run(t.Context(), runner, scenario, engine.Options{Faults: e.Soak.Faults}, load)
				saveResult(t, result)
				e.Soak.checkResult(t, result)
			})
		}
	}
}

func (c soakClaim) checkResult(t *testing.T, result reports.Scenario) {
	t.Helper()
	index := slices.IndexFunc(result.Trials, func(trial reports.Trial) bool { return trial.ID == "soak" })
	if index < 0 {
		t.Fatalf("the result has no soak trial: %s\n%s", result.SetupError, enginetest.FormatResult(result))
	}
	violation := result.Trials[index].Violation
	if result.Verdict != c.Verdict || violation != c.Violation {
		t.Errorf("verdict is %s with violation %q, expected %s with violation %q\n%s",
			result.Verdict, violation, c.Verdict, c.Violation, enginetest.FormatResult(result))
	}
}
