package httpapi

import (
	"fmt"
	"io"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/mqdup/mqdup/internal/launch"
	"github.com/mqdup/mqdup/internal/protocol"
	"github.com/mqdup/mqdup/internal/proxy"
	"github.com/mqdup/mqdup/internal/proxy/proxytest"
	"github.com/mqdup/mqdup/internal/stores"
	"github.com/mqdup/mqdup/internal/stores/storetest"
	"github.com/mqdup/mqdup/scenarios"
	"github.com/mqdup/mqdup/verify/snapshot"
)

type fixture struct {
	*proxytest.Proxy
	stores.Namespace
	t      *testing.T
	url    string
	client *http.Client
}

func openFixture(t *testing.T, store scenarios.Store) *fixture {
	t.Helper()
	s := storetest.StartServer(t, launch.Local, Driver())
	n, err := s.Open(t.Context(), store, nil)
	storetest.RequireNoError(t, err)
	t.Cleanup(n.Close)
	p := proxytest.New(t, n)
	client := &http.Client{Transport: &http.Transport{ExpectContinueTimeout: time.Hour}}
	return &fixture{p, n, t, "http://" + p.OpenInstance("A")[0], client}
}

// sendRequest sends body with chunked encoding, and returns the status and body of the response.
func (f *fixture) sendRequest(method, path, body string, headers ...string) string {
	f.t.Helper()
	req, err := http.NewRequestWithContext(f.t.Context(), method, f.url+path, io.NopCloser(strings.NewReader(body)))
	storetest.RequireNoError(f.t, err)
	for pair := range slices.Chunk(headers, 2) {
		req.Header.Set(pair[0], pair[1])
	}
	res, err := f.client.Do(req)
	storetest.RequireNoError(f.t, err)
	defer func() { _ = res.Body.Close() }()
	responseBody, err := io.ReadAll(res.Body)
	storetest.RequireNoError(f.t, err)
	return fmt.Sprintf("%d %s", res.StatusCode, responseBody)
}

func (f *fixture) requireCalls(expected ...string) {
	f.t.Helper()
	var snapshot snapshot.Snapshot
	storetest.RequireNoError(f.t, f.Snapshot(f.t.Context(), &snapshot))
	var actual []string
	for _, row := range snapshot.Tables[0].Rows {
		actual = append(actual, strings.Join(row, "|"))
	}
	if !slices.Equal(actual, expected) {
		f.t.Fatalf("actual calls %.200q, expected %q", actual, expected)
	}
}

func TestIdempotencyKeysAndRoutes(t *testing.T) {
	f := openFixture(t, scenarios.Store{IdempotencyKey: "idempotency-key", Routes: []scenarios.Route{
		{Match: "POST /declined", Status: 402},
		{Match: "POST /search", Body: "none", HasSideEffect: new(false)},
		{Match: "GET /send/{to}", Status: 204, HasSideEffect: new(true)},
	}})
	first := f.sendRequest("POST", "/charges", "1", "Idempotency-Key", "k")
	replayed := f.sendRequest("POST", "/charges", "2", "Idempotency-Key", "k")
	if replayed != first || !strings.HasPrefix(first, `200 {"id":"`) {
		t.Errorf("two calls with one idempotency key returned %s and %s, expected equal responses", first, replayed)
	}
	if one, other := f.sendRequest("POST", "//charges", "3"), f.sendRequest("POST", "/charges", "3"); one == other {
		t.Errorf("two calls without an idempotency key both returned %s", one)
	}
	actual := f.sendRequest("POST", "/declined", "")[:3] + f.sendRequest("POST", "/search", "") +
		f.sendRequest("GET", "/send/a?at=1%3A2", "")
	if actual != "402200 none204 " {
		t.Errorf("the routes returned %q", actual)
	}
	f.sendRequest("GET", "/charges", "")
	f.requireCalls("POST|/charges|1|k", "POST|//charges|3|", "POST|/charges|3|", "GET|/send/a?at=1:2||")

	storetest.RequireNoError(t, f.Reset(t.Context()))
	f.client.CloseIdleConnections()
	f.sendRequest("POST", "/charges", "4", "Idempotency-Key", "k")
	f.requireCalls("POST|/charges|4|k")
}

func TestTokenRequestHasNoSideEffect(t *testing.T) {
	f := openFixture(t, scenarios.Store{Routes: []scenarios.Route{
		{Match: "POST /own", Body: "mine"}, {Match: "POST /counted", HasSideEffect: new(true)},
	}})
	const grant, form = "scope=pay&grant_type=client_credentials", "application/x-www-form-urlencoded"
	for _, actual := range []string{
		f.sendRequest("POST", "/token", grant, "Content-Type", form),
		f.sendRequest("POST", "/token?"+grant, ""),
		f.sendRequest("POST", "/token", `{"grant_type":"password"}`),
	} {
		if !strings.HasPrefix(actual, `200 {"access_token":"`) {
			t.Errorf("a token request returned %s, expected an access token", actual)
		}
	}
	if actual := f.sendRequest("POST", "/own", grant, "Content-Type", form); actual != "200 mine" {
		t.Errorf("the route returned %q, expected its configured body", actual)
	}
	f.sendRequest("POST", "/counted?grant_type=password", "")
	f.sendRequest("POST", "/grants", `{"note":"grant_type"}`)
	f.requireCalls("POST|/counted?grant_type=password||", `POST|/grants|{"note":"grant_type"}|`)
}

func TestRecordedBodies(t *testing.T) {
	f := openFixture(t, scenarios.Store{IdempotencyKey: "body.meta.ref"})
	f.sendRequest("POST", "/a", "meta.ref=r&to=x&to=%3Cy", "Content-Type", "application/x-www-form-urlencoded")
	f.sendRequest("POST", "/a", `{"meta":{"ref":"r"}}`)
	f.sendRequest("POST", "/a", `{"meta":{"ref":9007199254740993}}`, "Expect", "100-continue")
	f.sendRequest("POST", "/a", "--b\r\nContent-Disposition: form-data; name=\"to\"\r\n\r\nada\r\n--b--\r\n",
		"Content-Type", "multipart/form-data; boundary=b")
	f.requireCalls(`POST|/a|{"meta.ref":"r","to":["x","<y"]}|r`,
		`POST|/a|{"meta":{"ref":9007199254740993}}|9007199254740993`,
		`POST|/a|{"to":"ada"}|`)
}

func TestInjectedError(t *testing.T) {
	f := openFixture(t, scenarios.Store{})
	largeBody := strings.Repeat("x", 3*maxBodyBytes)
	for _, body := range []string{"small", largeBody} {
		f.PauseNext(func(protocol.Event) bool { return true }).Resolve(proxy.InjectError)
		if actual := f.sendRequest("POST", "/a", body); !strings.HasPrefix(actual, "503 ") {
			t.Errorf("a call with an injected error returned %s, expected 503", actual)
		}
	}
	f.sendRequest("POST", "/a", largeBody)
	sum, _ := computeDigest(strings.NewReader(largeBody))
	f.requireCalls("POST|/a|" + sum + "|")
}

func TestInvalidRoutes(t *testing.T) {
	for _, routes := range [][]scenarios.Route{{{Match: "charges"}}, {{Match: "/a"}, {Match: "/a"}}, {{Match: "/a", Status: 99}}} {
		if _, err := newAPI(scenarios.Store{Routes: routes}); err == nil || strings.Contains(err.Error(), ".go:") {
			t.Errorf("routes %v: actual error %v, expected one without a source location", routes, err)
		}
	}
}

func TestCallLogIsCompressedAndComplete(t *testing.T) {
	const callCount = 20_000
	l, padding := newCallLog(), strings.Repeat("x", 200)
	for i := range callCount {
		l.recordCall(snapshot.Row{"POST", "/a", padding, strconv.Itoa(i)}, strconv.Itoa(i), response{})
	}
	readCount := 0
	storetest.RequireNoError(t, l.visitRows(func(row snapshot.Row) {
		if row[3] == strconv.Itoa(readCount) {
			readCount++
		}
	}))
	if size := len(slices.Concat(l.compressed...)) + len(l.buffer); readCount != callCount || size > callCount*len(padding)/4 {
		t.Errorf("read %d calls from %d bytes, expected %d compressed calls", readCount, size, callCount)
	}
}
