package verdicts_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
)

// op is a step of a generated handler. Each writes to its own keys or path, so that none hides another's effect.
type op struct {
	name string
	// guard skips the remaining work if the dedupe key exists. The ack is still sent.
	guard   bool
	setsKey bool // sets the dedupe key
	// The kind of effect: adds applies on every execution, keyed applies once for each message, and absolute overwrites.
	adds, keyed, absolute bool
	store                 string // empty for the ack
	script                string // # is replaced with a letter for the op's index
}

func (o op) hasEffect() bool { return o.adds || o.keyed || o.absolute }
func (o op) isAck() bool     { return o.store == "" }

var (
	ackOp = op{name: "ack", script: "ack"}

	dedupeOps = []op{
		{name: "check", guard: true, store: "cache", script: checkDedupeKey},
		{name: "setkey", setsKey: true, store: "cache", script: setDedupeKey},
		{name: "claim", guard: true, setsKey: true, store: "cache", script: claimDedupeKey},
	}
	workOps = []op{
		{name: "add", adds: true, store: "cache", script: "redis INCRBY balance:#:{account} {cents}"},
		{name: "put", keyed: true, store: "cache", script: "redis HSET order:#:{order} cents {cents}"},
		{name: "set", absolute: true, store: "cache", script: "redis SET limit:#:{account} {cents}"},
		{name: "call", adds: true, store: "api", script: "call /charges# order={order}"},
		{name: "keyedcall", keyed: true, store: "api", script: "call /payments# order={order} {order}-#"},
		{name: "tx", setsKey: true, adds: true, store: "cache",
			script: `multi "INCRBY points:#:{account} {cents}" "SET done:{id} 1 EX 86400"`},
		{
			name: "guardedtx", guard: true, setsKey: true, adds: true, store: "cache",
			script: strings.Replace(creditOnce, "balance:", "stock:#:", 1) + "; unless {last} goto duplicate",
		},
	}
)

// errorPolicy is what a handler does when a step fails.
type errorPolicy string

const (
	retry       errorPolicy = "retry" // from the first step
	exit        errorPolicy = "exit"  // and be restarted
	skipMessage errorPolicy = "skip"  // ack, and continue with the next message
)

type handler struct {
	ops     []op
	onError errorPolicy
}

// generateHandlers returns count different handlers. A longer list starts with the shorter ones.
func generateHandlers(seed uint64, count int) (handlers []handler) {
	random := rand.New(rand.NewPCG(seed, 0))
	for seen := map[string]bool{}; len(handlers) < count; {
		h := handler{onError: []errorPolicy{retry, retry, exit, skipMessage}[random.IntN(4)]}
		for range 1 + random.IntN(2) {
			h.ops = append(h.ops, workOps[random.IntN(len(workOps))])
		}
		for range random.IntN(3) {
			h.ops = slices.Insert(h.ops, random.IntN(len(h.ops)+1), dedupeOps[random.IntN(len(dedupeOps))])
		}
		ackIndex := len(h.ops)
		if random.IntN(5) == 0 {
			ackIndex = random.IntN(len(h.ops))
		}
		h.ops = slices.Insert(h.ops, ackIndex, ackOp)
		if !seen[h.String()] {
			seen[h.String()] = true
			handlers = append(handlers, h)
		}
	}
	return handlers
}

func (h handler) String() string {
	var names []string
	for _, o := range h.ops {
		names = append(names, o.name)
	}
	return strings.Join(append(names, string(h.onError)), ",")
}

func (h handler) buildScript() string {
	var steps []string
	for i, o := range h.ops {
		steps = append(steps, strings.ReplaceAll(o.script, "#", string(rune('a'+i))))
	}
	onError := map[errorPolicy]string{retry: "sleep 200ms; goto message", exit: "exit", skipMessage: "ack"}[h.onError]
	return fmt.Sprintf("error: %s\nmessage: %s", onError, strings.Join(steps, "; "))
}
