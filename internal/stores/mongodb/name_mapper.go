package mongodb

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"go.mongodb.org/mongo-driver/v2/bson"
)

// maxDatabaseNameBytes is the server's limit, which includes the sandbox's prefix.
const maxDatabaseNameBytes = 63

// nameMapper maps a consumer's database names to those of its sandbox on the server.
type nameMapper struct {
	// prefix starts the server's name of each of the sandbox's databases.
	prefix string
	// defaultDB is the database in the store's URL.
	defaultDB string
	// authDB is the authentication database of the store's user, or "" if the store has no user.
	authDB string
}

var serverWideCommands = strings.Fields(`shutdown fsync setparameter configurefailpoint killop killsessions killallsessions
	killallsessionsbypattern replsetinitiate replsetreconfig replsetstepdown replsetfreeze applyops
	setdefaultrwconcern setfeaturecompatibilityversion setclusterparameter`)

func isHello(name string) bool { return name == "hello" || name == "ismaster" }

func (m nameMapper) addPrefix(name string) string    { return m.prefix + name }
func (m nameMapper) removePrefix(text string) string { return strings.Replace(text, m.prefix, "", 1) }

// rewriteCommand returns command with the sandbox's database names, or an error if it cannot be restricted to them.
func (m nameMapper) rewriteCommand(command bson.Raw) (bson.Raw, error) {
	name, collection := parseCommandName(command)
	db := asString(command.Lookup("$db"))
	prefixed := editString(m.addPrefix)
	edits := map[string]fieldEdit{"$db": prefixed}
	switch name {
	case "getmore":
		collection = asString(command.Lookup("collection"))
	case "renamecollection":
		collection, edits["renameCollection"], edits["to"] = "", prefixed, prefixed
	case "bulkwrite":
		edits["nsInfo"] = editNested(map[string]fieldEdit{"ns": prefixed})
	case "aggregate":
		target := editNested(map[string]fieldEdit{"db": prefixed})
		merge := editNested(map[string]fieldEdit{"into": target})
		edits["pipeline"] = editNested(map[string]fieldEdit{"$out": target, "$merge": merge})
	}
	switch {
	case isHello(name):
		return editFields(command, m.buildHelloEdits()), nil
	case slices.Contains(serverWideCommands, name), hasField(command, "pipeline", "0", "$changeStream", "allChangesForCluster"):
		return nil, fmt.Errorf("this %s command would affect other trials: disable it for the test", command.Index(0).Key())
	case name == "saslstart" || name == "saslcontinue" || name == "authenticate":
		if m.authDB == "" {
			return nil, errors.New("the client logs in to MongoDB: set its `user` and `password` in the store's settings")
		}
		edits["$db"] = replaceWith(m.authDB)
	case db == "local" || db == "config" || (db == "admin" && !usesCollections(name, collection)):
		delete(edits, "$db")
	case len(m.addPrefix(db)) > maxDatabaseNameBytes:
		return nil, fmt.Errorf("the database name %q is too long: the limit is %d bytes", db, maxDatabaseNameBytes-len(m.prefix))
	}
	return editFields(command, edits), nil
}

// usesCollections distinguishes a command on consumer data in the admin database from an administrative command.
func usesCollections(name, collection string) bool {
	return name == "listcollections" || collection == "$cmd.listCollections" ||
		(collection != "" && name != "getlog" && !strings.HasPrefix(collection, "$cmd"))
}

// buildHelloEdits disables compression, so that messages can be decoded, and speculative authentication,
// so that the client authenticates with saslStart, which the decoder redirects to authDB.
func (m nameMapper) buildHelloEdits() map[string]fieldEdit {
	edits := map[string]fieldEdit{
		"compression":             removeField,
		"speculativeAuthenticate": removeField,
		"saslSupportedMechs": editString(func(name string) string {
			_, user, _ := strings.Cut(name, ".")
			return m.authDB + "." + user
		}),
	}
	if m.authDB == "" {
		edits["saslSupportedMechs"] = removeField
	}
	return edits
}

// rewriteReply removes the sandbox's prefix from reply, because it would differ between trials if the consumer stored it,
// and reports the proxy's address as that of the only replica set member.
func (m nameMapper) rewriteReply(name string, reply bson.Raw, addresses []string) bson.Raw {
	unprefixed := editString(m.removePrefix)
	edits := map[string]fieldEdit{"errmsg": unprefixed, "writeErrors": editNested(map[string]fieldEdit{"errmsg": unprefixed})}
	cursor := map[string]fieldEdit{"ns": unprefixed}
	edits["cursor"] = editNested(cursor)
	switch {
	case isHello(name):
		edits["hosts"], edits["primary"], edits["me"] = replaceWith(addresses), replaceWith(addresses[0]), replaceWith(addresses[0])
	case name == "bulkwrite":
		cursor["firstBatch"] = edits["writeErrors"]
	case hasField(reply, "cursor", "postBatchResumeToken"): // a change stream
		cursor["firstBatch"] = editNested(map[string]fieldEdit{"ns": editNested(map[string]fieldEdit{"db": unprefixed})})
		cursor["nextBatch"] = cursor["firstBatch"]
	case name == "listdatabases":
		edits["databases"] = func(databases bson.RawValue) any {
			visible := bson.A{}
			for _, db := range listDocuments(databases) {
				if strings.HasPrefix(getName(db), m.prefix) {
					visible = append(visible, editFields(db, map[string]fieldEdit{"name": unprefixed}))
				}
			}
			return visible
		}
	}
	return editFields(reply, edits)
}
