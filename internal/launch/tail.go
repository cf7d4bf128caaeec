package launch

import (
	"fmt"
	"strings"
	"sync"
)

// Tail is a writer that keeps the beginning and the end of its input, and counts the omitted bytes. It is safe for concurrent use.
type Tail struct {
	mu         sync.Mutex
	halfLimit  int
	head, tail []byte
	totalBytes int64
}

// NewTail returns a Tail that keeps limit bytes.
func NewTail(limit int) *Tail { return &Tail{halfLimit: limit / 2} }

func (t *Tail) Write(p []byte) (int, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.totalBytes += int64(len(p))
	headCount := min(t.halfLimit-len(t.head), len(p))
	t.head = append(t.head, p[:headCount]...)
	t.tail = append(t.tail, takeLast(p[headCount:], t.halfLimit)...)
	if len(t.tail) > 2*t.halfLimit { // amortizes the cost of trimming over many small writes
		t.tail = append(t.tail[:0], takeLast(t.tail, t.halfLimit)...)
	}
	return len(p), nil
}

// String returns the retained text, with a marker for the omitted bytes. The ellipses show the secret redactor
// where a secret may have been truncated.
func (t *Tail) String() string {
	t.mu.Lock()
	defer t.mu.Unlock()
	tail := takeLast(t.tail, t.halfLimit)
	if omitted := t.totalBytes - int64(len(t.head)+len(tail)); omitted > 0 {
		return fmt.Sprintf("%s…\n[%d bytes omitted]\n…%s", t.head, omitted, tail)
	}
	return string(t.head) + string(tail)
}

// LastLines returns the last n lines, or all of them if there are fewer.
func (t *Tail) LastLines(n int) []string {
	text := strings.TrimRight(t.String(), "\r\n")
	if text == "" {
		return nil
	}
	return takeLast(strings.Split(text, "\n"), n)
}

func takeLast[T any](s []T, n int) []T { return s[max(len(s)-n, 0):] }
