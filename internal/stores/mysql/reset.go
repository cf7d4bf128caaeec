package mysql

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/mqdup/mqdup/internal/stores"
	"github.com/mqdup/mqdup/internal/stores/sqlstore"
	"github.com/mqdup/mqdup/verify/snapshot"
)

// restoreSQLMode lets every value be copied unchanged, including a zero in an AUTO_INCREMENT column.
const restoreSQLMode = "'NO_AUTO_VALUE_ON_ZERO,ALLOW_INVALID_DATES'"

// template is a saved initial state: the object definitions, and a database with a copy of each non-empty table.
// Creating a table is slow, so Reset compares the sandbox with the template and restores only what differs.
type template struct {
	databaseName string
	collation    string
	objects      []schemaObject // objects[i] defines tables[i]; views and stored programs follow
	tables       []*table
	clones       *stores.ClonePool[*namespace]
}

func (n *namespace) SaveInitialState(ctx context.Context) error {
	s, t := n.server, &template{databaseName: sqlstore.GenerateName()}
	t.clones = stores.NewClonePool(s.tasks, func(ctx context.Context) (*namespace, error) { return s.createNamespace(ctx, "", t) },
		func(ctx context.Context) { s.runCleanup(ctx, "DROP DATABASE IF EXISTS "+t.databaseName) })
	if err := n.copyToTemplate(ctx, t); err != nil {
		t.clones.Release()
		return fmt.Errorf("store %s: saving the initial state: %w", n.store.Name, err)
	}
	n.replaceTemplate(t)
	if !n.IsExclusive() {
		t.clones.PrepareSpare()
	}
	return nil
}

func (n *namespace) copyToTemplate(ctx context.Context, t *template) (err error) {
	if err := n.terminateSessions(ctx); err != nil {
		return err
	}
	if t.objects, err = listObjects(ctx, n.restorePool); err != nil {
		return err
	}
	if t.tables, err = describeTables(ctx, n.restorePool, t.objects); err != nil {
		return err
	}
	const collationSQL = "SELECT default_collation_name FROM information_schema.schemata WHERE schema_name = database()"
	if err := n.restorePool.QueryRowContext(ctx, collationSQL).Scan(&t.collation); err != nil {
		return err
	}
	statements := []string{"CREATE DATABASE " + t.databaseName}
	for _, table := range t.tables {
		var hasRows bool
		if err := n.restorePool.QueryRowContext(ctx, table.buildHasRowsQuery()).Scan(&hasRows); err != nil {
			return err
		}
		if hasRows {
			table.savedName = t.databaseName + "." + quoteIdentifier(table.Name)
			statements = append(statements, fmt.Sprintf("CREATE TABLE %[1]s LIKE %[2]s; INSERT INTO %[1]s (%[3]s) SELECT %[3]s FROM %[2]s",
				table.savedName, quoteIdentifier(table.Name), joinColumnNames("", table.insertableColumns)))
		}
	}
	return n.executeBatch(ctx, statements...)
}

func (n *namespace) Reset(ctx context.Context) error {
	err := n.terminateSessions(ctx)
	if err == nil {
		err = n.restoreTemplate(ctx)
	}
	return sqlstore.WrapError(err, "store %s: resetting", n.store.Name)
}

func (n *namespace) restoreTemplate(ctx context.Context) error {
	t := cmp.Or(n.template.Load(), &template{})
	current, err := listObjects(ctx, n.restorePool)
	if err != nil {
		return err
	}
	isStale, err := n.findStaleTables(ctx, t, current)
	if err != nil {
		return err
	}
	// A trigger cannot be disabled, so it is dropped while its table's rows are restored.
	isRetained := func(o schemaObject) bool {
		return !isStale[o.triggerTable] &&
			slices.ContainsFunc(t.objects, o.hasSameDefinition) && slices.ContainsFunc(current, o.hasSameDefinition)
	}
	var statements []string
	for _, o := range slices.Backward(current) {
		if !isRetained(o) {
			statements = append(statements, "DROP "+o.kind+" IF EXISTS "+quoteIdentifier(o.name))
		}
	}
	for i, table := range t.tables {
		o := t.objects[i]
		if !isRetained(o) {
			statements = append(statements, o.definition)
		}
		if isStale[o.name] {
			statements = append(statements, table.buildRestoreStatements()...)
		}
		if !slices.Contains(current, o) && (isRetained(o) || o.autoIncrement != "1") {
			statements = append(statements, "ALTER TABLE "+quoteIdentifier(o.name)+" AUTO_INCREMENT = "+o.autoIncrement)
		}
	}
	if err := n.executeBatch(ctx, statements...); err != nil {
		return err
	}
	return n.recreateObjects(ctx, slices.DeleteFunc(slices.Clone(t.objects[len(t.tables):]), isRetained))
}

// findStaleTables returns the names of the template's tables whose rows may differ from the saved rows.
func (n *namespace) findStaleTables(ctx context.Context, t *template, current []schemaObject) (map[string]bool, error) {
	isStale := map[string]bool{}
	var queries []string
	for i, table := range t.tables {
		if slices.ContainsFunc(current, t.objects[i].hasSameDefinition) {
			queries = append(queries, fmt.Sprintf("SELECT %d, (%s)", i, table.buildDiffQuery()))
		} else {
			isStale[table.Name] = true
		}
	}
	if len(queries) == 0 {
		return isStale, nil
	}
	rows, err := queryRows(ctx, n.restorePool, strings.Join(queries, " UNION ALL "))
	for _, row := range rows {
		i, _ := strconv.Atoi(row[0])
		isStale[t.tables[i].Name] = row[1] == "1"
	}
	return isStale, err
}

// recreateObjects creates views and stored programs. They can depend on each other, so it retries failures while any succeeds.
func (n *namespace) recreateObjects(ctx context.Context, objects []schemaObject) error {
	for len(objects) > 0 {
		var failed []schemaObject
		var lastErr error
		for _, o := range objects {
			err := n.executeBatch(ctx, "SET sql_mode = '"+o.sqlMode+"'", o.definition+"\n", "SET sql_mode = "+restoreSQLMode)
			if err != nil {
				failed, lastErr = append(failed, o), fmt.Errorf("recreating %s: %w", o.name, err)
			}
		}
		if len(failed) == len(objects) {
			return lastErr
		}
		objects = failed
	}
	return nil
}

func (n *namespace) executeBatch(ctx context.Context, statements ...string) (err error) {
	if len(statements) > 0 {
		_, err = n.restorePool.ExecContext(ctx, strings.Join(statements, ";\n"))
	}
	return err
}

func (t *table) buildHasRowsQuery() string {
	return "SELECT EXISTS (SELECT 1 FROM " + quoteIdentifier(t.Name) + ")"
}

// buildDiffQuery returns a query whose result is 1 if t differs from its saved copy, or has no primary key to compare by.
func (t *table) buildDiffQuery() string {
	switch {
	case t.savedName == "":
		return t.buildHasRowsQuery()
	case !t.hasPrimaryKey:
		return "SELECT 1"
	}
	live, saved := quoteIdentifier(t.Name), t.savedName
	return fmt.Sprintf("SELECT (SELECT count(*) FROM %s) <> (SELECT count(*) FROM %s) OR EXISTS (SELECT 1 FROM %s)",
		live, saved, t.buildAntiJoin(live, saved))
}

func (t *table) buildRestoreStatements() []string {
	live, saved, columns := quoteIdentifier(t.Name), t.savedName, t.insertableColumns
	insertFrom := "INSERT INTO " + live + " (" + joinColumnNames("", columns) + ") SELECT " + joinColumnNames("a.", columns) + " FROM "
	switch {
	case t.savedName == "":
		return []string{"DELETE FROM " + live}
	case !t.hasPrimaryKey:
		return []string{"DELETE FROM " + live, insertFrom + saved + " a"}
	}
	return []string{"DELETE a FROM " + t.buildAntiJoin(live, saved), insertFrom + t.buildAntiJoin(saved, live)}
}

// buildAntiJoin returns the FROM clause for the rows of left (alias a) that have no byte-identical row in right (alias b).
func (t *table) buildAntiJoin(left, right string) string {
	var conditions []string
	for _, keyColumn := range t.Unique[0] {
		conditions = append(conditions, fmt.Sprintf("a.%[1]s = b.%[1]s", quoteIdentifier(keyColumn)))
	}
	for _, column := range t.insertableColumns {
		format := "a.%[1]s <=> b.%[1]s"
		if column.Type == snapshot.Text || column.Type == snapshot.JSON {
			format = "CAST(a.%[1]s AS BINARY) <=> CAST(b.%[1]s AS BINARY)"
		}
		conditions = append(conditions, fmt.Sprintf(format, quoteIdentifier(column.Name)))
	}
	return fmt.Sprintf("%s a LEFT JOIN %s b ON %s WHERE b.%s IS NULL",
		left, right, strings.Join(conditions, " AND "), quoteIdentifier(t.Unique[0][0]))
}
