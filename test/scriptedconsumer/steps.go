package main

import (
	"fmt"
	"log"
	"math/rand/v2"
	"os"
	"regexp"
	"runtime"
	"strconv"
	"time"

	"github.com/google/uuid"
	"github.com/jackc/pgx/v5/pgxpool"
)

// task is one execution of a routine, and of those that it jumps to.
type task struct {
	*consumer
	message
	values         map[string]any
	remainingSteps []step
	session        *pgxpool.Conn
}

func (t *task) handle(steps []step) {
	for err := t.run(steps); err != nil; err = t.run(t.routines["error"]) {
		log.Printf("%s: %v", t.id, err)
	}
}

func (t *task) run(steps []step) error {
	defer t.releaseSession()
	for t.remainingSteps = steps; len(t.remainingSteps) > 0; {
		next := t.remainingSteps[0]
		t.remainingSteps = t.remainingSteps[1:]
		if err := t.runStep(next[0], t.expandArguments(next[1:])); err != nil {
			return err
		}
	}
	return nil
}

var placeholderPattern = regexp.MustCompile(`\{\w+\}`)

func (t *task) expandArguments(args []string) (expanded []string) {
	t.values["now"], t.values["uuid"] = time.Now().UTC().Format(time.RFC3339Nano), uuid.NewString()
	t.values["random"] = 1 + rand.IntN(1e8) //nolint:gosec // not a secret
	for _, arg := range args {
		expanded = append(expanded, placeholderPattern.ReplaceAllStringFunc(arg, func(name string) string {
			return formatValue(t.values[name[1:len(name)-1]])
		}))
	}
	return expanded
}

func formatValue(value any) string {
	if value == nil {
		return ""
	}
	return fmt.Sprint(value)
}

func (t *task) runStep(verb string, args []string) (err error) {
	switch verb {
	case "if", "unless": // VALUE STEP
		if isTrue := args[0] != "" && args[0] != "0" && args[0] != "false"; isTrue == (verb == "if") {
			return t.runStep(args[1], args[2:])
		}
	case "goto": // ROUTINE
		t.remainingSteps = t.routines[args[0]]
	case "return":
		t.remainingSteps = nil
	case "fork": // the remaining steps run concurrently with later messages
		go t.newTask(t.message).handle(t.remainingSteps)
		t.remainingSteps = nil
	case "let": // NAME VALUE
		t.values[args[0]] = args[1]
	case "sleep": // DURATION
		time.Sleep(must(time.ParseDuration(args[0])))
	case "busy-wait": // DURATION
		for end := time.Now().Add(must(time.ParseDuration(args[0]))); time.Now().Before(end); {
			runtime.Gosched()
		}
	case "block":
		blockForever()
	case "exit":
		os.Exit(1)
	case "test-and-set": // KEY: returns whether this process has set the key before
		_, t.values["last"] = t.seenKeys.LoadOrStore(args[0], true)
	case "file-exists": // PATH: lets a test change the behavior between the baseline runs and the trials
		t.values["last"] = fileExists(args[0])
	case "wait-for-file": // PATH
		for !fileExists(args[0]) {
			time.Sleep(50 * time.Millisecond)
		}
	case "create-file": // PATH
		exitOnError(os.WriteFile(args[0], nil, 0o600))
	case "buffer":
		t.mu.Lock()
		defer t.mu.Unlock()
		t.buffer = append(t.buffer, t.message)
	case "flush": // N ROUTINE: runs ROUTINE on each buffered message, or returns if there are fewer than N
		return t.flush(must(strconv.Atoi(args[0])), t.routines[args[1]])
	case "store-offset": // [in-order]
		t.broker.storeOffset(t.message, len(args) > 0)
	case "ack": // [in-order]
		t.broker.storeOffset(t.message, len(args) > 0)
		t.commit()
	case "commit":
		t.commit()
	case "nack", "reject":
		t.broker.nack(t.message, verb == "nack")
	case "publish": // DESTINATION ID [BODY]
		if len(args) > 2 {
			return t.broker.publish(args[0], args[1], []byte(args[2]))
		}
		return t.broker.publish(args[0], args[1], t.body)
	case "disconnect":
		t.broker.disconnect()
	default:
		t.values["last"], err = t.sendRequest(verb, args)
	}
	return err
}

func fileExists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}

func (t *task) commit() {
	if err := t.broker.commit(); err != nil {
		log.Printf("ack: %v", err)
		if steps, ok := t.routines["ack-error"]; ok {
			t.remainingSteps = steps
		}
	}
}

func (t *task) flush(minCount int, steps []step) error {
	t.mu.Lock()
	defer t.mu.Unlock()
	if len(t.buffer) < minCount {
		t.remainingSteps = nil
		return nil
	}
	for ; len(t.buffer) > 0; t.buffer = t.buffer[1:] {
		if err := t.newTask(t.buffer[0]).run(steps); err != nil {
			return err
		}
	}
	return nil
}
