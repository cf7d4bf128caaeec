package mongodb

import (
	"context"
	"sync"
	"time"

	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/mqdup/mqdup/internal/protocol"
)

// cleanupTimeout limits cleanup work for which no caller provides a deadline.
const cleanupTimeout = 30 * time.Second

// sessionTracker tracks the transactions of a sandbox's instances. A transaction belongs to a session, so it can span
// connections, and after its client exits it stays open until the server's one-minute timeout.
type sessionTracker struct {
	// killSessions aborts the transactions of the sessions with these ids.
	killSessions func(context.Context, []bson.Raw) error

	mu               sync.Mutex
	connectionCounts map[string]int          // by instance
	lastTransactions map[string]*transaction // by session id
}

type transaction struct {
	instance string
	number   int64
	// firstWrite is retained after the transaction ends, because a commit can be retried.
	firstWrite string
	isOpen     bool
}

func newSessionTracker(kill func(context.Context, []bson.Raw) error) *sessionTracker {
	return &sessionTracker{killSessions: kill, connectionCounts: map[string]int{}, lastTransactions: map[string]*transaction{}}
}

// trackCommand returns the transaction that command belongs to, or nil, and adds transaction details to call.
func (s *sessionTracker) trackCommand(instance string, command bson.Raw, call *protocol.Call) *transaction {
	id, ok := command.Lookup("lsid").DocumentOK()
	if !ok || !hasField(command, "autocommit") || call == nil {
		return nil
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	t, number := s.lastTransactions[string(id)], asInt64(command.Lookup("txnNumber"))
	if t == nil || t.number != number {
		t = &transaction{instance: instance, number: number, isOpen: true}
		s.lastTransactions[string(id)] = t
	}
	call.InTransaction = call.Kind == protocol.Read || call.Kind == protocol.Write
	switch {
	case call.Kind == protocol.Write && t.firstWrite == "":
		t.firstWrite = call.Statement
	case call.Kind == protocol.Commit && t.firstWrite != "":
		call.Statement += " after " + t.firstWrite
	}
	return t
}

func (s *sessionTracker) markEnded(t *transaction) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if t != nil {
		t.isOpen = false
	}
}

func (s *sessionTracker) addConnection(instance string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.connectionCounts[instance]++
}

// removeConnection aborts the transactions of instance when its last connection closes, as the server's timeout would.
func (s *sessionTracker) removeConnection(instance string) {
	s.mu.Lock()
	s.connectionCounts[instance]--
	wasLast := s.connectionCounts[instance] == 0
	if wasLast {
		delete(s.connectionCounts, instance)
	}
	s.mu.Unlock()
	if wasLast {
		ctx, cancel := context.WithTimeout(context.Background(), cleanupTimeout)
		defer cancel()
		// On failure the transactions stay open, so the next reset retries and reports the error.
		_ = s.abortTransactions(ctx, func(t *transaction) bool { return t.instance == instance })
	}
}

// reset aborts all open transactions and clears the tracked state.
func (s *sessionTracker) reset(ctx context.Context) error {
	if err := s.abortTransactions(ctx, func(*transaction) bool { return true }); err != nil {
		return err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	clear(s.lastTransactions)
	return nil
}

func (s *sessionTracker) abortTransactions(ctx context.Context, matches func(*transaction) bool) error {
	var ids []bson.Raw
	var open []*transaction
	s.mu.Lock()
	for id, t := range s.lastTransactions {
		if t.isOpen && matches(t) {
			ids, open = append(ids, bson.Raw(id)), append(open, t)
		}
	}
	s.mu.Unlock()
	if len(ids) == 0 { // killSessions with an empty list would kill the sessions of all sandboxes
		return nil
	}
	if err := s.killSessions(ctx, ids); err != nil {
		return err
	}
	for _, t := range open {
		s.markEnded(t)
	}
	return nil
}
