// Package stores defines the interfaces that a store driver implements. The drivers are in its subdirectories.
package stores

import (
	"context"
	"encoding/json"
	"encoding/json/jsontext"
	jsonv2 "encoding/json/v2"
	"time"

	"github.com/mqdup/mqdup/internal/launch"
	"github.com/mqdup/mqdup/internal/protocol"
	"github.com/mqdup/mqdup/scenarios"
	"github.com/mqdup/mqdup/verify/snapshot"
)

// Driver implements one store type.
type Driver struct {
	// Spec describes how to start the server. An empty image selects the driver's default image.
	Spec func(image string) launch.Spec
	// Connect opens the administrative connection to a server that was started from Spec.
	Connect func(context.Context, *launch.Cluster) (Server, error)
}

// Server is a running server, shared by all sandboxes and scenarios. It is safe for concurrent use.
type Server interface {
	// Version returns the version that the server reports.
	Version() string
	// Open creates the namespace of one sandbox. If source is nil, the namespace is empty. Otherwise it starts with,
	// and is reset to, the initial state that source saved. source may be in use during the call.
	Open(ctx context.Context, store scenarios.Store, source Namespace) (Namespace, error)
	Close()
}

// Namespace is one sandbox's isolated part of a server. Its methods connect to the server directly, not through a proxy.
type Namespace interface {
	protocol.Target
	// Address returns the values of ${NAME.url} and the related variables for a proxy that listens on host and port.
	Address(host, port string) scenarios.Address
	// Apply runs a setup script. An error includes the script's path and, if known, the line number.
	Apply(context.Context, scenarios.Script) error
	// SaveInitialState records the current contents as the state that Reset restores.
	SaveInitialState(context.Context) error
	// Reset terminates the remaining sessions and restores the initial state, dropping tables that a consumer created.
	Reset(context.Context) error
	// Snapshot writes all committed data to the sink. It neither waits for nor affects a consumer's open transaction.
	Snapshot(context.Context, snapshot.Sink) error
	// Query runs an invariant's query in read-only mode.
	Query(ctx context.Context, query string) ([]snapshot.Row, error)
	// Close may leave the Server to delete the data asynchronously. Later namespaces never see that data.
	Close()
}

// LockInspector is a Namespace in which a session can block on another session's lock.
type LockInspector interface {
	// IsBlocked reports whether a session is currently waiting for a lock.
	IsBlocked(context.Context) (bool, error)
}

// Expirer is a Namespace whose keys can expire. Key names are those of its snapshots.
type Expirer interface {
	// Expire deletes each of keys whose time to live is at most within, or all of keys if within is zero.
	// It returns the deleted keys.
	Expire(ctx context.Context, keys []string, within time.Duration) ([]string, error)
}

// Exclusive is a Namespace that may have to be the only one of its scenario, for example because its name is fixed.
type Exclusive interface {
	IsExclusive() bool
}

// EncodeJSON returns value, which must be encodable, as JSON for a snapshot row. It does not escape <, > and &.
func EncodeJSON(value any) string {
	encoded, _ := jsonv2.Marshal(value, json.DefaultOptionsV1(), jsontext.EscapeForHTML(false))
	return string(encoded)
}
