package sqltext

import (
	"bytes"
	"cmp"
	"encoding/hex"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/mqdup/mqdup/internal/protocol"
)

// BoundStatement is a statement with its parameter values as SQL literals. An empty string is an unknown value.
type BoundStatement struct {
	*Statement
	Values []string
}

// MaxValues exceeds the number of values that fit in Call.Text, so a decoder can skip any further parameters.
const MaxValues = protocol.MaxTextBytes / 2

// QuoteValue formats value as a string literal, in hexadecimal if it is binary data.
func QuoteValue(value []byte) string {
	prefix := value[:min(len(value), protocol.MaxTextBytes)]
	switch {
	case len(value) <= protocol.MaxTextBytes && !utf8.Valid(prefix), bytes.IndexByte(prefix, 0) >= 0:
		return `'\x` + hex.EncodeToString(prefix) + "'"
	case bytes.IndexByte(prefix, '\'') >= 0:
		prefix = bytes.ReplaceAll(prefix, []byte("'"), []byte("''"))
	}
	return "'" + string(prefix) + "'"
}

// formatStatements returns the Call.Text for statements, with known values substituted for their parameters.
func formatStatements(statements []BoundStatement) string {
	text := bytes.NewBuffer(make([]byte, 0, protocol.MaxTextBytes))
	for _, s := range statements {
		if text.Len() > 0 {
			text.WriteString("; ")
		}
		parameterNumber := 0
		for i, t := range s.displayTokens {
			if text.Len() > 2*protocol.MaxTextBytes {
				return normalizeText(text.String())
			}
			if i > 0 && s.displayTokens[i-1].endOffset() < t.offset {
				text.WriteByte(' ')
			}
			part := t.text
			if t.kind == parameter {
				parameterNumber++
				if number, err := strconv.Atoi(part[1:]); err == nil {
					parameterNumber = number
				}
				if parameterNumber >= 1 && parameterNumber <= len(s.Values) {
					part = cmp.Or(s.Values[parameterNumber-1], part)
				}
			}
			text.WriteString(part[:min(len(part), 2*protocol.MaxTextBytes)])
		}
	}
	return normalizeText(text.String())
}

// normalizeText collapses white space and truncates text to protocol.MaxTextBytes.
func normalizeText(text string) string {
	if !isSingleSpacedASCII(text) { // nearly all text takes the fast path
		text = strings.Join(strings.Fields(text), " ")
	}
	return protocol.TruncateText(text)
}

func isSingleSpacedASCII(text string) bool {
	previous := byte(' ')
	for _, c := range []byte(text) {
		if c < ' ' || c > '~' || c == ' ' && previous == ' ' {
			return false
		}
		previous = c
	}
	return previous != ' '
}

// ExpandExponent rewrites a floating-point number without its exponent. Any other text is returned unchanged.
func ExpandExponent(number string) string {
	if strings.Contains(number, "e") {
		if value, err := strconv.ParseFloat(number, 64); err == nil {
			return strconv.FormatFloat(value, 'f', -1, 64)
		}
	}
	return number
}
