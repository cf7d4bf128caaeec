package mongodb

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/dustin/go-humanize/english"
	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/mqdup/mqdup/internal/protocol"
)

// controlCommands manage the connection or read metadata, and are never steps. getMore is included because
// it only continues a read that was already a step, or polls a change stream.
var controlCommands = strings.Fields(`hello ismaster ping buildinfo saslstart saslcontinue authenticate getnonce logout
	startsession endsessions refreshsessions getmore killcursors listcollections listindexes listdatabases
	getparameter getlog getcmdlineopts hostinfo whatsmyuri connectionstatus serverstatus replsetgetstatus
	replsetgetconfig dbstats collstats explain getlasterror atlasversion`)

// parseCommandName returns the command's name in lower case and its collection, if any.
func parseCommandName(command bson.Raw) (name, collection string) {
	first, err := command.IndexErr(0)
	if err != nil {
		return "", ""
	}
	return strings.ToLower(first.Key()), asString(first.Value())
}

func classifyCommand(command bson.Raw) protocol.CallKind {
	switch name, _ := parseCommandName(command); name {
	case "find", "count", "distinct":
		return protocol.Read
	case "aggregate":
		if !slices.ContainsFunc(listDocuments(command.Lookup("pipeline")), func(stage bson.Raw) bool {
			return hasField(stage, "$out") || hasField(stage, "$merge")
		}) {
			return protocol.Read
		}
	case "committransaction":
		return protocol.Commit
	case "aborttransaction":
		return protocol.Rollback
	}
	return protocol.Write
}

// buildCall returns the call for request m, or nil for a control command.
func buildCall(m *message) *protocol.Call {
	name, collection := parseCommandName(m.body)
	if name == "" || slices.Contains(controlCommands, name) {
		return nil
	}
	summary := strings.TrimSpace(m.body.Index(0).Key() + " " + collection)
	call := &protocol.Call{Kind: classifyCommand(m.body), Statement: summary, NoReply: m.flags&moreToCome != 0}
	if terms := listStatementTerms(m); len(terms) > 0 {
		call.Statement += " {" + strings.Join(terms, ", ") + "}"
	}
	call.Label = cmp.Or(map[protocol.CallKind]string{protocol.Commit: "commit", protocol.Rollback: "rollback"}[call.Kind],
		strings.ToLower(strings.ReplaceAll(summary, " ", "-")))

	var text strings.Builder
	text.WriteString(summary)
	for _, name := range []string{"filter", "query", "key", "update", "pipeline"} {
		if value := m.body.Lookup(name); !value.IsZero() && name != m.body.Index(0).Key() {
			text.WriteByte(' ')
			writeValue(&text, value)
		}
	}
	for _, name := range []string{"documents", "updates", "deletes", "indexes", "nsInfo", "ops"} {
		for _, document := range m.findDocuments(name) {
			if text.Len() <= protocol.MaxTextBytes {
				text.WriteByte(' ')
				writeValue(&text, bson.RawValue{Type: bson.TypeEmbeddedDocument, Value: document})
			}
		}
	}
	call.Text = protocol.TruncateText(text.String())
	return call
}

// listStatementTerms returns a command's filter fields, operators and stages. They are sorted, because a client's map
// order may be random. A path is truncated at its first dot, because the rest may be message data, as in seen.m-1.
func listStatementTerms(m *message) []string {
	terms := map[string]bool{}
	addFieldNames := func(document bson.Raw, prefix string) {
		for _, field := range listElements(document) {
			if name, _, _ := strings.Cut(field.Key(), "."); strings.HasPrefix(name, prefix) {
				terms[name] = true
			}
		}
	}
	operations := slices.Concat(m.findDocuments("updates"), m.findDocuments("deletes"), m.findDocuments("ops"))
	for _, part := range append(operations, m.body) {
		for _, name := range []string{"filter", "query", "q"} {
			addFieldNames(asDocument(part.Lookup(name)), "")
		}
		for _, name := range []string{"update", "u", "updateMods"} {
			addFieldNames(asDocument(part.Lookup(name)), "$")
		}
		for _, name := range []string{"upsert", "remove"} {
			if isTrue(part.Lookup(name)) {
				terms[name] = true
			}
		}
	}
	for _, stage := range m.findDocuments("pipeline") {
		addFieldNames(stage, "$")
	}
	for _, target := range m.findDocuments("nsInfo") {
		terms[asString(target.Lookup("ns"))] = true
	}
	return slices.Sorted(maps.Keys(terms))
}

func buildAnswer(call *protocol.Call, reply bson.Raw) protocol.Answer {
	a := protocol.Answer{Call: call, Text: "OK"}
	if failure := findError(reply); failure != nil {
		text := fmt.Sprintf("error %d %s", asInt64(failure.Lookup("code")), asString(failure.Lookup("errmsg")))
		return protocol.Answer{Call: call, Text: protocol.TruncateText(text), Failed: true}
	}
	var count int64
	switch {
	case hasField(reply, "nInserted"): // bulkWrite
		for _, name := range []string{"nInserted", "nMatched", "nUpserted", "nDeleted"} {
			count += asInt64(reply.Lookup(name))
		}
	case hasField(reply, "n"):
		count = asInt64(reply.Lookup("n"))
	case hasField(reply, "lastErrorObject"):
		count = asInt64(reply.Lookup("lastErrorObject", "n"))
	case hasField(reply, "values"):
		count = int64(len(listElements(asDocument(reply.Lookup("values")))))
	case hasField(reply, "cursor") && call.Kind == protocol.Read:
		count = int64(len(listElements(asDocument(reply.Lookup("cursor", "firstBatch")))))
	default:
		return a
	}
	a.Text, a.Empty = english.Plural(int(count), "document", ""), count == 0
	return a
}

// findError returns the document in reply that has an error code and message, or nil.
func findError(reply bson.Raw) bson.Raw {
	failures := listDocuments(reply.Lookup("writeErrors"))
	if asInt64(reply.Lookup("nErrors")) > 0 { // bulkWrite reports errors among its results
		results := listDocuments(reply.Lookup("cursor", "firstBatch"))
		failures = slices.DeleteFunc(results, func(result bson.Raw) bool { return !hasField(result, "code") })
	}
	switch {
	case asInt64(reply.Lookup("ok")) != 1:
		return reply
	case len(failures) > 0:
		return failures[0]
	}
	return asDocument(reply.Lookup("writeConcernError"))
}
