package sqltext

import (
	"fmt"
	"strings"
	"testing"

	"github.com/mqdup/mqdup/internal/protocol"
)

func TestSessionTracksTransactions(t *testing.T) {
	var session Session
	for _, c := range []struct {
		sql      string
		rowCount int64
		kind     protocol.CallKind
		expected string
	}{
		{"BEGIN; SELECT pg_advisory_xact_lock(1)", 1, protocol.Write, "select pg_advisory_xact_lock (?): 1 row false"},
		{"DELETE FROM a; DELETE FROM b; DELETE FROM a", 0, protocol.Write, "delete from a; delete from b: 0 rows true"},
		{"COMMIT AND CHAIN", 0, protocol.Commit, "commit of delete from a: OK true"},
		{"PREPARE p AS DELETE FROM b; EXECUTE p", 2, protocol.Write, "delete from b: 2 rows false"},
		{"COMMIT", 0, protocol.Commit, "commit of delete from b: OK false"},
		{"DELETE FROM c", 1, protocol.Write, "delete from c: 1 row false"},
		{"BEGIN; SELECT * FROM a; COMMIT", 0, protocol.Commit, "select * from a; commit: 0 rows true"},
		{"BEGIN; CALL f(); COMMIT", 0, protocol.Commit, "call f (); commit of call f (): OK false"},
	} {
		var statements []BoundStatement
		for _, statement := range Parse(Postgres, c.sql) {
			statements = append(statements, BoundStatement{Statement: statement})
		}
		exchange := session.StartExchange(statements, false)
		for range statements {
			exchange.RecordSuccess(c.rowCount)
		}
		session.SyncTransactionState(exchange.Call.InTransaction || strings.HasSuffix(c.sql, "CHAIN"), false)
		answer := exchange.BuildAnswers()[0]
		actual := fmt.Sprintf("%s: %s %t", answer.Call.Statement, answer.Text, answer.Empty)
		if actual != c.expected || answer.Call.Kind != c.kind {
			t.Errorf("%s produced %q of kind %d, expected %q of kind %d", c.sql, actual, answer.Call.Kind, c.expected, c.kind)
		}
	}
}
