package mysql

import (
	"context"
	"fmt"
	"regexp"
	"strings"

	"github.com/mqdup/mqdup/internal/stores/sqlstore"
	"github.com/mqdup/mqdup/internal/stores/sqltext"
	"github.com/mqdup/mqdup/scenarios"
)

// Apply runs one statement at a time, as the mysql client does. It uses a separate session, because dumps change session settings.
func (n *namespace) Apply(ctx context.Context, script scenarios.Script) error {
	const codeUnknownDatabase = 1049
	db := openPool(n.server.addr, n.databaseName, true, nil)
	defer func() { _ = db.Close() }()
	conn, err := db.Conn(ctx)
	if err != nil {
		return fmt.Errorf("%s: %w", script.Path, err)
	}
	defer func() { _ = conn.Close() }()
	reader, delimiter := sqltext.NewScriptReader(sqltext.MySQL, script), ";"
	for remaining := reader.SeekStatement(); remaining != ""; remaining = reader.SeekStatement() {
		if words := strings.Fields(remaining[:min(len(remaining), 40)]); len(words) > 1 && strings.EqualFold(words[0], "delimiter") {
			delimiter = words[1]
			reader.ReadLine()
		} else if statement := readStatement(reader, delimiter); statement != "" {
			_, err = conn.ExecContext(ctx, removeDefiner(statement))
		}
		if errorCode(err) == codeUnknownDatabase {
			err = fmt.Errorf("%w; set the store's `database` to that name", err)
		}
		if err != nil {
			return reader.AddLocation(err, 0)
		}
	}
	_, err = conn.ExecContext(ctx, "COMMIT") // dumps disable autocommit
	return sqlstore.WrapError(err, "%s", script.Path)
}

// readStatement returns the next statement, or "" to skip it. It skips or rewrites those that would leave the sandbox's database.
func readStatement(reader *sqltext.ScriptReader, delimiter string) string {
	if delimiter != ";" {
		terminator := regexp.MustCompile(`(` + regexp.QuoteMeta(delimiter) + `)\s*(-- .*|#.*)?$`)
		preceding, lastLine := reader.ReadLinesUntil(terminator.MatchString)
		return strings.TrimSpace(preceding + terminator.ReplaceAllString(lastLine, ""))
	}
	s := reader.ReadStatement()
	switch {
	case s.StartsWith("use"), s.StartsWith("drop", "database"), s.StartsWith("drop", "schema"),
		strings.HasPrefix(s.Text, "/*!40000 DROP DATABASE"):
		return ""
	case s.StartsWith("create", "database"), s.StartsWith("create", "schema"):
		// The collation is preserved, because it determines which keys are equal.
		options := regexp.MustCompile(`(?i)\b(character\s+set|charset|collate)[\s=]+['"]?\w+['"]?`).FindAllString(s.Text, -1)
		if len(options) == 0 {
			return ""
		}
		return "ALTER DATABASE " + strings.Join(options, " ")
	case s.StartsWith("create", "user") && !s.StartsWith("create", "user", "if"): // scenarios share the server's accounts
		return "CREATE USER IF NOT EXISTS" + s.Text[strings.Index(strings.ToLower(s.Text), "user")+len("user"):]
	}
	return s.Text
}
