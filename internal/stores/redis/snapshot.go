package redis

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	goredis "github.com/redis/go-redis/v9"
	"github.com/samber/lo"

	"github.com/mqdup/mqdup/verify/snapshot"
)

// keyEntry is one key with its type, time to live and value.
type keyEntry struct {
	key, kind string
	ttl       int64 // in milliseconds; negative if the key does not expire
	value     any
}

// readBuilder returns the command that reads the value of a key of the given type.
type readBuilder func(key, kind string) []any

// walkKeys visits the keys of server database db in sorted order. Each value is the reply to the command from buildRead.
func walkKeys(ctx context.Context, client *goredis.Client, db int, buildRead readBuilder, visit func(keyEntry) error) error {
	// SCAN can return duplicates, and on miniredis each page costs as much as a full listing.
	listed, err := runCommands(ctx, client, db, []any{"KEYS", "*"})
	if err != nil {
		return err
	}
	keys := flattenReply(listed[0])
	slices.Sort(keys)
	for batch := range slices.Chunk(keys, batchSize/2) {
		var commands [][]any
		for _, key := range batch {
			commands = append(commands, []any{"TYPE", key}, []any{"PTTL", key})
		}
		metadata, err := runCommands(ctx, client, db, commands...)
		if err != nil {
			return err
		}
		var entries []keyEntry
		commands = commands[:0]
		for i, key := range batch {
			kind := toString(metadata[2*i])
			if ttl, _ := metadata[2*i+1].(int64); kind != "none" && ttl != 0 && ttl != -2 {
				entries = append(entries, keyEntry{key: key, kind: kind, ttl: ttl})
				commands = append(commands, buildRead(key, kind))
			}
		}
		values, err := runCommands(ctx, client, db, commands...)
		if err != nil {
			return err
		}
		for i, e := range entries {
			e.value = values[i]
			if e.value == nil { // the key expired after it was listed
				continue
			}
			if err := visit(e); err != nil {
				return err
			}
		}
	}
	return nil
}

func buildReadCommand(key, kind string) []any {
	switch kind {
	case "string":
		return []any{"GET", key}
	case "hash":
		return []any{"HGETALL", key}
	case "set":
		return []any{"SMEMBERS", key}
	case "zset":
		return []any{"ZRANGE", key, 0, -1, "WITHSCORES"}
	case "list":
		return []any{"LRANGE", key, 0, -1}
	case "stream":
		return []any{"XRANGE", key, "-", "+"}
	case "hll": // a type that only miniredis has
		return []any{"PFCOUNT", key}
	case "ReJSON-RL":
		return []any{"JSON.GET", key}
	}
	return []any{"DUMP", key}
}

func (n *namespace) Snapshot(ctx context.Context, sink snapshot.Sink) error {
	nonEmpty, err := n.listNonEmptyDatabases(ctx)
	if err != nil {
		return fmt.Errorf("read Redis: %w", err)
	}
	sink.Table(snapshot.Table{Store: n.store.Name, Name: "keys", Layout: snapshot.Keys, Columns: snapshot.KeyColumns()})
	for _, db := range nonEmpty {
		err := walkKeys(ctx, n.client(), n.baseDB+db, buildReadCommand, func(e keyEntry) error {
			n.normalizeHyperLogLog(ctx, db, &e)
			name, expires := n.formatKeyName(db, e.key), strconv.FormatBool(e.ttl > 0)
			e.emitRows(func(field, value string) { sink.Row(snapshot.Row{name, e.kind, field, value, expires}) })
			return nil
		})
		if err != nil {
			return fmt.Errorf("read Redis: %w", err)
		}
	}
	return nil
}

// normalizeHyperLogLog replaces a HyperLogLog with its count. A real server stores it as a string that reads can modify.
func (n *namespace) normalizeHyperLogLog(ctx context.Context, db int, e *keyEntry) {
	if e.kind == "string" && strings.HasPrefix(toString(e.value), "HYLL") {
		// An error means that the value is an ordinary string with the same prefix.
		if count, err := runCommands(ctx, n.client(), n.baseDB+db, []any{"PFCOUNT", e.key}); err == nil {
			e.kind, e.value = "hll", count[0]
		}
	}
	if e.kind == "hll" {
		e.kind = "hyperloglog"
	}
}

// emitRows calls emit with the field and value of each of the key's snapshot rows.
func (e keyEntry) emitRows(emit func(field, value string)) {
	switch e.kind {
	case "hash":
		for pair := range slices.Chunk(flattenReply(e.value), 2) {
			emit(pair[0], pair[1])
		}
	case "zset":
		for pair := range slices.Chunk(flattenReply(e.value), 2) {
			score, _ := strconv.ParseFloat(pair[1], 64) // servers format scores differently
			emit(pair[0], strconv.FormatFloat(score, 'f', -1, 64))
		}
	case "set":
		for _, member := range flattenReply(e.value) {
			emit(member, "")
		}
	case "stream":
		for _, item := range toList(e.value) {
			object, _ := json.Marshal(toMap(toList(item)[1])) // cannot fail for a map of strings
			emit("", string(object))
		}
	default:
		for _, value := range flattenReply(e.value) {
			emit("", value)
		}
	}
}

func toList(reply any) []any {
	items, _ := reply.([]any)
	return items
}

func toString(reply any) string {
	switch reply := reply.(type) {
	case nil:
		return snapshot.Null
	case string:
		return reply
	}
	return fmt.Sprint(reply)
}

// flattenReply returns the scalars of reply in depth-first order.
func flattenReply(reply any) []string {
	items, ok := reply.([]any)
	if !ok {
		return []string{toString(reply)}
	}
	return lo.FlatMap(items, func(item any, _ int) []string { return flattenReply(item) })
}

// toMap converts a reply of alternating names and values.
func toMap(reply any) map[string]string {
	object := map[string]string{}
	for pair := range slices.Chunk(toList(reply), 2) {
		object[toString(pair[0])] = toString(pair[len(pair)-1])
	}
	return object
}

// Query runs a read-only command. Key names are those of snapshots.
func (n *namespace) Query(ctx context.Context, query string) ([]snapshot.Row, error) {
	words, err := splitWords(query)
	if err != nil {
		return nil, err
	}
	if len(words) == 0 {
		return nil, errors.New("the query is empty: write a Redis command, such as GET balance:ada")
	}
	c := parseCommand(words)
	if c.class != classRead {
		return nil, fmt.Errorf("%s is not a read-only Redis command: use one such as GET, HGET, SCARD or EVAL_RO", c.name)
	}
	if _, _, err := n.rewriteCommand(c); err != nil {
		return nil, err
	}
	db, keys := n.defaultDB, slices.Clone(c.extractKeys(c.args))
	if c.name == "KEYS" {
		keys = slices.Clone(c.args)
	}
	for i, name := range keys {
		keyDB, key := n.parseKeyName(name)
		if i > 0 && keyDB != db {
			return nil, errors.New("the query's keys are in different databases: write an invariant for each")
		}
		db, c.args[slices.Index(c.args, name)] = keyDB, key
	}
	replies, err := runCommands(ctx, n.client(), n.baseDB+db, lo.ToAnySlice(c.words()))
	if err != nil {
		return nil, err
	}
	return toRows(c, replies[0]), nil
}

// toRows returns no row for a null reply, one for a scalar, and one for each element or pair of an array.
func toRows(c command, reply any) []snapshot.Row {
	items, isArray := reply.([]any)
	if !isArray && reply != nil {
		items = []any{reply}
	}
	width := 1
	if c.name == "HGETALL" || slices.ContainsFunc(c.args, matchWord("WITHSCORES")) {
		width = 2
	}
	rows := lo.Map(lo.Chunk(items, width), func(group []any, _ int) snapshot.Row { return flattenReply(group) })
	if slices.Contains([]string{"KEYS", "HGETALL", "HKEYS", "HVALS", "SMEMBERS", "SDIFF", "SINTER", "SUNION"}, c.name) {
		slices.SortFunc(rows, slices.Compare) // the server's order is arbitrary
	}
	return rows
}
