// Package sqltext splits, classifies and labels SQL statements for the PostgreSQL and MySQL drivers,
// and converts a session's statements and results to protocol calls and answers.
package sqltext

import (
	"slices"
	"strings"

	"github.com/DataDog/go-sqllexer"
)

// Dialect is a server's SQL syntax.
type Dialect string

// The supported dialects.
const (
	Postgres = Dialect(sqllexer.DBMSPostgres)
	MySQL    = Dialect(sqllexer.DBMSMySQL)
)

type tokenKind uint8

const (
	symbol   tokenKind = iota // punctuation, or one character of an operator
	bareWord                  // a keyword or an unquoted identifier
	quotedIdentifier
	literal           // a string or a number
	parameter         // $1, or MySQL's ?
	executableComment // MySQL's /*! ... */
)

type token struct {
	kind   tokenKind
	offset int
	text   string // as in the source
	key    string // for comparisons: a bare word in lower case, an identifier without its quotes
}

func (t token) endOffset() int     { return t.offset + len(t.text) }
func (t token) isIdentifier() bool { return t.kind == bareWord || t.kind == quotedIdentifier }

// tokenList is one statement. Its methods accept an out-of-range index, so that callers need no bounds checks.
type tokenList []token

func (tokens tokenList) at(i int) token {
	if i < 0 || i >= len(tokens) {
		return token{}
	}
	return tokens[i]
}

// is reports whether the token at index i is one of the keywords or symbols in keys.
func (tokens tokenList) is(i int, keys ...string) bool {
	t := tokens.at(i)
	return (t.kind == bareWord || t.kind == symbol) && slices.Contains(keys, t.key)
}

// indexOf returns the index of the first token that is one of the keywords or symbols in keys, or -1.
func (tokens tokenList) indexOf(keys ...string) int {
	for i := range tokens {
		if tokens.is(i, keys...) {
			return i
		}
	}
	return -1
}

type scanner struct {
	dialect Dialect
	source  string
	offset  int
	lexer   *sqllexer.Lexer // nil if it must be restarted at offset
}

// scanTokens yields the remaining tokens, skipping white space and comments.
func (s *scanner) scanTokens(yield func(token) bool) {
	for s.offset < len(s.source) {
		if s.lexer == nil {
			s.lexer = sqllexer.New(s.source[s.offset:], sqllexer.WithDBMS(sqllexer.DBMSType(s.dialect)))
		}
		lexed := s.lexer.Scan()
		kind, length := s.splitToken(lexed)
		t := token{kind: kind, offset: s.offset, text: s.source[s.offset : s.offset+length]}
		s.offset += length
		if t.text != lexed.Value {
			s.lexer = nil
		}
		switch {
		case lexed.Type == sqllexer.SPACE, lexed.Type == sqllexer.COMMENT:
			continue
		case lexed.Type == sqllexer.MULTILINE_COMMENT:
			if s.dialect != MySQL || !strings.HasPrefix(t.text, "/*!") {
				continue
			}
			t.kind = executableComment
		case kind == bareWord && !strings.ContainsAny(t.text, "\"`"):
			t.key = strings.ToLower(t.text)
		case t.isIdentifier():
			t.kind, t.key = quotedIdentifier, strings.ReplaceAll(strings.ReplaceAll(t.text, `"`, ""), "`", "")
		case kind == symbol && t.text == "?" && s.dialect == MySQL:
			t.kind = parameter
		case kind == symbol:
			t.key = t.text
		}
		if !yield(t) {
			return
		}
	}
}

// splitToken returns the kind and length of the first real token in lexed. The lexer is designed for log obfuscation and
// merges adjacent tokens (a!=1, n/2, +?, -5), which would put a value or its sign into the statement's fingerprint.
func (s *scanner) splitToken(lexed *sqllexer.Token) (kind tokenKind, length int) {
	text := lexed.Value
	for length < len(text) && s.offset+length < len(s.source) && text[length] == s.source[s.offset+length] {
		length++ // text can differ from the source: the lexer removes the spaces in MySQL's `a` . `b`
	}
	if length == 0 { // the lexer treats a NUL byte as the end of the input
		return symbol, 1
	}
	switch lexed.Type {
	case sqllexer.STRING, sqllexer.INCOMPLETE_STRING, sqllexer.DOLLAR_QUOTED_STRING, sqllexer.DOLLAR_QUOTED_FUNCTION:
		return literal, length
	case sqllexer.NUMBER:
		if text[0] == '-' || text[0] == '+' {
			return symbol, 1
		}
		return literal, length
	case sqllexer.POSITIONAL_PARAMETER:
		return parameter, length
	case sqllexer.OPERATOR, sqllexer.JSON_OP:
		return symbol, 1
	case sqllexer.QUOTED_IDENT:
		return quotedIdentifier, length
	case sqllexer.PUNCTUATION, sqllexer.WILDCARD, sqllexer.UNKNOWN, sqllexer.ERROR,
		sqllexer.SPACE, sqllexer.COMMENT, sqllexer.MULTILINE_COMMENT:
		return symbol, length
	case sqllexer.BIND_PARAMETER, sqllexer.SYSTEM_VARIABLE:
		return bareWord, length
	default:
		if i := strings.IndexAny(text[:length], "?#/@!\"`"); i > 0 && text[i] != '"' && text[i] != '`' {
			length = i
		}
		return bareWord, length
	}
}

// scanStatement passes the tokens of the next statement to visit, and consumes the semicolon that terminates it.
// A semicolon inside parentheses or inside the body of a routine is not a terminator.
func (s *scanner) scanStatement(visit func(token)) {
	var first, previous token
	var parenDepth, blockDepth int
	isRoutine := false
	for t := range s.scanTokens {
		if first.text == "" {
			first = t
		}
		switch {
		case t.kind == quotedIdentifier:
		case t.key == ";" && parenDepth <= 0 && blockDepth <= 0:
			return
		case t.key == "(":
			parenDepth++
		case t.key == ")":
			parenDepth--
		case first.key != "create" || parenDepth > 0:
		case !isRoutine:
			isRoutine = t.key == "function" || t.key == "procedure" || t.key == "trigger" || t.key == "event"
		case t.key == "begin", t.key == "case" && previous.key != "end":
			blockDepth++
		case t.key == "end":
			blockDepth--
		case previous.key == "end" && (t.key == "if" || t.key == "loop" || t.key == "while" || t.key == "repeat"):
			blockDepth++ // the preceding END closed a construct that blockDepth does not count
		}
		previous = t
		visit(t)
	}
}
