package reports_test

import (
	"encoding/base64"
	"encoding/json"
	"reflect"
	"strings"
	"testing"

	"github.com/mqdup/mqdup/reports"
	"github.com/mqdup/mqdup/verify"
)

func TestRedactFindsEveryEncoding(t *testing.T) {
	const secret = `s3cr/t "o'k" <&>`
	for _, test := range []struct{ secret, text, expected string }{
		{secret, "a " + secret + " b", "a [redacted] b"},
		{secret, "?k=s3cr%2Ft+%22o%27k%22+%3C%26%3E&", "?k=[redacted]&"},
		{secret, `{"k":"s3cr/t \"o'k\" \u003c\u0026\u003e"}`, `{"k":"[redacted]"}`},
		{secret, `{"k":"s3cr/t \"o'k\" <&>"}`, `{"k":"[redacted]"}`},
		{secret, `VALUES ('s3cr/t "o''k" <&>')`, `VALUES ('[redacted]')`},
		{secret, "SET k s3cr/t…", "SET k [redacted]…"},
		{secret, "SET k s3cr...", "SET k [redacted]..."},
		{secret, `… "o'k" <&> b`, "…[redacted] b"},
		{"abcdXabcdYabcd", "abcdXabcd…abcdYabcd", "[redacted]…[redacted]"},
		{"hunter2", base64.StdEncoding.EncodeToString([]byte("hunter2")), "[redacted]"},
		{"hunter2", `\x68756e74657232`, `\x[redacted]`},
		{"first-line\nsecond-line", "log: second-line", "log: [redacted]"},
		{"https://ada:long-password@example.com", "bad long-password", "bad [redacted]"},
		{"postgres", "postgres://postgres:postgres@db PGPASSWORD=postgres", "postgres://postgres:[redacted]@db PGPASSWORD=[redacted]"},
		{"1", "m-1 has token: 1", "m-1 has token: [redacted]"},
		{"", "text", "text"},
	} {
		actual := test.text
		reports.Redact(&actual, []string{test.secret})
		if actual != test.expected {
			t.Errorf("%q: expected %q, actual %q", test.text, test.expected, actual)
		}
	}
	for _, user := range []string{"a", "ab", "abc"} {
		header := base64.StdEncoding.EncodeToString([]byte(user + ":" + secret + "!"))
		reports.Redact(&header, []string{secret})
		if len(strings.Replace(header, "[redacted]", "", 1)) > 12 {
			t.Errorf("more than 12 bytes of the Basic credentials remain: %q", header)
		}
	}
	overlap := "abcdefghi"
	reports.Redact(&overlap, []string{"abcdef", "defghi"})
	if overlap != "[redacted]" {
		t.Errorf("overlapping secrets: expected [redacted], actual %q", overlap)
	}
}

func TestRedactCoversEveryOutputAndKeepsSharedDataIntact(t *testing.T) {
	const secret = "hunter2-secret"
	result, original := appendToUserStrings(readFixture(), secret), appendToUserStrings(readFixture(), secret)
	shallowCopy := *result
	reports.Redact(result, []string{secret})
	for file, content := range renderAll(t, result) {
		if strings.Contains(content, "hunter2") {
			t.Errorf("%s contains the secret", file)
		}
	}
	if !reflect.DeepEqual(&shallowCopy, original) {
		t.Error("Redact modified data that is shared with another value")
	}
}

func TestRedactKeepsWhatTheVerdictDependsOn(t *testing.T) {
	scenario := newScenario(newFailedTrial("replay/m-1", newFinding(verify.Stale, "db")),
		newFailedTrial("crash/m-1", verify.Finding{Check: verify.CheckAllSettled, Violation: verify.Stuck}))
	scenario.KnownFailures = []reports.KnownFailure{{Fault: "replay", ViolationKind: "stale", Store: "db", ExpiryDate: "2027-06-30"}}
	result := newResult(scenario)
	reports.Redact(result, []string{"pass", "fail", "stale", "replay", "2027", "clean", "settled"})
	actual := must(readContent(t, must(json.Marshal(result)))).Scenarios[0]
	if !reflect.DeepEqual(actual.Trials, scenario.Trials) || !actual.Accepts(actual.Trials[1], startTime) {
		t.Errorf("expected %+v, actual %+v", scenario, actual)
	}
}
