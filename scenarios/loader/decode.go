package loader

import (
	"reflect"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v4"
)

// origin is embedded in each spec struct. It is the map that the struct was decoded from, for the positions of errors.
type origin struct{ *node }

func (o *origin) setOrigin(n *node) { o.node = n }

// rawValue is a field that decode leaves as a node, for the code that knows its valid forms.
type rawValue struct{ *node }

func (v *rawValue) setNode(n *node) { v.node = n }

// These are distinct types because each has its own JSON Schema.
type (
	rawScalar struct{ rawValue }
	rawSetup  struct{ rawValue }
	rawEquals struct{ rawValue }
)

// orderedMap is a YAML map with its entries in source order.
type orderedMap[T any] []struct {
	Key   *node
	Value T
}

func (orderedMap[T]) isOrderedMap() {}

// decode stores n in target, a pointer to a type of format.go. subject names n in errors. A value of the wrong kind
// is rejected and leaves target zero. The YAML library's decoder is not used, because it reformats numbers and drops positions.
func (l *loader) decode(n *node, subject string, target any) {
	targetValue := reflect.ValueOf(target).Elem()
	switch target := target.(type) {
	case *rawScalar:
		l.requireScalar(n, subject)
		target.setNode(n)
	case interface{ setNode(n *node) }:
		target.setNode(n)
	case interface{ setOrigin(n *node) }:
		target.setOrigin(n)
		if l.requireMap(n, subject) {
			l.decodeStruct(n, targetValue)
		}
	case interface{ isOrderedMap() }:
		if l.requireMap(n, subject) {
			l.decodeOrderedMap(n, targetValue)
		}
	case *string:
		if l.requireScalar(n, subject) {
			*target = l.expandEnv(n)
		}
	case *int:
		*target = l.parseInt(n, subject)
	case *bool:
		var ok bool
		if *target, ok = parseBool(l.expandEnv(n)); !ok {
			l.rejectNode(n, "%s must be a boolean; write true or false", subject)
		}
	default:
		l.decodeList(n, subject, targetValue)
	}
}

func (l *loader) decodeStruct(n *node, target reflect.Value) {
	var keys []string
	fieldsByKey := map[string]reflect.Value{}
	for _, field := range reflect.VisibleFields(target.Type()) {
		if key, _, _ := strings.Cut(field.Tag.Get("json"), ","); field.Tag.Get("doc") != "" {
			keys = append(keys, key)
			fieldsByKey[key] = target.FieldByIndex(field.Index)
		}
	}
	for i, entry := range n.entries {
		if field, isKnown := fieldsByKey[entry.key.text]; !isKnown {
			l.rejectUnknownKey(n, i, keys)
		} else if !entry.value.isNull() {
			entry.value.isPassword = entry.key.text == "password"
			l.decode(entry.value, "`"+entry.key.text+"`", field.Addr().Interface())
		}
	}
}

func (l *loader) rejectUnknownKey(parent *node, index int, validKeys []string) {
	key, value := parent.entries[index].key, parent.entries[index].value
	name, _, hasColon := strings.Cut(key.text, ":")
	switch {
	case l.hasTooManyErrors(), strings.HasPrefix(name, "x-"): // x- keys exist to define anchors
		return
	case hasColon && slices.Contains(validKeys, name):
		l.rejectNode(key, "`%s:` is not separated from its value; put a space after the colon", name)
	case value.isNull() && value.line == key.line && index > 0 && parent.entries[index-1].value.line == key.line:
		l.rejectNode(key, "a comma inside { } ends the preceding value; quote the whole value")
	default:
		l.rejectNode(key, "unknown key %s; %s", quote(name), suggestChoice(name, validKeys))
	}
	parent.hasError = true
}

func (l *loader) decodeOrderedMap(n *node, target reflect.Value) {
	target.Set(reflect.MakeSlice(target.Type(), len(n.entries), len(n.entries)))
	for i, entry := range n.entries {
		target.Index(i).Field(0).Set(reflect.ValueOf(entry.key))
		l.decode(entry.value, quote(entry.key.text), target.Index(i).Field(1).Addr().Interface())
	}
}

func (l *loader) decodeList(n *node, subject string, target reflect.Value) {
	if n.kind != yaml.SequenceNode {
		l.rejectNode(n, "%s must be a list; write [a, b], or start each entry's line with `- `", subject)
		return
	}
	target.Set(reflect.MakeSlice(target.Type(), len(n.items), len(n.items)))
	for i, item := range n.items {
		l.decode(item, "an entry of "+subject, target.Index(i).Addr().Interface())
	}
}

func (l *loader) requireMap(n *node, subject string) bool {
	if n.kind != yaml.MappingNode {
		l.rejectNode(n, "%s must be a map; write `key: value` pairs, with a space after each colon", subject)
	}
	return n.kind == yaml.MappingNode
}

func (l *loader) requireScalar(n *node, subject string) bool {
	if n.kind != yaml.ScalarNode || n.isBinary {
		l.rejectNode(n, "%s must be a string; write one value, quoted if it contains brackets or `: `", subject)
	}
	return !n.hasError
}

func (l *loader) parseInt(n *node, subject string) int {
	number, err := strconv.Atoi(strings.TrimSpace(l.expandEnv(n)))
	if err != nil && number == 0 { // on overflow Atoi returns the nearest int, which the caller's range check rejects
		l.rejectNode(n, "%s must be an integer; write it in digits", subject)
	}
	return number
}

func parseBool(text string) (value, ok bool) {
	value = strings.EqualFold(text, "true")
	return value, value || strings.EqualFold(text, "false")
}
