package cli

import (
	"fmt"
	"io"
	"strings"
	"sync"
	"time"

	"github.com/mqdup/mqdup/internal/engine"
	"github.com/mqdup/mqdup/reports/render"
	"github.com/mqdup/mqdup/verify"
)

const (
	// Without a terminal, a new count is printed at most every countInterval, and a line at least every heartbeatInterval,
	// since a CI runner takes a long silence for a hang.
	countInterval     = 5 * time.Second
	heartbeatInterval = time.Minute

	// maxNameLength leaves room for the counts on a narrow terminal.
	maxNameLength = 32
	clearLine     = "\r\x1b[K"
	// A line that wrapped could not be redrawn, so the terminal is told to truncate it.
	wrapOff, wrapOn = "\x1b[?7l", "\x1b[?7h"
)

// progressPrinter prints one scenario's progress: one redrawn line on a terminal, and plain lines elsewhere.
// It is safe for concurrent use.
type progressPrinter struct {
	w            io.Writer
	interactive  bool
	scenarioName string
	start        time.Time

	mu            sync.Mutex
	timer         *time.Timer // nil after finish
	phase, detail string
	failedCount   int
	lastPrinted   time.Time
}

func newProgressPrinter(w io.Writer, interactive bool, scenarioName string) *progressPrinter {
	p := &progressPrinter{w: w, interactive: interactive, scenarioName: strings.Join(strings.Fields(scenarioName), " "), start: time.Now()}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.timer = time.AfterFunc(time.Second, p.tick)
	return p
}

func (p *progressPrinter) update(progress engine.Progress) {
	p.mu.Lock()
	defer p.mu.Unlock()
	interval := countInterval
	if progress.Phase != "" {
		p.phase, p.failedCount, interval = progress.Phase, 0, 0
	}
	if progress.Trial != nil && progress.Trial.Verdict == verify.Fail {
		p.failedCount++
	}
	switch {
	case progress.Detail != "":
		p.detail = ", " + progress.Detail
	case progress.Total > 1:
		p.detail = fmt.Sprintf(", %d of %d done, %d failed", progress.Done, progress.Total, p.failedCount)
	default:
		p.detail = ""
	}
	p.draw(interval)
}

// finish clears the redrawn line, and prints the outcome unless it is empty.
func (p *progressPrinter) finish(outcome string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.interactive {
		_, _ = io.WriteString(p.w, clearLine)
	}
	p.interactive, p.phase, p.detail = false, outcome, ""
	if outcome != "" {
		p.draw(0)
	}
	p.timer.Stop()
	p.timer = nil
}

func (p *progressPrinter) tick() {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.timer != nil {
		p.draw(heartbeatInterval)
		p.timer.Reset(time.Second)
	}
}

// draw redraws the line on a terminal. Elsewhere it prints one if the last is at least minInterval old.
func (p *progressPrinter) draw(minInterval time.Duration) {
	status := p.phase + p.detail
	if elapsed := time.Since(p.start).Truncate(time.Second); elapsed > 0 {
		status += fmt.Sprintf(" (%v)", elapsed)
	}
	switch {
	case p.timer == nil:
	case p.interactive:
		line := render.EscapeControlCharacters(fmt.Sprintf("%.*s: %s", maxNameLength, p.scenarioName, status))
		_, _ = io.WriteString(p.w, clearLine+wrapOff+line+wrapOn)
	case time.Since(p.lastPrinted) >= minInterval:
		_, _ = fmt.Fprintln(p.w, render.EscapeControlCharacters(p.scenarioName+": "+status))
		p.lastPrinted = time.Now()
	}
}
