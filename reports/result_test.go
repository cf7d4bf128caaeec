package reports_test

import (
	"fmt"
	"testing"

	"github.com/mqdup/mqdup/reports"
)

func TestDetectCI(t *testing.T) {
	for expected, environment := range map[string]map[string]string{
		"<nil>":                               {},
		"&{GitLab CI https://example.com/1 }": {"GITLAB_CI": "true", "CI_JOB_URL": "https://example.com/1"},
		"&{GitHub Actions https://example.com/o/r/actions/runs/7/attempts/2 }": {
			"GITHUB_ACTIONS": "true", "GITHUB_SERVER_URL": "https://example.com", "GITHUB_REPOSITORY": "o/r",
			"GITHUB_RUN_ID": "7", "GITHUB_RUN_ATTEMPT": "2",
		},
	} {
		if actual := fmt.Sprint(reports.DetectCI(func(name string) string { return environment[name] })); actual != expected {
			t.Errorf("expected %s, actual %s", expected, actual)
		}
	}
}
