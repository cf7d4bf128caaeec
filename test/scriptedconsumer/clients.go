package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"os"
	"strconv"
	"strings"

	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/redis/go-redis/v9"
)

// clients connect on first use, and never retry: that is left to the script.
type clients struct {
	cache *redis.Client
	db    *pgxpool.Pool
	api   *http.Client
}

func newClients() clients {
	c := clients{api: &http.Client{Transport: &http.Transport{DisableKeepAlives: true}}}
	if url := os.Getenv("CACHE"); url != "" {
		options := must(redis.ParseURL(url))
		options.MaxRetries, options.ReadTimeout, options.Protocol, options.DisableIdentity = -1, -1, 2, true
		c.cache = redis.NewClient(options)
	}
	if url := os.Getenv("DB"); url != "" {
		c.db = must(pgxpool.New(context.Background(), url))
	}
	return c
}

// sendRequest runs a step that goes to a server, and returns its result.
func (t *task) sendRequest(verb string, args []string) (any, error) {
	ctx := context.Background()
	switch verb {
	case "redis": // COMMAND
		result, err := t.clients.cache.Do(ctx, toAnySlice(args)...).Result()
		if errors.Is(err, redis.Nil) {
			return nil, nil
		}
		return result, err
	case "multi": // COMMAND...
		return t.clients.cache.TxPipelined(ctx, func(tx redis.Pipeliner) error {
			for _, command := range args {
				tx.Do(ctx, toAnySlice(strings.Fields(command))...)
			}
			return nil
		})
	case "redis-close":
		return nil, t.clients.cache.Close()
	case "sql": // STATEMENT ARGUMENT...: returns the row count
		return t.execSQL(ctx, args[0], toAnySlice(args[1:]))
	case "call": // PATH BODY [IDEMPOTENCY-KEY]
		return nil, t.postHTTP(args[0], args[1], args[2:])
	case "send": // ADDRESS BYTES [close]: BYTES has Go escapes; waits for one byte in reply
		conn, err := sendBytes(args[0], must(strconv.Unquote(`"`+args[1]+`"`)))
		if err == nil && len(args) > 2 {
			return nil, conn.Close()
		}
		t.openConns.Store(conn, true)
		return nil, err
	}
	log.Fatalf("unknown verb %q", verb)
	return nil, nil
}

func toAnySlice(args []string) (values []any) {
	for _, arg := range args {
		values = append(values, arg)
	}
	return values
}

func (t *task) execSQL(ctx context.Context, statement string, args []any) (rowCount int64, err error) {
	if t.session == nil {
		if t.session, err = t.clients.db.Acquire(ctx); err != nil {
			return 0, err
		}
	}
	tag, err := t.session.Exec(ctx, statement, args...)
	return tag.RowsAffected(), err
}

// releaseSession returns the connection to the pool, which closes it if it is broken or in a transaction.
func (t *task) releaseSession() {
	if t.session != nil {
		t.session.Release()
		t.session = nil
	}
}

func (t *task) postHTTP(path, body string, key []string) error {
	request := must(http.NewRequest(http.MethodPost, os.Getenv("API")+path, strings.NewReader(body))) //nolint:gosec // the scenario's own HTTP mock
	request.Header["Idempotency-Key"] = key
	response, err := t.clients.api.Do(request) //nolint:gosec // as above
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if _, err = io.Copy(io.Discard, response.Body); response.StatusCode >= http.StatusBadRequest {
		return fmt.Errorf("%s: %s", path, response.Status)
	}
	return err
}

func sendBytes(address, bytes string) (net.Conn, error) {
	conn, err := net.Dial("tcp", address)
	if err == nil {
		_, err = io.WriteString(conn, bytes)
	}
	if err == nil {
		_, _ = conn.Read(make([]byte, 1)) // a closed connection also ends the wait
	}
	return conn, err
}
