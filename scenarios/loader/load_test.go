package loader

import (
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"golang.org/x/text/encoding/unicode"

	"github.com/mqdup/mqdup/scenarios"
)

const (
	secret = `pa'ss"$(echo no)${db.url}` + "`echo no`\\ *$"

	// Lines 1 to 4 of most test scenarios.
	rabbitMQLine = "broker: {type: rabbitmq, queue: in, port: 5672}\n"
	kafkaLine    = "broker: {type: kafka, topic: in, port: 9092}\n"
	storesLine   = "stores: {db: {type: postgres, port: 5432}, bank: {type: http, port: 8080}}\n"
	consumerLine = "consumer: {command: run}\n"
	messagesLine = "messages: [{body: x}]\n"

	withoutMessages = rabbitMQLine + storesLine + consumerLine
	validScenario   = withoutMessages + messagesLine
)

func newOptions() Options {
	return Options{
		Faults: []string{"ack-loss", "crash", "replay"},
		LookupEnv: func(name string) (string, bool) {
			value, ok := map[string]string{"SECRET": secret, "PORT": "6000", "EMPTY": ""}[name]
			return value, ok
		},
	}
}

func mustParse(t *testing.T, text string) *scenarios.Scenario {
	t.Helper()
	scenario, err := Parse("testdata/s.yaml", []byte(text), newOptions())
	if err != nil {
		t.Fatal(err)
	}
	return scenario
}

func assertEqual[T any](t *testing.T, actual, expected T) {
	t.Helper()
	if !reflect.DeepEqual(actual, expected) {
		t.Errorf("\nexpected %#v\nactual   %#v", expected, actual)
	}
}

func readWalletScenario(t testing.TB) string {
	t.Helper()
	text, err := os.ReadFile("testdata/wallet.yaml")
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}

func createDirectory(t *testing.T, files map[string]string) string {
	t.Helper()
	directory := t.TempDir()
	for name, text := range files {
		path := filepath.Join(directory, name)
		if err := os.MkdirAll(filepath.Dir(path), 0o750); err != nil {
			t.Fatal(err)
		}
		if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	return directory
}

func encodeUTF16(t *testing.T, text string) string {
	t.Helper()
	encoded, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(text)
	if err != nil {
		t.Fatal(err)
	}
	return encoded
}

func TestLoad(t *testing.T) {
	scenario, err := Load("testdata/wallet.yaml", newOptions())
	if err != nil {
		t.Fatal(err)
	}
	assertEqual(t, scenario.Name, "wallet top-ups")
	assertEqual(t, scenario.Broker, scenarios.Broker{Server: scenarios.Server{Type: "rabbitmq"}, Input: "topups", Partitions: 1})
	assertEqual(t, (&loader{Scenario: scenario}).listStoreNames(), []string{"db", "cache", "bank", "out"})
	assertEqual(t, scenario.Stores[0].Setup.Scripts[0].Path, filepath.Join(scenario.Directory, "schema.sql"))
	assertEqual(t, scenario.Stores[2].IdempotencyKey, "Idempotency-Key")
	assertEqual(t, scenario.Stores[3].Output, "receipts")
	assertEqual(t, scenario.Envelopes()[1], scenarios.Envelope{
		Name: "m-2", ID: "m-2", Destination: "topups", ContentType: "application/json",
		Body: []byte(`{"ref":"t-2","owner":"ada","cents":250}`),
	})
	assertEqual(t, scenario.Faults, []string{"ack-loss", "crash"})
	assertEqual(t, scenario.Invariants, []scenarios.Invariant{
		{Name: "no double top-ups", Store: "db", Unique: "topups.ref", Line: 24},
		{Name: "balances add up", Store: "db", Query: "SELECT sum(cents) FROM wallets", Equals: new("350"), Line: 25},
		{Name: "two charges", Store: "bank", Count: new(2), Line: 26},
	})
	assertEqual(t, scenario.Ignore, []string{"db.audit_log", "db.wallets.attempts"})
	assertEqual(t, scenario.KnownFailures, []scenarios.KnownFailure{{
		Fault: "replay", ViolationKind: "stale", Store: "db", Reason: "ordering fix is planned",
		ExpiryDate: time.Date(2027, 6, 30, 0, 0, 0, 0, time.UTC), Line: 29,
	}})
}

func TestDefaults(t *testing.T) {
	scenario := mustParse(t, validScenario+"invariants:\nfaults:\n")
	assertEqual(t, scenario.Name, "s")
	assertEqual(t, scenario.Timeout, 30*time.Second)
	assertEqual(t, scenario.Faults, nil)
}

func TestEquivalentSpellingsLoadIdentically(t *testing.T) {
	text := strings.Replace(readWalletScenario(t), "command: python3 consumer.py", "command: |\n    cd .\n    python3 consumer.py", 1)
	listFields := func(scenario *scenarios.Scenario) []any {
		return []any{
			scenario.Name, scenario.Broker, scenario.Stores, scenario.Consumer, scenario.Envelopes(),
			scenario.Faults, scenario.Invariants, scenario.Ignore, scenario.KnownFailures, scenario.Timeout,
		}
	}
	for name, variant := range map[string]string{
		"CRLF":             strings.ReplaceAll(text, "\n", "\r\n"),
		"byte-order mark":  byteOrderMark + text,
		"UTF-16":           encodeUTF16(t, text),
		"no final newline": strings.TrimSpace(text),
		"empty document":   text + "---\n# nothing\n",
		"spacing":          strings.NewReplacer(": ", ":   ", ", ", " ,\t", "${db.url}", "${db.url}  ", "30s", "30 s").Replace(text),
		"letter case": strings.NewReplacer(
			"rabbitmq", "RabbitMQ", "postgres", "PostgreSQL", "redis,", "REDIS,", "ack-loss", "Ack_Loss", "stale", "Stale",
		).Replace(text),
	} {
		t.Run(name, func(t *testing.T) { assertEqual(t, listFields(mustParse(t, variant)), listFields(mustParse(t, text))) })
	}
}

func TestServers(t *testing.T) {
	scenario := mustParse(t, `
x-maria: &maria {type: MariaDB, port: 1, password: 007}
broker:
  type: rabbitmq
  queue: in
  port: ${env.PORT}
  dead_letter: dead-letters
  exchanges: [{name: events, type: Topic}, {name: plain}]
  bindings: [{exchange: events, key: order.*}]
stores:
  a: *maria
  b: {port: 2, <<: *maria, image: "mariadb:10", expect: At_Least_Once}
  api:
    type: http
    port: 3
    routes: [{match: "post  /pay/{id}", body: {fee: 1.10, id: "ch_${uuid}"}, effect: false}]
`+consumerLine+messagesLine)
	assertEqual(t, scenario.Broker.Port, 6000)
	assertEqual(t, scenario.Broker.Exchanges, []scenarios.Exchange{{Name: "events", Type: "topic"}, {Name: "plain", Type: "direct"}})
	assertEqual(t, scenario.Broker.Bindings, []scenarios.Binding{{Exchange: "events", Key: "order.*", Queue: "in"}})
	assertEqual(t, scenario.Stores[0].Server, scenarios.Server{Type: "mysql", Image: "mariadb:11.4", Port: 1, Password: "007"})
	assertEqual(t, scenario.Stores[1].Server, scenarios.Server{Type: "mysql", Image: "mariadb:10", Port: 2, Password: "007"})
	assertEqual(t, scenario.Stores[1].Guarantee, "at-least-once")
	assertEqual(t, scenario.Stores[2].Routes, []scenarios.Route{
		{Match: "POST /pay/{id}", Status: 200, Body: `{"fee":1.10,"id":"ch_${uuid}"}`, HasSideEffect: new(false)},
	})
	assertEqual(t, scenario.Secrets, []string{"6000", "007"})
}

func TestInvariantFormulas(t *testing.T) {
	scenario := mustParse(t, withoutMessages+`messages: [{body: x, count: 3}]
invariants:
  - store: db
    query: q
    equals: 0.1 * ${messages}
  - {store: db, query: q, equals: "${messages} * (${messages} + 1) / 2"}
  - {store: db, query: q, equals: 1.10}
  - {store: bank, count: "2*${messages} - 1"}
  - {store: db, query: r, equals: {store: bank, query: s}}
`)
	loaded := scenario.Invariants
	assertEqual(t, []string{*loaded[0].Equals, *loaded[1].Equals, *loaded[2].Equals}, []string{"0.3", "6", "1.10"})
	scaled := scenario.InvariantsFor(1_000_000)
	assertEqual(t, []string{*scaled[0].Equals, *scaled[1].Equals, *scaled[2].Equals}, []string{"100000", "500000500000", "1.10"})
	assertEqual(t, []int{*loaded[3].Count, *scaled[3].Count}, []int{5, 1_999_999})
	assertEqual(t, []bool{scaled[0].DependsOnMessageCount, scaled[2].DependsOnMessageCount}, []bool{true, false})
	assertEqual(t, scaled[4].EqualsQuery, &scenarios.StoreQuery{Store: "bank", Query: "s"})
	assertEqual(t, []string{scaled[0].Name, scaled[1].Name, scaled[3].Name}, []string{"db: q", "db: q (2)", "bank count"})
}

func TestThresholds(t *testing.T) {
	scenario := mustParse(t, validScenario+
		"thresholds: {duplicate_rate: 0.1%, failed_transaction_rate: 0.5, max_lag: 0, db.latency_p99: 50ms}")
	assertEqual(t, scenario.Thresholds, []scenarios.Threshold{
		{MetricName: "duplicate_rate", Max: 0.001, Line: 5},
		{MetricName: "failed_transaction_rate", Max: 0.5, Line: 5},
		{MetricName: "max_lag", Max: 0, Line: 5},
		{MetricName: "db.latency_p99", Max: 0.05, Line: 5},
	})
}

func TestMigrationOrder(t *testing.T) {
	for name, test := range map[string]struct{ ordered, excluded []string }{
		"flyway": {
			[]string{"V1__a.sql", "V1_1__b.sql", "V1.2__c.sql", "V2__scale_up.sql", "V3__scale_down.sql", "V10__e.sql", "R__view.sql"},
			[]string{"U2__d.sql", "README.md"},
		},
		"golang-migrate": {[]string{"2_a.up.sql", "010_b.up.sql", "11_countdown.up.sql"}, []string{"2_a.down.sql", ".#2_a.up.sql"}},
		"prisma": {
			[]string{"0_init/migration.sql", "20240101_b/migration.sql"},
			[]string{"migration_lock.toml", "20240101_b/down.sql"},
		},
		"pairs": {[]string{"1_a_up.sql", "2_slow_down.sql"}, []string{"1_a_down.sql"}},
	} {
		t.Run(name, func(t *testing.T) {
			files := map[string]string{}
			for _, file := range slices.Concat(test.ordered, test.excluded) {
				files["m/"+file] = byteOrderMark + file
			}
			var actual []string
			for _, script := range loadSetupScripts(t, files, "m") {
				actual = append(actual, script.Text)
			}
			assertEqual(t, actual, test.ordered)
		})
	}
}

func TestDownSectionsAreRemoved(t *testing.T) {
	scripts := loadSetupScripts(t, map[string]string{
		"goose.sql":  "-- +goose Up\r\nA;\r\n-- +goose Down\r\nB;\r\n",
		"dbmate.sql": "-- migrate:down\nB;\n-- migrate:up\nA;",
	}, "[goose.sql, dbmate.sql]")
	assertEqual(t, []string{scripts[0].Text, scripts[1].Text}, []string{"-- +goose Up\r\nA;\r\n\n\n", "\n\n-- migrate:up\nA;"})
}

func TestSetupFileEncodingsAndLineEndings(t *testing.T) {
	const up = "-- +goose Up\nINSERT INTO a VALUES ('zoë');\n"
	const text = up + "-- +goose Down\nDROP TABLE a;\n"
	for _, saved := range []string{text, byteOrderMark + text, encodeUTF16(t, text), strings.ReplaceAll(text, "\n", "\r")} {
		assertEqual(t, loadSetupScripts(t, map[string]string{"a.sql": saved}, "a.sql")[0].Text, up+"\n\n")
	}
	const latin1 = "SET client_encoding = 'LATIN1'; INSERT INTO a VALUES ('zo\xeb\r');\n"
	assertEqual(t, loadSetupScripts(t, map[string]string{"a.sql": latin1}, "a.sql")[0].Text, latin1)
}

// Redaction searches Source for the text of each secret, and the digest of a UTF-8 Source must match that of the file.
func TestSourceIsOnlyConvertedToUTF8(t *testing.T) {
	assertEqual(t, mustParse(t, encodeUTF16(t, validScenario)).Source, validScenario)
	assertEqual(t, mustParse(t, byteOrderMark+validScenario).Source, byteOrderMark+validScenario)
}

func loadSetupScripts(t *testing.T, files map[string]string, setup string) []scenarios.Script {
	t.Helper()
	files["s.yaml"] = rabbitMQLine + consumerLine + messagesLine + "stores: {db: {type: postgres, port: 1, setup: " + setup + "}}"
	scenario, err := Load(filepath.Join(createDirectory(t, files), "s.yaml"), newOptions())
	if err != nil {
		t.Fatal(err)
	}
	return scenario.Stores[0].Setup.Scripts
}

func TestPathsAreRelativeToTheScenario(t *testing.T) {
	directory := createDirectory(t, map[string]string{
		"app/Dockerfile": "FROM scratch", "m.json": byteOrderMark + `{"a": "${n}"}`,
		"s.yaml": rabbitMQLine + "consumer: {dockerfile: app}\nmessages: [{file: m.json}]",
	})
	scenario, err := Load(filepath.Join(directory, "s.yaml"), newOptions())
	if err != nil {
		t.Fatal(err)
	}
	assertEqual(t, scenario.Consumer.Dockerfile, filepath.Join(directory, "app", "Dockerfile"))
	assertEqual(t, string(scenario.Envelopes()[0].Body), `{"a": "${n}"}`)
	assertEqual(t, scenario.Envelopes()[0].ContentType, "application/json")
}

func TestFind(t *testing.T) {
	directory := createDirectory(t, map[string]string{
		"b.yml": encodeUTF16(t, "broker: ["), "a.yaml": byteOrderMark + "broker: [", "c.yaml": `{"consumer": {}}`,
		"d.yml": validScenario, "notes.txt": validScenario,
		"compose.yaml": "services:\n  broker: {}\n  consumer: {}", "empty/compose.yaml": "services: {}",
	})
	paths, err := Find([]string{directory, filepath.Join(directory, "b.yml"), "missing.yaml"})
	assertEqual(t, err, nil)
	assertEqual(t, paths, []string{
		filepath.Join(directory, "a.yaml"), filepath.Join(directory, "b.yml"),
		filepath.Join(directory, "c.yaml"), filepath.Join(directory, "d.yml"), "missing.yaml",
	})
	if _, err = Find([]string{filepath.Join(directory, "empty")}); err == nil || !strings.Contains(err.Error(), "contains no scenario") {
		t.Errorf("expected an error for a directory with no scenario, actual %v", err)
	}
}
