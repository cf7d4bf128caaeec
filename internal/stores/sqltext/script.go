package sqltext

import (
	"fmt"
	"strings"
	"unicode/utf8"

	"github.com/mqdup/mqdup/scenarios"
)

// ScriptReader reads a setup script one statement at a time, so that an error can include a line number.
type ScriptReader struct {
	path           string
	scanner        scanner
	statementStart int // byte offset of the current statement
}

// ScriptStatement is one statement of a script.
type ScriptStatement struct {
	Text          string
	leadingTokens tokenList
}

// StartsWith reports whether the statement starts with keywords, which must be in lower case.
func (s ScriptStatement) StartsWith(keywords ...string) bool {
	for i, keyword := range keywords {
		if !s.leadingTokens.is(i, keyword) {
			return false
		}
	}
	return true
}

// NewScriptReader returns a reader at the start of script.
func NewScriptReader(dialect Dialect, script scenarios.Script) *ScriptReader {
	return &ScriptReader{path: script.Path, scanner: scanner{dialect: dialect, source: strings.TrimPrefix(script.Text, "\ufeff")}}
}

// SeekStatement moves to the start of the next statement and returns the remaining text, or "" at the end of the script.
func (r *ScriptReader) SeekStatement() string {
	for t := range r.scanner.scanTokens {
		if t.kind != symbol || t.key != ";" {
			r.statementStart = t.offset
			r.scanner.offset, r.scanner.lexer = t.offset, nil
			return r.scanner.source[t.offset:]
		}
	}
	return ""
}

// ReadStatement reads the current statement and consumes its terminating semicolon.
func (r *ScriptReader) ReadStatement() (statement ScriptStatement) {
	const maxLeadingTokens = 4
	r.scanner.scanStatement(func(t token) {
		if len(statement.leadingTokens) < maxLeadingTokens {
			statement.leadingTokens = append(statement.leadingTokens, t)
		}
		statement.Text = r.scanner.source[r.statementStart:t.endOffset()]
	})
	return statement
}

// ReadLinesUntil reads raw lines up to the first that satisfies isLast. It returns the preceding lines, and that line trimmed.
func (r *ScriptReader) ReadLinesUntil(isLast func(line string) bool) (preceding, lastLine string) {
	start := r.scanner.offset
	r.scanner.lexer = nil
	for line := range strings.Lines(r.scanner.source[start:]) {
		r.scanner.offset += len(line)
		if isLast(strings.TrimSpace(line)) {
			return r.scanner.source[start : r.scanner.offset-len(line)], strings.TrimSpace(line)
		}
	}
	return r.scanner.source[start:], ""
}

// ReadLine reads the rest of the current line.
func (r *ScriptReader) ReadLine() string {
	_, line := r.ReadLinesUntil(func(string) bool { return true })
	return line
}

// AddLocation prefixes err with the script's path and the line of the character at runeOffset in the current statement.
func (r *ScriptReader) AddLocation(err error, runeOffset int) error {
	offset := r.statementStart
	for range runeOffset {
		_, size := utf8.DecodeRuneInString(r.scanner.source[offset:]) // size is 0 at the end of the script
		offset += size
	}
	return fmt.Errorf("%s:%d: %w", r.path, 1+strings.Count(r.scanner.source[:offset], "\n"), err)
}
