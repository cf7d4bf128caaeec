package mongodb

import (
	"github.com/samber/lo"

	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/mqdup/mqdup/verify/snapshot"
)

// maxBufferedBytes limits the documents buffered while a collection's columns are inferred. A larger collection is read twice.
const maxBufferedBytes = 16 << 20

func (n *namespace) Snapshot(ctx context.Context, sink snapshot.Sink) error {
	collections, err := n.listCollections(ctx)
	for i := 0; i < len(collections) && err == nil; i++ {
		if !collections[i].isView {
			err = n.snapshotCollection(ctx, collections[i], sink)
		}
	}
	if err != nil {
		return fmt.Errorf("read MongoDB: %w", err)
	}
	return nil
}

func (n *namespace) snapshotCollection(ctx context.Context, c collection, sink snapshot.Sink) error {
	table := snapshot.Table{Store: n.store.Name, Name: c.name, Unique: c.uniqueKeys()}
	if c.db != n.defaultDB {
		table.Name = c.db + "." + c.name
	}
	columns := columnSet{}
	for _, name := range slices.Concat(table.Unique...) {
		columns[name] = nil
	}
	var buffered []bson.Raw
	size := 0
	err := n.scanCollection(ctx, c, func(document bson.Raw) {
		columns.addDocument(document)
		size += len(document)
		if size <= maxBufferedBytes {
			buffered = append(buffered, slices.Clone(document))
		}
	})
	if err != nil {
		return err
	}

	table.Columns = columns.sortedColumns()
	sink.Table(table)
	columnIndexes := lo.SliceToMapI(table.Columns, func(column snapshot.Column, index int) (string, int) { return column.Name, index })
	emitRow := func(document bson.Raw) {
		cells := slices.Repeat(snapshot.Row{snapshot.Null}, len(columnIndexes))
		for _, field := range listElements(document) {
			if i, ok := columnIndexes[field.Key()]; ok {
				cells[i] = formatCell(field.Value())
			}
		}
		sink.Row(cells)
	}
	if size > maxBufferedBytes {
		return n.scanCollection(ctx, c, emitRow)
	}
	for _, document := range buffered {
		emitRow(document)
	}
	return nil
}

// uniqueKeys returns _id and the fields of each unique index that is not partial and has only top-level fields.
func (c collection) uniqueKeys() [][]string {
	keys := [][]string{{"_id"}}
	for _, index := range c.indexes {
		names := lo.Map(listElements(asDocument(index.Lookup("key"))), func(field bson.RawElement, _ int) string { return field.Key() })
		hasNestedField := strings.Contains(strings.Join(names, ""), ".")
		if isTrue(index.Lookup("unique")) && !hasField(index, "partialFilterExpression") && !hasNestedField {
			keys = append(keys, names)
		}
	}
	return keys
}

// columnSet maps each top-level field to its column, or to nil if the field has had no non-null value yet.
type columnSet map[string]*snapshot.Column

func (s columnSet) addDocument(document bson.Raw) {
	for _, field := range listElements(document) {
		name, value := field.Key(), field.Value()
		column, generated := s[name], name == "_id" && value.Type == bson.TypeObjectID
		switch {
		case value.Type == bson.TypeNull:
		case column == nil:
			column = &snapshot.Column{Type: inferType(value), Generated: generated}
		case column.Type != inferType(value):
			*column = snapshot.Column{}
		default:
			column.Generated = column.Generated && generated
		}
		s[name] = column
	}
}

func (s columnSet) sortedColumns() []snapshot.Column {
	return lo.Map(slices.Sorted(maps.Keys(s)), func(name string, _ int) snapshot.Column {
		column := lo.FromPtr(s[name])
		column.Name = name
		return column
	})
}
