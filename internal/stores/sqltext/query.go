package sqltext

import (
	"cmp"
	"slices"
	"strings"
)

// In these lists, every name has a space on both sides.
const (
	// nonFunctionKeywords are keywords and type names that can precede a parenthesis.
	nonFunctionKeywords = " select from where and or not in exists any all some as on using join lateral values over filter" +
		" by having when then else case between like ilike limit offset union intersect except distinct array row" +
		" group rollup cube sets materialized zone for is to escape index key partition against match interval of" +
		" div mod regexp rlike xor operator first next numeric decimal varchar char character varying bit binary" +
		" timestamp timestamptz time datetime float vector columns window do set "
	// readOnlyFunctions modify no data. A function that is not listed is assumed to write.
	readOnlyFunctions = " count sum min max avg bool_and bool_or every string_agg group_concat stddev variance" +
		" row_number rank dense_rank lag lead first_value last_value ntile percentile_cont percentile_disc" +
		" coalesce nullif ifnull isnull if greatest least cast convert extract date_part date_trunc date_add date_sub" +
		" date_format date datediff timediff timestampdiff timestampadd age make_interval timezone year month day hour" +
		" now clock_timestamp statement_timestamp transaction_timestamp current_timestamp localtimestamp sysdate" +
		" utc_timestamp unix_timestamp from_unixtime curdate convert_tz to_char to_date to_number to_timestamp" +
		" to_json to_jsonb row_to_json to_regclass to_regtype unnest cardinality generate_series generate_subscripts" +
		" lower upper length char_length octet_length trim ltrim rtrim btrim substr substring left right concat concat_ws" +
		" replace position strpos locate instr split_part lpad rpad format encode decode hex unhex md5 sha1 sha2 sha256" +
		" crc32 hashtext hashtextextended string_to_array find_in_set field quote_ident starts_with" +
		" abs round floor ceil ceiling trunc power sqrt sign random rand uuid gen_random_uuid uuid_generate_v4" +
		" uuid_to_bin bin_to_uuid to_tsvector to_tsquery plainto_tsquery version database schema user current_user" +
		" current_schema current_schemas current_database current_setting set_config connection_id last_insert_id" +
		" row_count found_rows currval lastval txid_current pg_current_xact_id pg_backend_pid pg_is_in_recovery" +
		" pg_sleep sleep pg_typeof format_type pg_advisory_unlock_all pg_get_serial_sequence "
	// catalogTables are the PostgreSQL system tables that clients query without a schema name.
	catalogTables = " pg_type pg_class pg_namespace pg_attribute pg_attrdef pg_range pg_enum pg_proc pg_settings pg_database" +
		" pg_index pg_indexes pg_constraint pg_tables pg_views pg_extension pg_description pg_roles pg_user pg_collation" +
		" pg_inherits pg_am pg_depend pg_sequence pg_timezone_names pg_prepared_statements pg_cursors pg_stat_activity "
)

func isListed(list, name string) bool { return strings.Contains(list, " "+name+" ") }

func hasAnyPrefix(name string, prefixes ...string) bool {
	return slices.ContainsFunc(prefixes, func(prefix string) bool { return strings.HasPrefix(name, prefix) })
}

// classifyQuery distinguishes a plain read from a query that writes, takes a lock, or only reads server metadata.
func (s *Statement) classifyQuery(dialect Dialect, tokens tokenList) {
	s.hasRowCount = true
	for i := range tokens {
		if tokens.is(i, "insert", "update", "delete", "merge") && tokens.is(i-1, "(", ")") && !tokens.is(i+1, "(") {
			s.Kind, s.Label = Write, buildTargetLabel(tokens[i:])
			return
		}
	}
	s.isScalar = tokens.is(0, "select") &&
		(tokens.is(1, "not") || tokens.at(1).isIdentifier() && tokens.is(2, "(") && !tokens.is(1, "distinct"))
	table, readsCatalog := findSourceTable(tokens)
	if readsCatalog && table == "" {
		return
	}
	kind, function := classifyFunctionCalls(tokens)
	if dialect == Postgres && tokens.indexOf("into") > 0 {
		kind = Write
	}
	s.Kind = kind
	if name := cmp.Or(function, table); name != "" {
		s.Kind, s.Label = max(kind, Read), buildLabel("select", name)
	}
}

// findSourceTable returns the first user table that a query reads, and whether the query reads a system catalog.
func findSourceTable(tokens tokenList) (table string, readsCatalog bool) {
	virtualTables := map[string]bool{"dual": true} // DUAL and the common table expressions
	isQuery := []bool{true}                        // for each nesting level; FROM also occurs in EXTRACT(...) and TRIM(...)
	for i, t := range tokens {
		switch {
		case tokens.is(i, "("):
			isQuery = append(isQuery, tokens.is(i-1, "from", "join", "("))
		case tokens.is(i, ")") && len(isQuery) > 1:
			isQuery = isQuery[:len(isQuery)-1]
		case tokens.is(i, "select"):
			isQuery[len(isQuery)-1] = true
		case !t.isIdentifier() || tokens.is(i, "only", "lateral", "values", "with", "recursive"):
		case tokens.is(i-1, "with", "recursive"), tokens.is(i+1, "as") && tokens.is(i+2, "(", "materialized"):
			virtualTables[t.key] = true
		case !isQuery[len(isQuery)-1] || !isTablePosition(tokens, i) || virtualTables[t.key] || tokens.is(i+1, "("):
		case isListed(catalogTables, t.key),
			hasAnyPrefix(strings.ToLower(t.key), "pg_catalog.", "information_schema.", "performance_schema.", "mysql."):
			readsCatalog = true
		case table == "":
			table = t.key
		}
	}
	return table, readsCatalog
}

func isTablePosition(tokens tokenList, i int) bool {
	for tokens.is(i-1, "(", "only") {
		i--
	}
	return tokens.is(i-1, "join", "table") || tokens.is(i-1, "from") && !tokens.is(i-2, "distinct")
}

// classifyFunctionCalls returns the highest Kind (Background, Lock or Write) of the called functions, and the first of that Kind.
func classifyFunctionCalls(tokens tokenList) (kind Kind, function string) {
	for i, t := range tokens {
		if !t.isIdentifier() || !tokens.is(i+1, "(") || tokens.is(i-1, "as", "with", "recursive", ":") {
			continue
		}
		switch name := strings.TrimPrefix(t.key, "pg_catalog."); {
		case isListed(nonFunctionKeywords, name):
		case isListed(readOnlyFunctions, name), hasAnyPrefix(name, "json_", "jsonb_", "array_", "regexp_", "st_"):
		case hasAnyPrefix(name, "pg_advisory_", "pg_try_advisory_"), isListed(" nextval get_lock release_lock ", name):
			kind, function = Lock, cmp.Or(function, name)
		default:
			return Write, name
		}
	}
	return kind, function
}
