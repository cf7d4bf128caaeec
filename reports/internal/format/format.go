// Package format converts values to the text that reports show.
package format

import (
	"strconv"
	"strings"
	"time"
	"unicode"

	"github.com/dustin/go-humanize"
	"github.com/dustin/go-humanize/english"
	"github.com/samber/lo"
)

// CollapseSpace replaces each run of white space, newlines included, with one space, and trims both ends.
func CollapseSpace(text string) string { return strings.Join(strings.Fields(text), " ") }

// JoinNonEmpty joins the parts that are not empty.
func JoinNonEmpty(separator string, parts ...string) string {
	return strings.Join(lo.Compact(parts), separator)
}

// JoinFunc joins the result of toText for each item.
func JoinFunc[T any](separator string, items []T, toText func(T) string) string {
	return strings.Join(lo.Map(items, func(item T, _ int) string { return toText(item) }), separator)
}

// List joins at most limit items with commas and counts the rest: "a, b and 3 more".
func List(items []string, limit int) string {
	return strings.Join(items[:min(limit, len(items))], ", ") + If(len(items) > limit, " and "+Number(len(items)-limit)+" more")
}

// If returns text if condition is true, and "" otherwise.
func If(condition bool, text string) string { return lo.Ternary(condition, text, "") }

// Time formats t in UTC.
func Time(t time.Time) string { return t.UTC().Format("2006-01-02 15:04:05 UTC") }

// Plural formats a count with its noun: "1 trial", "2 trials".
func Plural(count int, noun string) string { return english.Plural(count, noun, "") }

// Number formats n with thousands separators.
func Number(n int) string { return humanize.Comma(int64(n)) }

// Percent formats a ratio, where 1 is 100%.
func Percent(ratio float64) string { return roundToThreeDigits(ratio*100) + "%" }

// Seconds formats a duration in the unit that suits its size.
func Seconds(seconds float64) string {
	switch {
	case seconds >= 100:
		return (time.Duration(seconds) * time.Second).String()
	case seconds >= 1 || seconds == 0:
		return roundToThreeDigits(seconds) + " s"
	}
	return roundToThreeDigits(seconds*1000) + " ms"
}

func roundToThreeDigits(value float64) string {
	rounded, _ := strconv.ParseFloat(strconv.FormatFloat(value, 'g', 3, 64), 64)
	return strconv.FormatFloat(rounded, 'f', -1, 64)
}

// EscapeNonPrintable replaces invalid UTF-8, and writes non-printable characters other than newline and tab as Go escapes.
func EscapeNonPrintable(text string) string {
	const zeroWidthJoiner = '\u200d' // part of many emoji
	isPrintable := func(r rune) bool { return r == '\n' || r == '\t' || r == zeroWidthJoiner || unicode.IsGraphic(r) }
	if !strings.ContainsFunc(text, func(r rune) bool { return !isPrintable(r) || r == unicode.ReplacementChar }) {
		return text
	}
	var escaped strings.Builder
	for _, r := range strings.ReplaceAll(text, "\r\n", "\n") {
		if isPrintable(r) {
			escaped.WriteRune(r)
		} else {
			escaped.WriteString(strings.Trim(strconv.QuoteRune(r), "'"))
		}
	}
	return escaped.String()
}

// EscapeWorkflowCommands inserts a backslash into each sequence that a CI runner would execute as a command.
func EscapeWorkflowCommands(text string) string {
	return JoinFunc("\n", strings.Split(text, "\n"), func(line string) string {
		if strings.HasPrefix(strings.TrimSpace(line), "::") {
			line = strings.Replace(line, "::", `\::`, 1)
		}
		return strings.ReplaceAll(strings.ReplaceAll(line, "##[", `##\[`), "##vso[", `##vso\[`)
	})
}
