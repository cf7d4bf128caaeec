package examples_test

import (
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"
	"testing"

	"go.yaml.in/yaml/v4"

	"github.com/mqdup/mqdup/inject"
	"github.com/mqdup/mqdup/verify"
)

// baselineFault is the fault name that results and catalogue.yaml use for the baseline run.
const baselineFault = "none"

// entry is one example in catalogue.yaml, whose header documents the keys.
type entry struct {
	Name         string                          `yaml:"name"`
	Description  string                          `yaml:"description"`
	Scenarios    []string                        `yaml:"scenarios"`
	Correct      bool                            `yaml:"correct"`
	Fails        map[string]verify.ViolationKind `yaml:"fails"`
	Passes       []string                        `yaml:"passes"`
	InContainers []string                        `yaml:"in_containers"`
	Sample       int                             `yaml:"sample"`
	Soak         *soakClaim                      `yaml:"soak"`
}

// soakClaim is the expected result of soaking an example.
type soakClaim struct {
	Verdict   verify.Verdict       `yaml:"verdict"`
	Violation verify.ViolationKind `yaml:"violation"`
	Faults    []string             `yaml:"faults"`
}

func loadCatalogue(t *testing.T) []entry {
	t.Helper()
	text, err := os.ReadFile("catalogue.yaml")
	if err != nil {
		t.Fatal(err)
	}
	entries, err := parseCatalogue(text)
	if err != nil {
		t.Fatalf("catalogue.yaml: %v", err)
	}
	return entries
}

// parseCatalogue rejects unknown keys and invalid entries, since either would leave a claim unchecked.
func parseCatalogue(text []byte) ([]entry, error) {
	var entries []entry
	if err := yaml.Load(text, &entries, yaml.WithKnownFields()); err != nil {
		return nil, err
	}
	for _, e := range entries {
		if err := e.validate(); err != nil {
			return nil, fmt.Errorf("%s: %w", e.Name, err)
		}
	}
	return entries, nil
}

func (e entry) validate() error {
	faults := slices.Concat(e.claimedFaults(), e.InContainers)
	if e.Soak != nil {
		faults = append(faults, e.Soak.Faults...)
	}
	for _, fault := range faults {
		if !slices.Contains(inject.Names(), fault) {
			return fmt.Errorf("unknown fault %q", fault)
		}
	}
	switch {
	case len(e.Scenarios) == 0:
		return errors.New("`scenarios` is empty")
	case e.Sample < 0:
		return fmt.Errorf("`sample` is %d, expected a positive number", e.Sample)
	case e.Sample > 0 && e.Correct && len(e.Fails) > 0:
		return errors.New("`sample` cannot be combined with both `correct` and `fails`: a shard can omit the failing trial")
	case e.Sample > 0 && !e.Correct && len(e.failingFaults()) == 0:
		return errors.New("`sample` on a faulty consumer needs a fault in `fails`")
	case e.Soak != nil && e.Soak.Verdict != verify.Pass && e.Soak.Verdict != verify.Fail:
		return fmt.Errorf("`soak.verdict` is %q, expected pass or fail", e.Soak.Verdict)
	}
	return nil
}

// failingFaults returns the keys of Fails in sorted order, without the baseline run.
func (e entry) failingFaults() []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(e.Fails)), func(fault string) bool { return fault == baselineFault })
}

// claimedFaults returns the faults for which the entry states a verdict.
func (e entry) claimedFaults() []string {
	faults := slices.Concat(e.failingFaults(), e.Passes)
	if e.Correct {
		faults = append(faults, listDefaultFaults()...)
	}
	return faults
}

func listDefaultFaults() (names []string) {
	for _, fault := range inject.Faults() {
		if fault.Default {
			names = append(names, string(fault.Name))
		}
	}
	return names
}

func TestParseCatalogueRejectsUncheckableClaims(t *testing.T) {
	for fields, expected := range map[string]string{
		"scenarios: [a.yaml], pases: [crash]":                                 "pases",
		"scenarios: [a.yaml], soak: {verdict: pass, seed: 2}":                 "seed",
		"scenarios: [a.yaml], soak: {verdict: failed}":                        "`soak.verdict`",
		"scenarios: [a.yaml], passes: [crush]":                                `unknown fault "crush"`,
		"scenarios: [a.yaml], sample: 2, passes: [crash]":                     "needs a fault in `fails`",
		"scenarios: [a.yaml], sample: 2, correct: true, fails: {crash: lost}": "a shard can omit",
		"correct: true": "`scenarios` is empty",
	} {
		_, err := parseCatalogue([]byte("- {name: example, " + fields + "}"))
		if err == nil || !strings.Contains(err.Error(), expected) {
			t.Errorf("%s: error is %v, expected one that contains %q", fields, err, expected)
		}
	}
}
