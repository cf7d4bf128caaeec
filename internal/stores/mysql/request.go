package mysql

import (
	"bufio"
	"fmt"
	"math"
	"slices"

	"github.com/mqdup/mqdup/internal/protocol"
	"github.com/mqdup/mqdup/internal/stores/sqltext"
)

// Command codes.
const (
	comQuit            = 0x01
	comInitDB          = 0x02
	comQuery           = 0x03
	comFieldList       = 0x04
	comRefresh         = 0x07
	comStatistics      = 0x09
	comKill            = 0x0c
	comPing            = 0x0e
	comChangeUser      = 0x11
	comPrepare         = 0x16
	comExecute         = 0x17
	comLongData        = 0x18
	comClose           = 0x19
	comReset           = 0x1a
	comSetOption       = 0x1b
	comFetch           = 0x1c
	comResetConnection = 0x1f
)

// lastPreparedID is the id with which a MariaDB client executes a statement before it has received the real id.
const lastPreparedID = math.MaxUint32

// preparedStatement is created by COM_STMT_PREPARE.
type preparedStatement struct {
	*sqltext.Statement
	parameterCount  int
	encodedTypes    []byte // as last sent; a client omits the parameter types while they are unchanged
	mustResendTypes bool   // an injected error replaced the request that had encodedTypes, so the server lacks them
	longDataIndexes []int  // the parameters that were sent in advance with COM_STMT_SEND_LONG_DATA
}

// ReadRequest reads one packet.
func (d *decoder) ReadRequest(r *bufio.Reader) (protocol.Frame, error) {
	raw, p, err := appendPacket(nil, r)
	if err != nil {
		return protocol.Frame{}, err
	}
	frame := protocol.Frame{Bytes: raw, RemainingBytes: p.remainingBytes()}
	isContinuation := d.requestContinues
	d.requestContinues = p.size == maxPayloadSize
	d.mu.Lock()
	defer d.mu.Unlock()
	switch {
	case isContinuation:
	case !d.sawLogin:
		frame.Bytes, err = d.rewriteLogin(p)
		d.enqueueCommand(expectLoginResult)
	case d.isUploading:
		d.isUploading = p.size > 0
	case p.sequence > 0 && len(d.pending) > 0 && d.pending[0].state == expectLoginResult:
		frame.Bytes = p.encodeWithPayload(nil) // the server requested the password again, and the account has none
	default:
		err = d.handleCommand(&frame, p)
	}
	return frame, err
}

func (d *decoder) handleCommand(frame *protocol.Frame, p packet) error {
	r := payloadReader(p.payload)
	switch commandCode := r.readInt(1); commandCode {
	case comQuit:
	case comQuery:
		if d.capabilities&clientQueryAttributes != 0 {
			attributeCount := r.readLengthEncodedInt()
			r.readLengthEncodedInt() // the number of parameter sets
			readParameters(&r, attributeCount, true, &preparedStatement{})
		}
		var statements []sqltext.BoundStatement
		for _, statement := range d.parseCache.Parse(sqltext.MySQL, r) {
			statements = append(statements, sqltext.BoundStatement{Statement: statement})
		}
		d.attachCall(frame, p, d.enqueueCommand(expectResult, statements...), &preparedStatement{})
	case comPrepare:
		statement := &preparedStatement{Statement: d.parseCache.ParseOne(sqltext.MySQL, r)}
		d.statements[lastPreparedID] = statement
		d.enqueueCommand(expectStatementID).prepared = statement
	case comExecute:
		d.handleExecute(frame, p)
	case comFetch:
		statement := sqltext.BoundStatement{Statement: d.lookupStatement(r.readUint32()).Statement}
		d.attachCall(frame, p, d.enqueueCommand(expectRows, statement), &preparedStatement{})
	case comLongData:
		statement := d.lookupStatement(r.readUint32())
		statement.longDataIndexes = append(statement.longDataIndexes, int(r.readInt(2)))
	case comClose:
		delete(d.statements, r.readUint32())
	case comReset:
		d.lookupStatement(r.readUint32()).longDataIndexes = nil
		d.enqueueCommand(expectOnePacket)
	case comInitDB:
		frame.Bytes = p.encodeWithPayload(append([]byte{comInitDB}, d.databaseName...))
		d.enqueueCommand(expectOnePacket)
	case comChangeUser:
		credentials, plugin := []byte(d.user+"\x00\x00"+d.databaseName+"\x00"), []byte(d.authPlugin+"\x00")
		frame.Bytes = p.encodeWithPayload(slices.Concat([]byte{comChangeUser}, credentials, []byte{d.charset, 0}, plugin))
		clear(d.statements)
		d.enqueueCommand(expectLoginResult)
	case comResetConnection:
		clear(d.statements)
		d.enqueueCommand(expectOnePacket)
	case comPing, comSetOption, comStatistics, comRefresh, comKill:
		d.enqueueCommand(expectOnePacket)
	case comFieldList:
		d.enqueueCommand(expectRows)
	default:
		return fmt.Errorf("the consumer sent the MySQL command %#02x, which mqdup cannot decode; "+
			"if it reads the binary log, disable that for the test", commandCode)
	}
	return nil
}

func (d *decoder) lookupStatement(id uint32) *preparedStatement {
	if statement := d.statements[id]; statement != nil {
		return statement
	}
	return &preparedStatement{Statement: sqltext.NewUnknownStatement("execute")}
}

func (d *decoder) handleExecute(frame *protocol.Frame, p packet) {
	const parameterCountAvailable = 0x08
	r := payloadReader(p.payload[1:])
	statement := d.lookupStatement(r.readUint32())
	flags := r.readInt(1)
	r.readBytes(4) // the iteration count
	count, hasNames := statement.parameterCount, d.capabilities&clientQueryAttributes != 0
	if hasNames && (count > 0 || flags&parameterCountAvailable != 0) {
		count = r.readLengthEncodedInt()
	}
	flagOffset := len(p.payload) - len(r) + (count+7)/8 // of the byte that is 1 if parameter types follow
	omitsTypes := count > 0 && flagOffset < len(p.payload) && p.payload[flagOffset] == 0
	if statement.mustResendTypes && omitsTypes && p.size+len(statement.encodedTypes) < maxPayloadSize {
		payload := slices.Concat(p.payload[:flagOffset], []byte{1}, statement.encodedTypes, p.payload[flagOffset+1:])
		frame.Bytes = p.encodeWithPayload(payload)
	}
	values := readParameters(&r, count, hasNames, statement)
	command := d.enqueueCommand(expectResult, sqltext.BoundStatement{Statement: statement.Statement, Values: values})
	command.isBinary = true
	d.attachCall(frame, p, command, statement)
	statement.mustResendTypes, statement.longDataIndexes = false, nil
}

func (d *decoder) enqueueCommand(state replyState, statements ...sqltext.BoundStatement) *pendingCommand {
	command := &pendingCommand{Exchange: d.session.StartExchange(statements, false), state: state}
	d.pending = append(d.pending, command)
	return command
}

// attachCall sets frame.Call. Error injection replaces one frame, so it is unavailable if the command has data in other frames.
func (d *decoder) attachCall(frame *protocol.Frame, p packet, command *pendingCommand, statement *preparedStatement) {
	frame.Call = command.Call
	if command.FindErrorTarget() < 0 || p.size == maxPayloadSize || len(statement.longDataIndexes) > 0 {
		return
	}
	command.Call.BuildErrorRequest = func() []byte {
		d.mu.Lock()
		defer d.mu.Unlock()
		statement.mustResendTypes = true
		payload := []byte{comQuery}
		if d.capabilities&clientQueryAttributes != 0 {
			payload = append(payload, 0, 1) // no attributes, one parameter set
		}
		return packet{}.encodeWithPayload(append(payload, "CALL "+deadlockProcedure+"()"...))
	}
}
