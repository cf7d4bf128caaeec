package mongodb

import (
	"bufio"
	"errors"
	"slices"
	"sync/atomic"

	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/mqdup/mqdup/internal/protocol"
)

// request is a command that is waiting for its reply.
type request struct {
	name        string
	call        *protocol.Call
	transaction *transaction
	// injectedError, if set, is sent to the client instead of the server's reply.
	injectedError atomic.Pointer[bson.Raw]
}

// decoder decodes one connection of an instance.
type decoder struct {
	mapper   nameMapper
	peer     protocol.Peer
	sessions *sessionTracker
	pending  protocol.Queue[request]
}

func newDecoder(mapper nameMapper, peer protocol.Peer, sessions *sessionTracker) *decoder {
	sessions.addConnection(peer.Instance)
	return &decoder{mapper: mapper, peer: peer, sessions: sessions}
}

func (d *decoder) ReadRequest(r *bufio.Reader) (protocol.Frame, error) {
	// A message's size field can look like a TLS record header, so check the opcode first.
	header, _ := r.Peek(headerSize)
	if len(header) == headerSize && !slices.Contains([]uint32{opMsg, opQuery}, littleEndian.Uint32(header[12:])) {
		if err := protocol.RejectTLS(r, "connect with mongodb:// and without tls=true"); err != nil {
			return protocol.Frame{}, err
		}
	}
	m, err := readMessage(r)
	if err != nil {
		return protocol.Frame{}, err
	}
	if wrapped, ok := m.body.Lookup("$query").DocumentOK(); ok && m.opcode == opQuery {
		m.body = wrapped
	}
	name, _ := parseCommandName(m.body)
	req := &request{name: name, call: buildCall(m)}
	if m.opcode != opMsg && !isHello(req.name) {
		return protocol.Frame{}, newLegacyError(req.name + " as an OP_QUERY")
	}
	req.transaction = d.sessions.trackCommand(d.peer.Instance, m.body, req.call)
	if m.flags&moreToCome == 0 {
		if req.call != nil && req.call.Kind != protocol.Rollback {
			req.call.BuildErrorRequest = newErrorRequestBuilder(m, req)
		}
		d.pending.Push(req)
	}
	body, err := d.mapper.rewriteCommand(m.body)
	if err != nil {
		return protocol.Frame{}, err
	}
	for _, s := range m.sequences {
		for i := 0; s.hasDatabaseNames() && i < len(s.documents); i++ {
			s.documents[i] = editFields(s.documents[i], map[string]fieldEdit{"ns": editString(d.mapper.addPrefix)})
		}
	}
	return protocol.Frame{Bytes: m.encodeWithBody(body), Call: req.call}, nil
}

// newErrorRequestBuilder returns a Call.BuildErrorRequest that substitutes a ping and replaces its reply with an error.
// In a transaction it substitutes abortTransaction, because a real error also aborts the transaction.
func newErrorRequestBuilder(m *message, req *request) func() []byte {
	substitute := newDocument("ping", 1)
	errorReply := newErrorReply(365, "TemporarilyUnavailable", "The server is temporarily unavailable")
	if req.transaction != nil {
		substitute = newDocument("abortTransaction", 1)
		for _, name := range []string{"lsid", "txnNumber", "autocommit", "apiVersion", "apiStrict", "apiDeprecationErrors"} {
			if value := m.body.Lookup(name); !value.IsZero() {
				substitute = addField(substitute, name, value)
			}
		}
		errorReply = newErrorReply(112, "WriteConflict", "Write conflict during plan execution")
		if req.call.Kind == protocol.Commit {
			errorReply = newErrorReply(251, "NoSuchTransaction", "Transaction has been aborted")
		}
		errorReply = addField(errorReply, "errorLabels", bson.A{"TransientTransactionError"})
	}
	encoded := (&message{raw: m.raw, opcode: opMsg, body: addField(substitute, "$db", "admin")}).encode()
	return func() []byte {
		req.injectedError.Store(&errorReply)
		return encoded
	}
}

func newErrorReply(code int, codeName, text string) bson.Raw {
	return newDocument("ok", 0.0, "code", code, "codeName", codeName, "errmsg", text)
}

func (d *decoder) ReadReply(r *bufio.Reader) (protocol.Frame, error) {
	m, err := readMessage(r)
	if err != nil {
		return protocol.Frame{}, err
	}
	req := d.pending.Head()
	if req == nil {
		return protocol.Frame{}, errors.New("MongoDB sent a reply with no pending request")
	}
	if m.flags&moreToCome == 0 { // otherwise more replies to the same request follow
		d.pending.Pop()
	}
	body := d.mapper.rewriteReply(req.name, m.body, d.peer.Addresses)
	if errorReply := req.injectedError.Load(); errorReply != nil {
		body = *errorReply
	}
	frame := protocol.Frame{Bytes: m.encodeWithBody(body)}
	if req.call != nil {
		frame.Answers = []protocol.Answer{buildAnswer(req.call, body)}
		if (req.call.Kind == protocol.Commit || req.call.Kind == protocol.Rollback) && !frame.Answers[0].Failed {
			d.sessions.markEnded(req.transaction)
		}
		req.call = nil
	}
	return frame, nil
}

// OnClose implements protocol.CloseObserver.
func (d *decoder) OnClose() []protocol.BrokerEvent {
	d.sessions.removeConnection(d.peer.Instance)
	return nil
}
