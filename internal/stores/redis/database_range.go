package redis

import (
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// databaseCount is the number of databases that a consumer may use, as on a server with default settings.
const databaseCount = 16

const (
	replyOK        = "+OK\r\n"
	replyInvalidDB = "-ERR DB index is out of range\r\n"
	flushScript    = `for db = ARGV[1], ARGV[2] do redis.call('SELECT', db) redis.call('FLUSHDB') end return {ok = 'OK'}`
)

// databaseRange maps a consumer's database indexes to those of the server.
type databaseRange struct {
	// baseDB is the server's index for the consumer's database 0. It is 0 on an embedded server, which is not shared.
	baseDB int
	// defaultDB is the consumer's index of the database in the store's URL.
	defaultDB int
}

func (r databaseRange) isShared() bool { return r.baseDB > 0 }

func parseDatabase(text string) (int, bool) {
	db, err := strconv.Atoi(text)
	return db, err == nil && db >= 0 && db < databaseCount
}

var qualifiedKeyPattern = regexp.MustCompile(`^db(\d+)/`)

// formatKeyName returns a key's name in snapshots: key in defaultDB, and dbN/key elsewhere or if key has that form itself.
func (r databaseRange) formatKeyName(db int, key string) string {
	if db == r.defaultDB && (!strings.HasPrefix(key, "db") || !qualifiedKeyPattern.MatchString(key)) {
		return key
	}
	return "db" + strconv.Itoa(db) + "/" + key
}

// parseKeyName is the inverse of formatKeyName.
func (r databaseRange) parseKeyName(name string) (db int, key string) {
	if match := qualifiedKeyPattern.FindStringSubmatch(name); match != nil {
		if db, ok := parseDatabase(match[1]); ok {
			return db, name[len(match[0]):]
		}
	}
	return r.defaultDB, name
}

var changesDatabasePattern = regexp.MustCompile(`(?i)\.p?call\s*\(\s*['"](select|flushall|swapdb|move)['"]`)

// rewriteCommand restricts c to the sandbox's databases and removes its credentials. It returns replacement words
// for the server, or a replacement reply for the client, or neither if c can be forwarded unchanged.
func (r databaseRange) rewriteCommand(c command) (words []string, reply string, err error) {
	fullName := c.name
	if slices.Contains([]string{"CLIENT", "CONFIG", "SCRIPT", "FUNCTION", "ACL"}, fullName) {
		fullName += " " + c.upperArg(0)
	}
	switch fullName {
	case "AUTH", "SCRIPT FLUSH": // other sandboxes depend on the scripts that they loaded
		return nil, replyOK, nil
	case "HELLO":
		if i := slices.IndexFunc(c.words(), matchWord("AUTH")); i > 0 && i+2 <= len(c.args) {
			return slices.Delete(c.words(), i, i+3), "", nil
		}
	case "SELECT":
		return r.mapDatabaseArgs(c, 0)
	case "MOVE":
		return r.mapDatabaseArgs(c, 1)
	case "SWAPDB":
		return r.mapDatabaseArgs(c, 0, 1)
	case "COPY":
		if i := slices.IndexFunc(keysInRange(2, len(c.args))(c.args), matchWord("DB")); i >= 0 {
			return r.mapDatabaseArgs(c, i+3)
		}
	case "FLUSHALL":
		if r.isShared() {
			return r.buildFlushCommand(), "", nil
		}
	case "EVAL", "EVAL_RO", "SCRIPT LOAD", "FUNCTION LOAD":
		return r.rewriteScript(c)
	case "CONFIG SET":
		if c.upperArg(1) != "NOTIFY-KEYSPACE-EVENTS" {
			return nil, "", newUnsupportedError(fullName)
		}
	case "MONITOR", "SYNC", "PSYNC", "SHUTDOWN", "DEBUG", "REPLICAOF", "SLAVEOF", "FAILOVER", "MIGRATE", "CLIENT REPLY",
		"CLIENT KILL", "CLIENT PAUSE", "ACL SETUSER", "FUNCTION FLUSH", "FUNCTION DELETE":
		return nil, "", newUnsupportedError(fullName)
	}
	return nil, "", nil
}

func (r databaseRange) rewriteScript(c command) ([]string, string, error) {
	source := c.args
	if strings.HasPrefix(c.name, "EVAL") {
		source = keysInRange(0, 1)(source)
	}
	if r.isShared() && slices.ContainsFunc(source, changesDatabasePattern.MatchString) {
		return nil, "", fmt.Errorf("%s has a script that changes database, which would access the data of other trials: "+
			"select the database before calling it, or use --runtime embedded", c.name)
	}
	if c.name == "FUNCTION" && len(c.args) == 2 { // another sandbox may have loaded the library already
		return slices.Insert(c.words(), 2, "REPLACE"), "", nil
	}
	return nil, "", nil
}

// mapDatabaseArgs translates the database indexes in the arguments at argIndexes. Its results are those of rewriteCommand.
func (r databaseRange) mapDatabaseArgs(c command, argIndexes ...int) (words []string, reply string, err error) {
	words = c.words()
	for _, i := range argIndexes {
		db, ok := parseDatabase(c.upperArg(i))
		if !ok {
			return nil, replyInvalidDB, nil
		}
		words[i+1] = strconv.Itoa(r.baseDB + db)
	}
	if !r.isShared() {
		return nil, "", nil
	}
	return words, "", nil
}

// buildFlushCommand returns the command that deletes all keys in the range.
func (r databaseRange) buildFlushCommand() []string {
	return []string{"EVAL", flushScript, "0", strconv.Itoa(r.baseDB), strconv.Itoa(r.baseDB + databaseCount - 1)}
}

// checkSupport returns an error if miniredis does not implement the command, so that it is not reported as a violation.
func (r databaseRange) checkSupport(name string, reply token) error {
	isOptional := commandSpecs[name].class == classControl && name != "FUNCTION"
	if r.isShared() || isOptional || !reply.isError() ||
		!strings.Contains(reply.text, "ERR unknown command") && !strings.Contains(reply.text, "Unknown Redis command") {
		return nil
	}
	return fmt.Errorf("the embedded Redis cannot run %s (%.80s): use a real server, with --runtime container or local",
		name, reply.text)
}

func newUnsupportedError(fullName string) error {
	return fmt.Errorf("%s is not supported, because it would affect the proxy or other trials: disable it for the test", fullName)
}

func matchWord(word string) func(string) bool {
	return func(arg string) bool { return strings.EqualFold(arg, word) }
}
