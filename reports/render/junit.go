package render

import (
	"encoding/xml"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/samber/lo"

	"github.com/mqdup/mqdup/reports"
	"github.com/mqdup/mqdup/reports/internal/format"
	"github.com/mqdup/mqdup/reports/internal/view"
	"github.com/mqdup/mqdup/verify"
)

// thresholdTestPrefix precedes the metric name in the test name of a threshold.
const thresholdTestPrefix = "threshold/"

type junitCounts struct {
	Tests    int    `xml:"tests,attr"`
	Failures int    `xml:"failures,attr"`
	Errors   int    `xml:"errors,attr"`
	Skipped  int    `xml:"skipped,attr"`
	Time     string `xml:"time,attr"`
}

type junitSuites struct {
	XMLName xml.Name `xml:"testsuites"`
	Name    string   `xml:"name,attr"`
	junitCounts
	Suites []junitSuite `xml:"testsuite"`
}

type junitSuite struct {
	Name string `xml:"name,attr"`
	junitCounts
	Timestamp string      `xml:"timestamp,attr"`
	Cases     []junitCase `xml:"testcase"`
}

type junitCase struct {
	Name    string        `xml:"name,attr"`
	Class   string        `xml:"classname,attr"`
	File    string        `xml:"file,attr,omitempty"`
	Time    string        `xml:"time,attr,omitempty"`
	Failure *junitOutcome `xml:"failure"`
	Error   *junitOutcome `xml:"error"`
	Skipped *junitOutcome `xml:"skipped"`
	Output  string        `xml:"system-out,omitempty"`
}

type junitOutcome struct {
	Message string `xml:"message,attr"`
	Type    string `xml:"type,attr,omitempty"`
	Text    string `xml:",chardata"`
}

func writeJUnit(w io.Writer, report *view.Report) error {
	suites := junitSuites{Name: "mqdup", Time: formatJUnitTime(report.Finished.Sub(report.Started).Seconds())}
	addSuite := func(name, file string, started time.Time, seconds float64, cases []junitCase) {
		suite := junitSuite{Name: name, Time: formatJUnitTime(seconds), Cases: cases}
		suite.Timestamp = started.UTC().Format("2006-01-02T15:04:05")
		names := view.NameSet{}
		for i, testCase := range cases {
			cases[i].Name, cases[i].Class, cases[i].File = names.AddUnique(testCase.Name), name, file
			suite.countCase(testCase)
			suites.countCase(testCase)
		}
		suites.Suites = append(suites.Suites, suite)
	}
	for _, scenario := range report.ScenarioViews {
		addSuite(scenario.Title, scenario.Path, scenario.Run.Started, scenario.Seconds, buildJUnitCases(scenario))
	}
	if reasons := strings.Join(report.IncompleteReasons, " "); reasons != "" {
		addSuite("mqdup", "", report.Started, 0, []junitCase{{Name: "complete run", Error: newInconclusiveOutcome(reasons, "")}})
	}
	content, err := xml.MarshalIndent(suites, "", "  ")
	if err != nil {
		return err
	}
	_, err = fmt.Fprintf(w, "%s%s\n", xml.Header, content)
	return err
}

func formatJUnitTime(seconds float64) string { return fmt.Sprintf("%.3f", max(0, seconds)) }

func (c *junitCounts) countCase(testCase junitCase) {
	c.Tests++
	c.Failures += lo.Ternary(testCase.Failure != nil, 1, 0)
	c.Errors += lo.Ternary(testCase.Error != nil, 1, 0)
	c.Skipped += lo.Ternary(testCase.Skipped != nil, 1, 0)
}

func newInconclusiveOutcome(message, text string) *junitOutcome {
	return &junitOutcome{Message: format.CollapseSpace(message), Type: string(verify.Inconclusive), Text: text}
}

func buildJUnitCases(s *view.Scenario) []junitCase {
	exampleIDs := map[string]string{}
	for _, failure := range s.Failures {
		for _, trial := range failure.Trials {
			exampleIDs[trial.ID] = failure.Example.ID
		}
	}
	cases := lo.Map(s.Trials, func(trial reports.Trial, _ int) junitCase {
		testCase := junitCase{Name: trial.ID, Time: formatJUnitTime(trial.Seconds), Output: strings.Join(trial.Evidence, "\n")}
		switch trial.Verdict {
		case verify.Pass:
		case verify.Skipped:
			testCase.Skipped = &junitOutcome{Message: format.CollapseSpace(trial.Reason)}
		case verify.Fail:
			if id := exampleIDs[trial.ID]; id != trial.ID {
				trial.Timeline, trial.Evidence, trial.Log = nil, []string{"The same failure as " + id + ", which has the timeline."}, ""
			}
			message := format.If(s.IsAccepted(trial), "accepted as known: ") + format.CollapseSpace(view.FormatFailureTitle(trial))
			testCase.Failure = &junitOutcome{Message: message, Type: string(trial.Violation), Text: formatTrial(s, trial)}
		default:
			testCase.Error = newInconclusiveOutcome(trial.Reason, formatTrial(s, trial))
		}
		return testCase
	})
	for _, id := range s.NotRun {
		if s.HasUnacceptedFailure(s.Run.Started) {
			cases = append(cases, junitCase{Name: id, Skipped: &junitOutcome{Message: "planned, but not run"}})
		} else {
			cases = append(cases, junitCase{Name: id, Error: newInconclusiveOutcome("planned, but not run", "")})
		}
	}
	for _, threshold := range s.Thresholds() {
		testCase := junitCase{Name: thresholdTestPrefix + threshold.MetricName, Output: threshold.String()}
		if !threshold.Passed {
			testCase.Failure = &junitOutcome{Message: threshold.String(), Type: "threshold"}
		}
		cases = append(cases, testCase)
	}
	if s.SetupError != "" {
		// CI systems track a test by its name, so this one keeps its released spelling.
		cases = append(cases, junitCase{Name: "set-up", Error: newInconclusiveOutcome(truncateLine(s.SetupError, 300), s.SetupError)})
	} else if s.Verdict == verify.Inconclusive && !slices.ContainsFunc(cases, func(c junitCase) bool { return c.Error != nil }) {
		cases = append(cases, junitCase{Name: "verdict", Error: newInconclusiveOutcome(s.InconclusiveReason, "")})
	}
	return cases
}
