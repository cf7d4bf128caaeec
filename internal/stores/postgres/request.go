package postgres

import (
	"bufio"
	"bytes"
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5/pgproto3"

	"github.com/mqdup/mqdup/internal/protocol"
	"github.com/mqdup/mqdup/internal/stores/sqlstore"
	"github.com/mqdup/mqdup/internal/stores/sqltext"
)

// request accumulates one request frame.
type request struct {
	bytes      []byte
	messages   []pendingMessage // those that the server will answer
	statements []sqltext.BoundStatement
	positions  []messagePosition // for each statement, the message that executes it
}

type messagePosition struct{ byteOffset, messageIndex int }

// ReadRequest reads messages up to one after which the client may wait: a Sync, a Flush or a simple query.
func (d *decoder) ReadRequest(r *bufio.Reader) (protocol.Frame, error) {
	if !d.startupDone {
		return d.readStartup(r)
	}
	var req request
	for {
		messageType, bodySize, err := peekHeader(r)
		if err != nil {
			return protocol.Frame{}, err
		}
		offset := len(req.bytes)
		if offset == 0 { // a client usually writes a frame at once, with at most a Parse, Bind, Describe, Execute and Sync
			req.bytes, req.messages = make([]byte, 0, min(r.Buffered(), 1<<10)), make([]pendingMessage, 0, 5)
		} else if int64(offset)+bodySize > sqlstore.MaxFrameBytes {
			return d.finishRequest(&req, 0), nil
		}
		var body []byte
		if req.bytes, body, err = appendMessage(req.bytes, r, bodySize); err != nil {
			return protocol.Frame{}, err
		}
		endsFrame, err := d.handleRequestMessage(&req, messageType, body, offset)
		if err != nil {
			return protocol.Frame{}, err
		}
		if remainingBytes := bodySize - int64(len(body)); endsFrame || remainingBytes > 0 {
			return d.finishRequest(&req, remainingBytes), nil
		}
	}
}

func (d *decoder) handleRequestMessage(req *request, messageType byte, body []byte, offset int) (endsFrame bool, err error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	addStatement := func(statement *sqltext.Statement, values ...string) {
		req.statements = append(req.statements, sqltext.BoundStatement{Statement: statement, Values: values})
		req.positions = append(req.positions, messagePosition{byteOffset: offset, messageIndex: len(req.messages)})
	}
	firstString, rest := cutString(body)
	message := pendingMessage{messageType: messageType}
	switch messageType {
	case 'Q': // Query
		for _, statement := range d.parseCache.Parse(sqltext.Postgres, firstString) {
			addStatement(statement)
		}
		message.statement = &preparedStatement{}
	case 'F': // FunctionCall
		addStatement(sqltext.NewUnknownStatement("function call"))
	case 'P': // Parse
		sql, _ := cutString(rest)
		var parse pgproto3.Parse
		_ = parse.Decode(body) // fails for a partially read message, whose parameter values are then not shown
		statement := d.parseCache.ParseOne(sqltext.Postgres, sql)
		d.statements[string(firstString)] = &preparedStatement{Statement: statement, parameterOIDs: parse.ParameterOIDs}
	case 'B': // Bind
		statementName, _ := cutString(rest)
		d.portals[string(firstString)] = d.createPortal(statementName, body)
	case 'E': // Execute
		portal, ok := d.portals[string(firstString)]
		if !ok { // DECLARE created the portal
			portal.Statement = d.parseCache.ParseOne(sqltext.Postgres, []byte("FETCH cursor"))
		}
		addStatement(portal.Statement, portal.Values...)
		message.statement, message.isBinary = portal.prepared, portal.isBinary
	case 'D', 'C':
		message.statement = d.handleDescribeOrClose(messageType, firstString)
	case 'S': // Sync
		if d.expectsExtraSync {
			d.expectsExtraSync = false
			return true, nil
		}
		if len(req.statements) == 0 && d.session.HasUnsyncedWrites() {
			addStatement(d.parseCache.ParseOne(sqltext.Postgres, []byte("COMMIT")))
		}
	case 'H', 'X', 'p', 'd', 'c', 'f': // Flush, Terminate, a password, CopyData, CopyDone, CopyFail
		return true, nil
	default:
		return false, fmt.Errorf("the consumer sent a PostgreSQL message of unknown type %q, which mqdup cannot decode", messageType)
	}
	req.messages = append(req.messages, message)
	return expectsReadyForQuery(messageType), nil
}

func expectsReadyForQuery(messageType byte) bool {
	return messageType == 'S' || messageType == 'Q' || messageType == 'F'
}

// handleDescribeOrClose returns the described statement, if any. target is 'S' (statement) or 'P' (portal), followed by a name.
func (d *decoder) handleDescribeOrClose(messageType byte, target []byte) *preparedStatement {
	switch {
	case len(target) == 0:
	case messageType == 'D' && target[0] == 'S':
		return d.statements[string(target[1:])]
	case messageType == 'D':
		return d.portals[string(target[1:])].prepared
	case target[0] == 'S':
		delete(d.statements, string(target[1:]))
	default:
		delete(d.portals, string(target[1:]))
	}
	return nil
}

func (d *decoder) createPortal(statementName, body []byte) portal {
	prepared := d.statements[string(statementName)]
	if prepared == nil {
		statement := cmp.Or(d.session.LookupPrepared(string(statementName)), sqltext.NewUnknownStatement("execute"))
		prepared = &preparedStatement{Statement: statement}
	}
	p := portal{Statement: prepared.Statement}
	var bind pgproto3.Bind
	if prepared.Kind != sqltext.Background && bind.Decode(body) == nil {
		p.Values, p.prepared = formatParameters(&bind, prepared.parameterOIDs), prepared
		p.isBinary = len(bind.ResultFormatCodes) > 0 && bind.ResultFormatCodes[0] == pgproto3.BinaryFormat
	}
	return p
}

// finishRequest converts req to a frame, and queues it as pending if the server will answer it.
func (d *decoder) finishRequest(req *request, remainingBytes int64) protocol.Frame {
	frame := protocol.Frame{Bytes: req.bytes, RemainingBytes: remainingBytes}
	if len(req.messages) == 0 {
		return frame
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	pending := &pendingRequest{messages: req.messages}
	pending.Exchange = d.session.StartExchange(req.statements, !expectsReadyForQuery(pending.lastMessageType()))
	d.pending = append(d.pending, pending)
	frame.Call = pending.Call
	if i := pending.FindErrorTarget(); i >= 0 && req.bytes[req.positions[i].byteOffset] != 'F' {
		pending.Call.BuildErrorRequest = func() []byte { return d.buildErrorRequest(req, pending, i) }
	}
	return frame
}

// cutString splits body after its first NUL-terminated string.
func cutString(body []byte) (text, rest []byte) {
	text, rest, _ = bytes.Cut(body, []byte{0})
	return text, rest
}

const raiseErrorSQL = "DO $$BEGIN RAISE serialization_failure " +
	"USING MESSAGE = 'could not serialize access due to concurrent update'; END$$"

// buildErrorRequest rewrites req so that the statement at index fails on the server. Earlier messages, such as a BEGIN or
// a Parse, still run, and the server itself skips the later ones, so the client's view of the session stays correct.
func (d *decoder) buildErrorRequest(req *request, pending *pendingRequest, index int) []byte {
	d.mu.Lock()
	defer d.mu.Unlock()
	statement, position := pending.Statements[index], req.positions[index]
	replacements := []string{raiseErrorSQL}
	if statement.Kind == sqltext.Commit {
		replacements = []string{"ROLLBACK", raiseErrorSQL} // a failed commit ends its transaction
	}
	rewritten := bytes.Clone(req.bytes[:position.byteOffset])
	if req.bytes[position.byteOffset] == 'Q' {
		precedingSQL := string(req.bytes[position.byteOffset+headerSize:][:statement.Offset])
		pending.messages[position.messageIndex].isInjected = statement.Kind == sqltext.Commit
		return encodeMessages(rewritten, &pgproto3.Query{String: precedingSQL + strings.Join(replacements, "; ")})
	}
	const name = "mqdup_injected" // named, because the client may reuse the unnamed statement
	var injected []pendingMessage
	for _, sql := range replacements {
		rewritten = encodeMessages(rewritten, &pgproto3.Close{ObjectType: 'S', Name: name}, &pgproto3.Parse{Name: name, Query: sql},
			&pgproto3.Bind{PreparedStatement: name}, &pgproto3.Execute{})
		for _, messageType := range []byte("CPBE") {
			injected = append(injected, pendingMessage{messageType: messageType, isInjected: true})
		}
	}
	pending.messages = slices.Insert(pending.messages, position.messageIndex, injected...)
	return append(rewritten, req.bytes[position.byteOffset:]...)
}

func encodeMessages(buffer []byte, messages ...pgproto3.Message) []byte {
	for _, message := range messages {
		buffer, _ = message.Encode(buffer) // fails only above 1 GiB
	}
	return buffer
}
