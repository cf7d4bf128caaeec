package mysql

import (
	"bufio"
	"fmt"

	"github.com/mqdup/mqdup/internal/protocol"
	"github.com/mqdup/mqdup/internal/stores/sqlstore"
	"github.com/mqdup/mqdup/internal/stores/sqltext"
)

const (
	// The first byte of each packet type that is not data.
	okPacket          = 0x00
	localInfilePacket = 0xfb
	eofPacket         = 0xfe
	errPacket         = 0xff

	statusInTransaction = 0x01
	statusAutocommit    = 0x02
	statusMoreResults   = 0x08
	statusCursorExists  = 0x40

	codeDeadlock = 1213
)

// replyState identifies what the server sends next for a command.
type replyState uint8

const (
	expectLoginResult replyState = iota // any packets, up to an OK
	expectOnePacket
	expectStatementID
	expectDefinitions // of a prepared statement's parameters and columns
	expectResult      // an OK, a request for a local file, or a column count
	expectColumns
	expectColumnsEOF
	expectRows
)

// pendingCommand is a request whose reply is not complete yet.
type pendingCommand struct {
	*sqltext.Exchange
	state            replyState
	remainingPackets int // in expectDefinitions and expectColumns
	rowCount         int64
	prepared         *preparedStatement // for COM_STMT_PREPARE
	isBinary         bool               // the rows use the binary protocol of prepared statements
	isScalar         bool               // the answer shows the value of the result's only column
	scalarType       valueType
}

// ReadReply reads the whole reply to one command into one frame, so that the client sees none of it before a pause.
func (d *decoder) ReadReply(r *bufio.Reader) (protocol.Frame, error) {
	frame := protocol.Frame{Bytes: d.replyBuffer[:0]}
	for {
		raw, p, err := appendPacket(frame.Bytes, r)
		if err != nil {
			return protocol.Frame{}, err
		}
		d.replyBuffer, frame.Bytes, frame.RemainingBytes = raw, raw, p.remainingBytes()
		isContinuation := d.replyContinues
		d.replyContinues = p.size == maxPayloadSize
		if !isContinuation && d.handleReplyPacket(&frame, p) || len(raw) >= sqlstore.MaxFrameBytes {
			return frame, nil
		}
	}
}

// handleReplyPacket ends the frame if the server now waits for the client.
func (d *decoder) handleReplyPacket(frame *protocol.Frame, p packet) (endsFrame bool) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if !d.sawHandshake {
		d.sawHandshake = true
		d.rewriteHandshake(p.payload)
	}
	if len(d.pending) == 0 {
		return true
	}
	command := d.pending[0]
	if !d.advanceState(command, p) {
		return command.state == expectLoginResult || d.isUploading
	}
	frame.Answers = command.BuildAnswers()
	d.pending[0] = nil
	d.pending = d.pending[1:]
	return true
}

func (d *decoder) advanceState(c *pendingCommand, p packet) (isComplete bool) {
	r := payloadReader(p.payload)
	if p.startsWith(errPacket) {
		r.readBytes(1)
		code := r.readInt(2)
		r.readBytes(6) // the SQLSTATE
		c.RecordFailure(fmt.Sprintf("error %d %s", code, r))
		if code == codeDeadlock { // an error packet has no status flags, and this is the error that ends a transaction
			d.session.SyncTransactionState(false, len(d.pending) > 1)
		}
		return true
	}
	switch c.state {
	case expectLoginResult:
		return p.startsWith(okPacket) && d.finishResult(c, p)
	case expectOnePacket:
		return !p.startsWith(okPacket) || d.finishResult(c, p)
	case expectStatementID:
		r.readBytes(1)
		d.statements[r.readUint32()] = c.prepared
		columnCount, parameterCount := int(r.readInt(2)), int(r.readInt(2))
		c.prepared.parameterCount, c.state, c.remainingPackets = parameterCount, expectDefinitions, columnCount+parameterCount
		if d.capabilities&clientDeprecateEOF == 0 { // an EOF packet ends each non-empty list
			c.remainingPackets += min(columnCount, 1) + min(parameterCount, 1)
		}
		return c.remainingPackets == 0
	case expectDefinitions:
		c.remainingPackets--
		return c.remainingPackets == 0
	case expectResult:
		if p.startsWith(okPacket) {
			return d.finishResult(c, p)
		}
		d.isUploading = p.startsWith(localInfilePacket)
		if !d.isUploading {
			c.state, c.remainingPackets = expectColumns, r.readLengthEncodedInt()
			c.isScalar = c.remainingPackets == 1 && c.IsScalarQuery()
		}
	case expectColumns:
		if c.isScalar {
			c.scalarType = parseColumnType(r)
		}
		c.remainingPackets--
		if c.remainingPackets == 0 && d.capabilities&clientDeprecateEOF == 0 {
			c.state = expectColumnsEOF
		} else if c.remainingPackets == 0 {
			c.state = expectRows
		}
	case expectColumnsEOF:
		c.state = expectRows
		_, status := d.parseStatus(r)
		return status&statusCursorExists != 0 && d.finishResult(c, p)
	case expectRows:
		if p.startsWith(eofPacket) && p.size < maxPayloadSize {
			return d.finishResult(c, p)
		}
		c.rowCount++
		if c.rowCount == 1 && c.isScalar {
			c.RecordScalar(formatScalar(r, c.scalarType, c.isBinary))
		}
	}
	return false
}

// finishResult processes the OK or EOF packet that ends a result.
func (d *decoder) finishResult(c *pendingCommand, p packet) (isLastResult bool) {
	rowCount, status := d.parseStatus(p.payload)
	if c.state == expectRows {
		rowCount = c.rowCount
	}
	c.RecordSuccess(rowCount)
	if status&statusMoreResults != 0 {
		c.state, c.rowCount = expectResult, 0
		return false
	}
	d.session.AutocommitDisabled = status&statusAutocommit == 0
	d.session.SyncTransactionState(status&statusInTransaction != 0, len(d.pending) > 1)
	return true
}

// parseStatus parses an OK or EOF packet.
func (d *decoder) parseStatus(r payloadReader) (affectedRows int64, status uint64) {
	if r.readInt(1) == eofPacket && d.capabilities&clientDeprecateEOF == 0 {
		r.readBytes(2) // the warning count
		return 0, r.readInt(2)
	}
	affectedRows = int64(r.readLengthEncodedInt())
	r.readLengthEncodedInt() // the last insert id
	return affectedRows, r.readInt(2)
}
