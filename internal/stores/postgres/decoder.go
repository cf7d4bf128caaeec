package postgres

import (
	"bufio"
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"strings"
	"sync"
	"time"

	"github.com/mqdup/mqdup/internal/protocol"
	"github.com/mqdup/mqdup/internal/stores/sqlstore"
	"github.com/mqdup/mqdup/internal/stores/sqltext"
)

const headerSize = 5 // message type and length

// decoder decodes one connection in version 3 of the frontend/backend protocol.
type decoder struct {
	login        *loginState
	databaseName string

	// Used only by ReadRequest.
	startupDone        bool
	encryptionDeclined bool // the last message was an encryption request, which the decoder declined
	portals            map[string]portal
	parseCache         sqltext.Cache

	// Used only by ReadReply.
	replyBuffer []byte
	rowCount    int64 // in the current result

	mu               sync.Mutex
	session          sqltext.Session
	statements       map[string]*preparedStatement
	pending          []*pendingRequest
	skippingToSync   bool // after an error, the server discards all messages up to a Sync
	expectsExtraSync bool // the server ignored a Sync during COPY, and the client will send another
}

// preparedStatement is created by a Parse message.
type preparedStatement struct {
	*sqltext.Statement
	parameterOIDs []uint32
	resultOID     uint32 // type of the first column, or 0 until the server has described it
}

// portal is created by a Bind message.
type portal struct {
	sqltext.BoundStatement
	prepared *preparedStatement
	isBinary bool // format of the first column
}

// pendingRequest holds the messages of one request frame that have not been answered yet.
type pendingRequest struct {
	*sqltext.Exchange
	messages []pendingMessage
}

type pendingMessage struct {
	messageType byte
	statement   *preparedStatement // the statement that it describes or executes
	isBinary    bool               // format of the first column
	isInjected  bool               // the proxy sent it, so its reply must not reach the client
}

func (p *pendingRequest) lastMessageType() byte { return p.messages[len(p.messages)-1].messageType }

func newDecoder(login *loginState, databaseName string) *decoder {
	return &decoder{login: login, databaseName: databaseName, portals: map[string]portal{}, statements: map[string]*preparedStatement{}}
}

func peekHeader(r *bufio.Reader) (messageType byte, bodySize int64, err error) {
	header, err := r.Peek(headerSize)
	if err != nil {
		return 0, 0, err
	}
	bodySize = int64(binary.BigEndian.Uint32(header[1:])) - 4
	if bodySize < 0 {
		return 0, 0, fmt.Errorf("a PostgreSQL message of type %q has the invalid length %d; "+
			"check that only PostgreSQL clients use this address", header[0], bodySize+4)
	}
	return header[0], bodySize, nil
}

// appendMessage appends the message that peekHeader examined to frame. It reads and returns at most MaxFrameBytes of the body.
func appendMessage(frame []byte, r *bufio.Reader, bodySize int64) (extended, body []byte, err error) {
	extended, message, err := protocol.AppendBytes(frame, r, headerSize+int(min(bodySize, sqlstore.MaxFrameBytes)))
	return extended, message[headerSize:], err
}

const (
	// These codes replace the protocol version in a connection's first message.
	cancelRequestCode = 80877102
	sslRequestCode    = 80877103
	gssRequestCode    = 80877104

	maxStartupBytes  = 10000 // the server's own limit
	tlsHandshakeByte = 0x16
)

var (
	errTLS = errors.New("the consumer requires an encrypted connection to PostgreSQL, which mqdup cannot decode; " +
		"set sslmode=disable in its client")
	errProtocol = errors.New("the consumer did not open its connection with version 3 of the PostgreSQL protocol; " +
		"check that only PostgreSQL clients use this address")
	errReplication = errors.New("the consumer opened a PostgreSQL replication connection, which mqdup cannot decode; " +
		"disable change data capture for the test")
)

// loginState is shared by all connections to one namespace.
type loginState struct {
	user string
	// reconnectTimeout is how long a client that disconnected after TLS was declined has to reconnect in plaintext, as pgx does.
	reconnectTimeout     time.Duration
	plaintextLogin       context.Context // ends when the first client logs in without encryption
	recordPlaintextLogin context.CancelFunc
}

func newLoginState(user string) *loginState {
	ctx, cancel := context.WithCancel(context.Background())
	return &loginState{user: user, reconnectTimeout: 2 * time.Second, plaintextLogin: ctx, recordPlaintextLogin: cancel}
}

// readStartup reads one message of the startup phase. These messages have no type byte.
func (d *decoder) readStartup(r *bufio.Reader) (protocol.Frame, error) {
	header, err := r.Peek(8)
	if len(header) > 0 && header[0] == tlsHandshakeByte {
		return protocol.Frame{}, errTLS
	}
	if err != nil {
		if d.encryptionDeclined && errors.Is(err, io.EOF) && !d.login.waitForPlaintextLogin() {
			err = errTLS
		}
		return protocol.Frame{}, err
	}
	size, code := binary.BigEndian.Uint32(header), binary.BigEndian.Uint32(header[4:])
	if size < 8 || size > maxStartupBytes {
		return protocol.Frame{}, errProtocol
	}
	message, _, err := protocol.AppendBytes(nil, r, int(size))
	if err != nil {
		return protocol.Frame{}, err
	}
	d.encryptionDeclined = code == sslRequestCode || code == gssRequestCode
	switch {
	case d.encryptionDeclined:
		return protocol.Frame{DirectReply: []byte{'N'}}, nil
	case code == cancelRequestCode:
		return protocol.Frame{Bytes: message}, nil
	case code>>16 != 3:
		return protocol.Frame{}, errProtocol
	}
	if message, err = d.rewriteStartup(message); err != nil {
		return protocol.Frame{}, err
	}
	d.startupDone = true
	d.login.recordPlaintextLogin()
	// The server answers a login as it answers a Sync, with ReadyForQuery.
	return d.finishRequest(&request{bytes: message, messages: []pendingMessage{{messageType: 'S'}}}, 0), nil
}

func (l *loginState) waitForPlaintextLogin() bool {
	select {
	case <-l.plaintextLogin.Done():
	case <-time.After(l.reconnectTimeout):
	}
	return l.plaintextLogin.Err() != nil
}

// rewriteStartup replaces the user and database in a startup message with the namespace's. It preserves the other
// parameters and the protocol version, so the server decides whether to accept a newer minor version.
func (d *decoder) rewriteStartup(message []byte) ([]byte, error) {
	rewritten := append(bytes.Clone(message[:8]), "user\x00"+d.login.user+"\x00database\x00"+d.databaseName+"\x00"...)
	for fields := strings.Split(string(message[8:]), "\x00"); len(fields) >= 2 && fields[0] != ""; fields = fields[2:] {
		switch name, value := fields[0], fields[1]; {
		case name == "user", name == "database":
		case name == "replication" && value != "false" && value != "off" && value != "no" && value != "0":
			return nil, errReplication
		default:
			rewritten = append(rewritten, name+"\x00"+value+"\x00"...)
		}
	}
	rewritten = append(rewritten, 0)
	binary.BigEndian.PutUint32(rewritten, uint32(len(rewritten)))
	return rewritten, nil
}
