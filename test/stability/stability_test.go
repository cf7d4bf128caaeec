// Package stability_test runs the same examples many times, and counts the verdicts that differ.
package stability_test

import (
	"flag"
	"maps"
	"slices"
	"strconv"
	"sync"
	"testing"

	"github.com/mqdup/mqdup/internal/engine"
	"github.com/mqdup/mqdup/internal/engine/enginetest"
	"github.com/mqdup/mqdup/internal/launch"
	"github.com/mqdup/mqdup/internal/testenv"
	"github.com/mqdup/mqdup/verify"
)

var (
	embeddedRuns = flag.Int("embedded", 2, "runs of each example on embedded servers")
	realRuns     = flag.Int("real", 0, "runs of each example on each real broker")
)

func TestMain(m *testing.M) { enginetest.Main(m) }

// comparison compares each run of an example with its first, trial by trial.
type comparison struct {
	sync.Mutex
	first                                   map[string]verify.Verdict
	runCount, trialCount, inconclusiveCount int
}

func TestVerdictsAreDeterministic(t *testing.T) {
	examples := []struct {
		path       string
		expected   verify.Verdict
		runtime    launch.Runtime
		runCount   int
		comparison *comparison
	}{
		{"demo/right", verify.Pass, launch.Embedded, *embeddedRuns, &comparison{}},
		{"demo/wrong", verify.Fail, launch.Embedded, *embeddedRuns, &comparison{}},
		{"kafka/right-redis-script", verify.Pass, launch.Container, *realRuns, &comparison{}},
		{"kafka/wrong-setnx", verify.Fail, launch.Container, *realRuns, &comparison{}},
		{"rabbitmq/right-inbox", verify.Pass, launch.Container, *realRuns, &comparison{}},
		{"rabbitmq/wrong-select-insert", verify.Fail, launch.Container, *realRuns, &comparison{}},
	}
	for _, condition := range []string{"no CPU load", "CPU load"} {
		t.Run(condition, func(t *testing.T) {
			if condition == "CPU load" {
				testenv.GenerateCPULoad(t, 1)
			}
			for _, e := range examples {
				scenario := enginetest.LoadScenario(t, "../../scenarios/"+e.path+".yaml")
				for n := range e.runCount / 2 {
					t.Run(e.path+"/"+strconv.Itoa(n), func(t *testing.T) {
						t.Parallel()
						result := enginetest.RunScenario(t, e.runtime, scenario, engine.Options{})
						verdicts := map[string]verify.Verdict{}
						for _, trial := range result.Trials {
							verdicts[trial.ID] = trial.Verdict
						}
						e.comparison.compareRun(t, verdicts)
						if t.Failed() || result.Verdict != e.expected {
							t.Errorf("expected %s:\n%s", e.expected, enginetest.FormatResult(result))
						}
					})
				}
			}
		})
	}
	for _, e := range examples {
		if e.runCount > 0 {
			t.Logf("%s: %d runs, %d trials, %d inconclusive",
				e.path, e.comparison.runCount, e.comparison.trialCount, e.comparison.inconclusiveCount)
		}
	}
}

func (c *comparison) compareRun(t *testing.T, verdicts map[string]verify.Verdict) {
	c.Lock()
	defer c.Unlock()
	c.runCount++
	if c.first == nil {
		c.first = verdicts
	}
	if actual, expected := slices.Sorted(maps.Keys(verdicts)), slices.Sorted(maps.Keys(c.first)); !slices.Equal(actual, expected) {
		t.Errorf("trial ids = %q, expected %q as in the first run", actual, expected)
	}
	for id, verdict := range verdicts {
		c.trialCount++
		if verdict == verify.Inconclusive {
			c.inconclusiveCount++
		}
		if verdict != c.first[id] {
			t.Errorf("%s: verdict = %s, expected %s as in the first run", id, verdict, c.first[id])
		}
	}
}
