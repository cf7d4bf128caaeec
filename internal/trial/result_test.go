package trial

import (
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/mqdup/mqdup/internal/brokers"
	"github.com/mqdup/mqdup/internal/history"
	"github.com/mqdup/mqdup/reports"
	"github.com/mqdup/mqdup/scenarios"
	"github.com/mqdup/mqdup/verify"
)

func TestViolationOutranksEveryProblem(t *testing.T) {
	findings := []verify.Finding{{Violation: verify.Lost}}
	timeout, skip := errors.New("timed out"), skipError{errors.New("does not apply")}
	for name, test := range map[string]struct {
		findings []verify.Finding
		problem  error
		expected verify.Verdict
	}{
		"nothing":                 {nil, nil, verify.Pass},
		"a problem":               {nil, timeout, verify.Inconclusive},
		"a skip":                  {nil, skip, verify.Skipped},
		"a finding":               {findings, nil, verify.Fail},
		"a finding and a problem": {findings, timeout, verify.Fail},
		"a finding and a skip":    {findings, skip, verify.Fail},
	} {
		result := reports.Trial{Findings: test.findings}
		SetVerdict(&result, test.problem)
		needsReason := test.expected == verify.Inconclusive || test.expected == verify.Skipped
		if result.Verdict != test.expected || (result.Reason != "") != needsReason || (result.Violation == verify.Lost) != (test.findings != nil) {
			t.Errorf("%s: result = %+v, expected %s", name, result, test.expected)
		}
	}
}

func TestTimelineIsBoundedAndMarksDroppedSteps(t *testing.T) {
	entries := make([]history.Entry, maxTimelineEvents+30)
	for i := range entries {
		entries[i] = history.Entry{Kind: history.Step, At: time.UnixMilli(int64(1000 + i)), Dropped: i == 2}
	}
	timeline := BuildTimeline(entries)
	if len(timeline) != maxTimelineEvents+1 || timeline[maxTimelineEvents].Text != "and 30 more" {
		t.Fatalf("%d events that end with %+v", len(timeline), timeline[len(timeline)-1])
	}
	if expected := (reports.TimelineEvent{Millis: 2, Kind: reports.EventStep, Reply: "never arrived"}); timeline[2] != expected {
		t.Errorf("event = %+v, expected %+v", timeline[2], expected)
	}
}

func TestHistoryKindsAreTheTimelineKindsOfTheResult(t *testing.T) {
	for kind, expected := range map[history.Kind]reports.EventKind{
		history.Delivery: reports.EventDelivery, history.Step: reports.EventStep, history.Fault: reports.EventFault, history.Note: reports.EventNote,
	} {
		if actual := BuildTimeline([]history.Entry{{Kind: kind}})[0].Kind; actual != expected {
			t.Errorf("kind = %s, expected %s", actual, expected)
		}
	}
}

func TestTruncateLogKeepsWholeLinesFromTheEnd(t *testing.T) {
	actual := TruncateLog(strings.Repeat("a line of output\n", 1000) + "the error\n")
	if len(actual) > maxLogBytes+len("…\n") || !strings.HasPrefix(actual, "…\na line of output\n") || !strings.HasSuffix(actual, "the error\n") {
		t.Errorf("TruncateLog returned %d bytes: %.40q", len(actual), actual)
	}
}

func TestNegativeControlFailsWithoutAFinding(t *testing.T) {
	if NewNegativeControl("", "", nil).Passed || !NewNegativeControl("", "", []verify.Finding{{}}).Passed {
		t.Error("expected the control to pass exactly if there is a finding")
	}
}

func TestDeadLetterIsMatchedToItsMessage(t *testing.T) {
	message := scenarios.Envelope{ID: "m-1", Body: []byte(`{"order":"o-1"}`)}
	for name, test := range map[string]struct {
		id, body string
		expected bool
	}{
		"unchanged":                {"m-1", `{"order":"o-1"}`, true},
		"without its id":           {"", `{"order":"o-1"}`, true},
		"equal body, another id":   {"m-2", `{"order":"o-1"}`, false},
		"body in an error report":  {"e-1", `{"payload":"{\"order\":\"o-1\"}"}`, true},
		"id in an error report":    {"", `{"failed":"m-1"}`, true},
		"an id that contains this": {"", `{"failed":"m-10"}`, false},
	} {
		if actual := containsMessage(brokers.DeadLetter{ID: test.id, Body: []byte(test.body)}, message); actual != test.expected {
			t.Errorf("%s: containsMessage = %t, expected %t", name, actual, test.expected)
		}
	}
}

func TestNewIDKeepsItsFormatAndReplacesHeaderCopies(t *testing.T) {
	for id, expected := range map[string]string{
		"m-1": "m-1-again", "42": "90042", "6ba7b810-9dad-11d1-80b4-00c04fd430c8": "b1a29dcc-7c63-5979-8310-de8d8e90f676",
	} {
		original := scenarios.Envelope{ID: id, Headers: []scenarios.Header{{Name: "id", Value: []byte(id)}, {Name: "other", Value: "x"}}}
		actual := withNewID(original)
		if actual.ID != expected || actual.Headers[0].Value != expected || actual.Headers[1].Value != "x" {
			t.Errorf("withNewID(%s) = %+v, expected the id %s", id, actual, expected)
		}
		if _, isUnchanged := original.Headers[0].Value.([]byte); !isUnchanged {
			t.Errorf("withNewID(%s) changed its argument's headers", id)
		}
	}
}

func TestIgnoreHintListsEachEntryOnceInOrder(t *testing.T) {
	var findings []verify.Finding
	for _, entry := range []string{"db.e", "", "db.d", "db.e", "db.c", "db.b", "db.a"} {
		findings = append(findings, verify.Finding{Ignore: entry})
	}
	if actual := FormatIgnoreHint(findings); !strings.HasSuffix(actual, "`ignore: [db.e, db.d, db.c, db.b, db.a]`") {
		t.Errorf("FormatIgnoreHint = %q", actual)
	}
	if actual := FormatIgnoreHint(findings[1:2]); actual != "" {
		t.Errorf("FormatIgnoreHint = %q for a finding that cannot be ignored", actual)
	}
}
