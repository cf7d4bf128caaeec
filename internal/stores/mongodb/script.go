package mongodb

import (
	"github.com/samber/lo"

	"context"
	"encoding/json"
	"errors"
	"fmt"
	"path/filepath"
	"strings"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo"

	"github.com/mqdup/mqdup/internal/protocol"
	"github.com/mqdup/mqdup/scenarios"
	"github.com/mqdup/mqdup/verify/snapshot"
)

// Apply runs commands in extended JSON, given as an array or as a sequence of documents.
// A command may specify its database in $db.
func (n *namespace) Apply(ctx context.Context, script scenarios.Script) error {
	if strings.EqualFold(filepath.Ext(script.Path), ".js") {
		return fmt.Errorf(`%s: mqdup does not run JavaScript: write the commands as JSON, such as {"create": "orders"}, `+
			"or make the setup a command that runs mongosh", script.Path)
	}
	text := strings.TrimPrefix(script.Text, "\uFEFF")
	decoder := json.NewDecoder(strings.NewReader(text))
	if strings.HasPrefix(strings.TrimSpace(text), "[") {
		_, _ = decoder.Token() // consume the opening bracket
	}
	for more := true; more; {
		rest := text[decoder.InputOffset():]
		start := len(text) - len(strings.TrimLeft(rest, ", \t\r\n"))
		var err error
		if more = decoder.More(); more {
			err = n.applyNextCommand(ctx, decoder)
		} else if tail := strings.TrimSpace(rest); tail != "" && tail != "]" {
			err = errors.New("unexpected text after the last command: put all commands in one array, or use no array")
		}
		if err != nil {
			return fmt.Errorf("%s:%d: %w", script.Path, 1+strings.Count(text[:start], "\n"), err)
		}
	}
	return nil
}

func (n *namespace) applyNextCommand(ctx context.Context, decoder *json.Decoder) error {
	var text json.RawMessage
	if err := decoder.Decode(&text); err != nil {
		return fmt.Errorf("this command is not valid JSON: %w", err)
	}
	db, command, err := n.prepareCommand(text)
	if err != nil {
		return err
	}
	if err := db.RunCommand(ctx, command).Err(); err != nil {
		return errors.New(n.removePrefix(err.Error()))
	}
	return nil
}

// prepareCommand parses a user's command and rewrites it for the sandbox.
func (n *namespace) prepareCommand(text []byte) (*mongo.Database, bson.Raw, error) {
	var command bson.Raw
	if err := bson.UnmarshalExtJSON(text, false, &command); err != nil || !json.Valid(text) || len(listElements(command)) == 0 {
		return nil, nil, fmt.Errorf(`%.40q is not a MongoDB command in extended JSON, such as {"count": "orders"}`, text)
	}
	if name, _ := parseCommandName(command); name == "aggregate" {
		command = addField(command, "cursor", newDocument())
	}
	command, err := n.rewriteCommand(addField(command, "$db", n.defaultDB))
	if err != nil {
		return nil, nil, err
	}
	db := n.server.client.Database(asString(command.Lookup("$db")))
	return db, editFields(command, map[string]fieldEdit{"$db": removeField}), nil
}

// Query runs a find, count, distinct or aggregate.
func (n *namespace) Query(ctx context.Context, query string) ([]snapshot.Row, error) {
	db, command, err := n.prepareCommand([]byte(query))
	if err != nil {
		return nil, err
	}
	name, _ := parseCommandName(command)
	if classifyCommand(command) != protocol.Read {
		return nil, fmt.Errorf("this %s is not read-only: use find, count, distinct, or aggregate without $out and $merge", name)
	}
	var rows []snapshot.Row
	if name == "count" || name == "distinct" {
		var reply bson.Raw
		reply, err = db.RunCommand(ctx, command).Raw()
		if hasField(reply, "n") {
			rows = []snapshot.Row{{formatCell(reply.Lookup("n"))}}
		}
		for _, value := range listElements(asDocument(reply.Lookup("values"))) {
			rows = append(rows, snapshot.Row{formatCell(value.Value())})
		}
	} else {
		var documents []bson.Raw
		documents, err = newCursorReader(ctx)(db.RunCommandCursor(ctx, command))
		rows = lo.Map(documents, func(document bson.Raw, _ int) snapshot.Row { return toRow(document) })
	}
	if err != nil {
		return nil, errors.New(n.removePrefix(err.Error()))
	}
	return rows, nil
}

// toRow returns the values of document in order. If there are other fields, it omits an _id that is
// null (from a $group over all documents) or a generated ObjectID.
func toRow(document bson.Raw) snapshot.Row {
	var row snapshot.Row
	fields := listElements(document)
	for _, field := range fields {
		kind := field.Value().Type
		if field.Key() != "_id" || len(fields) == 1 || (kind != bson.TypeNull && kind != bson.TypeObjectID) {
			row = append(row, formatCell(field.Value()))
		}
	}
	return row
}
