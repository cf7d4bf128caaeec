package postgres

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/mqdup/mqdup/internal/stores/sqltext"
	"github.com/mqdup/mqdup/scenarios"
)

// Apply runs one statement at a time, as psql does. It uses a separate session, because dumps change session settings.
func (n *namespace) Apply(ctx context.Context, script scenarios.Script) error {
	conn, err := pgconn.Connect(ctx, n.server.buildURL(n.login.user, n.markDirty()))
	if err != nil {
		return fmt.Errorf("%s: %w", script.Path, err)
	}
	defer func() { _ = conn.Close(ctx) }()
	fromStdin := regexp.MustCompile(`(?i)\bfrom\s+stdin\b`)
	reader := sqltext.NewScriptReader(sqltext.Postgres, script)
	for remaining := reader.SeekStatement(); remaining != ""; remaining = reader.SeekStatement() {
		if remaining[0] == '\\' {
			err = checkMetaCommand(reader.ReadLine())
		} else if statement := reader.ReadStatement(); statement.StartsWith("copy") && fromStdin.MatchString(statement.Text) {
			reader.ReadLine()
			rows, _ := reader.ReadLinesUntil(func(line string) bool { return line == `\.` })
			_, err = conn.CopyFrom(ctx, strings.NewReader(rows), statement.Text)
		} else if !isDatabaseCommand(statement) {
			err = conn.Exec(ctx, statement.Text).Close()
			if errorCode(err) == duplicateObject && (statement.StartsWith("create", "role") || statement.StartsWith("create", "user")) {
				err = nil // roles are global to the server, which scenarios share
			}
		}
		if err != nil {
			return formatScriptError(reader, err)
		}
	}
	if conn.TxStatus() != 'I' {
		return fmt.Errorf("%s: the script ends inside a transaction; add COMMIT", script.Path)
	}
	return nil
}

// checkMetaCommand returns an error unless line is a psql meta-command that can be ignored.
func checkMetaCommand(line string) error {
	fields := append(strings.Fields(line), "")
	if slices.Contains([]string{`\restrict`, `\unrestrict`, `\connect`, `\c`, `\echo`, `\timing`, `\pset`}, fields[0]) ||
		fields[0] == `\set` && fields[1] == "ON_ERROR_STOP" {
		return nil
	}
	return fmt.Errorf("%s is a psql meta-command, not SQL; remove it, or run psql as the store's setup command", fields[0])
}

// isDatabaseCommand reports whether s creates, drops or administers a database. The sandbox's database has a different name.
func isDatabaseCommand(s sqltext.ScriptStatement) bool {
	text := strings.ToLower(s.Text[:min(len(s.Text), 200)])
	return s.StartsWith("create", "database") || s.StartsWith("drop", "database") || s.StartsWith("comment", "on", "database") ||
		s.StartsWith("alter", "database") && strings.Contains(text, " owner to ") ||
		(s.StartsWith("grant") || s.StartsWith("revoke")) && strings.Contains(text, " on database ")
}

func formatScriptError(reader *sqltext.ScriptReader, err error) error {
	serverErr, ok := errors.AsType[*pgconn.PgError](err)
	if !ok {
		return reader.AddLocation(err, 0)
	}
	parts := []string{serverErr.Message, serverErr.Detail, serverErr.Where, serverErr.Hint}
	if strings.HasPrefix(serverErr.Message, "role ") && strings.HasSuffix(serverErr.Message, "does not exist") {
		parts = append(parts, "set the store's `user` to that role, or create the role in the script")
	}
	message := strings.Join(slices.DeleteFunc(parts, func(part string) bool { return part == "" }), "; ")
	return reader.AddLocation(errors.New(message), int(serverErr.Position)-1)
}
