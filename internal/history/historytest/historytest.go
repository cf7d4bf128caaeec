// Package historytest reads recorded histories in tests.
//
// A fixture is a file in the format of history.MarshalJSONLines, which `mqdup run --history` also writes.
// The consumers of the committed fixtures are in test/verdicts/fixtures_test.go. To record the one called NAME again:
//
//	go test ./test/verdicts -record -run 'Fixtures/^NAME$'
package historytest

import (
	"bytes"
	"encoding/json/v2"
	"os"
	"path/filepath"
	"testing"

	"github.com/mqdup/mqdup/internal/history"
)

// ReadFixture returns the entries of testdata/NAME.jsonl. An unknown key fails the test, so that a fixture does not
// silently lose a field that was renamed.
func ReadFixture(t testing.TB, name string) (entries []history.Entry) {
	t.Helper()
	path := filepath.Join("testdata", name+".jsonl")
	data, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	for line := range bytes.Lines(data) {
		var entry history.Entry
		if err := json.Unmarshal(line, &entry, json.RejectUnknownMembers(true)); err != nil {
			t.Fatalf("%s:%d: %v", path, len(entries)+1, err)
		}
		entries = append(entries, entry)
	}
	if len(entries) == 0 {
		t.Fatalf("%s has no entries", path)
	}
	return entries
}
