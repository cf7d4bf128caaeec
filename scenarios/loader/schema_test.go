package loader

import (
	"bytes"
	"fmt"
	"strings"
	"testing"

	"github.com/santhosh-tekuri/jsonschema/v6"
	"go.yaml.in/yaml/v4"
)

// newSchemaValidator returns a function that validates YAML text against the schema, as an editor does.
func newSchemaValidator(t *testing.T) func(text string) error {
	t.Helper()
	text, err := Schema(newOptions().Faults)
	assertEqual(t, err, nil)
	assertEqual(t, bytes.Contains(text, []byte(`"description": "A fixed user name."`)), true)
	document, err := jsonschema.UnmarshalJSON(bytes.NewReader(text))
	assertEqual(t, err, nil)
	compiler := jsonschema.NewCompiler()
	assertEqual(t, compiler.AddResource(SchemaFile, document), nil)
	schema := compiler.MustCompile(SchemaFile)
	return func(text string) error {
		var scenario any
		// Editors read YAML 1.2, which has no dates.
		assertEqual(t, yaml.Load([]byte(strings.ReplaceAll(text, "2027-06-30", `"2027-06-30"`)), &scenario), nil)
		return schema.Validate(scenario)
	}
}

func TestSchema(t *testing.T) {
	validate := newSchemaValidator(t)
	assertEqual(t, validate(readWalletScenario(t)), nil)
	assertEqual(t, validate(validScenario+"x-a: 1\nthresholds: {db.latency_p99: 1s}\n"+
		"invariants: [{store: db, query: a, equals: {store: db, query: b}}]"), nil)
	for _, text := range []string{
		withoutMessages, validScenario + "timout: 1s", validScenario + "faults: [crsh]",
		validScenario + "thresholds: {lag: 1}", strings.Replace(validScenario, "postgres", "oracle", 1),
	} {
		if validate(text) == nil {
			t.Errorf("the schema accepts\n%s", text)
		}
	}
}

func TestTemplateIsValid(t *testing.T) {
	validate := newSchemaValidator(t)
	for broker, stores := range map[string][]string{
		"Kafka":    {"PostgreSQL", "mariadb", "mongodb", "redis", "http", "topic", "topic"},
		"rabbitmq": {"queue"},
		"kafka":    nil,
	} {
		text, err := Template(broker, stores)
		assertEqual(t, err, nil)
		assertEqual(t, strings.HasPrefix(text, "# yaml-language-server: $schema=mqdup.schema.json\n"), true)
		assertEqual(t, validate(text), nil)
		scenario := mustParse(t, text)
		assertEqual(t, len(scenario.Stores), len(stores))
		_, err = scenario.MessageGenerator()
		assertEqual(t, err, nil)
	}
	_, err := Template("kafka", []string{"postgress"})
	assertEqual(t, fmt.Sprint(err), `unknown store "postgress"; did you mean "postgres"?`)
}
