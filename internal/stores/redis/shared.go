package redis

import (
	"github.com/samber/lo"

	"context"
	"fmt"
	"regexp"
	"strconv"
	"time"

	goredis "github.com/redis/go-redis/v9"
)

// rangePool allocates a range of a real server's databases to each sandbox.
type rangePool struct {
	adminClient *goredis.Client
	freeRanges  chan int
}

func newRangePool(ctx context.Context, addr string) (*rangePool, error) {
	p := &rangePool{adminClient: newAdminClient(addr)}
	config, err := p.adminClient.ConfigGet(ctx, "databases").Result()
	if err != nil {
		p.close()
		return nil, fmt.Errorf("get the database count of Redis: %w", err)
	}
	count, _ := strconv.Atoi(config["databases"]) // on failure, acquireRange reports that no range is free
	p.freeRanges = make(chan int, count/databaseCount)
	// The first range is never allocated, so a connection that has not sent SELECT belongs to no sandbox.
	for baseDB := databaseCount; baseDB+databaseCount <= count; baseDB += databaseCount {
		p.freeRanges <- baseDB
	}
	return p, nil
}

func (p *rangePool) acquireRange() (backend, int, error) {
	select {
	case baseDB := <-p.freeRanges:
		return &sharedBackend{p, baseDB}, baseDB, nil
	default:
		return nil, 0, fmt.Errorf("one Redis server supports %d stores across all sandboxes: lower --jobs", cap(p.freeRanges)-1)
	}
}

func (p *rangePool) close() { _ = p.adminClient.Close() }

// sharedBackend is one sandbox's range of databases on a real server.
type sharedBackend struct {
	pool   *rangePool
	baseDB int
}

func (s *sharedBackend) client() *goredis.Client { return s.pool.adminClient }

var clientListPattern = regexp.MustCompile(`(?m)^id=(\d+) .* name=(\S*) .* db=(\d+) `)

func (s *sharedBackend) clear(ctx context.Context) error {
	clientList, err := s.client().ClientList(ctx).Result()
	if err != nil {
		return err
	}
	var commands [][]any
	for _, match := range clientListPattern.FindAllStringSubmatch(clientList, -1) {
		if db, _ := strconv.Atoi(match[3]); db-db%databaseCount == s.baseDB && match[2] != adminClientName {
			commands = append(commands, []any{"CLIENT", "KILL", "ID", match[1]})
		}
	}
	flush := databaseRange{baseDB: s.baseDB}.buildFlushCommand()
	_, err = runCommands(ctx, s.client(), s.baseDB, append(commands, lo.ToAnySlice(flush))...)
	return err
}

func (s *sharedBackend) dump(ctx context.Context, db int) ([][]any, error) {
	var commands [][]any
	buildDump := func(key, _ string) []any { return []any{"DUMP", key} }
	err := walkKeys(ctx, s.client(), db, buildDump, func(e keyEntry) error {
		commands = append(commands, []any{"RESTORE", e.key, max(e.ttl, 0), e.value})
		return nil
	})
	return commands, err
}

// close clears the range to free its memory and returns it to the pool. A range that cannot be cleared is not reused.
func (s *sharedBackend) close() {
	ctx, cancel := context.WithTimeout(context.Background(), closeTimeout)
	defer cancel()
	if s.clear(ctx) == nil {
		s.pool.freeRanges <- s.baseDB
	}
}

const closeTimeout = 10 * time.Second
