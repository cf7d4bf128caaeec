package admin

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"net"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"
)

func TestPoliciesDependOnVersionAndDeadLetterSources(t *testing.T) {
	for _, test := range []struct {
		version           string
		sources, expected []string
	}{
		{"3.13.7", nil, nil},
		{"4.2.0", nil, []string{"unlimited"}},
		{"3.13.7", []string{"a"}, []string{"dead-letter-classic", "dead-letter-quorum"}},
		{"4.2.0", []string{"a"}, []string{"dead-letter-classic", "dead-letter-quorum", "unlimited"}},
	} {
		if actual := slices.Sorted(maps.Keys(buildPolicies(test.version, test.sources))); !slices.Equal(actual, test.expected) {
			t.Errorf("version %s, sources %q: actual policies %q, expected %q", test.version, test.sources, actual, test.expected)
		}
	}
}

func TestOnlyTheQuorumPolicyHasADeliveryLimit(t *testing.T) {
	policies := buildPolicies("4.2.0", []string{"a.b", "c"})
	for name, expected := range map[string]string{
		"dead-letter-classic": `^(a\.b|c)$ map[dead-letter-exchange:mqdup.dead-letter]`,
		"dead-letter-quorum":  `^(a\.b|c)$ map[dead-letter-exchange:mqdup.dead-letter delivery-limit:-1]`,
	} {
		if actual := fmt.Sprintf("%v %v", policies[name]["pattern"], policies[name]["definition"]); actual != expected {
			t.Errorf("policy %s: actual %s, expected %s", name, actual, expected)
		}
	}
}

func TestCallAPIDecodesResultsAndReportsErrors(t *testing.T) {
	mock := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if user, password, _ := r.BasicAuth(); user != Login.Username || password != Login.Password || r.URL.Path != "/api/echo" {
			http.Error(w, "no such object", http.StatusNotFound)
			return
		}
		_, _ = io.Copy(w, r.Body)
	}))
	defer mock.Close()
	addr := mock.Listener.Addr().String()
	var result struct{ Name string }
	if err := CallAPI(t.Context(), addr, http.MethodPut, "echo", jsonObject{"name": "a"}, &result); err != nil || result.Name != "a" {
		t.Errorf("actual result %+v and error %v; expected the name a", result, err)
	}
	const expected = "GET missing: 404 Not Found: no such object"
	if err := CallAPI(t.Context(), addr, http.MethodGet, "missing", nil, nil); err == nil || !strings.Contains(err.Error(), expected) {
		t.Errorf("actual error %v, expected %q", err, expected)
	}
}

func TestCancellationInterruptsABlockedOperation(t *testing.T) {
	client, server := net.Pipe()
	defer func() { _ = server.Close() }()
	ctx, cancel := context.WithCancel(t.Context())
	err := (&Connection{socket: client}).RunCancellable(ctx, func() error {
		cancel()
		_, err := client.Read(make([]byte, 1))
		return err
	})
	if !errors.Is(err, context.Canceled) {
		t.Errorf("actual error %v, expected context.Canceled", err)
	}
}
