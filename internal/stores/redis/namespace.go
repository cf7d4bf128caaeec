package redis

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	goredis "github.com/redis/go-redis/v9"
	"github.com/redis/go-redis/v9/logging"
	"github.com/redis/go-redis/v9/maintnotifications"
	"github.com/samber/lo"

	"github.com/mqdup/mqdup/internal/protocol"
	"github.com/mqdup/mqdup/scenarios"
)

// savedState holds the commands that recreate the keys of each database.
type savedState [databaseCount][][]any

type namespace struct {
	backend
	databaseRange
	store scenarios.Store
	// scriptLoads holds the setup's SCRIPT LOAD commands, because a dump of the keys does not include scripts.
	scriptLoads  [][]any
	initialState atomic.Pointer[savedState]
}

func (n *namespace) EndpointCount() int                        { return 1 }
func (n *namespace) Upstream(int) string                       { return n.client().Options().Addr }
func (n *namespace) NewDecoder(protocol.Peer) protocol.Decoder { return newDecoder(n.databaseRange) }
func (n *namespace) Close()                                    { n.close() }

func (n *namespace) Address(host, port string) scenarios.Address {
	db := strconv.Itoa(n.defaultDB)
	u := url.URL{Scheme: "redis", Host: net.JoinHostPort(host, port), Path: "/" + db}
	if n.store.Password != "" {
		u.User = url.UserPassword(n.store.User, n.store.Password)
	}
	return scenarios.Address{URL: u.String(), Host: host, Port: port, User: n.store.User, Password: n.store.Password, Database: db}
}

// Apply runs one command per line, in redis-cli syntax. Lines that start with # are comments.
func (n *namespace) Apply(ctx context.Context, script scenarios.Script) error {
	db := n.defaultDB
	for i, line := range strings.Split(strings.TrimPrefix(script.Text, "\uFEFF"), "\n") {
		if line = strings.TrimSpace(line); line == "" || line[0] == '#' {
			continue
		}
		if err := n.applyLine(ctx, &db, line); err != nil {
			return fmt.Errorf("%s:%d: %w", script.Path, i+1, err)
		}
	}
	return nil
}

func (n *namespace) applyLine(ctx context.Context, db *int, line string) error {
	words, err := splitWords(line)
	if err != nil {
		return err
	}
	c := parseCommand(words)
	rewritten, reply, err := n.rewriteCommand(c)
	switch {
	case err != nil:
		return err
	case reply == replyInvalidDB:
		return fmt.Errorf("%s requires a database index from 0 to %d", c.name, databaseCount-1)
	case c.name == "SELECT":
		*db, _ = parseDatabase(c.upperArg(0))
		return nil
	case c.name == "SCRIPT" && c.upperArg(0) == "LOAD":
		n.scriptLoads = append(n.scriptLoads, lo.ToAnySlice(words))
	case reply != "", c.class == classControl && c.name != "FUNCTION" && c.name != "CONFIG":
		return nil // commands such as MULTI change no data, and would alter the state of the admin connection
	case rewritten != nil:
		words = rewritten
	}
	_, err = runCommands(ctx, n.client(), n.baseDB+*db, lo.ToAnySlice(words))
	return err
}

func (n *namespace) SaveInitialState(ctx context.Context) error {
	nonEmpty, err := n.listNonEmptyDatabases(ctx)
	if err != nil {
		return err
	}
	var state savedState
	for _, db := range nonEmpty {
		if state[db], err = n.dump(ctx, n.baseDB+db); err != nil {
			return err
		}
	}
	state[0] = append(state[0], n.scriptLoads...)
	n.initialState.Store(&state)
	return nil
}

func (n *namespace) Reset(ctx context.Context) error {
	if err := n.clear(ctx); err != nil {
		return fmt.Errorf("clear Redis: %w", err)
	}
	return n.restoreInitialState(ctx)
}

func (n *namespace) restoreInitialState(ctx context.Context) error {
	state := n.initialState.Load()
	if state == nil {
		return nil
	}
	for db, commands := range state {
		if _, err := runCommands(ctx, n.client(), n.baseDB+db, commands...); err != nil {
			return fmt.Errorf("restore the initial state of Redis: %w", err)
		}
	}
	return nil
}

// listNonEmptyDatabases returns the consumer's indexes of the databases that contain keys.
func (n *namespace) listNonEmptyDatabases(ctx context.Context) ([]int, error) {
	var commands [][]any
	for db := range databaseCount {
		commands = append(commands, []any{"SELECT", n.baseDB + db}, []any{"DBSIZE"})
	}
	replies, err := runCommands(ctx, n.client(), n.baseDB, commands...)
	var nonEmpty []int
	for db, pair := range slices.Collect(slices.Chunk(replies, 2)) {
		if pair[1] != int64(0) {
			nonEmpty = append(nonEmpty, db)
		}
	}
	return nonEmpty, err
}

const expireScript = `local ttl, maxTTL = redis.call('PTTL', KEYS[1]), tonumber(ARGV[1])
if maxTTL < 0 or (ttl >= 0 and ttl <= maxTTL) then return redis.call('DEL', KEYS[1]) end
return 0`

func (n *namespace) Expire(ctx context.Context, keys []string, within time.Duration) ([]string, error) {
	maxTTL := within.Milliseconds()
	if within == 0 {
		maxTTL = -1
	}
	var removed []string
	for _, name := range keys {
		db, key := n.parseKeyName(name)
		replies, err := runCommands(ctx, n.client(), n.baseDB+db, []any{"EVAL", expireScript, 1, key, maxTTL})
		if err != nil {
			return removed, fmt.Errorf("expire %s: %w", name, err)
		}
		if replies[0] == int64(1) {
			removed = append(removed, name)
		}
	}
	return removed, nil
}

// adminClientName identifies mqdup's own connections, which a reset does not terminate.
const adminClientName = "mqdup-harness"

// disableLogging stops the process-wide go-redis logger from repeating returned errors on stderr.
var disableLogging = sync.OnceFunc(logging.Disable)

func newAdminClient(addr string) *goredis.Client {
	disableLogging()
	return goredis.NewClient(&goredis.Options{
		Addr: addr, ClientName: adminClientName, Protocol: 2, DisableIdentity: true, MaxRetries: -1,
		ReadTimeout: -1, ContextTimeoutEnabled: true,
		MaintNotificationsConfig: &maintnotifications.Config{Mode: maintnotifications.ModeDisabled},
	})
}

// batchSize is the maximum number of commands, and therefore replies, in one round trip.
const batchSize = 1000

// runCommands runs commands in server database db and returns their replies. A null reply is nil.
func runCommands(ctx context.Context, client *goredis.Client, db int, commands ...[]any) ([]any, error) {
	replies := make([]any, 0, len(commands))
	for batch := range slices.Chunk(commands, batchSize) {
		pipe := client.Pipeline()
		pipe.Do(ctx, "SELECT", strconv.Itoa(db))
		for _, command := range batch {
			pipe.Do(ctx, command...)
		}
		results, err := pipe.Exec(ctx)
		if err != nil && !errors.Is(err, goredis.Nil) {
			return nil, err
		}
		for _, result := range results[1:] {
			cmd, _ := result.(*goredis.Cmd)
			if err := cmd.Err(); err != nil && !errors.Is(err, goredis.Nil) {
				return nil, err
			}
			replies = append(replies, cmd.Val())
		}
	}
	return replies, nil
}
