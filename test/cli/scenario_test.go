package cli_test

import (
	_ "embed"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"

	"go.yaml.in/yaml/v4"

	"github.com/mqdup/mqdup/reports"
)

//go:embed testdata/base.yaml
var baseScenario string

const (
	correctConsumer = "consumer: {command: consumers right-redis-script}"
	// passingTrial is the id of a trial in which correctConsumer receives a duplicate.
	passingTrial = "crash/m-1/after-cache-script"

	faultyConsumer = "consumer: {command: consumers wrong-redis-balance}"
	// failingTrial is the id of a trial that faultyConsumer fails.
	failingTrial = "crash/m-1/before-cache-set"
)

// writeScenario writes the base scenario with the overrides, each a YAML map. A null value removes its key.
func writeScenario(path string, overrides ...string) error {
	scenario := map[string]any{}
	for _, text := range append([]string{baseScenario}, overrides...) {
		var document yaml.Node
		if err := yaml.Unmarshal([]byte(text), &document); err != nil {
			return err
		}
		retagDatesAsStrings(&document)
		var override map[string]any
		if err := document.Decode(&override); err != nil {
			return err
		}
		mergeMaps(scenario, override)
	}
	text, err := yaml.Marshal(scenario)
	if err != nil {
		return err
	}
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		return err
	}
	return os.WriteFile(path, text, 0o644)
}

// retagDatesAsStrings keeps a date such as 2020-01-01 from being decoded as a time.Time and written back with a time of day.
func retagDatesAsStrings(node *yaml.Node) {
	if node.ShortTag() == "!!timestamp" {
		node.Tag = "!!str"
	}
	for _, child := range node.Content {
		retagDatesAsStrings(child)
	}
}

func mergeMaps(base, override map[string]any) {
	for key, value := range override {
		baseMap, baseIsMap := base[key].(map[string]any)
		overrideMap, overrideIsMap := value.(map[string]any)
		switch {
		case value == nil:
			delete(base, key)
		case baseIsMap && overrideIsMap:
			mergeMaps(baseMap, overrideMap)
		default:
			base[key] = value
		}
	}
}

// readVerdicts returns the verdicts in result.json, one per line: first the run's, then each trial's.
func readVerdicts(outputDirectory string) (string, error) {
	data, err := os.ReadFile(filepath.Join(outputDirectory, "result.json"))
	if err != nil {
		return "", err
	}
	var result reports.Result
	if err := json.Unmarshal(data, &result); err != nil {
		return "", err
	}
	verdicts := fmt.Sprintln(result.Verdict)
	if result.Interrupted {
		verdicts = fmt.Sprintln(result.Verdict, "interrupted")
	}
	for _, scenario := range result.Scenarios {
		for _, trial := range scenario.Trials {
			verdicts += fmt.Sprintln(trial.ID, trial.Verdict)
		}
	}
	return verdicts, nil
}
