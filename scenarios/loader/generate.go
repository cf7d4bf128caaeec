package loader

import (
	"cmp"
	"encoding/json"
	"fmt"
	"reflect"
	"strconv"
	"strings"

	"github.com/invopop/jsonschema"
	"github.com/samber/lo"
)

// storeSnippet is what Template writes for one type of store.
type storeSnippet struct{ name, envVariable, settings string }

var (
	sqlSnippet = storeSnippet{"db", "DATABASE_URL",
		"    # setup: schema.sql   # or a directory of migrations, unless the consumer creates its own tables\n"}
	outputSnippet = storeSnippet{"out", "", "    name: receipts   # where the consumer publishes\n"}
	storeSnippets = map[string]storeSnippet{
		"redis":   {"cache", "REDIS_URL", ""},
		"mongodb": {"mongo", "MONGODB_URL", ""},
		"http":    {"api", "API_URL", "    # idempotency_key: Idempotency-Key   # calls that share this header count once\n"},
		"queue":   outputSnippet,
		"topic":   outputSnippet,
	}
)

// Template returns a commented scenario for a broker type and a list of store types. It is valid without any other file.
func Template(broker string, stores []string) (string, error) {
	broker, err := matchChoice(broker, broker, "broker", listTypeNames(brokerTypes))
	if err != nil {
		return "", err
	}
	if len(stores) > maxStores {
		return "", fmt.Errorf("there are more than %d stores; specify fewer", maxStores)
	}
	var storeLines, envLines strings.Builder
	fmt.Fprintf(&envLines, "    %s: ${broker.url}\n", lo.Ternary(broker == kafka, "KAFKA_BROKERS", "AMQP_URL"))
	useCounts := map[string]int{}
	for _, typeName := range stores {
		if typeName, err = matchChoice(typeName, typeName, "store", listTypeNames(storeTypes)); err != nil {
			return "", err
		}
		storeType, _ := findServerType(typeName)
		if required := storeType.requiredBroker; required != "" && required != broker {
			return "", fmt.Errorf("a %s store requires %s; use %s with %s", typeName, required, getInputKey(broker), broker)
		}
		snippet := cmp.Or(storeSnippets[storeType.names[0]], sqlSnippet)
		useCounts[snippet.name]++
		suffix := lo.Ternary(useCounts[snippet.name] > 1, strconv.Itoa(useCounts[snippet.name]), "")
		settings := strings.Replace(snippet.settings, "receipts", "receipts"+suffix, 1)
		fmt.Fprintf(&storeLines, "  %s%s:\n    type: %s\n%s", snippet.name, suffix, typeName, settings)
		if snippet.envVariable != "" {
			fmt.Fprintf(&envLines, "    %s%s: ${%s%[2]s.url}\n", snippet.envVariable, suffix, snippet.name)
		}
	}
	if len(stores) == 0 {
		storeLines.WriteString("  {}   # such as db: {type: postgres}\n")
	}
	return fmt.Sprintf(scenarioTemplate, SchemaFile, broker, getInputKey(broker), &storeLines, &envLines), nil
}

const scenarioTemplate = `# yaml-language-server: $schema=%s

# mqdup starts every server below, and writes to no other server.
broker:
  type: %s
  %s: orders   # the input that the consumer reads

# Every store that the consumer writes to. A store that is not listed is not checked.
stores:
%s
consumer:
  command: ./consumer   # starts the consumer, in this directory; or set image or dockerfile
  # Rename these to the variables that the consumer reads. Besides .url there are .host and .port,
  # and for a database .user, .password, .database and .jdbc.
  env:
%s
# Messages as the real producer sends them. ${n} is the message's number, from 1.
# Keep at least two: some violations occur only when a later message follows.
messages:
  - body: {order_id: "o-${n}", customer: ada, cents: 100}
  - body: {order_id: "o-${n}", customer: ada, cents: 250}

# Each store must end in the same state as in a run with no fault. Invariants add your own checks:
# invariants:
#   - {store: db, unique: orders.order_id}
#   - {store: db, query: SELECT sum(cents) FROM orders, equals: 350}
`

// SchemaFile is the file name of the schema in the yaml-language-server comment that Template writes.
const SchemaFile = "mqdup.schema.json"

// Schema returns the JSON Schema of the scenario file, for editors. It lists the canonical spelling of each
// enumerated value. Load also accepts other letter cases, and makes many checks that a schema cannot express.
func Schema(faults []string) ([]byte, error) {
	schema := reflectSchema(reflect.TypeFor[scenarioSpec]())
	schema.Version = jsonschema.Version
	schema.Title = "mqdup scenario"
	schema.PatternProperties = map[string]*jsonschema.Schema{"^x-": {Description: "Defines YAML anchors; mqdup ignores it."}}

	getProperty := func(parent *jsonschema.Schema, key string) *jsonschema.Schema { return parent.Properties.Value(key) }
	broker, store := getProperty(schema, "broker"), getProperty(schema, "stores").AdditionalProperties
	knownFailure := getProperty(schema, "known").Items
	getProperty(broker, "type").Enum = lo.ToAnySlice(listTypeNames(brokerTypes))
	getProperty(getProperty(broker, "exchanges").Items, "type").Enum = lo.ToAnySlice(exchangeTypes)
	getProperty(store, "type").Enum = lo.ToAnySlice(listTypeNames(storeTypes))
	getProperty(store, "expect").Enum = lo.ToAnySlice(guarantees)
	getProperty(knownFailure, "harm").Enum = lo.ToAnySlice(violationKinds)
	if len(faults) > 0 {
		getProperty(schema, "faults").Items.Enum = lo.ToAnySlice(faults)
		getProperty(knownFailure, "fault").Enum = append(lo.ToAnySlice(faults), baselineFault)
	}
	getProperty(schema, "thresholds").PropertyNames = newAnyOf(
		&jsonschema.Schema{Enum: lo.ToAnySlice(metricNames)},
		&jsonschema.Schema{Pattern: `^[^.]+\.(` + strings.Join(storeMetricNames, "|") + `)$`},
	)
	text, err := json.MarshalIndent(schema, "", "  ")
	return append(text, '\n'), err
}

func reflectSchema(t reflect.Type) *jsonschema.Schema {
	reflector := jsonschema.Reflector{Anonymous: true, DoNotReference: true, Mapper: mapFlexibleType, LookupComment: getDescription}
	schema := reflector.ReflectFromType(t)
	schema.Version = ""
	return schema
}

func getDescription(t reflect.Type, fieldName string) string {
	if fieldName == "" {
		return ""
	}
	field, _ := t.FieldByName(fieldName)
	return field.Tag.Get("doc")
}

// mapFlexibleType returns the schema of a Go type that accepts several YAML types, or nil for any other.
func mapFlexibleType(t reflect.Type) *jsonschema.Schema {
	scalar := newTypeUnion("string", "number", "boolean", "null")
	envReference := &jsonschema.Schema{Type: "string", Pattern: `\$\{env\.`}
	switch reflect.Zero(t).Interface().(type) {
	case string: // a password or a database name may be all digits
		return newTypeUnion("string", "number")
	case int:
		return newAnyOf(newTypeUnion("integer"), envReference)
	case bool:
		return newAnyOf(newTypeUnion("boolean"), envReference)
	case rawValue:
		return newTypeUnion("string", "number", "boolean", "null", "object", "array")
	case rawScalar:
		return scalar
	case rawEquals:
		return newAnyOf(scalar, reflectSchema(reflect.TypeFor[storeQuerySpec]()))
	case rawSetup:
		paths, command := reflectSchema(reflect.TypeFor[[]string]()), reflectSchema(reflect.TypeFor[setupCommandSpec]())
		return newAnyOf(newTypeUnion("string"), paths, command)
	case interface{ isOrderedMap() }:
		return &jsonschema.Schema{Type: "object", AdditionalProperties: reflectSchema(t.Elem().Field(1).Type)}
	}
	return nil
}

func newTypeUnion(names ...string) *jsonschema.Schema {
	return &jsonschema.Schema{Extras: map[string]any{"type": names}}
}

func newAnyOf(schemas ...*jsonschema.Schema) *jsonschema.Schema {
	return &jsonschema.Schema{AnyOf: schemas}
}
