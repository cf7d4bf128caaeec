package loader

import (
	"fmt"
	"regexp"
	"strings"
	"testing"

	"github.com/mqdup/mqdup/scenarios"
)

func buildAliasBomb() string {
	var text strings.Builder
	text.WriteString("x-0: &a0 [x, x, x, x, x, x, x, x, x]\n")
	for i := 1; i < 12; i++ {
		fmt.Fprintf(&text, "x-%d: &a%[1]d [%s]\n", i, strings.Repeat(fmt.Sprintf("*a%d, ", i-1), 9))
	}
	return text.String()
}

// Each case contains one mistake, and must produce exactly one error.
func TestValidationErrors(t *testing.T) {
	withStore := func(store string) string {
		return rabbitMQLine + "stores:\n  " + store + "\n" + consumerLine + messagesLine
	}
	withBroker := func(broker string) string { return "broker: " + broker + "\n" + consumerLine + messagesLine }
	withConsumer := func(consumer string) string {
		return rabbitMQLine + storesLine + "consumer: " + consumer + "\n" + messagesLine
	}
	for _, test := range []struct{ text, position, expected string }{
		{"", "1:1", "the file is empty"},
		{"# only a comment\n", "1:1", "the file is empty"},
		{"- a", "1:1", "a scenario must be a map"},
		{validScenario + "---\nname: b", "6:1", "a second YAML document"},
		{validScenario + "name: a\nname: b", "6:1", `"name" is already on line 5`},
		{"broker:\n\ttype: kafka", "2:1", "indented with a tab"},
		{withoutMessages + "messages:\n  - body: {ref: t-${n}}", "5:20", "needs quotes"},
		{withoutMessages + "messages: [{body: ${n}}]", "4:20", "needs quotes"},
		{validScenario + "name: \xff", "", "save the file as UTF-8"},
		{"name:\u00a0a\n" + validScenario, "2:7", "no-break space"},
		{validScenario + "timout: 1s", "5:1", `did you mean "timeout"?`},
		{validScenario + "Timeout: 1s", "5:1", `did you mean "timeout"?`},
		{validScenario + "timeout: 30", "5:10", "with its unit"},
		{validScenario + "faults: [crash, ack-los]", "5:17", `did you mean "ack-loss"?`},
		{validScenario + "faults: []", "5:9", "no fault would be injected"},
		{validScenario + "faults: crash", "5:9", "must be a list"},
		{validScenario + "ignore: [bd.audit]", "5:10", `unknown store "bd"`},
		{validScenario + "name: ${env.UNSET}", "5:7", `"UNSET" is not set`},
		{validScenario + "name: ${n}", "5:7", "only in `messages`"},
		{validScenario + "name: a ${b", "5:7", "unterminated"},
		{withoutMessages, "1:1", "`messages` is missing"},
		{withoutMessages + "mesages: [{body: x}]", "4:1", `did you mean "messages"?`},

		{withBroker("{type: kafak, topic: in, port: 1}"), "1:16", `did you mean "kafka"?`},
		{withBroker("{type: kafka, queue: in, port: 1}"), "1:23", "write `topic`"},
		{withBroker("{type: kafka, port: 1}"), "1:9", "`topic` is missing"},
		{withBroker("{type: rabbitmq, port: 1, exchanges: [{name: a}]}"), "1:9", "write any name"},
		{withBroker("{type:kafka, topic: in, port: 1}"), "1:10", "space after the colon"},
		{withBroker("{type: rabbitmq, queue: in, port: 1, partitions: 2}"), "1:46", "does not apply to the type rabbitmq"},
		{withBroker("{type: kafka, topic: in, port: 1, partitions: 0}"), "1:55", "from 1 to 1000"},
		{withBroker("{type: kafka, topic: in, port: x}"), "1:40", "must be an integer"},
		{withBroker("{type: kafka, topic: in}"), "1:9", `not given the address of "broker"`},
		{withBroker("kafka"), "1:9", "must be a map"},

		{withStore("db: {type: postgres}"), "3:3", "pass ${db.url}"},
		{withStore("db: {type: postgres, port: 5672}"), "3:30", `"broker" is also pinned to this port`},
		{withStore("db: {type: postgres, port: 1, setup: no.sql}"), "3:40", `cannot read "no.sql"`},
		{withStore("db: {type: redis, port: 1, setup: .}"), "3:37", "contains no .redis"},
		{withStore("db: {type: redis, port: 1, database: a}"), "3:40", "must be a number"},
		{withStore("db:"), "3:6", "must be a map"},
		{withStore("env: {type: redis}"), "3:3", `cannot be named "env"`},
		{withStore("a.b: {type: redis}"), "3:3", "not a valid store name"},
		{withStore(strings.Repeat("é", 64) + ": {type: redis}"), "3:3", "up to 63 letters"},
		{withStore("out: {type: topic}"), "3:15", "write `type: queue`"},
		{withStore("out: {type: queue, port: 1}"), "3:22", "`port` does not apply"},
		{withStore("out: {type: queue, name: in}"), "3:28", "names the input"},
		{withStore("api: {type: http, port: 1, setup: schema.sql}"), "3:30", "`setup` does not apply"},
		{withStore("api: {type: http, port: 1, routes: [{match: POST pay/x}]}"), "3:47", "is not a valid route"},
		{withStore("api: {type: http, port: 1, routes: [{match: /a}, {match: /a}]}"), "3:60", "an earlier route"},

		{withConsumer("{env: {A: b}}"), "3:11", "`command` is missing"},
		{withConsumer("{command: [a, b]}"), "3:21", "must be a string"},
		{withConsumer("{image: a, dockerfile: b}"), "3:34", "mutually exclusive"},
		{withConsumer("{command: a, allow: ['http://a']}"), "3:32", "host:port"},
		{withConsumer(`{command: "a ${db.ur}"}`), "3:21", "did you mean ${db.url}?"},
		{withConsumer(`{command: "a ${bank.jdbc}"}`), "3:21", "bank.url, bank.host, bank.port"},
		{withConsumer(`{command: "a ${HOME}"}`), "3:21", "write ${env.NAME}"},
		{withConsumer(`{command: "a '${db.url}"}`), "3:21", "check its quotes"},
		{withConsumer(`{command: 'a \${db.url}'}`), "3:21", "backslash does not escape"},
		{withConsumer(`{command: "cat <<'E'\n${db.url}\nE"}`), "3:21", "here-document"},
		{withConsumer(`{command: a, build: "${db.url}"}`), "3:31", "only in the consumer's"},

		{withoutMessages + "messages: [{id: a}]", "4:12", "`body` is missing"},
		{withoutMessages + "messages: [{body: a, file: b}]", "4:28", "mutually exclusive"},
		{withoutMessages + "messages: [{body: !!binary '#'}]", "4:19", "not base64"},
		{withoutMessages + "messages: [{body: a, properties: {typ: a}}]", "4:35", `did you mean "type"?`},
		{kafkaLine + consumerLine + "messages: [{body: a, exchange: b}]", "3:22", "does not apply to kafka"},

		{validScenario + "invariants: [{store: db}]", "5:14", "has no condition"},
		{validScenario + "invariants: [{store: db, unique: ref}]", "5:34", "table.column"},
		{validScenario + "invariants: [{store: db, count: 1}]", "5:14", "`query` is missing"},
		{validScenario + "invariants: [{store: bnk, count: 1}]", "5:22", `did you mean "bank"?`},
		{validScenario + "invariants: [{store: bank, count: '${messages} / 2'}]", "5:35", "non-negative integer"},
		{validScenario + "invariants: [{store: bank, count: '${messages} / (1-1)'}]", "5:35", "simple arithmetic"},
		{validScenario + "invariants: [{store: bank, count: '2 / ${messages}'}]", "5:35", "simple arithmetic"},
		{validScenario + "invariants: [{store: bank, count: '${messages} // 2'}]", "5:35", "simple arithmetic"},
		{validScenario + "invariants: [{store: db, query: SELECT a, b FROM t, equals: 1}]", "5:43", "a comma inside"},
		{validScenario + "invariants:\n- {name: a, store: bank, count: 1}\n- {name: a, store: bank, count: 1}", "7:10", "line 6 has the same name"},
		{validScenario + "known: [{fault: crash, harm: lost, reason: r, until: 30/06/2027}]", "5:54", "YYYY-MM-DD"},
		{validScenario + "known: [{fault: crash, harm: duplicate, reason: r, until: 2027-06-30}]", "5:30", `did you mean "duplicated"?`},
		{validScenario + "known: [{fault: soak, harm: lost, reason: r, until: 2027-06-30}]", "5:17", "a failed soak cannot be accepted"},
		{validScenario + "thresholds: {duplicate_rate: 5}", "5:30", "percentage"},
		{validScenario + "thresholds: {db.latency_p95: 1s}", "5:14", `did you mean "latency_p99"?`},

		{buildAliasBomb(), "", "more than 500000 values"},
		{"a: &a [*a]", "", "nested more than 64 levels deep"},
		{"a: " + strings.Repeat("[", 100) + strings.Repeat("]", 100), "1:68", "nested more than 64 levels deep"},
		{"a: " + strings.Repeat("[", 100_000), "", "nested more than 64 levels deep"},
		{strings.Repeat("#", maxFileBytes+1), "1:1", "larger than 4 MiB"},
		{withoutMessages + "messages: [{body: a, count: 99999999999999999999}]", "4:29", "from 1 to 100000"},
		{withoutMessages + "messages: [{body: a, count: 100000}, {body: a}]", "4:38", "more than 100000 messages"},
		{withoutMessages + "messages: [{count: 100000, body: " + strings.Repeat("a", 3000) + "}]", "4:20", "more than 256 MiB"},
	} {
		t.Run(test.expected, func(t *testing.T) {
			_, err := Parse("testdata/s.yaml", []byte(test.text), newOptions())
			actual := fmt.Sprint(err)
			hasPosition := strings.HasPrefix(actual, "testdata/s.yaml:"+test.position)
			isOneErrorWithHint := strings.Contains(actual, "; ") && !strings.Contains(actual, "\n")
			if !hasPosition || !isOneErrorWithHint || !strings.Contains(actual, test.expected) {
				t.Errorf("expected one error at %s, actual:\n%s", test.position, actual)
			}
		})
	}
}

func TestAllErrorsAreReportedInSourceOrder(t *testing.T) {
	_, err := Parse("s.yaml", []byte("timeout: x\n"+validScenario+"nme: a\nfaults: [crsh]"), newOptions())
	assertEqual(t, regexp.MustCompile(`(?m)^s.yaml:\d+`).FindAllString(fmt.Sprint(err), -1), []string{"s.yaml:1", "s.yaml:6", "s.yaml:7"})
}

func TestErrorsContainNoSecret(t *testing.T) {
	for _, setting := range []string{
		`password: "${pa'ss}"`, `password: *pa-ss`, `password: !pa'ss x`, `password:pa'ss`, `password: a,pa'ss`, `password: [pa'ss]`,
		`port: "${env.SECRET}"`, `expect: "${env.SECRET}"`, `setup: "${env.SECRET}"`, `user: "${env.A:-pa'ss}"`,
	} {
		_, err := Parse("s.yaml", []byte(rabbitMQLine+consumerLine+messagesLine+"stores: {db: {type: mysql, "+setting+"}}"), newOptions())
		if err == nil || regexp.MustCompile(`pa['-]ss`).MatchString(err.Error()) {
			t.Errorf("%s: expected an error without the secret, actual %v", setting, err)
		}
	}
}

func FuzzParse(f *testing.F) {
	f.Add(strings.Replace(readWalletScenario(f), "schema.sql", "testdata", 1))
	f.Add(validScenario + "invariants: [{store: bank, count: '-(2 * ${messages}) / -1'}]\nthresholds: {db.latency_p99: 1s}")
	f.Add(kafkaLine + "consumer: {command: 'a \"$(b ${broker.url})\"'}\n" +
		"messages: [&m {id: ~, headers: {a: [1]}, body: !!binary AA==}, {<<: *m}]")
	hasPosition := regexp.MustCompile(`^s\.yaml:[1-9]\d*:[1-9]\d*: `)
	externalPath := regexp.MustCompile(`\.\.|[\s"'\[,]/\S`)
	f.Fuzz(func(t *testing.T, text string) {
		if externalPath.MatchString(text) {
			t.Skip("the input may name a file outside the package")
		}
		scenario, err := Parse("s.yaml", []byte(text), newOptions())
		if err != nil {
			if !hasPosition.MatchString(err.Error()) {
				t.Fatalf("an error has no position: %v", err)
			}
			return
		}
		if len(scenario.Envelopes()) == 0 {
			t.Fatal("a scenario with no messages was accepted")
		}
		scenario.ExpandCommand(scenario.Consumer.Command, scenarios.Values{})
		scenario.InvariantsFor(0)
	})
}
