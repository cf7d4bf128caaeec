// Package text parses, matches and formats the strings in a snapshot: numbers, words, names and dotted paths.
package text

import (
	"math/big"
	"regexp"
	"slices"
	"strings"
	"unicode"

	"github.com/samber/lo"

	"github.com/mqdup/mqdup/verify/snapshot"
)

// Decimal matches a string that is one decimal number. DigitRun matches consecutive digits anywhere.
var (
	Decimal  = regexp.MustCompile(`^[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d{1,3})?$`)
	DigitRun = regexp.MustCompile(`\d+`)
)

// ParseNumber parses a decimal without rounding. It returns nil for any other string.
func ParseNumber(s string) *big.Rat {
	if s == "" || s[0] > '9' || !IsDigits(s) && !Decimal.MatchString(s) {
		return nil
	}
	n, _ := new(big.Rat).SetString(s)
	return n
}

// FormatNumber formats n as a decimal without exponent or trailing zeros.
func FormatNumber(n *big.Rat) string {
	precision, _ := n.FloatPrec()
	return n.FloatString(precision)
}

// NormalizeNumber returns the same string for equal numbers, and any other string unchanged.
func NormalizeNumber(s string) string {
	if n := ParseNumber(s); n != nil {
		return FormatNumber(n)
	}
	return s
}

// IsAlnum reports whether c is an ASCII letter or digit.
func IsAlnum(c byte) bool { return '0' <= c && c <= '9' || 'a' <= c|0x20 && c|0x20 <= 'z' }

// IsDigits reports whether s is one or more ASCII digits.
func IsDigits(s string) bool {
	return s != "" && !strings.ContainsFunc(s, func(r rune) bool { return r < '0' || r > '9' })
}

// IsHex reports whether s contains only hexadecimal digits.
func IsHex(s string) bool { return strings.Trim(s, "0123456789abcdefABCDEF") == "" }

// ReplaceWord replaces each occurrence of word that is not part of a longer word: "m-1" does not match in "m-10".
func ReplaceWord(s, word, replacement string) string {
	if word == "" || !strings.Contains(s, word) {
		return s
	}
	var b strings.Builder
	for i := 0; i < len(s); {
		end := i + len(word)
		if strings.HasPrefix(s[i:], word) && (i == 0 || !IsAlnum(s[i-1])) && (end == len(s) || !IsAlnum(s[end])) {
			b.WriteString(replacement)
			i = end
			continue
		}
		b.WriteByte(s[i])
		i++
	}
	return b.String()
}

// HasWord reports whether ReplaceWord would find word in s.
func HasWord(s, word string) bool { return ReplaceWord(s, word, "") != s }

// FormatValue formats a value for a report: snapshot.Null becomes NULL, and a long value is truncated.
func FormatValue(s string) string {
	const maxRunes = 120
	if s == snapshot.Null {
		return "NULL"
	}
	if runes := []rune(s); len(runes) > maxRunes {
		return string(runes[:maxRunes]) + "…"
	}
	return s
}

// JoinPath joins the non-empty parts with dots.
func JoinPath(parts ...string) string {
	return strings.Join(slices.DeleteFunc(parts, func(part string) bool { return part == "" }), ".")
}

// CompileGlobs returns a predicate that matches the dotted paths in patterns and their descendants. * is a wildcard.
func CompileGlobs(patterns ...string) func(path string) bool {
	if len(patterns) == 0 {
		return func(string) bool { return false }
	}
	quoted := lo.Map(patterns, func(pattern string, _ int) string {
		return strings.ReplaceAll(regexp.QuoteMeta(strings.ToValidUTF8(pattern, "*")), `\*`, ".*")
	})
	return regexp.MustCompile(`(?s)^(?:` + strings.Join(quoted, "|") + `)(?:\..*)?$`).MatchString
}

// Predicates on the name of a table, column or key. A snapshot does not show whether a 1 is a flag or a count,
// so callers decide from the name together with the values. A value with an unknown name is compared.
var (
	IsIDName         = newMatcher(`(^| )(id|ids|uuid|ref|reference|key|no|number|fk|pk)$`)
	IsDeliveryIDName = newMatcher(`^(x )?((source|last) )?(event|message|msg|delivery|request|command) ?(id|uuid|key)$|` +
		`idempoten|dedup`)
	IsOffsetName = newMatcher(`(^|(^| )(kafka|source|src|last|next|msg|message|record|event|topic|partition|consumer|committed|` +
		`current|stream|original|processed|received|applied|log|broker|max|x) )offsets?( (id|no|num|number|value))?$`)
	IsDeliveryMetadataName = newMatcher(`(^| )(partition( (id|no|num|number))?|(delivery|consumer) ?tag|x delivery count|` +
		`re ?delivered|redelivery( count)?|leader epoch|pid|process id|thread( (id|name))?|(trace|span) ?id|traceparent)$|` +
		`(^| )x (first |last )?death( |$)`)
	IsInstanceName = newMatcher(`(^| )(instance|worker|consumer|host|hostname|node|pod|port|by|holder|member)( (id|name))?$`)
	IsRetryName    = newMatcher(`(^| )(attempts?|tries|retry|retries|(delivery|receive) count|duplicates?|error|failures?|` +
		`(locked|claimed) by)( |$)`)
	IsStatusName = newMatcher(`(^| )(status|state|result|outcome|response|done|processed|completed|success|seen|` +
		`version|token|owner)( |$)`)
	IsRoutingName = newMatcher(`(^| )(consumer|handler|listener|subscriber|subscription|group|service|scope|topic|queue|exchange|` +
		`routing key|source|type|headers|hash|digest|checksum|fingerprint|class)( (id|name))?$`)
	IsVersionName   = newMatcher(`(^| )(version|revision|rev|v)$`)
	IsTimeName      = newMatcher(`(^| )(at|time|timestamp|ts|date|until|deadline|exp|expires|expiry|expiration|ttl|due)( |$)`)
	IsDurationName  = newMatcher(`(^| )(time|duration|elapsed|ms|millis)$`)
	IsSequenceName  = newMatcher(`^((sequence )?next ?(val|value|id|hi|hi value)|seq|seq count|sequence value)$`)
	IsCounterName   = newMatcher(`(^| )(counts?|counters?|totals?|sum|hits|balances?|stats?|stock|quota|rate|usage)( |$)`)
	IsLockName      = newMatcher(`(^| )(locks?|redlock|mutex|leases?|claims?|inflight|in flight|guard)( |$)`)
	IsMessageName   = newMatcher(`(^| )(msgs?|messages?|events?)( |$)`)
	IsSentName      = newMatcher(`(^| )(sent|notified|notify|notif|notifications?|emailed|delivered|applied|completed)( |$)`)
	IsWorkQueueName = newMatcher(`(^| )(outbox|inbox|jobs?|tasks?|queue)( |$)`)
	IsDedupeName    = newMatcher(`dedup|idempot|` +
		`(^| )(inbox|idem|processed|processing|seen|handled|consumed|done|dupes?|duplicates?|markers?|once)( |$)`)
	IsFlagValue = newMatcher(`^(|x|y|t|ok|yes|true|done|seen|sent|locked|processed|processing|pending|started|in progress|` +
		`complete|completed|success|succeeded|handled|consumed)$`)
)

func newMatcher(pattern string) func(name string) bool {
	re := regexp.MustCompile(pattern)
	return func(name string) bool { return re.MatchString(NormalizeName(name)) }
}

// NormalizeName converts a name to lower-case words separated by single spaces, so kafkaOffset and KAFKA_OFFSET are equal.
func NormalizeName(name string) string {
	var b strings.Builder
	previous := ' '
	for _, r := range name {
		if !unicode.IsLetter(r) && !unicode.IsDigit(r) {
			r = ' '
		} else if unicode.IsUpper(r) && unicode.IsLower(previous) {
			b.WriteByte(' ')
		}
		b.WriteRune(unicode.ToLower(r))
		previous = r
	}
	return strings.Join(strings.Fields(b.String()), " ")
}

// LeafName returns the last element of a dotted path that is not an array index.
func LeafName(path string) string {
	for _, part := range slices.Backward(strings.Split(path, ".")) {
		if !IsDigits(part) {
			return part
		}
	}
	return path
}

// RefersTo reports whether field is named like a foreign key to table, as order_id and orderId are for orders.
func RefersTo(field, table string) bool {
	stem, ok := strings.CutSuffix(NormalizeName(field), " id")
	tableNames := []string{stem, stem + "s", stem + "es", strings.TrimSuffix(stem, "y") + "ies"}
	return ok && slices.Contains(tableNames, NormalizeName(LeafName(table)))
}
