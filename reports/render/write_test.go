package render

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/samber/lo"

	"github.com/mqdup/mqdup/reports"
	"github.com/mqdup/mqdup/verify"
)

func TestOutputIsIdenticalAfterReadingTheResultFile(t *testing.T) {
	for _, result := range []*reports.Result{readFixture(), newMixedResult(), appendToUserStrings(readFixture(), unsafeText)} {
		directory := t.TempDir()
		requireNoError(t, WriteAll(directory, result))
		actual := renderAll(t, must(reports.Merge([]*reports.Result{must(reports.Read(directory))})))
		for file, expected := range renderAll(t, result) {
			if actual[file] != expected {
				t.Errorf("%s differs", file)
			}
		}
	}
}

func TestWriteAllPreservesOtherFiles(t *testing.T) {
	directory := t.TempDir()
	requireNoError(t, os.WriteFile(filepath.Join(directory, "notes.txt"), nil, 0o600))
	requireNoError(t, WriteAll(directory, newMixedResult()))
	requireNoError(t, WriteAll(directory, readFixture()))
	expected := []string{"junit.xml", "metrics.prom", "notes.txt", "report.html", "report.md", reports.ResultFileName, statementFileName}
	actual := lo.Map(must(os.ReadDir(directory)), func(e os.DirEntry, _ int) string { return e.Name() })
	if !slices.Equal(actual, expected) {
		t.Errorf("expected %v, actual %v", expected, actual)
	}
	if err := WriteAll(filepath.Join(directory, "notes.txt"), readFixture()); err == nil || !strings.Contains(err.Error(), "--out") {
		t.Errorf("with a file as the output directory: expected an error that names --out, actual %v", err)
	}
}

func TestCheckOutputDirectoryDetectsAlteredAndMissingFiles(t *testing.T) {
	directory := t.TempDir()
	requireNoError(t, WriteAll(directory, appendToUserStrings(newMixedResult(), unsafeText)))
	requireNoError(t, CheckOutputDirectory(directory))
	assertDetected := func(path string) {
		t.Helper()
		if err := CheckOutputDirectory(directory); err == nil || !strings.Contains(err.Error(), path) {
			t.Errorf("expected an error that names %s, actual %v", path, err)
		}
	}
	for _, entry := range must(os.ReadDir(directory)) {
		path := filepath.Join(directory, entry.Name())
		original := must(os.ReadFile(path))
		altered := string(original) + " "
		if entry.Name() == statementFileName {
			altered = strings.Replace(altered, "FAILED", "PASSED", 1)
		}
		requireNoError(t, os.WriteFile(path, []byte(altered), 0o600))
		assertDetected(path)
		requireNoError(t, os.Remove(path))
		assertDetected(path)
		requireNoError(t, os.WriteFile(path, original, 0o600))
	}
}

func BenchmarkWriteFiveThousandTrials(b *testing.B) {
	result, directory := newLargeResult(), b.TempDir()
	for b.Loop() {
		requireNoError(b, WriteAll(directory, result))
	}
}

func TestEachTrialHasItsOwnLogAndHistoryInsideTheOutputDirectory(t *testing.T) {
	const history = `{"text":"##[error] \u001b"}` + "\n"
	directory := t.TempDir()
	ids := []string{"crash/m-1", "crash+m-1", "crash/é", "crash/è", "../../x", strings.Repeat("x", 300), strings.Repeat("x", 301)}
	for _, scenarioPath := range []string{"a/orders.yaml", "b/orders.yaml"} {
		for _, id := range ids {
			trial := reports.Trial{ID: id, Verdict: verify.Pass}
			requireNoError(t, WriteTrialFiles(directory, scenarioPath, trial, "", []byte("the longer history of an earlier run\n")))
			requireNoError(t, WriteTrialFiles(directory, scenarioPath, trial, "\x1b[2J", []byte(history)))
		}
		requireNoError(t, WriteTrialFiles(directory, scenarioPath, reports.Trial{ID: "stall", Verdict: verify.Skipped}, "", nil))
	}
	logs := must(filepath.Glob(filepath.Join(directory, "logs", "orders-*", "*.log")))
	if len(logs) != 2*len(ids) {
		t.Errorf("expected %d logs, actual %v", 2*len(ids), logs)
	}
	for _, log := range logs {
		for path, expected := range map[string]string{log: `\x1b[2J`, strings.TrimSuffix(log, ".log") + ".history.jsonl": history} {
			if actual := string(must(os.ReadFile(path))); actual != expected {
				t.Errorf("%s: expected %q, actual %q", path, expected, actual)
			}
		}
	}
}

func TestRunWithoutHistoryRemovesTheEarlierHistory(t *testing.T) {
	directory, trial := t.TempDir(), reports.Trial{ID: "crash/m-1", Verdict: verify.Pass}
	requireNoError(t, WriteTrialFiles(directory, "orders.yaml", trial, "first", []byte("{}\n")))
	requireNoError(t, WriteTrialFiles(directory, "orders.yaml", trial, "second", nil))
	if files := must(filepath.Glob(filepath.Join(directory, "logs", "*", "*"))); len(files) != 1 || filepath.Ext(files[0]) != ".log" {
		t.Errorf("expected only the log, actual %v", files)
	}
}
