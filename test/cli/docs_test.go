package cli_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"testing"
)

func TestEveryCommandAndFlagIsDocumented(t *testing.T) {
	t.Parallel()
	documentation, err := os.ReadFile(filepath.Join(repositoryRoot, "docs", "commands.md"))
	requireNoError(t, err)
	checkHelpEntries := func(pattern string, args ...string) (names []string) {
		help, err := exec.Command("mqdup", append(args, "--help")...).Output()
		requireNoError(t, err)
		for _, match := range regexp.MustCompile(pattern).FindAllSubmatch(help, -1) {
			name := string(match[1])
			if name != "help" && !regexp.MustCompile(`(?m)^\| \[?.`+name+`\b`).Match(documentation) {
				t.Errorf("docs/commands.md has no row for %s %s", args, name)
			}
			names = append(names, name)
		}
		return names
	}
	var flags []string
	for _, command := range checkHelpEntries(`(?m)^  (\w+)  +[A-Z]`) {
		flags = append(flags, checkHelpEntries(`(?m)^ {6}(--[\w-]+)`, command)...)
	}
	if len(flags) == 0 {
		t.Error("the help lists no flag")
	}
}
