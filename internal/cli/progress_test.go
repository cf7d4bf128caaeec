package cli

import (
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/mqdup/mqdup/internal/engine"
	"github.com/mqdup/mqdup/reports"
	"github.com/mqdup/mqdup/verify"
)

// printProgress prints a run that is silent for a while, on a fake clock.
func printProgress(t *testing.T, interactive bool, name string, silence time.Duration) string {
	t.Helper()
	var screen strings.Builder
	synctest.Test(t, func(*testing.T) {
		p := newProgressPrinter(&screen, interactive, name)
		p.update(engine.Progress{Phase: "trials", Done: 1, Total: 4})
		p.update(engine.Progress{Done: 2, Total: 4, Trial: &reports.Trial{Verdict: verify.Fail}})
		time.Sleep(silence + time.Second/2)
		p.update(engine.Progress{Done: 3, Total: 4, Trial: &reports.Trial{Verdict: verify.Pass}})
		p.finish("fail")
		p.update(engine.Progress{Phase: "too late"})
		time.Sleep(time.Hour)
	})
	return screen.String()
}

func TestPlainLinesAreRateLimitedAndHaveAHeartbeat(t *testing.T) {
	expected := `orders: trials, 1 of 4 done, 0 failed
orders: trials, 2 of 4 done, 1 failed (1m0s)
orders: trials, 3 of 4 done, 1 failed (1m10s)
orders: fail (1m10s)
`
	if actual := printProgress(t, false, "orders", 70*time.Second); actual != expected {
		t.Errorf("actual\n%sexpected\n%s", actual, expected)
	}
}

func TestInteractiveLineIsRedrawn(t *testing.T) {
	expected := `[a b\x1b: trials, 1 of 4 done, 0 failed]` +
		`[a b\x1b: trials, 2 of 4 done, 1 failed]` +
		`[a b\x1b: trials, 2 of 4 done, 1 failed (1s)]` +
		`[a b\x1b: trials, 3 of 4 done, 1 failed (1s)]` +
		`<a b\x1b: fail (1s)` + "\n"
	readable := strings.NewReplacer("\r\x1b[K\x1b[?7l", "[", "\x1b[?7h", "]", "\r\x1b[K", "<")
	if actual := readable.Replace(printProgress(t, true, "a\nb\x1b", time.Second)); actual != expected {
		t.Errorf("actual\n%qexpected\n%q", actual, expected)
	}
}
