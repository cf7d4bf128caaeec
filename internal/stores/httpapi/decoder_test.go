package httpapi

import (
	"fmt"
	"strings"
	"testing"

	"github.com/mqdup/mqdup/internal/protocol"
	"github.com/mqdup/mqdup/internal/protocol/protocoltest"
	"github.com/mqdup/mqdup/internal/stores/storetest"
	"github.com/mqdup/mqdup/scenarios"
)

const (
	requests = "POST /v1/charges HTTP/1.1\r\nhost: a\r\nidempotency-key: k\r\nUpgrade: h2c\r\nContent-Length: 2\r\n\r\n{}" +
		"HEAD /users/7?x=1 HTTP/1.1\r\nHost: a\r\n\r\n" +
		"PUT /mail HTTP/1.1\r\nHost: a\r\nTransfer-Encoding: chunked\r\n\r\n2;x=y\r\nhe\r\n3\r\nllo\r\n0\r\nSum: 1\r\n\r\n"
	replies = "HTTP/1.1 200 OK\r\nIdempotent-Replayed: true\r\nContent-Length: 2\r\n\r\nok" +
		"HTTP/1.1 404 Not Found\r\nContent-Length: 9\r\n\r\n" +
		"HTTP/1.1 204 No Content\r\n\r\n"
)

func newTestDecoder() protocol.Decoder {
	store := scenarios.Store{IdempotencyKey: "IDEMPOTENCY-KEY", Routes: []scenarios.Route{{Match: "POST /v1/"}}}
	return &decoder{api: storetest.Must(newAPI(store))}
}

func TestCalls(t *testing.T) {
	actual := protocoltest.ReplayExchange(t, newTestDecoder(), requests, replies)
	if actual.Err != nil || actual.ToServer != requests || actual.ToClient != replies || len(actual.Answers) != 3 {
		t.Fatalf("expected unchanged bytes and 3 answers, actual %+v", actual)
	}
	for i, expected := range []string{
		"1 POST /v1/charges|POST /v1/charges (key k) {}|200 OK, replayed",
		"0 HEAD /users/*|HEAD /users/7?x=1|404 Not Found failed empty",
		"1 PUT /mail|PUT /mail hello|204 No Content",
	} {
		a := actual.Answers[i]
		summary := fmt.Sprintf("%d %s|%s|%s", a.Call.Kind, a.Call.Statement, a.Call.Text, protocoltest.FormatAnswer(a))
		if summary != expected {
			t.Errorf("actual %s, expected %s", summary, expected)
		}
	}
}

func TestBuildStatement(t *testing.T) {
	for _, test := range [][3]string{
		{"/", "", "POST / post"},
		{"/v1/charges/ch_3Mx/refunds", "", "POST /v1/charges/*/refunds post-refunds"},
		{"/wallets/ada/top_up", "", "POST /wallets/*/top_up post-top-up"},
		{"/notify/ada@example.com", "", "POST /notify/* post-notify"},
		{"/notify/ada", "POST /notify/{who}", "POST /notify/* post-notify"},
		{"/payments/capture", "/payments/capture", "POST /payments/capture post-capture"},
	} {
		if statement, label := buildStatement("POST", test[0], test[1]); statement+" "+label != test[2] {
			t.Errorf("path %s: actual %s %s, expected %s", test[0], statement, label, test[2])
		}
	}
}

func TestDecodeErrorsNameTheUnsupportedProtocol(t *testing.T) {
	for input, expected := range map[string]string{
		"\x16\x03\x01\x02\x00":         "TLS",
		"PRI * HTTP/2.0\r\n\r\nSM\r\n": "HTTP/2",
		"CONNECT a:443 HTTP/1.1\r\n":   "proxy",
		"*1\r\n":                       "not HTTP/1.1",
	} {
		if err := protocoltest.ReplayExchange(t, newTestDecoder(), input, "").Err; err == nil || !strings.Contains(err.Error(), expected) {
			t.Errorf("input %q: actual error %v, expected it to contain %q", input, err, expected)
		}
	}
}

func FuzzDecoder(f *testing.F) {
	f.Add(requests, replies)
	f.Fuzz(func(t *testing.T, input, reply string) {
		actual := protocoltest.CheckInvariants(t, newTestDecoder, input, reply)
		if !strings.HasPrefix(input, actual.ToServer) ||
			!strings.Contains(strings.ToLower(input), "expect") && !strings.HasPrefix(reply, actual.ToClient) {
			t.Error(actual)
		}
	})
}
