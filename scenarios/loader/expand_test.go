package loader

import (
	"encoding/json"
	"os/exec"
	"testing"

	"github.com/mqdup/mqdup/scenarios"
)

func newValues() scenarios.Values {
	return scenarios.Values{
		Servers: map[string]scenarios.Address{
			"broker": {URL: "amqp://h"},
			"db":     {URL: "postgres://h?a=1&b=2", Port: "5432", Password: secret},
		},
		InstanceID:   "A",
		InstancePort: 81,
	}
}

func TestExpand(t *testing.T) {
	scenario := mustParse(t, `
broker: {type: rabbitmq, queue: in}
stores: {db: {type: postgres}, out: {type: queue}}
consumer:
  command: run
  env:
    A: ${out.url} ${instance.id}:${instance.port} $HOME $${db.url}
    B: ${env.SECRET}${db.port}
`+messagesLine)
	assertEqual(t, scenario.Expand(scenario.Consumer.Env["A"], newValues()), "amqp://h A:81 $HOME ${db.url}")
	assertEqual(t, scenario.Expand(scenario.Consumer.Env["B"], newValues()), secret+"5432")
	assertEqual(t, scenario.Secrets, []string{secret})
}

func TestShellNeverParsesExpandedValues(t *testing.T) {
	for command, expected := range map[string]string{
		`printf %s ${env.SECRET}`:                      secret,
		`printf %s "<${db.password}>"`:                 "<" + secret + ">",
		`printf %s '<${db.password}>'`:                 "<" + secret + ">",
		`printf %s "it's ${db.url}" \' ${db.url}`:      "it's postgres://h?a=1&b=2'postgres://h?a=1&b=2",
		`printf %s "$(printf %s '${env.SECRET}')"`:     secret,
		"printf %s \"`printf %s ${env.SECRET}`\"":      secret,
		"# don't\ncat <<E\n'${env.SECRET}'\nE":         "'" + secret + "'\n",
		`printf '[%s]' ${env.EMPTY} $((${db.port}+1))`: "[][5433]",
		`A=x; printf %s $A${db.port} $${A}`:            "x5432x",
	} {
		quoted, err := json.Marshal(command)
		assertEqual(t, err, nil)
		scenario := mustParse(t, rabbitMQLine+storesLine+messagesLine+"consumer: {command: "+string(quoted)+"}")
		assertEqual(t, runShell(t, scenario.ExpandCommand(scenario.Consumer.Command, newValues())), expected)
	}
	scenario := mustParse(t, rabbitMQLine+messagesLine+`consumer: {command: a, build: "printf %s ${env.SECRET}"}`)
	assertEqual(t, runShell(t, scenario.Consumer.Build), secret)
}

func runShell(t *testing.T, script string) string {
	t.Helper()
	output, err := exec.CommandContext(t.Context(), "sh", "-c", script).CombinedOutput()
	if err != nil {
		t.Errorf("%s: %v", script, err)
	}
	return string(output)
}
