package mongodb

import (
	"context"
	"fmt"
	"net"
	"net/url"
	"slices"
	"sync/atomic"

	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/mqdup/mqdup/internal/protocol"
	"github.com/mqdup/mqdup/scenarios"
)

type namespace struct {
	nameMapper
	server   *server
	store    scenarios.Store
	sessions *sessionTracker
	template atomic.Pointer[template]
}

func (n *namespace) EndpointCount() int  { return 1 }
func (n *namespace) Upstream(int) string { return n.server.addr }
func (n *namespace) NewDecoder(peer protocol.Peer) protocol.Decoder {
	return newDecoder(n.nameMapper, peer, n.sessions)
}

func (n *namespace) Address(host, port string) scenarios.Address {
	user, password := n.store.User, n.store.Password
	u := url.URL{Scheme: "mongodb", Host: net.JoinHostPort(host, port), Path: "/" + n.defaultDB}
	if n.authDB != "" {
		u.User = url.UserPassword(user, password)
	}
	return scenarios.Address{URL: u.String(), Host: host, Port: port, User: user, Password: password, Database: n.defaultDB}
}

func (n *namespace) Reset(ctx context.Context) error {
	if err := n.terminateSessions(ctx); err != nil {
		return fmt.Errorf("terminate the remaining MongoDB sessions: %w", err)
	}
	return n.restoreCollections(ctx, n.template.Load().collections)
}

func (n *namespace) Close() {
	n.server.tasks.Go(n.Remove)
	n.template.Load().clones.Release()
}

// Remove implements stores.Clone.
func (n *namespace) Remove(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, cleanupTimeout)
	defer cancel()
	// The prefix is never reused, so data that cannot be dropped only wastes disk space.
	if n.terminateSessions(ctx) == nil {
		_ = n.restoreCollections(ctx, nil)
	}
}

// terminateSessions kills the consumers' operations and then aborts their transactions. In the opposite order,
// a write that is blocked by a transaction would be applied as soon as that transaction was aborted.
func (n *namespace) terminateSessions(ctx context.Context) error {
	for {
		running, err := n.listOperations(ctx)
		if err != nil {
			return err
		}
		if len(running) == 0 {
			return n.sessions.reset(ctx)
		}
		for _, op := range running {
			if err := runAdminCommand(ctx, n.server.client, "killOp", 1, "op", op.Lookup("opid")).Err(); err != nil {
				return err
			}
		}
	}
}

// IsBlocked implements stores.LockInspector. A non-transactional write waits for a transaction by retrying on write conflicts.
func (n *namespace) IsBlocked(ctx context.Context) (bool, error) {
	running, err := n.listOperations(ctx)
	isBlocked := func(op bson.Raw) bool {
		return isTrue(op.Lookup("waitingForLock")) || asInt64(op.Lookup("writeConflicts")) > 0
	}
	return slices.ContainsFunc(running, isBlocked), err
}

// listOperations returns the consumers' active operations in the sandbox's databases.
func (n *namespace) listOperations(ctx context.Context) ([]bson.Raw, error) {
	reply, err := runAdminCommand(ctx, n.server.client, "currentOp", 1, "active", true, "ns", bson.Regex{Pattern: "^" + n.prefix},
		"client", newDocument("$exists", true), "appName", newDocument("$ne", adminAppName)).Raw()
	return listDocuments(reply.Lookup("inprog")), err
}
