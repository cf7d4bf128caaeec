package render

import (
	"flag"
	"os"
	"path/filepath"
	"testing"

	"github.com/mqdup/mqdup/reports"
)

var update = flag.Bool("update", false, "rewrite the golden files")

func TestOutputMatchesGoldenFiles(t *testing.T) {
	for _, test := range []struct {
		name   string
		result *reports.Result
		files  []string
	}{
		{"real", readFixture(), []string{"terminal.txt", "plan.txt", "report.md"}},
		{"mixed", newMixedResult(), []string{"terminal.txt", "junit.xml", "annotations.txt", "metrics.prom"}},
	} {
		outputs := renderAll(t, test.result)
		for _, file := range test.files {
			path := filepath.Join("testdata", test.name+"."+file)
			if *update {
				requireNoError(t, os.WriteFile(path, []byte(outputs[file]), 0o644))
			}
			if outputs[file] != string(must(os.ReadFile(path))) {
				t.Errorf("%s is out of date; run with -update and read the diff. Actual:\n%s", path, outputs[file])
			}
		}
	}
}
