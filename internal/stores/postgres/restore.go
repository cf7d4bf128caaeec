package postgres

import (
	"context"
	"fmt"
	"strings"

	"github.com/jackc/pgx/v5"
)

// The schema mqdup_saved holds mqdup's own objects in a sandbox's database.
const recreateSchemaSQL = `
DROP EVENT TRIGGER IF EXISTS mqdup_altered;
DROP EVENT TRIGGER IF EXISTS mqdup_dropped;
DROP SCHEMA IF EXISTS mqdup_saved CASCADE;
CREATE SCHEMA mqdup_saved;
CREATE TABLE mqdup_saved.rows (relation oid, rows text);
CREATE TABLE mqdup_saved.altered ();
CREATE TABLE mqdup_saved.restored (restore_count int);`

// A CREATE ... IF NOT EXISTS whose object exists reports no DDL command, so it does not force a new clone.
const trackSchemaChangesSQL = `
INSERT INTO mqdup_saved.restored VALUES (0);
CREATE FUNCTION mqdup_saved.record_ddl() RETURNS event_trigger LANGUAGE plpgsql SECURITY DEFINER AS $$BEGIN
	IF tg_event = 'sql_drop' THEN
		INSERT INTO mqdup_saved.altered SELECT FROM pg_event_trigger_dropped_objects() WHERE original AND NOT is_temporary LIMIT 1;
	ELSE
		INSERT INTO mqdup_saved.altered SELECT FROM pg_event_trigger_ddl_commands() WHERE schema_name IS DISTINCT FROM 'pg_temp' LIMIT 1;
	END IF;
END$$;
CREATE EVENT TRIGGER mqdup_dropped ON sql_drop EXECUTE FUNCTION mqdup_saved.record_ddl();
ALTER EVENT TRIGGER mqdup_dropped ENABLE ALWAYS;
CREATE EVENT TRIGGER mqdup_altered ON ddl_command_end EXECUTE FUNCTION mqdup_saved.record_ddl();
ALTER EVENT TRIGGER mqdup_altered ENABLE ALWAYS;`

// A row is new if it was written after the last restore. Small tables are truncated and refilled, not patched, so that
// their physical row order is the same in every trial. session_replication_role disables triggers and foreign keys.
const restoreFunctionSQL = `
DECLARE
	mqdup_restore_age int := (SELECT age(xmin) FROM mqdup_saved.restored);
	stale text[] := '{}';
	mqdup_total bigint;
	mqdup_new bigint;
BEGIN
	IF EXISTS (SELECT FROM mqdup_saved.altered) OR (SELECT count(*) FROM pg_largeobject_metadata) <> %d THEN
		RETURN false;
	END IF;
	%s
	IF stale <> '{}' THEN
		EXECUTE 'TRUNCATE ONLY ' || array_to_string(stale, ', ONLY ') || ' CASCADE';
	END IF;
	%s
	UPDATE mqdup_saved.restored SET restore_count = restore_count + 1;
	RETURN true;
END`

// isUserSchemaSQL is true if the schema with alias n belongs to the user.
const isUserSchemaSQL = `n.nspname !~ '^pg_' AND n.nspname NOT IN ('information_schema', 'mqdup_saved')`

// isLargeTableSQL is true if the table with alias c is too large to refill on every reset.
const isLargeTableSQL = "pg_table_size(c.oid) > 1e6"

const listRelationsSQL = `
SELECT c.oid, format('%I.%I', n.nspname, c.relname), c.relkind = 'S', ` + isLargeTableSQL + `,
	(SELECT coalesce(string_agg(quote_ident(attname), ', '), '') FROM pg_attribute
	 WHERE attrelid = c.oid AND attnum > 0 AND NOT attisdropped AND attgenerated = '')
FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace
WHERE c.relkind IN ('r', 'S') AND ` + isUserSchemaSQL

type relation struct {
	OID                 uint32
	Name                string
	IsSequence, IsLarge bool
	ColumnList          string
}

func createRestoreFunction(ctx context.Context, tx pgx.Tx) error {
	if _, err := tx.Exec(ctx, recreateSchemaSQL); err != nil {
		return err
	}
	rows, _ := tx.Query(ctx, listRelationsSQL)
	relations, err := pgx.CollectRows(rows, pgx.RowToStructByPos[relation])
	if err != nil {
		return err
	}
	checks, restores := make([]string, len(relations)), make([]string, len(relations))
	for i, r := range relations {
		if checks[i], restores[i], err = r.saveState(ctx, tx); err != nil {
			return fmt.Errorf("%s: %w", r.Name, err)
		}
	}
	var largeObjectCount int
	if err := tx.QueryRow(ctx, "SELECT count(*) FROM pg_largeobject_metadata").Scan(&largeObjectCount); err != nil {
		return err
	}
	body := fmt.Sprintf(restoreFunctionSQL, largeObjectCount, strings.Join(checks, "\n"), strings.Join(restores, "\n"))
	_, err = tx.Exec(ctx, "CREATE FUNCTION mqdup_saved.restore() RETURNS boolean LANGUAGE plpgsql "+
		"SET session_replication_role = replica AS "+quoteLiteral("#variable_conflict use_column\n"+body)+";"+trackSchemaChangesSQL)
	return err
}

// saveState saves the relation's contents. It returns the PL/pgSQL that detects a change, and the PL/pgSQL that undoes it.
func (r relation) saveState(ctx context.Context, tx pgx.Tx) (checkSQL, restoreSQL string, err error) {
	if r.IsSequence {
		lastValue, isCalled := int64(0), false
		err = tx.QueryRow(ctx, "SELECT last_value, is_called FROM "+r.Name).Scan(&lastValue, &isCalled)
		return "", fmt.Sprintf("PERFORM setval(%d::oid::regclass, %d, %t);", r.OID, lastValue, isCalled), err
	}
	var rowCount int64
	if err := tx.QueryRow(ctx, "SELECT count(*) FROM ONLY "+r.Name).Scan(&rowCount); err != nil {
		return "", "", err
	}
	const isNewRow = "age(xmin) < mqdup_restore_age"
	thenMarkStale := " THEN stale := stale || " + quoteLiteral(r.Name) + "::text; END IF;"
	switch {
	case rowCount == 0:
		return fmt.Sprintf("IF pg_relation_size(%d::oid::regclass) > 0", r.OID) + thenMarkStale, "", nil
	case r.IsLarge:
		checkSQL = fmt.Sprintf(`SELECT count(*), count(*) FILTER (WHERE %s) INTO mqdup_total, mqdup_new FROM ONLY %s;
			IF mqdup_total - mqdup_new <> %d THEN RETURN false; END IF;
			IF mqdup_new > 0 THEN DELETE FROM ONLY %[2]s WHERE %[1]s; END IF;`, isNewRow, r.Name, rowCount)
		// TRUNCATE ... CASCADE of a small table that this table references empties this table too.
		return checkSQL, fmt.Sprintf("IF NOT EXISTS (SELECT FROM ONLY %s) THEN RETURN false; END IF;", r.Name), nil
	}
	// The rows are saved as text, so that they do not depend on a type that a consumer's migration may drop.
	_, err = tx.Exec(ctx, fmt.Sprintf("INSERT INTO mqdup_saved.rows SELECT %d, array_agg(r.*)::text FROM ONLY %s r", r.OID, r.Name))
	checkSQL = fmt.Sprintf("IF (SELECT count(*) <> %d OR bool_or(%s) FROM ONLY %s)", rowCount, isNewRow, r.Name) + thenMarkStale
	restoreSQL = fmt.Sprintf(`IF NOT EXISTS (SELECT FROM ONLY %[1]s) THEN INSERT INTO %[1]s (%[2]s) OVERRIDING SYSTEM VALUE
		SELECT %[2]s FROM unnest((SELECT rows FROM mqdup_saved.rows WHERE relation = %[3]d)::%[1]s[]); END IF;`,
		r.Name, r.ColumnList, r.OID)
	return checkSQL, restoreSQL, err
}

func quoteLiteral(text string) string { return "'" + strings.ReplaceAll(text, "'", "''") + "'" }
