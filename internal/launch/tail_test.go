package launch_test

import (
	"fmt"
	"testing"

	"pgregory.net/rapid"

	"github.com/mqdup/mqdup/internal/launch"
)

func TestTailKeepsBothEndsForAnyWriteSizes(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		tail, expected := launch.NewTail(16), ""
		for _, chunk := range rapid.SliceOf(rapid.String()).Draw(t, "chunks") {
			_, _ = tail.Write([]byte(chunk))
			expected += chunk
		}
		if len(expected) > 16 {
			expected = fmt.Sprintf("%s…\n[%d bytes omitted]\n…%s", expected[:8], len(expected)-16, expected[len(expected)-8:])
		}
		if actual := tail.String(); actual != expected {
			t.Fatalf("kept %q, expected %q", actual, expected)
		}
	})
}
