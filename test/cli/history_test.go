package cli_test

import (
	"encoding/json/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

const (
	secretToken    = "s3cr3t-t0ken"
	secretPassword = "pa55w0rd"
)

// historyLine has the fields of a saved history that these tests read. It is not history.Entry, so that a renamed key fails them.
type historyLine struct {
	Kind        string `json:"kind"`
	Text        string `json:"text"`
	Store       string `json:"store"`
	Operation   string `json:"operation"`
	Redelivered bool   `json:"redelivered"`
}

// historyContents says which kinds of entry a history has.
type historyContents struct{ delivery, redelivery, storeStep, ack, fault, redactedText bool }

func TestHistoryFlagSavesEachTrialWithoutSecrets(t *testing.T) {
	t.Parallel()
	const (
		soakFlags = "--messages 200 --fault crash"
		password  = "stores: {cache: {password: " + secretPassword + "}}"
		// The account is an argument of the consumer's Redis commands, so the token is in the text of its steps.
		messages = `messages: [{count: 2, id: "m-${n}", body: {order_id: "o-${n}", account: "${env.TOKEN}", cents: 100}}]`
	)
	for name, test := range map[string]struct {
		newSession               func(*testing.T, string, ...string) *session
		flags, consumer, trialID string
		expectedVerdict          string
		expectedStatus           int
	}{
		"passing run":  {newRunSession, "--trial " + passingTrial, correctConsumer, passingTrial, "pass", 0},
		"failing run":  {newRunSession, "--trial " + failingTrial, faultyConsumer, failingTrial, "fail", 1},
		"passing soak": {newSoakSession, soakFlags, correctConsumer, "soak", "pass", 0},
		"failing soak": {newSoakSession, soakFlags, faultyConsumer, "soak", "fail", 1},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := test.newSession(t, "--history "+test.flags, test.consumer, password, messages)
			s.Env = append(s.Env, "TOKEN="+secretToken)
			s.start().requireExitStatus(test.expectedStatus)
			if expected := "none pass\n" + test.trialID + " " + test.expectedVerdict + "\n"; !strings.HasSuffix(s.readVerdicts(), expected) {
				t.Fatalf("expected the verdicts:\n%sactual:\n%s", expected, s.readVerdicts())
			}
			expected := historyContents{delivery: true, storeStep: true, ack: true, redactedText: true}
			s.checkHistory("none", expected)
			expected.fault, expected.redelivery = true, true
			if test.trialID == "soak" {
				// To bound its memory, a soak records only each fault and the steps that precede it.
				expected.delivery, expected.redelivery = false, false
			}
			s.checkHistory(test.trialID, expected)
		})
	}
}

func TestNoHistoryIsSavedWithoutTheFlag(t *testing.T) {
	t.Parallel()
	for name, test := range map[string]struct {
		newSession      func(*testing.T, string, ...string) *session
		flags, consumer string
		expectedStatus  int
	}{
		"failing run":  {newRunSession, "--trial " + failingTrial, faultyConsumer, 1},
		"passing soak": {newSoakSession, "--messages 100 --fault crash", correctConsumer, 0},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := test.newSession(t, test.flags, test.consumer).start()
			s.requireExitStatus(test.expectedStatus)
			if actual := s.findTrialFiles("*"); len(actual) != 2 || !slices.Equal(actual, s.findTrialFiles("*.log")) {
				t.Errorf("expected only the logs of the baseline run and of one trial, actual files %q", actual)
			}
		})
	}
}

// findTrialFiles returns the paths in the scenario's log directory whose base name matches pattern.
func (s *session) findTrialFiles(pattern string) []string {
	s.t.Helper()
	paths, err := filepath.Glob(filepath.Join(s.Dir, "mqdup-out", "logs", "*", pattern))
	requireNoError(s.t, err)
	return paths
}

// checkHistory checks that a trial's history is JSON Lines, has the expected contents, and has no secret.
func (s *session) checkHistory(trialID string, expected historyContents) {
	s.t.Helper()
	name := strings.ReplaceAll(trialID, "/", "+") + ".history.jsonl"
	paths := s.findTrialFiles(name)
	if len(paths) != 1 {
		s.t.Fatalf("expected one file %s, actual files %q", name, s.findTrialFiles("*"))
	}
	data, err := os.ReadFile(paths[0])
	requireNoError(s.t, err)
	var actual historyContents
	for line := range strings.Lines(string(data)) {
		var entry historyLine
		if err := json.Unmarshal([]byte(line), &entry); err != nil {
			s.t.Fatalf("%s has the invalid JSON line %q: %v", name, line, err)
		}
		if strings.Contains(line, secretToken) || strings.Contains(line, secretPassword) {
			s.t.Fatalf("%s has a secret in the line %q", name, line)
		}
		switch entry.Kind {
		case "delivery":
			actual.delivery = true
			actual.redelivery = actual.redelivery || entry.Redelivered
		case "step":
			actual.storeStep = actual.storeStep || entry.Store == "cache"
			actual.ack = actual.ack || entry.Operation == "ack"
			actual.redactedText = actual.redactedText || strings.Contains(entry.Text, "redacted")
		case "fault":
			actual.fault = true
		}
	}
	if actual != expected {
		s.t.Errorf("expected %+v in %s, actual %+v in:\n%.8000s", expected, name, actual, data)
	}
}
