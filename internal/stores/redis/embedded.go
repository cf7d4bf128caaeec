package redis

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/alicebob/miniredis/v2"
	goredis "github.com/redis/go-redis/v9"
)

// embeddedBackend runs one miniredis per sandbox. A reset replaces it, which removes all connections and keys.
type embeddedBackend struct{ atomic.Pointer[embeddedServer] }

type embeddedServer struct {
	client *goredis.Client
	stop   func()
}

func openEmbedded() (backend, int, error) {
	e := &embeddedBackend{}
	return e, 0, e.clear(context.Background())
}

func (e *embeddedBackend) client() *goredis.Client { return e.Load().client }
func (e *embeddedBackend) close()                  { e.Load().stop() }

func (e *embeddedBackend) clear(context.Context) error {
	server := miniredis.NewMiniRedis()
	if err := server.Start(); err != nil {
		return fmt.Errorf("start miniredis: %w", err)
	}
	stopped := make(chan struct{})
	go advanceClock(server, stopped)
	client := newAdminClient(server.Addr())
	old := e.Swap(&embeddedServer{client, sync.OnceFunc(func() {
		close(stopped)
		_ = client.Close()
		server.Close()
	})})
	if old != nil {
		old.stop()
	}
	return nil
}

// advanceClock makes keys expire, which miniredis does only in FastForward. That call visits every key,
// so the interval grows with its duration, which limits it to a small fraction of the elapsed time.
func advanceClock(server *miniredis.Miniredis, stopped <-chan struct{}) {
	const minInterval, backoffFactor = 20 * time.Millisecond, 10
	for last, interval := time.Now(), minInterval; ; {
		select {
		case <-stopped:
			return
		case <-time.After(interval):
		}
		now := time.Now()
		server.FastForward(now.Sub(last))
		last = now
		interval = max(minInterval, backoffFactor*time.Since(now))
	}
}

// dump builds type-specific commands for each key, because miniredis implements DUMP only for strings.
func (e *embeddedBackend) dump(ctx context.Context, db int) ([][]any, error) {
	var commands [][]any
	err := walkKeys(ctx, e.client(), db, buildReadCommand, func(entry keyEntry) error {
		restoreCommands, err := e.buildRestoreCommands(ctx, db, entry)
		commands = append(commands, restoreCommands...)
		if entry.ttl > 0 {
			commands = append(commands, []any{"PEXPIRE", entry.key, entry.ttl})
		}
		return err
	})
	return commands, err
}

func (e *embeddedBackend) buildRestoreCommands(ctx context.Context, db int, entry keyEntry) (commands [][]any, err error) {
	items := toList(entry.value)
	switch entry.kind {
	case "string":
		return [][]any{{"SET", entry.key, entry.value}}, nil
	case "zset":
		slices.Reverse(items) // ZADD takes each score before its member
		fallthrough
	case "hash", "set", "list":
		name := map[string]string{"zset": "ZADD", "hash": "HSET", "set": "SADD", "list": "RPUSH"}[entry.kind]
		return [][]any{append([]any{name, entry.key}, items...)}, nil
	case "stream":
		for _, item := range items {
			commands = append(commands, append([]any{"XADD", entry.key, toList(item)[0]}, toList(toList(item)[1])...))
		}
		groups, err := runCommands(ctx, e.client(), db, []any{"XINFO", "GROUPS", entry.key})
		if err != nil {
			return nil, err
		}
		for _, group := range toList(groups[0]) {
			info := toMap(group)
			commands = append(commands, []any{"XGROUP", "CREATE", entry.key, info["name"], info["last-delivered-id"], "MKSTREAM"})
		}
		return commands, nil
	}
	return nil, fmt.Errorf("the embedded Redis cannot copy %s, a %s created by the setup: "+
		"use a real server, with --runtime container or local", entry.key, entry.kind)
}
