// Package cli implements the commands: loading, signals, progress and output.
package cli

import (
	"errors"
	"fmt"
	"io"
	"os"

	"golang.org/x/term"

	"github.com/mqdup/mqdup/reports"
	"github.com/mqdup/mqdup/reports/render"
)

// Console is the streams and the environment that the commands use.
type Console struct {
	Stdin          io.Reader
	Stdout, Stderr io.Writer
	LookupEnv      func(string) (string, bool)
}

func (c Console) getenv(name string) string {
	value, _ := c.LookupEnv(name)
	return value
}

// Printf prints part of the result to stdout.
func (c Console) Printf(format string, args ...any) {
	_, _ = io.WriteString(c.Stdout, render.EscapeControlCharacters(fmt.Sprintf(format, args...)))
}

// logf prints a line that is not part of the result to stderr.
func (c Console) logf(format string, args ...any) {
	_, _ = fmt.Fprintln(c.Stderr, render.EscapeControlCharacters(fmt.Sprintf(format, args...)))
}

func (c Console) logError(err any) { c.logf("mqdup: %v", err) }

// ReportError prints a command's error, unless the command has, and returns the exit status.
func (c Console) ReportError(err error) int {
	status, isReported := errors.AsType[exitStatus](err)
	if err != nil && !isReported {
		c.logError(err)
		return reports.ExitSetup
	}
	return int(status)
}

// exitStatus is the error of a command that has already printed its outcome.
type exitStatus int

func (s exitStatus) Error() string { return fmt.Sprintf("exit status %d", int(s)) }

// isInteractive reports whether w is a terminal that can redraw a line.
func (c Console) isInteractive(w io.Writer) bool {
	file, ok := w.(*os.File)
	return ok && c.getenv("TERM") != "dumb" && term.IsTerminal(int(file.Fd()))
}

// detectTerminal returns the color support and the width of stdout.
func (c Console) detectTerminal() render.Terminal {
	if !c.isInteractive(c.Stdout) {
		return render.Terminal{}
	}
	columns, _, _ := term.GetSize(int(c.Stdout.(*os.File).Fd())) // zero if unknown
	return render.Terminal{Color: c.getenv("NO_COLOR") == "", Columns: columns}
}
