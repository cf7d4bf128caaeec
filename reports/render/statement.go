package render

import (
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"path/filepath"
	"reflect"
	"slices"
	"strings"

	"github.com/samber/lo"

	"github.com/mqdup/mqdup/reports"
	"github.com/mqdup/mqdup/reports/internal/view"
	"github.com/mqdup/mqdup/verify"
)

const statementFileName = "statement.intoto.json"

// statement is an in-toto Statement with a Test Result predicate.
type statement struct {
	Type          string               `json:"_type"`
	Subject       []resourceDescriptor `json:"subject"`
	PredicateType string               `json:"predicateType"`
	Predicate     testResult           `json:"predicate"`
}

type testResult struct {
	Result        string               `json:"result"`
	Configuration []resourceDescriptor `json:"configuration"`
	URL           string               `json:"url,omitempty"`
	Passed        []string             `json:"passedTests,omitempty"`
	Warned        []string             `json:"warnedTests,omitempty"`
	Failed        []string             `json:"failedTests,omitempty"`
}

type resourceDescriptor struct {
	Name   string    `json:"name"`
	Digest digestSet `json:"digest"`
}

type digestSet struct {
	SHA256 string `json:"sha256"`
}

func describeFile(name string, content []byte) resourceDescriptor {
	return resourceDescriptor{name, digestSet{fmt.Sprintf("%x", sha256.Sum256(content))}}
}

// newStatement reports inconclusive trials as failed: the predicate has no such result, and a policy may accept a warning.
func newStatement(report *view.Report, files []resourceDescriptor) statement {
	predicate := testResult{Result: "FAILED", Configuration: []resourceDescriptor{}}
	if report.Status == reports.ExitPass {
		predicate.Result = lo.Ternary(report.Verdict == verify.Pass, "PASSED", "WARNED")
	}
	if ci := report.CI; ci != nil && (strings.HasPrefix(ci.Run, "https://") || strings.HasPrefix(ci.Run, "http://")) {
		predicate.URL = ci.Run
	}
	for _, scenario := range report.ScenarioViews {
		predicate.Configuration = append(predicate.Configuration, resourceDescriptor{scenario.Path, digestSet{scenario.SHA256}})
		for _, trial := range scenario.Trials {
			switch name := scenario.Title + ": " + trial.ID; {
			case trial.Verdict == verify.Skipped:
			case trial.Verdict == verify.Pass:
				predicate.Passed = append(predicate.Passed, name)
			case scenario.IsAccepted(trial):
				predicate.Warned = append(predicate.Warned, name)
			default:
				predicate.Failed = append(predicate.Failed, name)
			}
		}
		for _, threshold := range scenario.ExceededThresholds() {
			predicate.Failed = append(predicate.Failed, scenario.Title+": "+thresholdTestPrefix+threshold.MetricName)
		}
	}
	return statement{"https://in-toto.io/Statement/v1", files, "https://in-toto.io/attestation/test-result/v0.1", predicate}
}

// CheckOutputDirectory returns an error for each report file whose digest is not in the statement, or for a
// statement that does not match the result. Only a signature can show that they were not all rewritten together.
func CheckOutputDirectory(outputDirectory string) error {
	statementPath := filepath.Join(outputDirectory, statementFileName)
	content, err := reports.ReadFile(statementPath)
	if err != nil {
		return fmt.Errorf("no statement to check against: %w; pass the --out directory of a run", err)
	}
	var stored statement
	if err := json.Unmarshal(content, &stored); err != nil {
		return fmt.Errorf("%s %w", statementPath, reports.WrapDecodeError(err))
	}
	var files []resourceDescriptor
	var errs []error
	for _, file := range reportFiles {
		path := filepath.Join(outputDirectory, file.name)
		content, err := reports.ReadFile(path)
		actual := describeFile(file.name, content)
		if err == nil && !slices.Contains(stored.Subject, actual) {
			err = fmt.Errorf("%s was altered: its digest is not in the statement", path)
		}
		files, errs = append(files, actual), append(errs, err)
	}
	if err := errors.Join(errs...); err != nil {
		return err
	}
	result, err := reports.Read(filepath.Join(outputDirectory, reports.ResultFileName))
	if err != nil {
		return err
	}
	if !reflect.DeepEqual(stored, newStatement(view.New(result), files)) {
		return fmt.Errorf("%s was altered: it does not match %s", statementPath, reports.ResultFileName)
	}
	return nil
}
