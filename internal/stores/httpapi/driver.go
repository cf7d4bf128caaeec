// Package httpapi is the mock for an external HTTP API, such as a payment or mail service.
// It responds to every request, and records those that have side effects.
package httpapi

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"sync/atomic"

	"github.com/mqdup/mqdup/internal/launch"
	"github.com/mqdup/mqdup/internal/protocol"
	"github.com/mqdup/mqdup/internal/stores"
	"github.com/mqdup/mqdup/scenarios"
	"github.com/mqdup/mqdup/verify/snapshot"
)

const serverVersion = "mock"

// Driver returns the driver for stores of type http.
func Driver() stores.Driver {
	return stores.Driver{
		Spec: func(string) launch.Spec {
			return launch.Spec{Name: "HTTP", Embedded: func(context.Context) (*launch.EmbeddedServer, error) {
				return &launch.EmbeddedServer{Version: serverVersion, Stop: func() {}}, nil // each namespace starts its own listener
			}}
		},
		Connect: func(context.Context, *launch.Cluster) (stores.Server, error) { return server{}, nil },
	}
}

type server struct{}

func (server) Version() string { return serverVersion }
func (server) Close()          {}

func (server) Open(ctx context.Context, store scenarios.Store, template stores.Namespace) (stores.Namespace, error) {
	api, err := newAPI(store)
	if err != nil {
		return nil, err
	}
	n := &namespace{store: store, api: api}
	n.initialCalls.Store(newCallLog())
	if template, ok := template.(*namespace); ok {
		n.initialCalls.Store(template.initialCalls.Load())
	}
	if err := n.Reset(ctx); err != nil {
		return nil, err
	}
	return n, nil
}

type namespace struct {
	store        scenarios.Store
	api          *api
	initialCalls atomic.Pointer[callLog]
	current      atomic.Pointer[mockServer]
}

// mockServer runs from one Reset to the next, so a late request from one trial cannot be recorded in another.
type mockServer struct {
	addr   string
	server *http.Server
	calls  *callLog
}

func (n *namespace) EndpointCount() int                        { return 1 }
func (n *namespace) Upstream(int) string                       { return n.current.Load().addr }
func (n *namespace) NewDecoder(protocol.Peer) protocol.Decoder { return &decoder{api: n.api} }
func (n *namespace) Close()                                    { _ = n.current.Load().server.Close() }

func (n *namespace) Address(host, port string) scenarios.Address {
	return scenarios.Address{
		URL: "http://" + net.JoinHostPort(host, port), Host: host, Port: port, User: n.store.User, Password: n.store.Password,
	}
}

func (n *namespace) Apply(_ context.Context, script scenarios.Script) error {
	return fmt.Errorf("%s: an http store takes no setup script; define its responses under `routes`", script.Path)
}

func (n *namespace) SaveInitialState(context.Context) error {
	n.initialCalls.Store(n.current.Load().calls.clone())
	return nil
}

func (n *namespace) Reset(ctx context.Context) error {
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", "127.0.0.1:0")
	if err != nil {
		return fmt.Errorf("starting the HTTP mock: %w", err)
	}
	calls := n.initialCalls.Load().clone()
	handler := func(w http.ResponseWriter, req *http.Request) { n.api.serveRequest(w, req, calls) }
	s := &http.Server{ //nolint:gosec // no timeouts, because the proxy may pause a request for the whole trial
		Handler:                      http.HandlerFunc(handler),
		DisableGeneralOptionsHandler: true,
		ErrorLog:                     slog.NewLogLogger(slog.DiscardHandler, slog.LevelError),
	}
	go func() { _ = s.Serve(listener) }()
	if previous := n.current.Swap(&mockServer{listener.Addr().String(), s, calls}); previous != nil {
		_ = previous.server.Close()
	}
	return nil
}

func (n *namespace) Snapshot(_ context.Context, sink snapshot.Sink) error {
	sink.Table(snapshot.Table{Store: n.store.Name, Name: "calls", Layout: snapshot.Calls, Columns: snapshot.CallColumns()})
	return n.current.Load().calls.visitRows(sink.Row)
}

func (n *namespace) Query(context.Context, string) ([]snapshot.Row, error) {
	return nil, errors.New("an http store does not execute queries; they are evaluated on its recorded calls")
}
