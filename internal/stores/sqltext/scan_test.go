package sqltext

import (
	"slices"
	"testing"

	"github.com/DataDog/go-sqllexer"
)

// Each case covers one workaround in splitToken. The second check fails once a lexer upgrade makes a workaround unnecessary.
func TestScannerCorrectsLexerTokens(t *testing.T) {
	for _, c := range []struct {
		dialect  Dialect
		sql      string
		expected []string
	}{
		{Postgres, "a!=1", []string{"a", "!", "=", "1"}},
		{Postgres, "n/2", []string{"n", "/", "2"}},
		{Postgres, "a -5", []string{"a", "-", "5"}},
		{Postgres, "a\x00b", []string{"a", "\x00", "b"}},
		{MySQL, "a+?", []string{"a", "+", "?"}},
		{MySQL, "`a` . `b`", []string{"`a`", ".", "`b`"}},
	} {
		var actual, lexed []string
		s := scanner{dialect: c.dialect, source: c.sql}
		for token := range s.scanTokens {
			actual = append(actual, token.text)
		}
		if !slices.Equal(actual, c.expected) {
			t.Errorf("%q has the tokens %q, expected %q", c.sql, actual, c.expected)
		}
		lexer := sqllexer.New(c.sql, sqllexer.WithDBMS(sqllexer.DBMSType(c.dialect)))
		for token := lexer.Scan(); token.Type != sqllexer.EOF; token = lexer.Scan() {
			if token.Type != sqllexer.SPACE {
				lexed = append(lexed, token.Value)
			}
		}
		if slices.Equal(lexed, c.expected) {
			t.Errorf("the lexer now splits %q correctly; remove the workaround from splitToken", c.sql)
		}
	}
}
