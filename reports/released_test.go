package reports_test

import (
	"encoding/json"
	"fmt"
	"os"
	"testing"

	"github.com/mqdup/mqdup/reports"
	"github.com/mqdup/mqdup/verify"
)

// Users keep such files, so every later version must read them. Add files with each release, and never edit one.
func TestResultsOfEveryReleaseLoadWithoutLoss(t *testing.T) {
	for path, expected := range map[string]struct {
		verdict verify.Verdict
		status  int
		text    string
	}{
		fixturePath:                        {verify.Fail, reports.ExitViolation, "mqdup run orders.yaml --trial "},
		"testdata/released/run-pass.json":  {verify.Pass, reports.ExitPass, "no violations"},
		"testdata/released/run-fail.json":  {verify.Fail, reports.ExitViolation, "mqdup run wrong.yaml --trial crash/m-1/"},
		"testdata/released/soak-pass.json": {verify.Pass, reports.ExitPass, "--messages 200 --instances 3 --seed 1"},
		"testdata/released/soak-fail.json": {verify.Fail, reports.ExitViolation, "mqdup soak wrong.yaml --messages 200"},
	} {
		t.Run(path, func(t *testing.T) {
			result := must(reports.Read(path))
			if result.Verdict != expected.verdict || result.ExitStatus() != expected.status {
				t.Errorf("expected %s and status %d, actual %s and %d", expected.verdict, expected.status, result.Verdict, result.ExitStatus())
			}
			outputs := renderAll(t, result)
			for _, file := range []string{"terminal.txt", "report.md", "report.html"} {
				assertContains(t, outputs[file], expected.text)
			}
			var stored, written any
			requireNoError(t, json.Unmarshal(must(os.ReadFile(path)), &stored))
			requireNoError(t, json.Unmarshal([]byte(outputs[reports.ResultFileName]), &written))
			assertPreserved(t, "", stored, written)
		})
	}
}

// assertPreserved checks that every stored value is written back at the same JSON path. Keys may be added.
func assertPreserved(t *testing.T, path string, stored, written any) {
	t.Helper()
	switch stored := stored.(type) {
	case map[string]any:
		keys, _ := written.(map[string]any)
		for key, value := range stored {
			assertPreserved(t, path+"."+key, value, keys[key])
		}
	case []any:
		items, _ := written.([]any)
		if len(items) != len(stored) {
			t.Fatalf("%s: expected %d items, actual %d", path, len(stored), len(items))
		}
		for i, value := range stored {
			assertPreserved(t, fmt.Sprintf("%s[%d]", path, i), value, items[i])
		}
	default:
		if stored != written {
			t.Errorf("%s: expected %v, actual %v", path, stored, written)
		}
	}
}
