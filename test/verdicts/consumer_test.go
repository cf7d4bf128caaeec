// Package verdicts_test checks mqdup's verdicts, end to end, on consumers whose behavior is easy to misclassify.
// Each consumer is a script for ../scriptedconsumer.
package verdicts_test

import (
	"cmp"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/mqdup/mqdup/inject"
	"github.com/mqdup/mqdup/internal/engine"
	"github.com/mqdup/mqdup/internal/engine/enginetest"
	"github.com/mqdup/mqdup/internal/launch"
	"github.com/mqdup/mqdup/scenarios"
	"github.com/mqdup/mqdup/scenarios/loader"
)

// consumerBinary is the output path of the build. Git ignores it.
const consumerBinary = "../../bin/scriptedconsumer"

// The idle timeout is a fifth of a scenario's timeout. shortTimeout is for consumers that incur it many times.
const defaultTimeout, shortTimeout = 10 * time.Second, 6 * time.Second

func TestMain(m *testing.M) {
	// These tests mostly wait, and the Runner limits the CPU use. The command line can still override this.
	err := flag.Set("test.parallel", "24")
	if err == nil {
		build := exec.Command("go", "build", "-o", consumerBinary, "../scriptedconsumer")
		build.Stderr = os.Stderr
		err = build.Run()
	}
	if err != nil {
		fmt.Println(err)
		os.Exit(1)
	}
	enginetest.Main(m)
}

// Steps that many scripts share.
const (
	credit         = `redis INCRBY balance:{account} {cents}`
	checkDedupeKey = `redis EXISTS done:{id}; if {last} goto duplicate`
	setDedupeKey   = `redis SET done:{id} 1 EX 86400`
	claimDedupeKey = `redis SET done:{id} 1 NX EX 86400; unless {last} goto duplicate`
	// creditOnce sets the dedupe key and credits atomically. Its result is 0 for a duplicate.
	creditOnce = `redis EVAL "if redis.call('SET', KEYS[1], 1, 'NX', 'EX', 86400) then ` +
		`return redis.call('INCRBY', KEYS[2], ARGV[1]) end return 0" 2 done:{id} balance:{account} {cents}`
	charge     = `call /charges order={order}`
	chargeOnce = charge + ` {order}`

	// defaultRoutines apply unless a script redefines them.
	defaultRoutines = "duplicate: ack\nerror: sleep 50ms; goto message\n"
)

type object = map[string]any

// consumer is a script and its scenario. The stores are those that the script uses.
type consumer struct {
	script    string
	rabbitmq  bool
	broker    object // additional keys
	stores    object // additional stores, or overrides of the default ones
	env       object // the consumer's additional variables
	allow     []string
	messages  []object // two orders by default
	extraKeys object   // additional keys of the scenario
	timeout   time.Duration
}

// newOrders returns messages of one class. No sum of their amounts equals another sum, or twice another.
func newOrders(count int) (messages []object) {
	for i, cents := range []int{100, 370, 1300, 4900, 17000, 61000}[:count] {
		messages = append(messages, newOrder(i+1, object{"cents": cents}))
	}
	return messages
}

func newOrder(number int, fields object) object {
	body := object{"order": fmt.Sprint("o-", number), "account": "ada"}
	maps.Copy(body, fields)
	return object{"id": fmt.Sprint("m-", number), "body": body}
}

func (c consumer) buildScenario(t *testing.T) *scenarios.Scenario {
	t.Helper()
	broker := object{"type": "kafka", "topic": "orders"}
	if c.rabbitmq {
		broker = object{"type": "rabbitmq", "queue": "orders"}
	}
	maps.Copy(broker, c.broker)

	stores := object{}
	for name, store := range map[string]struct {
		verbs []string
		keys  object
	}{
		"cache": {[]string{" redis ", " multi "}, object{"type": "redis"}},
		"db":    {[]string{" sql "}, object{"type": "postgres", "setup": "testdata/schema.sql"}},
		"api":   {[]string{" call "}, object{"type": "http", "idempotency_key": "Idempotency-Key"}},
	} {
		for _, verb := range store.verbs {
			if strings.Contains(c.script, verb) {
				stores[name] = store.keys
			}
		}
	}
	maps.Copy(stores, c.stores)

	env := object{"SCRIPT": defaultRoutines + strings.TrimSpace(c.script), "BROKER": "${broker.url}", "INSTANCE": "${instance.id}"}
	for _, name := range []string{"cache", "db", "api"} {
		if stores[name] != nil {
			env[strings.ToUpper(name)] = "${" + name + ".url}"
		}
	}
	maps.Copy(env, c.env)

	if c.messages == nil {
		c.messages = newOrders(2)
	}
	consumerKeys := object{"command": consumerBinary, "env": env}
	if c.allow != nil {
		consumerKeys["allow"] = c.allow
	}
	file := object{
		"broker": broker, "stores": stores, "consumer": consumerKeys,
		"messages": c.messages, "timeout": cmp.Or(c.timeout, defaultTimeout).String(),
	}
	maps.Copy(file, c.extraKeys)
	text, err := json.MarshalIndent(file, "", " ") // JSON is YAML
	if err != nil {
		t.Fatal(err)
	}
	scenario, err := loader.Parse(filepath.Base(t.Name())+".yaml", text, loader.Options{Faults: inject.Names()})
	if err != nil {
		t.Fatal(err)
	}
	return scenario
}

// selectTrials returns the options that select the given faults, or one trial by its id.
func selectTrials(faults ...string) engine.Options {
	if len(faults) == 1 && (strings.Contains(faults[0], "/") || faults[0] == "none") {
		return engine.Options{Trial: faults[0]}
	}
	return engine.Options{Faults: faults}
}

func (c consumer) run(t *testing.T, faults ...string) outcome {
	t.Helper()
	return c.runWith(t, selectTrials(faults...))
}

// runWithTrialMarker replaces {marker} in the script with the path of a file that exists during the trials but not
// during the baseline runs. Files whose names extend that path are also deleted before each baseline attempt.
func (c consumer) runWithTrialMarker(t *testing.T, options engine.Options) outcome {
	t.Helper()
	directory := filepath.Join(t.TempDir(), "markers")
	marker := filepath.Join(directory, "trials")
	options.OnProgress = func(progress engine.Progress) {
		var err error
		if progress.Phase == "trials" {
			err = os.WriteFile(marker, nil, 0o600)
		} else if strings.HasPrefix(progress.Phase, "baseline run") {
			err = errors.Join(os.RemoveAll(directory), os.Mkdir(directory, 0o700))
		}
		if err != nil {
			t.Error(err)
		}
	}
	c.script = markerPattern.ReplaceAllStringFunc(c.script, func(argument string) string {
		return `"` + strings.Replace(argument, "{marker}", marker, 1) + `"`
	})
	return c.runWith(t, options)
}

var markerPattern = regexp.MustCompile(`\{marker\}[\w.]*`)

func (c consumer) runWith(t *testing.T, options engine.Options) outcome {
	t.Helper()
	scenario := c.buildScenario(t)
	return newOutcome(t, enginetest.StartRunner(t, launch.Embedded, scenario).Run(t.Context(), scenario, options))
}
