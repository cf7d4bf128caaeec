package redis

import (
	"crypto/sha1" //nolint:gosec // Redis names scripts by SHA-1
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/mqdup/mqdup/internal/protocol"
)

// callBuilder accumulates one protocol.Call: a single command, or all commands of a transaction.
type callBuilder struct {
	statements, keys []string
	text             strings.Builder
	kind             protocol.CallKind
	// mayAllocate and mayOverwrite are true if they apply to any of the commands.
	mayAllocate, mayOverwrite bool
}

// addCommand adds c to the call. keyName maps a key to its name in snapshots.
func (b *callBuilder) addCommand(c command, keyName func(string) string) {
	name, args := c.splitName()
	statement := []string{name}
	for _, key := range c.extractKeys(c.args) {
		statement = appendUnique(statement, toKeyPattern(key))
		b.keys = append(b.keys, keyName(key))
	}
	options := c.findOptions()
	b.statements = appendUnique(b.statements, strings.Join(append(statement, options...), " "))

	b.appendText(name)
	for _, arg := range args[:min(len(args), protocol.MaxTextBytes)] {
		b.appendText(" " + quoteIfNeeded(arg))
	}
	if c.class != classRead {
		b.kind = protocol.Write
	}
	b.mayAllocate = b.mayAllocate || c.class == classWrite || c.class == classOverwrite
	b.mayOverwrite = b.mayOverwrite || c.class == classOverwrite ||
		(c.name == "SET" && slices.Contains(options, "GET"))
}

func (b *callBuilder) appendText(text string) {
	if b.text.Len() <= protocol.MaxTextBytes {
		b.text.WriteString(text)
	}
}

func (b *callBuilder) buildCall(label, format string) *protocol.Call {
	return &protocol.Call{
		Kind:      b.kind,
		Statement: fmt.Sprintf(format, strings.Join(b.statements, "; ")),
		Label:     label,
		Text:      protocol.TruncateText(fmt.Sprintf(format, strings.TrimSuffix(b.text.String(), "; "))),
		Keys:      b.keys,
	}
}

// transientError returns an error that a real server could give for this call and that clients do not retry internally.
func (b *callBuilder) transientError() string {
	if b.mayAllocate {
		return "OOM command not allowed when used memory > 'maxmemory'."
	}
	return "BUSY Redis is busy running a script. You can only call SCRIPT KILL or SHUTDOWN NOSAVE."
}

// maxStatementParts limits the number of parts in a statement, and therefore the cost of deduplicating them.
const maxStatementParts = 32

func appendUnique(list []string, item string) []string {
	if len(list) >= maxStatementParts || slices.Contains(list, item) {
		return list
	}
	return append(list, item)
}

// splitName returns the command's display name and the arguments that are not part of it.
// A script is named by its SHA-1 digest, whether the client sent its source or the digest.
func (c command) splitName() (string, []string) {
	if len(c.args) == 0 {
		return c.name, nil
	}
	switch c.name {
	case "EVAL", "EVAL_RO":
		return fmt.Sprintf("EVAL %.4x", sha1.Sum([]byte(c.args[0]))), c.args[1:] //nolint:gosec // Redis's digest
	case "EVALSHA", "EVALSHA_RO":
		return fmt.Sprintf("EVAL %.8s", strings.ToLower(c.args[0])), c.args[1:]
	case "FCALL", "FCALL_RO", "XGROUP", "XINFO", "OBJECT":
		return c.name + " " + c.args[0], c.args[1:]
	}
	return c.name, c.args
}

func (c command) buildLabel() string {
	switch {
	case strings.HasPrefix(c.name, "EVAL"), strings.HasPrefix(c.name, "FCALL"):
		return "script"
	case c.name == "SET" && slices.Contains(c.findOptions(), "NX"):
		return "setnx"
	}
	return strings.ToLower(c.name)
}

var (
	// Only a key's first segment is assumed to be constant: in wallet:ada:balance, the second is message data.
	keyPrefixPattern = regexp.MustCompile(`^(?:[A-Za-z][A-Za-z_.-]{0,39}:|[a-z]{3,20}[-_/|#])`)
	// The first group of a UUID can consist of letters only.
	uuidPrefixPattern = regexp.MustCompile(`^[a-f]{8}-`)
)

// toKeyPattern returns the prefix of key that is the same for every message, followed by "*".
func toKeyPattern(key string) string {
	if uuidPrefixPattern.MatchString(key) {
		return "*"
	}
	return keyPrefixPattern.FindString(key) + "*"
}

func quoteIfNeeded(text string) string {
	if text == "" {
		return `""`
	}
	text = text[:min(len(text), protocol.MaxTextBytes+1)]
	if strings.ContainsFunc(text, func(r rune) bool { return r == ' ' || r == '\uFFFD' || !strconv.IsPrint(r) }) {
		return strconv.Quote(text)
	}
	return text
}

// buildAnswer summarizes a reply from the tokens of its first chunk.
func (r *request) buildAnswer(tokens []token) protocol.Answer {
	var text strings.Builder
	formatValue(&text, tokens)
	return protocol.Answer{
		Call:        r.call,
		Text:        protocol.TruncateText(text.String()),
		Failed:      slices.ContainsFunc(tokens, token.isError),
		Empty:       !r.mayOverwrite && !slices.ContainsFunc(tokens, token.isNonEmpty),
		NeedsResend: tokens[0].isError() && strings.HasPrefix(tokens[0].text, "NOSCRIPT"),
	}
}

// isNonEmpty reports whether t shows that the command found or changed data.
func (t token) isNonEmpty() bool {
	switch {
	case t.isNil(), t.isAggregate():
		return false
	case t.kind == ':':
		return t.text != "0"
	case t.kind == '#':
		return t.text != "f"
	}
	return true
}

// formatValue writes the first value in tokens, stopping after protocol.MaxTextBytes, and returns the remaining tokens.
func formatValue(text *strings.Builder, tokens []token) []token {
	if len(tokens) == 0 || text.Len() > protocol.MaxTextBytes {
		return nil
	}
	t, tokens := tokens[0], tokens[1:]
	switch {
	case t.isNil():
		text.WriteString("nil")
	case t.isError():
		text.WriteString("error " + t.text)
	case t.isAggregate():
		text.WriteString("[")
		for i := int64(0); i < t.childCount() && len(tokens) > 0; i++ {
			if i > 0 {
				text.WriteString(", ")
			}
			tokens = formatValue(text, tokens)
		}
		text.WriteString("]")
	case t.size > maxBufferedBytes:
		fmt.Fprintf(text, "%d bytes", t.size)
	default:
		text.WriteString(quoteIfNeeded(t.text))
	}
	return tokens
}

// skipAttributes removes the RESP3 attributes that precede a value.
func skipAttributes(tokens []token) []token {
	for len(tokens) > 0 && tokens[0].kind == '|' {
		pendingValues := tokens[0].childCount() - 1
		for tokens = tokens[1:]; pendingValues > 0 && len(tokens) > 0; tokens = tokens[1:] {
			pendingValues += tokens[0].childCount() - 1
		}
	}
	return tokens
}
