package sqltext

import (
	"errors"
	"slices"
	"strings"
	"testing"

	"github.com/mqdup/mqdup/scenarios"
)

func TestScriptReaderSplitsStatements(t *testing.T) {
	expected := []string{
		"CREATE RULE r AS ON INSERT TO t DO (SELECT 1; SELECT ';')",
		"CREATE TRIGGER t BEGIN CASE a WHEN 1 THEN SET b = 1; END CASE; IF a THEN SET b = 2; END IF; END",
		"BEGIN",
	}
	reader := NewScriptReader(MySQL, scenarios.Script{Text: "\ufeff" + strings.Join(expected, ";;\r\n") + ";\n-- comment\n"})
	var actual []string
	for reader.SeekStatement() != "" {
		actual = append(actual, reader.ReadStatement().Text)
	}
	if !slices.Equal(actual, expected) {
		t.Errorf("statements are %q, expected %q", actual, expected)
	}
}

func TestAddLocationCountsCharacters(t *testing.T) {
	reader := NewScriptReader(Postgres, scenarios.Script{Path: "a.sql", Text: "-- comment\nSELECT 'éé',\nx"})
	reader.SeekStatement()
	for runeOffset, expected := range map[int]string{-1: "a.sql:2: e", 12: "a.sql:2: e", 13: "a.sql:3: e", 99: "a.sql:3: e"} {
		if actual := reader.AddLocation(errors.New("e"), runeOffset).Error(); actual != expected {
			t.Errorf("runeOffset %d: error is %q, expected %q", runeOffset, actual, expected)
		}
	}
}
