package sqltext

import (
	"slices"
	"strings"
)

// buildFingerprint returns the statement with each value replaced by "?" and each list of values reduced to one element.
// The result is the same whether the values were bound as parameters or written as literals.
func buildFingerprint(tokens tokenList) string {
	var parts []string
	var openBrackets []int // indexes into parts
	for i := 0; i < len(tokens); i++ {
		t := tokens[i]
		switch {
		case t.kind == executableComment, isLiteralPrefix(tokens, i):
		case t.kind == literal, t.kind == parameter, tokens.is(i, "null", "true", "false") && !tokens.is(i-1, "is", "not"):
			parts = appendPlaceholder(parts)
			i = skipCasts(tokens, i)
		case tokens.is(i, "(", "["):
			openBrackets = append(openBrackets, len(parts))
			parts = append(parts, t.key)
		case tokens.is(i, ")", "]") && len(openBrackets) > 0:
			start := openBrackets[len(openBrackets)-1]
			openBrackets = openBrackets[:len(openBrackets)-1]
			parts = append(parts, t.key)
			if endsWith(parts, "array", "[", "?", "]") {
				parts = appendPlaceholder(parts[:start-1])
				i = skipCasts(tokens, i)
			} else if endsWith(parts[:start], ",") && endsWith(parts[:start-1], parts[start:]...) {
				parts = parts[:start-1] // drops a row that repeats the previous row
			}
		case isOperator(t) && isOperator(tokens.at(i-1)) && tokens[i-1].endOffset() == t.offset && len(parts) > 0:
			parts[len(parts)-1] += t.key
		default:
			parts = append(parts, t.key)
		}
	}
	var fingerprint strings.Builder
	for i, part := range parts {
		if i > 0 && part != "," && part != ")" && parts[i-1] != "(" {
			fingerprint.WriteByte(' ')
		}
		fingerprint.WriteString(part)
	}
	return fingerprint.String()
}

func isOperator(t token) bool {
	return t.kind == symbol && len(t.key) == 1 && strings.ContainsAny(t.key, "+-*/<>=~!@#%^&|:")
}

// isLiteralPrefix reports whether the token at index i belongs to the literal after it: a sign, or the E of E'\n'.
func isLiteralPrefix(tokens tokenList, i int) bool {
	next := tokens.at(i + 1)
	if next.kind != literal {
		return false
	}
	if tokens.is(i, "-", "+") {
		return isOperator(tokens.at(i-1)) ||
			tokens.is(i-1, "(", "[", ",", "select", "and", "or", "between", "when", "then", "else", "interval")
	}
	return tokens.is(i, "_binary") || tokens.is(i, "e", "x", "b", "n", "_utf8", "_utf8mb4") && tokens[i].endOffset() == next.offset
}

func appendPlaceholder(parts []string) []string {
	if endsWith(parts, "(", "?", ",") || endsWith(parts, "[", "?", ",") {
		return parts[:len(parts)-1]
	}
	return append(parts, "?")
}

func endsWith(parts []string, suffix ...string) bool {
	return len(parts) >= len(suffix) && slices.Equal(parts[len(parts)-len(suffix):], suffix)
}

// skipCasts advances i past the casts that follow a value. Clients add casts to some values but not to NULL.
func skipCasts(tokens tokenList, i int) int {
	for tokens.is(i+1, ":") && tokens.is(i+2, ":") && tokens.at(i+3).isIdentifier() {
		i += 3
		if tokens.is(i+1, "[") && tokens.is(i+2, "]") {
			i += 2
		}
	}
	return i
}
