package normalize

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/mqdup/mqdup/verify/internal/text"
)

const day, nowMask = 24 * time.Hour, "<time>"

var timePattern = regexp.MustCompile(`\d{4}[-/]\d\d[-/]\d\d` +
	`(?:[T _]\d\d:\d\d(?::\d\d(?:[.,]\d+)?)?(?:Z| ?[+-]\d\d(?::?\d\d)?\b)?)?(?: \w+ m=[+-][\d.]+)?|` +
	`\d\d [A-Z][a-z]{2} \d{4} \d\d:\d\d:\d\d|\d\d:\d\d:\d\d(?:\.\d+)?|\d{8}T\d{6}|\d\.\d+[eE]\+?\d\d?|\d{10,}(?:\.\d+)?`)

// clock distinguishes times that are derived from the current time from times that are data.
type clock struct {
	since   time.Time
	windows []timeWindow // sorted and disjoint
}

// timeWindow is the interval that contains the times at one fixed offset from the current time.
type timeWindow struct {
	from, to time.Time
	mask     string
}

// newClock creates a window for the run itself and one around each of relativeTimes. An expiry time
// 30 days ahead therefore has its own mask, and one that was extended twice is outside that window.
func newClock(since, until time.Time, relativeTimes []time.Time) clock {
	const margin = 2 * time.Second
	span := max(until.Sub(since), 0) + margin
	windows := []timeWindow{{since.Add(-margin), until.Add(margin), nowMask}}
	for _, t := range relativeTimes {
		windows = append(windows, timeWindow{t.Add(-span), t.Add(span), formatOffsetMask(t.Sub(since))})
	}
	slices.SortFunc(windows, func(a, b timeWindow) int { return a.from.Compare(b.from) })
	c := clock{since: since, windows: windows[:1]}
	for _, w := range windows[1:] {
		last := &c.windows[len(c.windows)-1]
		if w.from.After(last.to) {
			c.windows = append(c.windows, w)
			continue
		}
		if w.to.After(last.to) {
			last.to = w.to
		}
		if w.mask == nowMask {
			last.mask = nowMask
		}
	}
	return c
}

func formatOffsetMask(offset time.Duration) string {
	if offset.Abs() >= 2*day {
		return fmt.Sprintf("<time%+dd>", offset.Round(day)/day)
	}
	return fmt.Sprintf("<time%+dm>", offset.Round(time.Minute)/time.Minute)
}

// findMask returns the mask for t, or "" if t is not derived from the current time.
func (c clock) findMask(t time.Time) string {
	if slices.ContainsFunc([]time.Time{c.since.Truncate(day), c.since.Truncate(time.Hour), c.since.Truncate(time.Minute)}, t.Equal) {
		return nowMask
	}
	i, _ := slices.BinarySearchFunc(c.windows, t, func(w timeWindow, t time.Time) int { return w.to.Compare(t) })
	if i < len(c.windows) && !t.Before(c.windows[i].from) {
		return c.windows[i].mask
	}
	return ""
}

// replaceTimes calls replace with each time in s, and substitutes the result unless it is empty.
// isNumeric means that the time was a plain number, which may not be a time at all.
func (c clock) replaceTimes(s string, replace func(t time.Time, isNumeric bool) string) string {
	if !mayContainTime(s) {
		return s
	}
	replaceMatch := func(match string) string {
		if t, isNumeric, ok := c.parseTime(match); ok {
			return cmp.Or(replace(t, isNumeric), match)
		}
		return match
	}
	if _, err := time.Parse(time.RFC3339, s); err == nil {
		return replaceMatch(s)
	}
	return timePattern.ReplaceAllStringFunc(s, replaceMatch)
}

func (c clock) forEachTime(s string, visit func(t time.Time, isNumeric bool)) {
	c.replaceTimes(s, func(t time.Time, isNumeric bool) string {
		visit(t, isNumeric)
		return ""
	})
}

// mayContainTime is a fast check that avoids timePattern for most values.
func mayContainTime(s string) bool {
	digitCount := 0
	for i := range len(s) {
		if '0' <= s[i] && s[i] <= '9' {
			digitCount++
		}
	}
	return digitCount >= 10 || digitCount >= 6 && strings.ContainsAny(s, "-/:eE")
}

func (c clock) parseTime(s string) (t time.Time, isNumeric, ok bool) {
	if t, err := time.Parse(time.RFC3339, s); err == nil {
		return t, false, true
	}
	if text.Decimal.MatchString(s) {
		t, ok := parseNumericTime(s)
		return t, true, ok
	}
	if t, err := time.Parse(time.TimeOnly, s); err == nil {
		return c.since.UTC().Truncate(day).Add(t.Sub(t.Truncate(day))), false, true
	}
	if s[4] == '-' || s[4] == '/' {
		fields := strings.FieldsFunc(strings.ReplaceAll(s, "/", "-"), func(r rune) bool { return r == 'T' || r == ' ' || r == '_' })
		s = strings.Join(fields[:min(len(fields), 3)], "")
	}
	for _, layout := range []string{
		"2006-01-0215:04:05", "2006-01-0215:04:05Z07:00", "2006-01-0215:04:05Z0700", "2006-01-0215:04:05Z07",
		"2006-01-0215:04", "2006-01-0215:04Z07:00", time.DateOnly, "02 Jan 2006 15:04:05", "20060102T150405",
	} {
		if t, err := time.Parse(layout, s); err == nil {
			return t, false, true
		}
	}
	return time.Time{}, false, false
}

// parseNumericTime parses a Unix time in seconds, milliseconds, microseconds or nanoseconds, or yyyymmddhhmmss.
func parseNumericTime(s string) (time.Time, bool) {
	integer, fraction, _ := strings.Cut(text.NormalizeNumber(s), ".")
	switch len(integer) {
	case 10, 13, 16, 19:
		seconds, _ := strconv.ParseInt(integer[:10], 10, 64)
		nanos, _ := strconv.ParseInt((integer[10:] + fraction + "000000000")[:9], 10, 64)
		return time.Unix(seconds, nanos), true
	case 14, 17:
		t, err := time.Parse("20060102150405", integer[:14])
		return t, err == nil
	}
	return time.Time{}, false
}

// timeKey identifies a time regardless of its zone.
func timeKey(t time.Time) string { return strconv.FormatInt(t.UnixMicro(), 10) }

// learnRelativeTimes finds the times at a fixed offset from the current time, such as local times and expiry times.
func (m *Model) learnRelativeTimes(runs [2][]*View) {
	type occurrence struct {
		time                   time.Time
		isNumeric, hasTimeName bool
		inRun                  [2]bool
	}
	parser, occurrences := clock{since: m.Config.Since}, map[string]*occurrence{}
	for run, views := range runs {
		for t, row := range addedRows(views...) {
			for _, c := range SplitRow(t, row) {
				parser.forEachTime(replaceTokens(c.Raw, func(string) string { return IDMask }), func(t time.Time, isNumeric bool) {
					if occurrences[timeKey(t)] == nil {
						occurrences[timeKey(t)] = &occurrence{time: t, isNumeric: isNumeric, hasTimeName: text.IsTimeName(text.LeafName(c.Path))}
					}
					occurrences[timeKey(t)].inRun[run] = true
				})
			}
		}
	}
	dataSeconds := map[int]bool{0: true} // a time with such a seconds field is a constant, or is derived from a message
	for _, message := range m.Config.Messages {
		parser.forEachTime(strings.Join(message.Texts, "\n"), func(t time.Time, _ bool) { dataSeconds[t.Second()] = true })
	}
	for key, o := range occurrences {
		m.observedTimes = append(m.observedTimes, o.time)
		// The two baseline runs can have the same time by coincidence if its precision is one second.
		mayCoincide := !dataSeconds[o.time.Second()] && (!o.isNumeric || o.hasTimeName)
		isPlausible := !o.isNumeric || o.time.Sub(m.Config.Since).Abs() < 400*day
		if (o.inRun[0] != o.inRun[1] || mayCoincide) && isPlausible && !m.Messages.tokens.has(key) {
			m.relativeTimes = append(m.relativeTimes, o.time)
		}
	}
	slices.SortFunc(m.relativeTimes, time.Time.Compare)
}
