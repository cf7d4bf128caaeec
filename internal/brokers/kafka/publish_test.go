package kafka

import (
	"strings"
	"testing"

	"github.com/mqdup/mqdup/scenarios"
	"github.com/mqdup/mqdup/verify/snapshot"
)

func TestMessageConvertsToRow(t *testing.T) {
	for name, test := range map[string]struct {
		message  scenarios.Envelope
		expected snapshot.Row
	}{
		"tombstone": {scenarios.Envelope{ID: "m-1", Key: "ada"}, snapshot.Row{"m-1", "ada", "{}", snapshot.Null}},
		"typed headers": {
			scenarios.Envelope{Body: []byte("x"), Headers: []scenarios.Header{{Name: "n", Value: 7}, {Name: "html", Value: "<b>"}}},
			snapshot.Row{"", "", `{"html":"<b>","n":"7"}`, "x"},
		},
		"explicit id header": {
			scenarios.Envelope{ID: "m-1", Body: []byte{}, Headers: []scenarios.Header{{Name: "message-id", Value: "m-2"}}},
			snapshot.Row{"m-2", "", "{}", ""},
		},
	} {
		record, err := newRecord(test.message)
		requireNoError(t, err)
		requireEqual(t, name, newRow(record), test.expected...)
	}
}

func TestUnencodableHeaderIsNamed(t *testing.T) {
	_, err := newRecord(scenarios.Envelope{Name: "m-1", Headers: []scenarios.Header{{Name: "callback", Value: func() {}}}})
	if err == nil || !strings.Contains(err.Error(), "header callback of message m-1") {
		t.Fatalf("expected an error that names the header and the message, actual %v", err)
	}
}
