package reports_test

import (
	"encoding/json"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/unicode"

	"github.com/mqdup/mqdup/reports"
	"github.com/mqdup/mqdup/verify"
)

func TestReadRejectsInvalidFiles(t *testing.T) {
	wrapTrial := func(trial string) string { return `{"format":1,"scenarios":[{"trials":[` + trial + `]}]}` }
	path := filepath.Join(t.TempDir(), "result.json")
	for content, expected := range map[string]string{
		"":                                  "is corrupt: it is empty",
		`{"format":1,"scenarios":[{"na`:     "is corrupt: unexpected end",
		`{"format":1,"scenarios":[]} {}`:    "is corrupt",
		`{"format":1,"scenarios":"x"}`:      "scenarios cannot be a JSON string",
		`{"a":` + strings.Repeat("[", 1e5):  "is corrupt",
		`{"format":2,"scenarios":"x"}`:      "has format 2, and this mqdup reads up to format 1; upgrade",
		`{"name":"a package"}`:              "is not an mqdup result",
		`<testsuites/>`:                     "is not an mqdup result",
		`{"format":1,"verdict":"pass"}`:     "is not an mqdup result",
		wrapTrial(`null`):                   "has no id",
		wrapTrial(`{"id":"a","fault":"a"}`): "unknown verdict",
		wrapTrial(`{"id":"a","fault":"a","verdict":"pass","harm":"lost"}`):               "has a violation, but its verdict is pass",
		`{"format":1,"shard":{"index":1,"of":0},"scenarios":[]}`:                         "shard 1/0 is invalid",
		`{"format":1,"scenarios":[{"figures":{"gates":[{"observed":1,"holds":true}]}}]}`: "was exceeded",
	} {
		requireNoError(t, os.WriteFile(path, []byte(content), 0o600))
		if _, err := reports.Read(path); err == nil || !strings.Contains(err.Error(), expected) || !strings.HasPrefix(err.Error(), path) {
			t.Errorf("%.50s: expected %q, actual %v", content, expected, err)
		}
	}
	requireNoError(t, os.Truncate(path, 256<<20+1))
	if _, err := reports.Read(path); err == nil || !strings.Contains(err.Error(), "larger than 256 MiB") {
		t.Errorf("expected a size error, actual %v", err)
	}
}

func TestReadAcceptsWindowsEncodings(t *testing.T) {
	content := strings.ReplaceAll(string(must(os.ReadFile(fixturePath))), "\n", "\r\n")
	for _, encoding := range []encoding.Encoding{unicode.UTF8BOM, unicode.UTF16(unicode.LittleEndian, unicode.UseBOM)} {
		if result, err := readContent(t, must(encoding.NewEncoder().Bytes([]byte(content)))); !reflect.DeepEqual(result, readFixture()) {
			t.Errorf("%v: the result differs from the fixture (error: %v)", encoding, err)
		}
	}
}

func TestReadRecomputesVerdicts(t *testing.T) {
	result := newResult(newScenario(newTrial("crash/1", verify.Fail)))
	result.Verdict, result.Scenarios[0].Verdict = verify.Pass, verify.Pass
	actual := must(readContent(t, must(json.Marshal(result))))
	if actual.Verdict != verify.Fail || actual.Scenarios[0].Verdict != verify.Fail {
		t.Errorf("expected fail, actual %s for the run and %s for the scenario", actual.Verdict, actual.Scenarios[0].Verdict)
	}
}
