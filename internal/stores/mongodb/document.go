package mongodb

import (
	"encoding/json"
	"fmt"
	"math"
	"math/big"
	"slices"
	"strconv"
	"strings"
	"time"
	"uuid"

	"github.com/samber/lo"
	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/mqdup/mqdup/internal/protocol"
	"github.com/mqdup/mqdup/internal/stores"
	"github.com/mqdup/mqdup/verify/snapshot"
)

// maxDepth exceeds the server's limit of 200 nesting levels.
const maxDepth = 256

// validateDocument checks document recursively, so that later code can assume valid BSON.
func validateDocument(document bson.Raw, depth int) (err error) {
	if depth > maxDepth {
		return fmt.Errorf("a document has more than %d nesting levels, which MongoDB also rejects: flatten it", maxDepth)
	}
	defer func() {
		if recover() != nil { // the bson package panics on some invalid lengths
			err = errMalformed
		}
	}()
	fields, err := document.Elements()
	if err != nil || document.Validate() != nil {
		return errMalformed
	}
	for _, field := range fields {
		switch value := field.Value(); value.Type {
		case bson.TypeEmbeddedDocument, bson.TypeArray:
			if err := validateDocument(value.Value, depth+1); err != nil {
				return err
			}
		default:
			_ = toJSONValue(value)
		}
	}
	return nil
}

// listElements returns the fields of a valid document or array.
func listElements(document bson.Raw) []bson.RawElement {
	fields, _ := document.Elements()
	return fields
}

// asDocument returns value's bytes if it is a document or an array, and nil otherwise.
func asDocument(value bson.RawValue) bson.Raw {
	if value.Type != bson.TypeEmbeddedDocument && value.Type != bson.TypeArray {
		return nil
	}
	return value.Value
}

func listDocuments(array bson.RawValue) []bson.Raw {
	items := listElements(asDocument(array))
	return lo.FilterMap(items, func(item bson.RawElement, _ int) (bson.Raw, bool) { return item.Value().DocumentOK() })
}

func asString(value bson.RawValue) string {
	text, _ := value.StringValueOK()
	return text
}

func asInt64(value bson.RawValue) int64 {
	n, _ := value.AsInt64OK()
	return n
}

func isTrue(value bson.RawValue) bool { return value.Type == bson.TypeBoolean && value.Boolean() }

func hasField(document bson.Raw, path ...string) bool { return !document.Lookup(path...).IsZero() }

// newDocument builds a document from alternating names and values.
func newDocument(namesAndValues ...any) bson.Raw {
	d := bson.D{}
	for pair := range slices.Chunk(namesAndValues, 2) {
		d = append(d, bson.E{Key: fmt.Sprint(pair[0]), Value: pair[1]})
	}
	document, err := bson.Marshal(d)
	if err != nil {
		panic(err) // callers pass only types that can be marshaled
	}
	return document
}

// fieldEdit returns a field's new value, or nil to remove the field.
type fieldEdit func(bson.RawValue) any

// editFields returns a copy of document with each edit applied to the field of that name, if it exists.
func editFields(document bson.Raw, edits map[string]fieldEdit) bson.Raw {
	return editFieldsFunc(document, func(name string) fieldEdit { return edits[name] })
}

func editFieldsFunc(document bson.Raw, findEdit func(name string) fieldEdit) bson.Raw {
	out := make([]byte, 4, len(document)+32)
	for _, field := range listElements(document) {
		if edit := findEdit(field.Key()); edit == nil {
			out = append(out, field...)
		} else if value := edit(field.Value()); value != nil {
			out = append(out, listElements(newDocument(field.Key(), value))[0]...)
		}
	}
	return putSize(append(out, 0))
}

// addField returns a copy of document with the field appended, or document itself if it already has the field.
func addField(document bson.Raw, name string, value any) bson.Raw {
	if hasField(document, name) {
		return document
	}
	return putSize(append(document[:len(document)-1:len(document)-1], newDocument(name, value)[4:]...))
}

func removeField(bson.RawValue) any { return nil }

func replaceWith(value any) fieldEdit { return func(bson.RawValue) any { return value } }

// editString applies transform to a string, and leaves other values unchanged.
func editString(transform func(string) string) fieldEdit {
	return func(value bson.RawValue) any {
		if text, ok := value.StringValueOK(); ok && transform(text) != text {
			return transform(text)
		}
		return value
	}
}

// editNested applies edits to a document, or to each document in an array, and leaves other values unchanged.
func editNested(edits map[string]fieldEdit) fieldEdit {
	return func(value bson.RawValue) any {
		switch value.Type {
		case bson.TypeEmbeddedDocument:
			return editFields(value.Value, edits)
		case bson.TypeArray:
			value.Value = editFieldsFunc(value.Value, func(string) fieldEdit { return editNested(edits) })
		}
		return value
	}
}

// toJSONValue converts value to a JSON-encodable Go value. Equal numbers of different BSON types give the same result,
// as do documents that differ only in field order, such as those marshaled from a Go map.
func toJSONValue(value bson.RawValue) any {
	switch value.Type {
	case bson.TypeEmbeddedDocument:
		return lo.SliceToMap(listElements(value.Value), func(field bson.RawElement) (string, any) {
			return field.Key(), toJSONValue(field.Value())
		})
	case bson.TypeArray:
		return lo.Map(listElements(value.Value), func(item bson.RawElement, _ int) any { return toJSONValue(item.Value()) })
	case bson.TypeNull, bson.TypeUndefined:
		return nil
	case bson.TypeString:
		return value.StringValue()
	case bson.TypeBoolean:
		return value.Boolean()
	case bson.TypeInt32, bson.TypeInt64, bson.TypeDouble, bson.TypeDecimal128:
		return toJSONNumber(value)
	case bson.TypeDateTime:
		return value.Time().UTC().Format(time.RFC3339Nano)
	case bson.TypeTimestamp:
		seconds, _ := value.Timestamp()
		return time.Unix(int64(seconds), 0).UTC().Format(time.RFC3339)
	case bson.TypeObjectID:
		return value.ObjectID().Hex()
	case bson.TypeBinary:
		_, data := value.Binary()
		if inferType(value) == snapshot.UUID {
			return uuid.UUID(data).String()
		}
		return data
	default:
		return value.String()
	}
}

// toJSONNumber returns a json.Number without an exponent, or a string for NaN and the infinities.
func toJSONNumber(value bson.RawValue) any {
	if f, ok := value.DoubleOK(); ok {
		text := strconv.FormatFloat(f, 'f', -1, 64)
		if math.IsNaN(f) || math.IsInf(f, 0) {
			return text
		}
		return json.Number(text)
	}
	if d, ok := value.Decimal128OK(); ok {
		exact, ok := new(big.Rat).SetString(d.String())
		if !ok {
			return d.String()
		}
		decimals, _ := exact.FloatPrec()
		return json.Number(exact.FloatString(decimals))
	}
	return json.Number(strconv.FormatInt(value.AsInt64(), 10))
}

func inferType(value bson.RawValue) snapshot.Type {
	switch value.Type {
	case bson.TypeEmbeddedDocument, bson.TypeArray:
		return snapshot.JSON
	case bson.TypeBoolean:
		return snapshot.Bool
	case bson.TypeInt32, bson.TypeInt64, bson.TypeDouble, bson.TypeDecimal128:
		return snapshot.Number
	case bson.TypeDateTime, bson.TypeTimestamp:
		return snapshot.Time
	case bson.TypeBinary:
		subtype, data := value.Binary()
		if len(data) == len(uuid.UUID{}) && (subtype == bson.TypeBinaryUUID || subtype == bson.TypeBinaryUUIDOld) {
			return snapshot.UUID
		}
		return snapshot.Bytes
	default:
		return snapshot.Text
	}
}

// formatCell returns the text of value in a snapshot row.
func formatCell(value bson.RawValue) string {
	switch v := toJSONValue(value).(type) {
	case nil:
		return snapshot.Null
	case string:
		return v
	case json.Number:
		return string(v)
	case []byte:
		return string(v)
	default:
		return stores.EncodeJSON(v)
	}
}

// writeValue writes value in readable form, and stops once text is longer than protocol.MaxTextBytes.
func writeValue(text *strings.Builder, value bson.RawValue) {
	brackets := map[bson.Type]string{bson.TypeEmbeddedDocument: "{}", bson.TypeArray: "[]"}[value.Type]
	if brackets == "" {
		scalar := strings.TrimPrefix(formatCell(value), "\x00") // the prefix of snapshot.Null
		scalar = scalar[:min(len(scalar), protocol.MaxTextBytes)]
		if value.Type == bson.TypeString || inferType(value) == snapshot.Bytes {
			scalar = strconv.Quote(scalar)
		}
		text.WriteString(scalar)
		return
	}
	text.WriteByte(brackets[0])
	for i, field := range listElements(value.Value) {
		if text.Len() > protocol.MaxTextBytes {
			return
		}
		if i > 0 {
			text.WriteString(", ")
		}
		if value.Type != bson.TypeArray {
			text.WriteString(field.Key() + ": ")
		}
		writeValue(text, field.Value())
	}
	text.WriteByte(brackets[1])
}
