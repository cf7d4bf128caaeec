package mysql

import (
	"context"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/mqdup/mqdup/verify/snapshot"
)

// schemaObject is a table, view, routine, trigger or event.
type schemaObject struct {
	kind, name    string
	triggerTable  string
	sqlMode       string // the sql_mode under which a stored program was created
	definition    string // the CREATE statement, without a table's AUTO_INCREMENT value
	autoIncrement string // a table's next AUTO_INCREMENT value
}

func (o schemaObject) hasSameDefinition(other schemaObject) bool {
	o.autoIncrement = other.autoIncrement
	return o == other
}

var (
	autoIncrementClause = regexp.MustCompile(`(?m)^\) ENGINE=\w+( AUTO_INCREMENT=(\d+))`)
	definerClause       = regexp.MustCompile("DEFINER=`[^`]*`@`[^`]*`")
	// A table that is recreated from its definition gains a CHARACTER SET on each column, although COLLATE implies it.
	impliedCharset = regexp.MustCompile("(?m)^(  `.*?) CHARACTER SET \\w+( COLLATE )")
)

// listTables returns the tables of the session's database with their definitions, and its views without.
func listTables(ctx context.Context, q querier) (tables, views []schemaObject, err error) {
	rows, err := queryRows(ctx, q, "SHOW FULL TABLES")
	if err != nil {
		return nil, nil, err
	}
	for _, row := range rows {
		if row[1] == "VIEW" {
			views = append(views, schemaObject{kind: "VIEW", name: row[0]})
			continue
		}
		o := schemaObject{kind: "TABLE", name: row[0], autoIncrement: "1"}
		if err := o.loadDefinition(ctx, q); err != nil {
			return nil, nil, err
		}
		if match := autoIncrementClause.FindStringSubmatchIndex(o.definition); match != nil {
			o.autoIncrement, o.definition = o.definition[match[4]:match[5]], o.definition[:match[2]]+o.definition[match[3]:]
		}
		o.definition = impliedCharset.ReplaceAllString(o.definition, "$1$2")
		tables = append(tables, o)
	}
	return tables, views, nil
}

const listStoredProgramsSQL = `
SELECT routine_type, routine_name, '', 0 FROM information_schema.routines WHERE routine_schema = database()
UNION ALL SELECT 'TRIGGER', trigger_name, event_object_table, action_order
	FROM information_schema.triggers WHERE trigger_schema = database()
UNION ALL SELECT 'EVENT', event_name, '', 0 FROM information_schema.events WHERE event_schema = database()
ORDER BY 4`

// listObjects returns all objects of the session's database, with tables first and triggers in execution order.
func listObjects(ctx context.Context, q querier) ([]schemaObject, error) {
	tables, others, err := listTables(ctx, q)
	if err != nil {
		return nil, err
	}
	rows, err := queryRows(ctx, q, listStoredProgramsSQL)
	if err != nil {
		return nil, err
	}
	for _, row := range rows {
		others = append(others, schemaObject{kind: row[0], name: row[1], triggerTable: row[2]})
	}
	for i := range others {
		if err := others[i].loadDefinition(ctx, q); err != nil {
			return nil, err
		}
	}
	return append(tables, others...), nil
}

func (o *schemaObject) loadDefinition(ctx context.Context, q querier) error {
	rows, err := queryRows(ctx, q, "SHOW CREATE "+o.kind+" "+quoteIdentifier(o.name))
	if err != nil {
		return fmt.Errorf("reading the definition of %s: %w", o.name, err)
	}
	row := rows[0][1:]
	i := slices.IndexFunc(row, func(cell string) bool { return strings.HasPrefix(cell, "CREATE ") })
	if i < 0 {
		return fmt.Errorf("SHOW CREATE %s returned no definition for %s", o.kind, o.name)
	}
	o.definition = removeDefiner(row[i])
	if i > 0 {
		o.sqlMode = row[0]
	}
	return nil
}

// removeDefiner deletes the DEFINER clause, whose account belongs to another sandbox or does not exist on this server.
func removeDefiner(definition string) string {
	prefix := definition[:min(len(definition), 200)]
	return definerClause.ReplaceAllString(prefix, "") + definition[len(prefix):]
}

// table is a table as information_schema describes it.
type table struct {
	snapshot.Table
	insertableColumns []snapshot.Column // all except computed columns
	hasPrimaryKey     bool              // the primary key is Unique[0]
	savedName         string            // the qualified name of a template's copy; empty if the table had no rows
}

// describeTables returns the description of each table among objects, which must be in the session's database.
func describeTables(ctx context.Context, q querier, objects []schemaObject) (tables []*table, err error) {
	tablesByName := map[string]*table{}
	for _, object := range objects {
		if object.kind == "TABLE" {
			t := &table{Name: object.name}
			tables, tablesByName[object.name] = append(tables, t), t
		}
	}
	for _, step := range []struct {
		query  string
		addRow func(*table, snapshot.Row)
	}{
		{`SELECT table_name, column_name, data_type, column_type, coalesce(column_default, ''), extra
			FROM information_schema.columns WHERE table_schema = database() ORDER BY ordinal_position`, (*table).addColumn},
		{`SELECT table_name, index_name, seq_in_index, column_name FROM information_schema.statistics WHERE table_schema = database()
			AND non_unique = 0 ORDER BY index_name <> 'PRIMARY', index_name, seq_in_index`, (*table).addKeyColumn},
		{`SELECT table_name, column_name, referenced_table_name, referenced_column_name FROM information_schema.key_column_usage
			WHERE table_schema = database() AND referenced_table_schema = database() ORDER BY constraint_name`, (*table).addForeignKey},
	} {
		rows, err := queryRows(ctx, q, step.query)
		if err != nil {
			return nil, err
		}
		for _, row := range rows {
			if t := tablesByName[row[0]]; t != nil {
				step.addRow(t, row[1:])
			}
		}
	}
	for _, t := range tables { // an index on an expression has a NULL column name
		t.Unique = slices.DeleteFunc(t.Unique, func(key []string) bool { return slices.Contains(key, snapshot.Null) })
	}
	return tables, nil
}

var (
	randomDefault = regexp.MustCompile(`(?i)(uuid\w*|rand\w*|nextval|sys_guid)\(`)
	// A clock default makes a column Generated unless it is a time column, whose value shows whether it was written in this run.
	clockDefault = regexp.MustCompile(`(?i)(now|_timestamp|curtime|sysdate)\(`)
)

func (t *table) addColumn(row snapshot.Row) {
	name, dataType, fullType, defaultValue, extra := row[0], row[1], row[2], row[3], strings.ToUpper(row[4])
	column := snapshot.Column{Name: name, Type: mapColumnType(dataType)}
	if fullType == "binary(16)" { // Hibernate and UUID_TO_BIN store UUIDs in this type
		column.Type = snapshot.UUID
	}
	column.Generated = strings.Contains(extra, "AUTO_INCREMENT") || randomDefault.MatchString(defaultValue) ||
		column.Type != snapshot.Time && clockDefault.MatchString(defaultValue)
	t.Columns = append(t.Columns, column)
	if !strings.Contains(extra, " GENERATED") {
		t.insertableColumns = append(t.insertableColumns, column)
	}
}

func (t *table) addKeyColumn(row snapshot.Row) {
	indexName, position, columnName := row[0], row[1], row[2]
	if position == "1" {
		t.Unique = append(t.Unique, nil)
	}
	t.hasPrimaryKey = t.hasPrimaryKey || indexName == "PRIMARY"
	t.Unique[len(t.Unique)-1] = append(t.Unique[len(t.Unique)-1], columnName)
}

func (t *table) addForeignKey(row snapshot.Row) {
	i := slices.IndexFunc(t.Columns, func(c snapshot.Column) bool { return strings.EqualFold(c.Name, row[0]) })
	t.Columns[i].References = row[1] + "." + row[2]
}

func mapColumnType(typeName string) snapshot.Type {
	switch strings.TrimPrefix(strings.ToLower(typeName), "unsigned ") {
	case "tinyint", "smallint", "mediumint", "int", "bigint", "decimal", "float", "double", "year", "bit":
		return snapshot.Number
	case "datetime", "timestamp", "date":
		return snapshot.Time
	case "uuid":
		return snapshot.UUID
	case "json":
		return snapshot.JSON
	case "binary", "varbinary", "tinyblob", "blob", "mediumblob", "longblob":
		return snapshot.Bytes
	}
	return snapshot.Text
}

func joinColumnNames(prefix string, columns []snapshot.Column) string {
	names := make([]string, len(columns))
	for i, column := range columns {
		names[i] = prefix + quoteIdentifier(column.Name)
	}
	return strings.Join(names, ", ")
}
