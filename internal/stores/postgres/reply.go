package postgres

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"strconv"

	"github.com/jackc/pgx/v5/pgproto3"

	"github.com/mqdup/mqdup/internal/protocol"
	"github.com/mqdup/mqdup/internal/stores/sqlstore"
	"github.com/mqdup/mqdup/internal/stores/sqltext"
)

// ReadReply reads all replies to one request into one frame, so that the client sees none of them before a pause.
func (d *decoder) ReadReply(r *bufio.Reader) (protocol.Frame, error) {
	frame := protocol.Frame{Bytes: d.replyBuffer[:0]}
	for len(frame.Bytes) < sqlstore.MaxFrameBytes {
		messageType, bodySize, err := peekHeader(r)
		if err != nil {
			return protocol.Frame{}, err
		}
		offset := len(frame.Bytes)
		var body []byte
		if frame.Bytes, body, err = appendMessage(frame.Bytes, r, bodySize); err != nil {
			return protocol.Frame{}, err
		}
		d.replyBuffer, frame.RemainingBytes = frame.Bytes, bodySize-int64(len(body))
		if messageType == 'D' || messageType == 'd' { // DataRow, CopyData
			if d.rowCount == 0 && messageType == 'D' {
				d.recordScalar(body)
			}
			d.rowCount++
			continue
		}
		isInjected, endsFrame := d.handleReplyMessage(&frame, messageType, body)
		if messageType != 'N' {
			d.rowCount = 0
		}
		if isInjected {
			frame.Bytes = frame.Bytes[:offset]
		}
		// A notification, notice or parameter status is asynchronous, and must not wait for the reply to a paused request.
		if endsFrame || offset == 0 && (messageType == 'A' || messageType == 'N' || messageType == 'S') {
			break
		}
	}
	return frame, nil
}

// handleReplyMessage processes one message other than a row. isInjected means that it answers the proxy, not the client.
func (d *decoder) handleReplyMessage(frame *protocol.Frame, messageType byte, body []byte) (isInjected, endsFrame bool) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if len(d.pending) == 0 {
		return false, true
	}
	pending := d.pending[0]
	sent := pending.messages[0]
	switch messageType {
	case 'Z':
		d.handleReadyForQuery(frame, string(body) != "I")
		return false, true
	case 'E':
		return false, d.handleError(frame, body)
	case 'R': // Authentication: a nonzero code requests a password
		return false, string(body) != "\x00\x00\x00\x00"
	case 'G': // CopyInResponse: the server now waits for rows
		d.expectsExtraSync = sent.messageType == 'E' && pending.lastMessageType() == 'S'
		return false, true
	case 't':
		var description pgproto3.ParameterDescription
		if sent.statement != nil && description.Decode(body) == nil {
			sent.statement.parameterOIDs = description.ParameterOIDs
		}
		return false, false
	case 'C': // CommandComplete
		tag, _ := cutString(body)
		isFailedCommit := string(tag) == "ROLLBACK" && pending.CurrentStatement().Kind == sqltext.Commit
		sent.isInjected = sent.isInjected && (sent.messageType != 'Q' || isFailedCommit)
		if !sent.isInjected {
			if isFailedCommit {
				pending.RecordFailure("rolled back")
			}
			pending.RecordSuccess(parseRowCount(tag))
		}
	case 's', 'I', 'V': // PortalSuspended, EmptyQueryResponse, FunctionCallResponse
		pending.RecordSuccess(d.rowCount)
	case '1', '2', '3', 'n', 'T': // ParseComplete, BindComplete, CloseComplete, NoData, RowDescription
		if messageType == 'T' && sent.statement != nil {
			sent.statement.resultOID = parseFirstColumnOID(body)
		}
		sent.isInjected = sent.isInjected && sent.messageType != 'Q'
	default:
		return false, false
	}
	if !expectsReadyForQuery(sent.messageType) {
		pending.messages = pending.messages[1:]
		if len(pending.messages) == 0 {
			d.completeOldestRequest(frame)
			return sent.isInjected, true
		}
	}
	return sent.isInjected, false
}

// recordScalar records the value in a scalar query's first DataRow, if the row has exactly one column.
func (d *decoder) recordScalar(body []byte) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if len(d.pending) == 0 || !d.pending[0].IsScalarQuery() {
		return
	}
	var row pgproto3.DataRow
	if sent := d.pending[0].messages[0]; sent.statement != nil && row.Decode(body) == nil && len(row.Values) == 1 {
		d.pending[0].RecordScalar(formatResultValue(sent.statement.resultOID, sent.isBinary, row.Values[0]))
	}
}

// parseFirstColumnOID returns the type of the first column in a RowDescription, or 0.
func parseFirstColumnOID(body []byte) uint32 {
	const typeOffset = 6 // after the table OID and the column number
	if _, field := cutString(body[min(len(body), 2):]); len(field) >= typeOffset+4 {
		return binary.BigEndian.Uint32(field[typeOffset:])
	}
	return 0
}

// parseRowCount returns the number at the end of a command tag such as "INSERT 0 1", or -1.
func parseRowCount(tag []byte) int64 {
	if _, lastWord, ok := bytes.CutLast(tag, []byte(" ")); ok {
		if rowCount, err := strconv.ParseInt(string(lastWord), 10, 64); err == nil {
			return rowCount
		}
	}
	return -1
}

// handleError processes an ErrorResponse. It ends the frame if the server will send nothing more for this request.
func (d *decoder) handleError(frame *protocol.Frame, body []byte) (endsFrame bool) {
	var response pgproto3.ErrorResponse
	_ = response.Decode(body) // a truncated ErrorResponse still fails the request
	pending := d.pending[0]
	pending.RecordFailure("error " + response.Code + " " + response.Message)
	if response.SeverityUnlocalized != "FATAL" && response.SeverityUnlocalized != "PANIC" {
		d.skippingToSync = !expectsReadyForQuery(pending.messages[0].messageType)
		if expectsReadyForQuery(pending.lastMessageType()) {
			pending.messages = pending.messages[len(pending.messages)-1:]
			return false
		}
	}
	d.completeOldestRequest(frame)
	return true
}

// handleReadyForQuery completes the first request that expects it, and any earlier ones, which the server skipped after an error.
func (d *decoder) handleReadyForQuery(frame *protocol.Frame, inTransaction bool) {
	for len(d.pending) > 0 {
		if d.skippingToSync {
			d.pending[0].RecordFailure("skipped after an error")
		}
		lastType := d.pending[0].lastMessageType()
		d.completeOldestRequest(frame)
		if lastType == 'S' || expectsReadyForQuery(lastType) && !d.skippingToSync {
			break
		}
	}
	d.skippingToSync = false
	d.session.SyncTransactionState(inTransaction, len(d.pending) > 0)
}

func (d *decoder) completeOldestRequest(frame *protocol.Frame) {
	frame.Answers = append(frame.Answers, d.pending[0].BuildAnswers()...)
	d.pending[0] = nil
	d.pending = d.pending[1:]
}
