package redis

import (
	"errors"
	"net"
	"slices"
	"strings"
	"testing"
	"time"

	goredis "github.com/redis/go-redis/v9"

	"github.com/mqdup/mqdup/internal/launch"
	"github.com/mqdup/mqdup/internal/protocol"
	"github.com/mqdup/mqdup/internal/proxy"
	"github.com/mqdup/mqdup/internal/proxy/proxytest"
	"github.com/mqdup/mqdup/internal/stores"
	"github.com/mqdup/mqdup/internal/stores/storetest"
	"github.com/mqdup/mqdup/internal/testenv"
	"github.com/mqdup/mqdup/scenarios"
	"github.com/mqdup/mqdup/verify/snapshot"
)

func TestMiniredis(t *testing.T) { testServer(t, launch.Embedded) }
func TestRealRedis(t *testing.T) { testServer(t, launch.Auto) }

func testServer(t *testing.T, runtime launch.Runtime) {
	t.Helper()
	spec := Driver().Spec("")
	if runtime != launch.Embedded {
		spec.Embedded = nil
	}
	s, err := Driver().Connect(t.Context(), testenv.StartCluster(t, runtime, spec))
	storetest.RequireNoError(t, err)
	t.Cleanup(s.Close)
	for name, test := range map[string]func(*testing.T, stores.Server){
		"save and reset": testSaveAndReset, "sandbox isolation": testSandboxIsolation, "error injection": testErrorInjection,
		"scripts": testScripts, "expiry": testExpiry, "queries": testQueries, "pub/sub": testPubSub,
	} {
		t.Run(name, func(t *testing.T) { test(t, s) })
	}
}

func openNamespace(t *testing.T, s stores.Server, source stores.Namespace, setup string) stores.Namespace {
	t.Helper()
	n, err := s.Open(t.Context(), scenarios.Store{Name: "cache"}, source)
	storetest.RequireNoError(t, err)
	t.Cleanup(n.Close)
	storetest.RequireNoError(t, n.Apply(t.Context(), scenarios.Script{Path: "setup.redis", Text: setup}))
	return n
}

func connectConsumer(t *testing.T, n stores.Namespace, options goredis.Options) (*goredis.Client, *proxytest.Proxy) {
	t.Helper()
	p := proxytest.New(t, n)
	options.Addr, options.Password = p.OpenInstance("A")[0], "hard-coded"
	client := goredis.NewClient(&options)
	t.Cleanup(func() { _ = client.Close() })
	return client, p
}

func formatRows(rows []snapshot.Row) []string {
	var lines []string
	for _, row := range rows {
		lines = append(lines, strings.Join(row, "|"))
	}
	return lines
}

func assertRows(t *testing.T, n stores.Namespace, expected ...string) {
	t.Helper()
	var contents snapshot.Snapshot
	storetest.RequireNoError(t, n.Snapshot(t.Context(), &contents))
	if actual := formatRows(contents.Tables[0].Rows); !slices.Equal(actual, expected) {
		t.Fatalf("rows are %q, expected %q", actual, expected)
	}
}

func testSaveAndReset(t *testing.T, s stores.Server) {
	n := openNamespace(t, s, nil, "# seed\r\nSET a \"x y\" EX 600\r\nHSET h f 1\nRPUSH l 1 1\nSADD s m\nZADD z 0.1 m\n"+
		"XADD x * k v\nXGROUP CREATE x g 0\nSELECT 3\nSET a 3")
	seeded := []string{
		"a|string||x y|true", "h|hash|f|1|false", "l|list||1|false", "l|list||1|false", "s|set|m||false",
		`x|stream||{"k":"v"}|false`, "z|zset|m|0.1|false", "db3/a|string||3|false",
	}
	storetest.RequireNoError(t, n.SaveInitialState(t.Context()))
	client, p := connectConsumer(t, n, goredis.Options{})
	storetest.RequireNoError(t, client.FlushAll(t.Context()).Err())
	storetest.RequireNoError(t, client.PFAdd(t.Context(), "u", "a", "b", "a").Err())
	assertRows(t, n, "u|hyperloglog||2|false")
	assertRows(t, openNamespace(t, s, n, ""), seeded...)

	storetest.RequireNoError(t, n.Reset(t.Context()))
	assertRows(t, n, seeded...)
	p.WaitForEvent("the connection to close", func(e protocol.Event) bool { return e.Kind == protocol.Closed })
	storetest.RequireNoError(t, n.Apply(t.Context(), scenarios.Script{Text: "XREADGROUP GROUP g c STREAMS x >"}))

	err := n.Apply(t.Context(), scenarios.Script{Path: "bad.redis", Text: "\nSET a"})
	if err == nil || !strings.HasPrefix(err.Error(), "bad.redis:2: ") {
		t.Errorf("Apply with an invalid line returned %v, expected the prefix bad.redis:2", err)
	}
}

func testSandboxIsolation(t *testing.T, s stores.Server) {
	a, b := openNamespace(t, s, nil, ""), openNamespace(t, s, nil, "SET k b")
	client, p := connectConsumer(t, a, goredis.Options{DB: 2, Protocol: 2})
	storetest.RequireNoError(t, client.FlushAll(t.Context()).Err())
	storetest.RequireNoError(t, client.Set(t.Context(), "k", "a", 0).Err())
	storetest.RequireNoError(t, client.Copy(t.Context(), "k", "c", 0, false).Err())
	if err := client.Move(t.Context(), "k", databaseCount).Err(); err == nil {
		t.Error("MOVE to a database outside the sandbox succeeded")
	}
	assertRows(t, a, "c|string||a|false", "db2/k|string||a|false")
	assertRows(t, b, "k|string||b|false")
	if keys := p.ListEvents(protocol.Requested)[1].Call.Keys; !slices.Equal(keys, []string{"db2/k"}) {
		t.Errorf("Call.Keys of SET is %q, expected db2/k", keys)
	}
	if url := a.Address("::1", "7").URL; url != "redis://"+net.JoinHostPort("::1", "7")+"/0" {
		t.Errorf("URL is %s", url)
	}
}

func testErrorInjection(t *testing.T, s stores.Server) {
	n, ctx := openNamespace(t, s, nil, ""), t.Context()
	client, p := connectConsumer(t, n, goredis.Options{})
	largeValue := strings.Repeat("x", 3*maxBufferedBytes)
	for prefix, send := range map[string]func() error{
		"OOM":  func() error { return client.SetNX(ctx, "k", largeValue, time.Hour).Err() },
		"BUSY": func() error { return client.Get(ctx, "k").Err() },
		"EXECABORT": func() error {
			_, err := client.TxPipelined(ctx, func(pipe goredis.Pipeliner) error { return pipe.Incr(ctx, "n").Err() })
			return err
		},
	} {
		p.PauseNext(func(protocol.Event) bool { return true }).Resolve(proxy.InjectError)
		if err := send(); err == nil || !strings.HasPrefix(err.Error(), prefix) {
			t.Errorf("error is %v, expected the prefix %s", err, prefix)
		}
	}
	assertRows(t, n)
	storetest.RequireNoError(t, client.Set(ctx, "k", largeValue, time.Hour).Err())
	if actual := client.MGet(ctx, "k", "none").Val(); len(actual) != 2 || actual[0] != largeValue {
		t.Error("MGET did not return the complete large value")
	}
}

func testScripts(t *testing.T, s stores.Server) {
	client, p := connectConsumer(t, openNamespace(t, s, nil, ""), goredis.Options{})
	script := goredis.NewScript("return redis.call('INCR', KEYS[1])")
	storetest.RequireNoError(t, script.Run(t.Context(), client, []string{"n:1"}).Err())
	actual := p.ListEvents(protocol.Answered)
	if len(actual) != 2 || !actual[0].Answer.NeedsResend || actual[1].Answer.Text != "1" ||
		actual[0].Call.Statement != actual[1].Call.Statement {
		t.Errorf("unexpected answers to EVALSHA followed by EVAL: %+v", actual)
	}
}

func testExpiry(t *testing.T, s stores.Server) {
	n := openNamespace(t, s, nil, "SET short 1 EX 100\nSET long 1 EX 9000\nSET persistent 1")
	expirer, _ := n.(stores.Expirer)
	keys := []string{"short", "long", "persistent", "absent"}
	for i, within := range []time.Duration{time.Hour, 0} {
		removed, err := expirer.Expire(t.Context(), keys, within)
		storetest.RequireNoError(t, err)
		if expected := [][]string{{"short"}, {"long", "persistent"}}[i]; !slices.Equal(removed, expected) {
			t.Errorf("Expire with within=%v removed %q, expected %q", within, removed, expected)
		}
	}
	client, _ := connectConsumer(t, n, goredis.Options{})
	storetest.RequireNoError(t, client.Set(t.Context(), "lease", 1, 5*time.Millisecond).Err())
	for deadline := time.Now().Add(time.Minute); !errors.Is(client.Get(t.Context(), "lease").Err(), goredis.Nil); {
		if time.Now().After(deadline) {
			t.Fatal("timed out after 1m waiting for the key lease to expire")
		}
	}
}

func testQueries(t *testing.T, s stores.Server) {
	n := openNamespace(t, s, nil, "HSET 'a b' y 2 x 1\nSELECT 1\nSET k v")
	for query, expected := range map[string][]string{
		`hgetall "a b"`: {"x|1", "y|2"}, "HLEN 'a b'": {"2"}, "GET k": nil, "GET db1/k": {"v"},
	} {
		actual, err := n.Query(t.Context(), query)
		if err != nil || !slices.Equal(formatRows(actual), expected) {
			t.Errorf("Query(%q) returned %q, %v; expected %q", query, actual, err, expected)
		}
	}
	for _, query := range []string{
		"DEL k", "GETDEL k", "EVAL 'return 1' 0", `EVAL_RO "return redis.call('SET','k',1)" 0`, "SELECT 1", "",
	} {
		if _, err := n.Query(t.Context(), query); err == nil {
			t.Errorf("Query(%q) succeeded, expected an error", query)
		}
	}
}

func testPubSub(t *testing.T, s stores.Server) {
	for _, version := range []int{2, 3} {
		client, p := connectConsumer(t, openNamespace(t, s, nil, ""), goredis.Options{Protocol: version})
		subscriber := client.Subscribe(t.Context(), "a", "b")
		for range 2 {
			_, err := subscriber.Receive(t.Context())
			storetest.RequireNoError(t, err)
		}
		storetest.RequireNoError(t, client.Publish(t.Context(), "b", "hello").Err())
		message, err := subscriber.ReceiveMessage(t.Context())
		storetest.RequireNoError(t, err)
		if calls := p.ListEvents(protocol.Answered); message.Payload != "hello" || len(calls) != 1 {
			t.Errorf("RESP%d: received %v after %d calls, expected hello after 1", version, message, len(calls))
		}
		storetest.RequireNoError(t, subscriber.Close())
	}
}
