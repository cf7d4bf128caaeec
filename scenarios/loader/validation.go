package loader

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/agnivade/levenshtein"
	"github.com/samber/lo"
)

type position struct{ line, column int }

type validationError struct {
	position
	path, message string
}

func (e validationError) Error() string {
	return fmt.Sprintf("%s:%d:%d: %s", e.path, e.line, e.column, e.message)
}

// addError records a validation error. To keep secrets out of errors, the message may quote
// the source text, but never an expanded value or a password.
func (l *loader) addError(at position, format string, args ...any) {
	err := validationError{at, l.Path, fmt.Sprintf(format, args...)}
	if !l.hasTooManyErrors() && !slices.Contains(l.errors, err) { // each alias repeats the errors of its anchor
		l.errors = append(l.errors, err)
	}
}

// rejectNode records only the first error of n, because later ones are consequences of it.
func (l *loader) rejectNode(n *node, format string, args ...any) {
	if !n.hasError {
		n.hasError = true
		l.addError(n.position, format, args...)
	}
}

// requireKey reports whether key has a valid value, and records an error if it is missing or empty.
// A missing key is not recorded if parent already has an error, which is usually a misspelling of that key.
func (l *loader) requireKey(parent origin, key, hint string) bool {
	n := parent.get(key)
	if n == nil && !parent.hasError {
		l.addError(parent.position, "`%s` is missing; %s", key, hint)
	} else if n != nil && n.isBlank() {
		l.rejectNode(n, "`%s` is empty; %s", key, hint)
	}
	return n != nil && !n.hasError
}

// rejectKeys records an error for each of keys that parent contains. subject names parent in the message.
func (l *loader) rejectKeys(parent origin, subject string, keys ...string) {
	for _, entry := range parent.entries {
		if slices.Contains(keys, entry.key.text) {
			l.rejectNode(entry.key, "`%s` does not apply to %s; remove it", entry.key.text, subject)
		}
	}
}

// checkRange records an error and returns false if key is set and its value is outside minimum to maximum.
func (l *loader) checkRange(parent origin, key string, value, minimum, maximum int) bool {
	if n := parent.get(key); n != nil && (value < minimum || value > maximum) {
		l.rejectNode(n, "`%s` is out of range; use a number from %d to %d", key, minimum, maximum)
		return false
	}
	return true
}

// parseChoice returns the element of choices that value matches, or rejects n and returns "".
func (l *loader) parseChoice(n *node, value, subject string, choices []string) string {
	choice, err := matchChoice(value, n.text, subject, choices)
	if err != nil {
		l.rejectNode(n, "%v", err)
	}
	return choice
}

func (l *loader) hasTooManyErrors() bool { return len(l.errors) > maxErrors }

// joinErrors returns the recorded errors in source order.
func (l *loader) joinErrors() error {
	slices.SortStableFunc(l.errors, func(a, b validationError) int {
		return cmp.Or(cmp.Compare(a.line, b.line), cmp.Compare(a.column, b.column))
	})
	if l.hasTooManyErrors() {
		l.errors[maxErrors].message = "there are more errors; fix these first"
	}
	return errors.Join(lo.Map(l.errors, func(err validationError, _ int) error { return err })...)
}

func quote(text string) string { return fmt.Sprintf("%.80q", text) }

var separatorRemover = strings.NewReplacer("-", "", "_", "", " ", "")

// FaultNames returns the element of faults that each input matches, accepting the same spellings as a scenario file.
func FaultNames(inputs, faults []string) ([]string, error) {
	return lo.MapErr(inputs, func(input string, _ int) (string, error) { return matchChoice(input, input, "fault", faults) })
}

// matchChoice returns the element of choices that equals value, ignoring case and separators.
// The error quotes sourceText, because value may be a secret from the environment.
func matchChoice(value, sourceText, subject string, choices []string) (string, error) {
	if choice, ok := lo.Find(choices, func(choice string) bool { return normalizeName(choice) == normalizeName(value) }); ok {
		return choice, nil
	}
	return "", fmt.Errorf("unknown %s %s; %s", subject, quote(sourceText), suggestChoice(sourceText, choices))
}

func normalizeName(name string) string { return strings.ToLower(separatorRemover.Replace(name)) }

// findClosestChoice returns the choice with the smallest edit distance to name, or "" if none is close enough for a typo.
func findClosestChoice(name string, choices []string) string {
	name = normalizeName(fmt.Sprintf("%.80s", name))
	closest, distanceLimit := "", max(3, len(name)/3+1)
	for _, choice := range choices {
		normalized := normalizeName(fmt.Sprintf("%.80s", choice))
		if distance := levenshtein.ComputeDistance(name, normalized); distance < min(distanceLimit, max(len(name), len(normalized))) {
			closest, distanceLimit = choice, distance
		}
	}
	return closest
}

// suggestChoice returns a hint that names the closest choice, or else all choices.
func suggestChoice(name string, choices []string) string {
	if closest := findClosestChoice(name, choices); closest != "" {
		return fmt.Sprintf("did you mean %q?", closest)
	}
	return "use one of " + strings.Join(choices, ", ")
}
