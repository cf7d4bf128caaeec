package view

import (
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/samber/lo"

	"github.com/mqdup/mqdup/reports"
	"github.com/mqdup/mqdup/reports/internal/format"
	"github.com/mqdup/mqdup/verify"
)

// suggestedExpiryDays is how long a suggested `known` entry stays valid.
const suggestedExpiryDays = 30

var (
	unquotedShellWord  = regexp.MustCompile(`^[\w@%+:,./-]+$`)
	unquotedYAMLScalar = regexp.MustCompile(`^[a-zA-Z_][\w.*-]*$`)
)

// FormatReproduceCommand returns the shell command that reruns trial.
func (s *Scenario) FormatReproduceCommand(trial reports.Trial) string {
	path := format.If(strings.HasPrefix(s.Path, "-"), "./") + s.Path
	words := []string{"mqdup", "run", path, "--trial", trial.ID}
	if s.IsSoak {
		words = append([]string{"mqdup", "soak", path}, strings.Fields(strings.Join(s.listLoadFlags(), " "))...)
	}
	if s.Run.Runtime != "" {
		words = append(words, "--runtime", s.Run.Runtime)
	}
	return format.JoinFunc(" ", words, quoteForShell)
}

func quoteForShell(word string) string {
	if unquotedShellWord.MatchString(word) {
		return word
	}
	return "'" + strings.ReplaceAll(word, "'", `'\''`) + "'"
}

// SuggestIgnore returns the scenario's `ignore` key, extended with the values that merely differ in trial, or "" if none do.
func (s *Scenario) SuggestIgnore(trial reports.Trial) string {
	added := lo.Compact(lo.Map(trial.Findings, func(f verify.Finding, _ int) string { return f.Ignore }))
	return format.If(len(added) > 0, "ignore: ["+format.JoinFunc(", ", lo.Uniq(slices.Concat(s.Ignored, added)), quoteForYAML)+"]")
}

// SuggestKnownFailures returns a `known` key that accepts the remaining failures, or "" if there are none.
func (s *Scenario) SuggestKnownFailures() string {
	if s.IsSoak {
		return "" // `known` cannot accept a soak
	}
	expiryDate := s.Run.Started.UTC().AddDate(0, 0, suggestedExpiryDays).Format(time.DateOnly)
	var lines []string
	for _, trial := range s.failedTrials {
		for _, finding := range s.FindUncoveredFindings(trial, s.Run.Started) {
			store := format.If(finding.Store != "", "store: "+quoteForYAML(finding.Store)+", ")
			lines = append(lines, fmt.Sprintf("  - {fault: %s, harm: %s, %sreason: to be fixed, until: %s}",
				quoteForYAML(trial.Fault), quoteForYAML(string(trial.ResolveViolation(finding))), store, expiryDate))
		}
	}
	return format.If(len(lines) > 0, "known:\n"+strings.Join(lo.Uniq(lines), "\n"))
}

func quoteForYAML(scalar string) string {
	if unquotedYAMLScalar.MatchString(scalar) && !strings.EqualFold(scalar, "null") {
		return scalar
	}
	return strconv.Quote(scalar)
}

// KnownStatus is the status of a `known` entry in this run.
type KnownStatus struct {
	Line     int
	Text     string
	Outdated bool // the entry should be renewed or removed
}

// ListKnownStatuses returns the status of each `known` entry.
func (s *Scenario) ListKnownStatuses() []KnownStatus {
	return lo.Map(s.KnownFailures, func(known reports.KnownFailure, _ int) KnownStatus {
		trials := s.listExecutedTrials(known.Fault)
		coveredCount := lo.CountBy(trials, func(t reports.Trial) bool {
			return t.IsFailed() && slices.ContainsFunc(t.Findings, func(f verify.Finding) bool { return known.Covers(t, f) })
		})
		mayHideFailure := func(t reports.Trial) bool { return t.Verdict == verify.Inconclusive || t.Violation == verify.Stuck }
		outdated, status := false, "was not tested in this run"
		switch {
		case known.IsExpired(s.Run.Started):
			outdated, status = true, "expired on "+known.ExpiryDate+"; renew or remove it"
		case s.IsSoak && known.Fault != reports.BaselineID:
			status = "cannot accept a soak, where one violation may hide another; soak without " + known.Fault +
				" by naming the other faults with --fault"
		case coveredCount > 0:
			status = "covers " + format.Plural(coveredCount, "trial") + " until " + known.ExpiryDate
		case s.ranAllTrials && len(trials) > 0 && !slices.ContainsFunc(trials, mayHideFailure):
			outdated, status = true, "no longer occurs; remove it"
		}
		entry := format.JoinNonEmpty(", ", known.Fault, known.ViolationKind, known.Store)
		text := fmt.Sprintf("line %d (%s) %s. Reason given: %s", known.Line, entry, status, known.Reason)
		return KnownStatus{known.Line, text, outdated}
	})
}
