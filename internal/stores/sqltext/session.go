package sqltext

import (
	"cmp"
	"slices"
	"strconv"
	"strings"

	"github.com/mqdup/mqdup/internal/protocol"
)

// Session tracks the transactions of one connection. Requests can be pipelined, so StartExchange predicts the state
// from the statements, and SyncTransactionState corrects it from the server's replies. It is not safe for concurrent use.
type Session struct {
	// AutocommitDisabled means that any statement opens a transaction, as with MySQL's autocommit=0.
	AutocommitDisabled bool

	inTransaction bool   // predicted from the requests so far
	firstWrite    string // fingerprint of the transaction's first write
	hasChanges    bool   // the replies so far show that the transaction modified data
	prepared      map[string]*Statement
}

// Exchange holds the statements of one request and accumulates their results.
type Exchange struct {
	Call       *protocol.Call   // nil if all statements are Background
	Statements []BoundStatement // each EXECUTE is replaced by the statement that it runs

	session        *Session
	completedCount int
	rowCount       int64
	hasRowCount    bool
	isNonEmpty     bool // a statement returned or modified data
	scalarValue    string
	errorText      string
}

// LookupPrepared returns the statement that PREPARE created under name, or nil.
func (s *Session) LookupPrepared(name string) *Statement { return s.prepared[name] }

// HasUnsyncedWrites reports whether writes outside an explicit transaction have not been committed or rolled back yet.
func (s *Session) HasUnsyncedWrites() bool { return !s.inTransaction && s.firstWrite != "" }

// StartExchange registers the statements of one request. isCommitDeferred means that the end of this request does not
// commit writes outside an explicit transaction, as in a PostgreSQL pipeline before its Sync.
func (s *Session) StartExchange(statements []BoundStatement, isCommitDeferred bool) *Exchange {
	exchange := &Exchange{session: s, Statements: statements}
	var primary *Statement
	identities, displayed := make([]string, 0, 4), make([]BoundStatement, 0, 4)
	for i := range statements {
		statement := s.resolveStatement(statements[i].Statement)
		statements[i].Statement = statement
		identity := s.advanceTransaction(statement)
		if statement.Kind == Background || identity == "" {
			continue
		}
		if primary == nil || statement.Kind > primary.Kind {
			primary = statement
		}
		// Some clients send BEGIN together with the next statement, and a batch repeats statements any number of times.
		if statement.Kind != Begin && !slices.Contains(identities, identity) {
			identities = append(identities, identity)
		}
		displayed = append(displayed, statements[i])
	}
	if !s.inTransaction && !isCommitDeferred {
		s.firstWrite = ""
	}
	if primary == nil {
		return exchange
	}
	kind := [...]protocol.CallKind{
		Begin: protocol.Begin, Savepoint: protocol.Read, Read: protocol.Read, Rollback: protocol.Rollback,
		Lock: protocol.Write, Write: protocol.Write, Commit: protocol.Commit,
	}[primary.Kind]
	exchange.Call = &protocol.Call{
		Kind:          kind,
		Statement:     cmp.Or(strings.Join(identities, "; "), primary.Fingerprint),
		Label:         primary.Label,
		Text:          formatStatements(displayed),
		InTransaction: (s.inTransaction || isCommitDeferred) && kind != protocol.Commit && kind != protocol.Rollback,
	}
	return exchange
}

// resolveStatement returns the effective statement: the prepared one for EXECUTE, and a COMMIT for an implicit commit.
func (s *Session) resolveStatement(statement *Statement) *Statement {
	switch prepared := s.prepared[statement.preparedName]; {
	case statement.preparedStatement != nil:
		if s.prepared == nil {
			s.prepared = map[string]*Statement{}
		}
		s.prepared[statement.preparedName] = statement.preparedStatement
	case statement.preparedName != "" && statement.Kind == Background:
		delete(s.prepared, statement.preparedName)
	case prepared != nil:
		resolved := *prepared
		resolved.Offset, resolved.displayTokens = statement.Offset, statement.displayTokens
		return &resolved
	case statement.commitsImplicitly && s.inTransaction && s.firstWrite != "" &&
		(s.AutocommitDisabled || statement.Kind != Background):
		return &Statement{
			Kind: Commit, Fingerprint: "commit", Label: "commit",
			Offset: statement.Offset, displayTokens: statement.displayTokens, chainsTransaction: statement.Kind == Begin,
		}
	}
	return statement
}

// advanceTransaction applies statement to the predicted state. It returns its part of Call.Statement, or "" to omit it.
func (s *Session) advanceTransaction(statement *Statement) string {
	identity := statement.Fingerprint
	switch statement.Kind {
	case Begin:
		s.inTransaction = true
	case Commit, Rollback:
		if statement.Kind == Commit && s.firstWrite != "" {
			identity += " of " + s.firstWrite
		} else if statement.Kind == Rollback && !s.inTransaction {
			identity = "" // a connection pool's precautionary ROLLBACK
		}
		s.inTransaction, s.firstWrite = statement.chainsTransaction, ""
	case Write:
		s.firstWrite = cmp.Or(s.firstWrite, statement.Fingerprint)
		s.inTransaction = (s.inTransaction || s.AutocommitDisabled) && !statement.commitsImplicitly
	case Savepoint, Read, Lock:
		s.inTransaction = s.inTransaction || s.AutocommitDisabled
	}
	return identity
}

// SyncTransactionState applies the status that the server reported. If hasPendingRequests, the prediction is newer and is kept.
func (s *Session) SyncTransactionState(inTransaction, hasPendingRequests bool) {
	s.hasChanges = s.hasChanges && inTransaction
	if hasPendingRequests {
		return
	}
	s.inTransaction = inTransaction
	if !inTransaction {
		s.firstWrite = ""
	}
}

// CurrentStatement returns the statement that the server is answering. A procedure's extra results belong to the last statement.
func (e *Exchange) CurrentStatement() *Statement {
	if len(e.Statements) == 0 {
		return &Statement{}
	}
	return e.Statements[min(e.completedCount, len(e.Statements)-1)].Statement
}

// RecordSuccess completes the current statement. rowCount counts returned or modified rows, and is negative if not reported.
func (e *Exchange) RecordSuccess(rowCount int64) {
	statement := e.CurrentStatement()
	e.completedCount++
	switch statement.Kind {
	case Commit, Rollback:
		e.isNonEmpty = e.isNonEmpty || e.session.hasChanges
		e.session.hasChanges = false
	case Read, Lock, Write:
		if statement.hasRowCount && rowCount >= 0 {
			e.rowCount, e.hasRowCount = e.rowCount+rowCount, true
		}
		isNonEmpty := rowCount > 0 || !statement.hasRowCount || rowCount < 0 && statement.Kind != Read
		e.isNonEmpty = e.isNonEmpty || isNonEmpty
		e.session.hasChanges = e.session.hasChanges || isNonEmpty && statement.Kind == Write
	}
}

// IsScalarQuery reports whether the answer to the current statement should show its value instead of its row count.
func (e *Exchange) IsScalarQuery() bool { return e.Call != nil && e.CurrentStatement().isScalar }

// RecordScalar records the only column of a scalar query's first row, as a SQL literal. An empty value is unknown.
func (e *Exchange) RecordScalar(value string) {
	unquoted := strings.Trim(value, "'")
	if _, err := strconv.ParseFloat(unquoted, 64); err == nil || unquoted == "" {
		value = unquoted
	}
	e.scalarValue = value
}

// RecordFailure records why the statements failed. Only the first errorText is kept.
func (e *Exchange) RecordFailure(errorText string) { e.errorText = cmp.Or(e.errorText, errorText) }

// BuildAnswers returns the answer to Call, or nil if Call is nil.
func (e *Exchange) BuildAnswers() []protocol.Answer {
	if e.Call == nil {
		return nil
	}
	answer := protocol.Answer{Call: e.Call, Text: "OK", Empty: !e.isNonEmpty}
	switch {
	case e.errorText != "":
		answer.Text, answer.Failed, answer.Empty = normalizeText(e.errorText), true, false
	case e.hasRowCount && e.rowCount == 1:
		answer.Text = cmp.Or(normalizeText(e.scalarValue), "1 row")
	case e.hasRowCount:
		answer.Text = strconv.FormatInt(e.rowCount, 10) + " rows"
	}
	return []protocol.Answer{answer}
}

// FindErrorTarget returns the index of the first statement that a real server could fail with a transient error, or -1.
func (e *Exchange) FindErrorTarget() int {
	return slices.IndexFunc(e.Statements, func(s BoundStatement) bool { return s.Kind == Read || s.Kind >= Lock })
}
