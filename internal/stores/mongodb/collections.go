package mongodb

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo"
	"go.mongodb.org/mongo-driver/v2/mongo/options"

	"github.com/mqdup/mqdup/internal/stores"
)

// collection describes a collection or view. db has no sandbox prefix.
type collection struct {
	db, name string
	isView   bool
	options  bson.Raw
	indexes  []bson.Raw
	// documents is set only in a template.
	documents []bson.Raw
}

func getName(document bson.Raw) string { return asString(document.Lookup("name")) }

func (n *namespace) openCollection(c collection) *mongo.Collection {
	return n.server.client.Database(n.addPrefix(c.db)).Collection(c.name)
}

// listCollections returns the sandbox's collections and views, sorted by database and name.
func (n *namespace) listCollections(ctx context.Context) ([]collection, error) {
	names, err := n.server.client.ListDatabaseNames(ctx, newDocument("name", bson.Regex{Pattern: "^" + n.prefix}))
	if err != nil {
		return nil, err
	}
	var collections []collection
	for _, name := range names {
		db := strings.TrimPrefix(name, n.prefix)
		specs, err := n.server.client.Database(name).ListCollectionSpecifications(ctx, newDocument())
		if err != nil {
			return nil, err
		}
		for _, spec := range specs {
			if strings.HasPrefix(spec.Name, "system.") {
				continue
			}
			c := collection{db: db, name: spec.Name, isView: spec.Type == "view", options: spec.Options}
			if !c.isView {
				if c.indexes, err = newCursorReader(ctx)(n.openCollection(c).Indexes().List(ctx)); err != nil {
					return nil, err
				}
			}
			slices.SortFunc(c.indexes, func(a, b bson.Raw) int { return cmp.Compare(getName(a), getName(b)) })
			collections = append(collections, c)
		}
	}
	slices.SortFunc(collections, func(a, b collection) int { return cmp.Or(cmp.Compare(a.db, b.db), cmp.Compare(a.name, b.name)) })
	return collections, nil
}

// scanCollection visits the documents of c in natural order. A document is valid only until visit returns.
func (n *namespace) scanCollection(ctx context.Context, c collection, visit func(bson.Raw)) error {
	cursor, err := n.openCollection(c).Find(ctx, newDocument())
	if err != nil {
		return err
	}
	return visitCursor(ctx, cursor, visit)
}

func visitCursor(ctx context.Context, cursor *mongo.Cursor, visit func(bson.Raw)) error {
	for cursor.Next(ctx) {
		visit(cursor.Current)
	}
	return cmp.Or(cursor.Err(), cursor.Close(ctx))
}

// newCursorReader returns a function that takes the results of a call that opens a cursor, and reads all its documents.
func newCursorReader(ctx context.Context) func(*mongo.Cursor, error) ([]bson.Raw, error) {
	return func(cursor *mongo.Cursor, err error) (documents []bson.Raw, _ error) {
		if err == nil {
			err = visitCursor(ctx, cursor, func(document bson.Raw) { documents = append(documents, slices.Clone(document)) })
		}
		return documents, err
	}
}

// template is a saved initial state, shared by the sandboxes that are reset to it.
type template struct {
	collections []collection
	clones      *stores.ClonePool[*namespace]
}

func (s *server) newTemplate(collections []collection) *template {
	t := &template{collections: collections}
	createClone := func(ctx context.Context) (*namespace, error) { return s.createNamespace(ctx, t) }
	t.clones = stores.NewClonePool(s.tasks, createClone, nil)
	return t
}

func (n *namespace) SaveInitialState(ctx context.Context) error {
	collections, err := n.listCollections(ctx)
	for i := 0; i < len(collections) && err == nil; i++ {
		if !collections[i].isView {
			collections[i].documents, err = newCursorReader(ctx)(n.openCollection(collections[i]).Find(ctx, newDocument()))
		}
	}
	if err != nil {
		return fmt.Errorf("read MongoDB: %w", err)
	}
	t := n.server.newTemplate(collections)
	n.template.Swap(t).clones.Release()
	t.clones.PrepareSpare()
	return nil
}

// restoreCollections makes the sandbox's collections equal to expected. Creating a collection is slow,
// so if its definition is unchanged, only its documents are restored.
func (n *namespace) restoreCollections(ctx context.Context, expected []collection) error {
	actual, err := n.listCollections(ctx)
	if err != nil {
		return fmt.Errorf("reset MongoDB: %w", err)
	}
	for _, c := range actual {
		if !slices.ContainsFunc(expected, c.hasSameDefinition) {
			if err := n.openCollection(c).Drop(ctx); err != nil {
				return fmt.Errorf("drop %s: %w", c.name, err)
			}
		}
	}
	for _, c := range expected {
		if slices.ContainsFunc(actual, c.hasSameDefinition) {
			err = n.restoreDocuments(ctx, c)
		} else {
			err = n.createCollection(ctx, c)
		}
		if err != nil {
			return fmt.Errorf("reset %s: %w", c.name, err)
		}
	}
	return nil
}

func (c collection) hasSameDefinition(other collection) bool {
	return c.db == other.db && c.name == other.name && bytes.Equal(c.options, other.options) &&
		slices.EqualFunc(c.indexes, other.indexes, slices.Equal)
}

func (n *namespace) createCollection(ctx context.Context, c collection) error {
	db, command := n.openCollection(c).Database(), newDocument("create", c.name)
	for _, option := range listElements(c.options) {
		command = addField(command, option.Key(), option.Value())
	}
	if err := db.RunCommand(ctx, command).Err(); err != nil {
		return err
	}
	isImplicit := func(index bson.Raw) bool { return getName(index) == "_id_" || hasField(index, "clustered") }
	if indexes := slices.DeleteFunc(slices.Clone(c.indexes), isImplicit); len(indexes) > 0 {
		if err := db.RunCommand(ctx, newDocument("createIndexes", c.name, "indexes", indexes)).Err(); err != nil {
			return err
		}
	}
	return n.insertDocuments(ctx, c)
}

func (n *namespace) insertDocuments(ctx context.Context, c collection) error {
	if len(c.documents) == 0 {
		return nil
	}
	_, err := n.openCollection(c).InsertMany(ctx, c.documents, options.InsertMany().SetBypassDocumentValidation(true))
	return err
}

// restoreDocuments reverts inserts and updates individually. After any other change it reinserts all documents,
// because a query without a sort depends on their natural order.
func (n *namespace) restoreDocuments(ctx context.Context, c collection) error {
	if c.isView {
		return nil
	}
	if len(c.documents) > 0 {
		var deletions, replacements []mongo.WriteModel
		matchCount := 0
		err := n.scanCollection(ctx, c, func(document bson.Raw) {
			id := document.Lookup("_id")
			if matchCount == len(c.documents) || !id.Equal(c.documents[matchCount].Lookup("_id")) {
				deletions = append(deletions, mongo.NewDeleteOneModel().SetFilter(newDocument("_id", id)))
				return
			}
			if original := c.documents[matchCount]; !bytes.Equal(document, original) {
				model := mongo.NewReplaceOneModel().SetFilter(newDocument("_id", id))
				replacements = append(replacements, model.SetReplacement(original))
			}
			matchCount++
		})
		writes := slices.Concat(deletions, replacements)
		if err != nil || (matchCount == len(c.documents) && len(writes) == 0) {
			return err
		}
		if matchCount == len(c.documents) {
			// Two documents that swapped a unique value cannot be restored one at a time.
			_, err := n.openCollection(c).BulkWrite(ctx, writes, options.BulkWrite().SetBypassDocumentValidation(true))
			if !mongo.IsDuplicateKeyError(err) {
				return err
			}
		}
	}
	if _, err := n.openCollection(c).DeleteMany(ctx, newDocument()); err != nil {
		return err
	}
	return n.insertDocuments(ctx, c)
}
