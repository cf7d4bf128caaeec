package examples_test

import (
	"cmp"
	"fmt"
	"os"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/mqdup/mqdup/inject"
	"github.com/mqdup/mqdup/reports"
	"github.com/mqdup/mqdup/verify"
)

const patternsPage = "../docs/patterns.md"

// verdictTable collects the trials of each pattern, for the table in patternsPage.
type verdictTable struct {
	sync.Mutex
	trials map[string][]reports.Trial
}

func (v *verdictTable) addResult(pattern string, result reports.Scenario) {
	v.Lock()
	defer v.Unlock()
	v.trials[pattern] = append(v.trials[pattern], result.Trials...)
}

func (v *verdictTable) formatCell(pattern, fault string) string {
	var violations []string
	symbol := ""
	for _, trial := range v.trials[pattern] {
		switch {
		case trial.Fault != fault:
		case trial.Verdict == verify.Fail:
			violations = append(violations, "**"+string(trial.Violation)+"**")
		case trial.Verdict == verify.Inconclusive:
			violations = append(violations, "inconclusive")
		case trial.Verdict == verify.Pass:
			symbol = "✓"
		default:
			symbol = cmp.Or(symbol, "–")
		}
	}
	slices.Sort(violations)
	return cmp.Or(strings.Join(slices.Compact(violations), ", "), symbol)
}

// writePage replaces only the rows of the patterns that ran, so that a subset of the catalogue can be run.
func (v *verdictTable) writePage(t *testing.T, entries []entry) {
	page, err := os.ReadFile(patternsPage)
	if err != nil {
		t.Fatal(err)
	}
	faults := append([]string{baselineFault}, inject.Names()...)
	rows := []string{
		"| pattern | baseline run | " + strings.Join(faults[1:], " | ") + " |",
		strings.Repeat("|---", len(faults)+1) + "|",
	}
	for _, e := range entries {
		row := fmt.Sprintf("| `%s`: %s |", e.Name, e.Description)
		for _, fault := range faults {
			row += " " + v.formatCell(e.Name, fault) + " |"
		}
		if v.trials[e.Name] == nil {
			row = string(regexp.MustCompile("(?m)^\\| `" + e.Name + "`.*$").Find(page))
		}
		if row != "" {
			rows = append(rows, row)
		}
	}
	page = regexp.MustCompile(`(?s)<!-- table -->.*<!-- /table -->`).ReplaceAllLiteral(page,
		[]byte("<!-- table -->\n"+strings.Join(rows, "\n")+"\n<!-- /table -->"))
	if err := os.WriteFile(patternsPage, page, 0o644); err != nil {
		t.Fatal(err)
	}
}
