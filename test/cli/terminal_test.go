package cli_test

import (
	"io"
	"regexp"
	"testing"

	"github.com/creack/pty"
)

func TestProgressAndColorOnATerminal(t *testing.T) {
	t.Parallel()
	progressPattern := regexp.MustCompile(`\r\x1b\[K[^\n]*trials, 2 of 2 done`)
	colorPattern := regexp.MustCompile(`\x1b\[[\d;]+m`)
	type features struct{ redrawsProgress, usesColor bool }
	for setting, expected := range map[string]features{
		"NO_COLOR=":  {redrawsProgress: true, usesColor: true},
		"NO_COLOR=1": {redrawsProgress: true},
		"TERM=dumb":  {},
	} {
		t.Run(setting, func(t *testing.T) {
			t.Parallel()
			master, terminal, err := pty.Open()
			requireNoError(t, err)
			defer master.Close()
			s := newRunSession(t, "")
			s.Stdout, s.Stderr, s.Env = terminal, terminal, append(s.Env, "TERM=xterm", setting)
			s.start()
			requireNoError(t, terminal.Close())
			go func() { _, _ = io.Copy(s, master) }()
			s.requireExitStatus(0)
			s.waitUntil("the last line", func() bool { return regexp.MustCompile(`report\.html`).MatchString(s.getOutput()) })
			output := s.getOutput()
			actual := features{redrawsProgress: progressPattern.MatchString(output), usesColor: colorPattern.MatchString(output)}
			if actual != expected {
				t.Errorf("expected %+v, actual %+v in the output %q", expected, actual, output)
			}
		})
	}
}
