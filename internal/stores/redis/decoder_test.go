package redis

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/mqdup/mqdup/internal/protocol"
	"github.com/mqdup/mqdup/internal/protocol/protocoltest"
)

func encodeCommands(text string) string {
	var out []byte
	for line := range strings.SplitSeq(text, ";") {
		out = append(out, encodeCommand(strings.Fields(line)...)...)
	}
	return string(out)
}

func TestCommandsAreDecodedToCalls(t *testing.T) {
	for _, c := range []struct{ requests, replies, expected string }{
		{"set done:m-1 nx nx ex 60", "+OK\r\n", "1 setnx|SET done:* NX EX|[done:m-1]|OK"},
		{"SET 3f2a-1 nx", "$-1\r\n", "1 set|SET *|[3f2a-1]|nil empty"},
		{"EXISTS seen_1 seen_2", ":0\r\n", "0 exists|EXISTS seen_*|[seen_1 seen_2]|0 empty"},
		{"DECR stock:a", ":0\r\n", "1 decr|DECR stock:*|[stock:a]|0"},
		{"MSET a:1 x a:2 y", "-ERR no\r\n", "1 mset|MSET a:*|[a:1 a:2]|error ERR no failed"},
		{"HGETALL w:ada", "|1\r\n+ttl\r\n*1\r\n:1\r\n%1\r\n+a\r\n,1.5\r\n", "0 hgetall|HGETALL w:*|[w:ada]|[a, 1.5]"},
		{"PING;GET k", ">2\r\n+invalidate\r\n_\r\n+PONG\r\n_\r\n", "0 get|GET *|[k]|nil empty"},
		{"SELECT 3;XREAD COUNT 1 STREAMS s 0", "+OK\r\n*-1\r\n", "0 xread|XREAD *|[db3/s]|nil empty"},
		{
			"WATCH n:1;MULTI;INCR n:1;INCR n:2;GET k;EXEC",
			"+OK\r\n+OK\r\n+QUEUED\r\n+QUEUED\r\n+QUEUED\r\n*3\r\n:1\r\n:2\r\n_\r\n",
			"1 exec|MULTI; INCR n:*; GET *; EXEC|[n:1 n:2 k]|[1, 2, nil]",
		},
		{
			"SUBSCRIBE a b;UNSUBSCRIBE;LRANGE l 0 1",
			"*3\r\n+subscribe\r\n+a\r\n:1\r\n*3\r\n+subscribe\r\n+b\r\n:2\r\n*3\r\n+message\r\n+a\r\n+hi\r\n" +
				"*3\r\n+unsubscribe\r\n+a\r\n:1\r\n*3\r\n+unsubscribe\r\n+b\r\n:0\r\n*2\r\n+message\r\n+x\r\n",
			"0 lrange|LRANGE *|[l]|[message, x]",
		},
	} {
		inline := strings.ReplaceAll(c.requests, ";", "\r\n") + "\r\n\r\n"
		for _, requests := range []string{encodeCommands(c.requests), inline} {
			actual := protocoltest.ReplayExchange(t, newDecoder(databaseRange{}), requests, c.replies)
			if actual.Err != nil || actual.ToServer != requests || actual.ToClient != c.replies || len(actual.Answers) != 1 {
				t.Fatalf("%q: %+v", requests, actual)
			}
			a := actual.Answers[0]
			summary := fmt.Sprintf("%d %s|%s|%v|%s",
				a.Call.Kind, a.Call.Label, a.Call.Statement, a.Call.Keys, protocoltest.FormatAnswer(a))
			if summary != c.expected {
				t.Errorf("%q:\nactual   %s\nexpected %s", requests, summary, c.expected)
			}
		}
	}
}

func TestDatabasesAreMappedAndCredentialsRemoved(t *testing.T) {
	actual := protocoltest.ReplayExchange(t, newDecoder(databaseRange{baseDB: 32}),
		encodeCommands("HELLO 3 AUTH u p SETNAME n;AUTH p;SELECT 1;SELECT 16;RESET;GET k"),
		"+OK\r\n%0\r\n+PONG\r\n+OK\r\n+PONG\r\n+RESET\r\n+OK\r\n$1\r\nv\r\n")
	expected := encodeCommands("SELECT 32;HELLO 3 SETNAME n;PING;SELECT 33;PING;RESET;SELECT 32;GET k")
	if actual.ToServer != expected {
		t.Errorf("the server received %q, expected %q", actual.ToServer, expected)
	}
	if expected := "%0\r\n+OK\r\n+OK\r\n" + replyInvalidDB + "+RESET\r\n$1\r\nv\r\n"; actual.ToClient != expected {
		t.Errorf("the client received %q, expected %q", actual.ToClient, expected)
	}
}

func TestUnsupportedInputIsRejected(t *testing.T) {
	for requests, expected := range map[string]string{
		"\x16\x03\x01\x02\x00":                          "TLS",
		"GET / HTTP/1.1\r\n":                            "not the Redis protocol",
		"*1\r\n$?\r\n":                                  "not the Redis protocol",
		encodeCommands("client reply off"):              "CLIENT REPLY",
		encodeCommands("EVAL redis.call('select',1) 0"): "changes database",
	} {
		err := protocoltest.ReplayExchange(t, newDecoder(databaseRange{baseDB: 16}), requests, "").Err
		if err == nil || !strings.Contains(err.Error(), expected) {
			t.Errorf("%q: error is %v, expected it to contain %q", requests, err, expected)
		}
	}
	const reply = "-ERR unknown command `BF.ADD`\r\n"
	err := protocoltest.ReplayExchange(t, newDecoder(databaseRange{}), encodeCommands("BF.ADD a b"), reply).Err
	if err == nil || !strings.Contains(err.Error(), "embedded Redis") {
		t.Errorf("a command that miniredis lacks returned %v, expected an error about the embedded server", err)
	}
}

func TestSplitWords(t *testing.T) {
	actual, err := splitWords(` SET "a\"\x41\n" 'it\'s "b"' "" `)
	if expected := []string{"SET", "a\"A\n", `it's "b"`, ""}; err != nil || !slices.Equal(actual, expected) {
		t.Errorf("splitWords returned %q, %v; expected %q", actual, err, expected)
	}
	if _, err := splitWords(`SET a "b`); err == nil {
		t.Error("splitWords accepted an unterminated quote")
	}
}

func FuzzDecoder(f *testing.F) {
	// The backslash is included because an escape sequence can encode any of the command names.
	rewritten := regexp.MustCompile(`(?i)auth|select|move|swapdb|copy|script|function|\\`)
	f.Add(encodeCommands("SET a b;GET a"), "+OK\r\n$1\r\nb\r\n")
	f.Add(encodeCommands("MULTI;SET a:1 b NX;EXEC;SUBSCRIBE a;COPY a b DB 1;EVAL s 1 k"),
		"+OK\r\n|1\r\n+a\r\n+b\r\n*1\r\n_\r\n>1\r\n$1\r\nx\r\n")
	f.Add("XREAD STREAMS a 0\r\nHELLO 3 AUTH a b\n", "%1\r\n~0\r\n#f\r\n!1\r\nx\r\n")
	f.Fuzz(func(t *testing.T, requests, replies string) {
		protocoltest.CheckInvariants(t, func() protocol.Decoder { return newDecoder(databaseRange{baseDB: 16}) }, requests, replies)
		actual := protocoltest.CheckInvariants(t, func() protocol.Decoder { return newDecoder(databaseRange{}) }, requests, replies)
		if rewritten.MatchString(requests) {
			actual, requests = protocoltest.ReplayExchange(t, newDecoder(databaseRange{}), "", replies), ""
		}
		if !strings.HasPrefix(requests, actual.ToServer) || !strings.HasPrefix(replies, actual.ToClient) {
			t.Error(actual)
		}
	})
}
