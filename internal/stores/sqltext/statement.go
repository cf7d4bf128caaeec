package sqltext

import (
	"cmp"
	"slices"
	"strings"

	"github.com/mqdup/mqdup/internal/protocol"
)

// Kind classifies the effect of a statement.
type Kind uint8

// The kinds, in ascending priority. A request with several statements takes its label from the highest.
const (
	Background Kind = iota // pings, settings and a client library's metadata queries
	Begin                  // opens a transaction
	Savepoint              // sets, releases or rolls back to a savepoint
	Read                   // modifies nothing
	Rollback               // ends a transaction and discards its writes
	Lock                   // acquires something that no commit persists: a lock, or a sequence's next value
	Write                  // may modify rows or the schema
	Commit                 // ends a transaction and persists its writes
)

// Statement is one classified SQL statement.
type Statement struct {
	Kind        Kind
	Fingerprint string // the text without values, comments, generated names and list lengths
	Label       string // the verb and the table: "insert-orders"
	Offset      int    // byte offset in the parsed text

	displayTokens     tokenList  // as many leading tokens as Call.Text can show
	hasRowCount       bool       // a row count of zero means that it had no effect
	isScalar          bool       // it computes one value, which is more informative than its row count of 1
	chainsTransaction bool       // it ends a transaction and opens the next
	commitsImplicitly bool       // MySQL commits the open transaction before running it
	preparedName      string     // the name in PREPARE, EXECUTE or DEALLOCATE
	preparedStatement *Statement // the body of PREPARE
}

// Parse splits sql into statements. Like the servers, it omits empty statements.
func Parse(dialect Dialect, sql string) (statements []*Statement) {
	var tokens tokenList
	for s := (scanner{dialect: dialect, source: sql}); s.offset < len(sql); {
		tokens = tokens[:0]
		s.scanStatement(func(t token) { tokens = append(tokens, t) })
		if len(tokens) > 0 {
			statements = append(statements, newStatement(dialect, tokens))
		}
	}
	return statements
}

// NewUnknownStatement represents a request whose SQL was not seen. It is a Write, so that no injection point is missed.
func NewUnknownStatement(name string) *Statement {
	return &Statement{Kind: Write, Fingerprint: name, Label: slugify(name), displayTokens: tokenList{{kind: bareWord, text: name}}}
}

func newStatement(dialect Dialect, tokens tokenList) *Statement {
	s := &Statement{Offset: tokens[0].offset, displayTokens: slices.Clone(tokens[:min(len(tokens), protocol.MaxTextBytes)])}
	for len(tokens) > 1 && tokens.is(0, "(") {
		tokens = tokens[1:]
	}
	s.classify(dialect, tokens)
	if s.Fingerprint == "" {
		s.Fingerprint = buildFingerprint(tokens)
	}
	if s.Label == "" {
		s.Label = slugify(tokens[0].key)
	}
	return s
}

func (s *Statement) classify(dialect Dialect, tokens tokenList) {
	switch verb := tokens[0].key; verb {
	case "select", "with", "values", "table":
		s.classifyQuery(dialect, tokens)
	case "insert", "replace", "update", "delete", "merge":
		s.Kind, s.hasRowCount, s.Label = Write, true, buildTargetLabel(tokens)
	case "copy":
		s.Kind, s.hasRowCount, s.Label = Write, true, buildTargetLabel(tokens)
		if tokens.is(tokens.indexOf("stdout")-1, "to") && tokens.indexOf("insert", "update", "delete", "merge") < 0 {
			s.Kind = Read
		}
	case "begin", "start", "commit", "end", "rollback", "abort", "savepoint", "release", "xa":
		s.classifyTransactionControl(dialect, tokens)
	case "prepare", "execute", "deallocate":
		s.classifyPrepared(dialect, tokens)
	case "declare":
		s.classifyQuery(dialect, tokens[tokens.indexOf("for")+1:])
		s.Fingerprint = "declare ? " + buildFingerprint(tokens[min(2, len(tokens)):])
	case "fetch", "move":
		s.Kind, s.hasRowCount, s.Fingerprint = Read, true, verb+" ?"
	case "set":
		if i := tokens.indexOf("for"); tokens.is(1, "statement") && i > 0 && i+1 < len(tokens) {
			s.classify(dialect, tokens[i+1:]) // MariaDB: SET STATEMENT setting FOR statement
		} else if dialect == MySQL && !tokens.is(1, "transaction", "session") {
			s.Kind, _ = classifyFunctionCalls(tokens)
			isTruthy := !tokens.is(len(tokens)-1, "false") && tokens[len(tokens)-1].text != "0"
			s.commitsImplicitly = isTruthy && strings.HasSuffix(buildFingerprint(tokens), "autocommit = ?")
		}
	case "show", "reset", "discard", "listen", "unlisten", "close", "use", "describe", "desc", "unlock":
	case "explain":
		if i := tokens.indexOf("select", "with", "insert", "update", "delete", "merge"); i > 0 && tokens[:i].indexOf("analyze") > 0 {
			s.classify(dialect, tokens[i:])
		}
	case "lock":
		s.Kind, s.Label = Lock, buildTargetLabel(tokens)
	case "do":
		s.Kind = Write
		if parts := strings.SplitN(tokens.at(1).text, "$", 3); len(parts) == 3 && parts[0] == "" { // $tag$body$tag$
			body := scanner{dialect: dialect, source: strings.TrimSuffix(parts[2], "$"+parts[1]+"$")}
			s.Fingerprint = "do " + buildFingerprint(slices.Collect(body.scanTokens))
		}
	default:
		s.Kind, s.Label = Write, buildTargetLabel(tokens)
		isDDL := tokens.is(0, "create", "alter", "drop", "truncate", "rename")
		s.commitsImplicitly = dialect == MySQL && isDDL && !tokens.is(1, "temporary")
		if tokens[0].kind == executableComment && buildFingerprint(tokens) == "" {
			s.Kind = Background // for example /*!40101 SET NAMES utf8 */
		}
	}
}

func (s *Statement) classifyTransactionControl(dialect Dialect, tokens tokenList) {
	if tokens.is(0, "xa") {
		tokens = tokens[1:]
		if !tokens.is(0, "start", "begin", "commit", "rollback") {
			s.Kind = Savepoint
			return
		}
	}
	switch {
	case tokens.is(0, "begin") && tokens.is(1, "not"): // MariaDB's BEGIN NOT ATOMIC is a block of statements
		s.Kind, s.Fingerprint = Write, buildFingerprint(tokens)
		return
	case tokens.is(0, "begin", "start"):
		s.Kind, s.Fingerprint, s.commitsImplicitly = Begin, "begin", dialect == MySQL
	case tokens.is(0, "savepoint", "release"):
		s.Kind, s.Fingerprint = Savepoint, tokens[0].key
	case tokens.indexOf("to") > 0:
		s.Kind, s.Fingerprint = Savepoint, "rollback to"
	case tokens.is(0, "commit", "end"):
		s.Kind, s.Fingerprint = Commit, "commit"
	default:
		s.Kind, s.Fingerprint = Rollback, "rollback"
	}
	s.Label = slugify(s.Fingerprint)
	s.chainsTransaction = tokens.is(tokens.indexOf("chain")-1, "and")
}

func (s *Statement) classifyPrepared(dialect Dialect, tokens tokenList) {
	s.preparedName = tokens.at(1).key
	switch {
	case tokens.is(0, "execute"):
		s.Kind = Write // unless the Session finds the prepared statement
	case tokens.is(0, "deallocate"):
		s.preparedName = tokens[len(tokens)-1].key
	case tokens.is(1, "transaction") && tokens.at(2).kind == literal:
		s.Kind = Write
	default:
		if i := tokens.indexOf("as"); i > 0 && i+1 < len(tokens) && !tokens.is(i+1, "prepare") {
			s.preparedStatement = newStatement(dialect, tokens[i+1:])
		}
	}
}

// buildTargetLabel combines the verb in tokens[0] with the first identifier after it, such as the table of an INSERT or ALTER.
func buildTargetLabel(tokens tokenList) string {
	i := 1
	for tokens.is(i, "into", "from", "only", "ignore", "low_priority", "high_priority", "delayed", "quick", "table", "tables",
		"unique", "index", "concurrently", "if", "not", "exists", "or", "replace", "temporary", "temp", "unlogged") {
		i++
	}
	if target := tokens.at(i); target.isIdentifier() {
		return buildLabel(tokens[0].key, target.key)
	}
	return slugify(tokens[0].key)
}

func buildLabel(verb, qualifiedName string) string {
	return slugify(verb + " " + qualifiedName[strings.LastIndexByte(qualifiedName, '.')+1:])
}

// slugify reduces text to the characters that are allowed in a trial id.
func slugify(text string) string {
	words := strings.FieldsFunc(strings.ToLower(text), func(r rune) bool {
		return (r < 'a' || r > 'z') && (r < '0' || r > '9') && r != '_'
	})
	return cmp.Or(strings.Join(words, "-"), "sql")
}

// Cache memoizes parsing for one connection, because most clients send a statement's text on every execution.
// The zero value is an empty cache.
type Cache struct{ entries map[string][]*Statement }

// Statements with inline values never repeat, so a full cache is cleared.
const maxCacheEntries, maxCachedSQLBytes = 128, 2 << 10

// Parse is the cached form of the function Parse. The caller must not modify the result.
func (c *Cache) Parse(dialect Dialect, sql []byte) []*Statement {
	if statements, ok := c.entries[string(sql)]; ok {
		return statements
	}
	text := string(sql)
	statements := Parse(dialect, text)
	if len(text) <= maxCachedSQLBytes {
		if c.entries == nil || len(c.entries) == maxCacheEntries {
			c.entries = map[string][]*Statement{}
		}
		c.entries[text] = statements
	}
	return statements
}

// ParseOne returns the first statement of sql, or an empty statement: the text of a prepared statement may be empty.
func (c *Cache) ParseOne(dialect Dialect, sql []byte) *Statement {
	if statements := c.Parse(dialect, sql); len(statements) > 0 {
		return statements[0]
	}
	return &Statement{}
}
