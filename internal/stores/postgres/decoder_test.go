package postgres

import (
	"bufio"
	"bytes"
	"errors"
	"io"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5/pgproto3"

	"github.com/mqdup/mqdup/internal/protocol"
	"github.com/mqdup/mqdup/internal/protocol/protocoltest"
	"github.com/mqdup/mqdup/internal/stores/sqlstore"
	"github.com/mqdup/mqdup/internal/stores/storetest"
)

func newStartedDecoder() *decoder {
	d := newDecoder(newLoginState("u"), "d")
	d.startupDone = true
	return d
}

func newReadyForQuery(status byte) pgproto3.Message { return &pgproto3.ReadyForQuery{TxStatus: status} }

func newCommandComplete(tag string) pgproto3.Message {
	return &pgproto3.CommandComplete{CommandTag: []byte(tag)}
}

// buildPipelinedTraffic returns a session in which every request is sent before the first reply.
func buildPipelinedTraffic() (requests, replies []byte) {
	requests = encodeMessages(nil,
		&pgproto3.Parse{Name: "s", Query: "INSERT INTO t VALUES ($1)"}, &pgproto3.Describe{ObjectType: 'S', Name: "s"},
		&pgproto3.Flush{},
		&pgproto3.Bind{PreparedStatement: "s", Parameters: [][]byte{[]byte("a")}}, &pgproto3.Execute{}, &pgproto3.Flush{},
		&pgproto3.Bind{PreparedStatement: "s", Parameters: [][]byte{nil}}, &pgproto3.Execute{}, &pgproto3.Sync{},
		&pgproto3.Query{String: "BEGIN; SELECT * FROM t"},
		&pgproto3.Execute{Portal: "c", MaxRows: 2}, &pgproto3.Sync{})
	replies = encodeMessages(nil,
		&pgproto3.NotificationResponse{Channel: "c"},
		&pgproto3.ParseComplete{}, &pgproto3.ParameterDescription{ParameterOIDs: []uint32{25}}, &pgproto3.NoData{},
		&pgproto3.BindComplete{}, &pgproto3.ErrorResponse{Code: "23505", Message: "duplicate key"},
		newReadyForQuery('I'),
		newCommandComplete("BEGIN"), &pgproto3.RowDescription{}, &pgproto3.DataRow{}, &pgproto3.NoticeResponse{},
		newCommandComplete("SELECT 1"), newReadyForQuery('T'),
		&pgproto3.DataRow{}, &pgproto3.DataRow{}, &pgproto3.PortalSuspended{}, newReadyForQuery('T'))
	return requests, replies
}

func TestPipelinedRequestsAreMatchedToReplies(t *testing.T) {
	d := newStartedDecoder()
	requests, replies := buildPipelinedTraffic()
	frames, output, err := protocoltest.DecodeFrames(t, d.ReadRequest, requests)
	storetest.AssertEqual(t, []any{len(frames), output, err}, []any{5, requests, nil})
	frames, output, err = protocoltest.DecodeFrames(t, d.ReadReply, replies)
	storetest.AssertEqual(t, []any{output, err}, []any{replies, nil})
	var actual []string
	for _, frame := range frames {
		actual = append(actual, "")
		for _, answer := range frame.Answers {
			actual[len(actual)-1] += answer.Call.Text + " → " + answer.Text
		}
	}
	storetest.AssertEqual(t, actual, []string{
		"", "", "INSERT INTO t VALUES ('a') → error 23505 duplicate key", "INSERT INTO t VALUES (NULL) → skipped after an error",
		"BEGIN; SELECT * FROM t → 1 row", "FETCH cursor → 2 rows",
	})
}

func TestLongMessagesAreNotBuffered(t *testing.T) {
	d, largeValue := newStartedDecoder(), bytes.Repeat([]byte("x"), 5*sqlstore.MaxFrameBytes)
	for _, direction := range []struct {
		read  func(*bufio.Reader) (protocol.Frame, error)
		input []byte
	}{
		{d.ReadRequest, encodeMessages(nil, &pgproto3.Parse{Query: "SELECT $1 FROM t"},
			&pgproto3.Bind{Parameters: [][]byte{largeValue}}, &pgproto3.Execute{}, &pgproto3.Sync{})},
		{d.ReadReply, encodeMessages(nil, &pgproto3.ParseComplete{}, &pgproto3.BindComplete{},
			&pgproto3.DataRow{Values: [][]byte{largeValue}}, newCommandComplete("SELECT 1"), newReadyForQuery('I'))},
	} {
		frames, output, err := protocoltest.DecodeFrames(t, direction.read, direction.input)
		storetest.AssertEqual(t, []any{bytes.Equal(output, direction.input), err}, []any{true, nil})
		for _, frame := range frames {
			storetest.AssertEqual(t, len(frame.Bytes) < 2*sqlstore.MaxFrameBytes, true)
		}
		lastFrame := frames[len(frames)-1]
		storetest.AssertEqual(t, lastFrame.Call != nil || len(lastFrame.Answers) == 1, true)
	}
}

func TestStartupDeclinesTLSAndRewritesLogin(t *testing.T) {
	login := newLoginState("u")
	login.reconnectTimeout = 0
	disconnectAfterDecline := func() error {
		d := newDecoder(login, "d")
		frames, _, _ := protocoltest.DecodeFrames(t, d.ReadRequest, encodeMessages(nil, &pgproto3.GSSEncRequest{}, &pgproto3.SSLRequest{}))
		storetest.AssertEqual(t, frames, []protocol.Frame{{DirectReply: []byte("N")}, {DirectReply: []byte("N")}})
		_, err := d.ReadRequest(bufio.NewReader(strings.NewReader("")))
		return err
	}
	storetest.AssertEqual(t, disconnectAfterDecline(), errTLS)

	encodeStartup := func(parameters map[string]string) []byte {
		return encodeMessages(nil, &pgproto3.StartupMessage{ProtocolVersion: pgproto3.ProtocolVersion32, Parameters: parameters})
	}
	for input, expected := range map[string]error{
		"\x16\x03\x01": errTLS, "GET / HTTP/1.1": errProtocol,
		string(encodeStartup(map[string]string{"replication": "database"})): errReplication,
	} {
		_, _, err := protocoltest.DecodeFrames(t, newDecoder(login, "d").ReadRequest, []byte(input))
		storetest.AssertEqual(t, err, expected)
	}

	request := encodeStartup(map[string]string{"user": "root", "_pq_.x": "1"})
	_, output, _ := protocoltest.DecodeFrames(t, newDecoder(login, "d").ReadRequest, request)
	var actual pgproto3.StartupMessage
	storetest.RequireNoError(t, actual.Decode(output[4:]))
	storetest.AssertEqual(t, encodeMessages(nil, &actual)[:8], output[:8])
	storetest.AssertEqual(t, actual.Parameters, map[string]string{"user": "u", "database": "d", "_pq_.x": "1"})
	// After a plaintext login, a disconnect means that the client only prefers TLS, or that it was killed.
	storetest.AssertEqual(t, errors.Is(disconnectAfterDecline(), io.EOF), true)
}

func TestLoginRepliesFormOneFrame(t *testing.T) {
	d := newDecoder(newLoginState("u"), "d")
	startup := encodeMessages(nil, &pgproto3.StartupMessage{ProtocolVersion: pgproto3.ProtocolVersion30})
	_, _, _ = protocoltest.DecodeFrames(t, d.ReadRequest, startup)
	passwordRequest := encodeMessages(nil, &pgproto3.AuthenticationCleartextPassword{})
	_, output, err := protocoltest.DecodeFrames(t, d.ReadReply, passwordRequest)
	storetest.AssertEqual(t, []any{output, err}, []any{passwordRequest, nil})
	frames, _, _ := protocoltest.DecodeFrames(t, d.ReadReply, encodeMessages(nil,
		&pgproto3.AuthenticationOk{}, &pgproto3.ParameterStatus{}, &pgproto3.ParameterStatus{}, newReadyForQuery('I')))
	storetest.AssertEqual(t, len(frames), 1)
}

func FuzzDecoder(f *testing.F) {
	requests, replies := buildPipelinedTraffic()
	f.Add(requests, replies, false)
	f.Add(requests, replies, true)
	f.Add(encodeMessages(nil, &pgproto3.Query{String: "SELECT count(*) FROM t"}), encodeMessages(nil,
		&pgproto3.RowDescription{Fields: []pgproto3.FieldDescription{{DataTypeOID: 16}}}, &pgproto3.DataRow{Values: [][]byte{{'t'}}},
		newCommandComplete("SELECT 1"), newReadyForQuery('I')), false)
	f.Fuzz(func(t *testing.T, requests, replies []byte, injectErrors bool) {
		login := newLoginState("")
		login.reconnectTimeout = 0
		_, _, _ = protocoltest.DecodeFrames(t, newDecoder(login, "d").ReadRequest, requests)
		protocoltest.CheckInvariants(t, func() protocol.Decoder { return newStartedDecoder() }, string(requests), string(replies))
		d := newStartedDecoder()
		frames, output, _ := protocoltest.DecodeFrames(t, d.ReadRequest, requests)
		storetest.AssertEqual(t, bytes.HasPrefix(requests, output), true)
		for _, frame := range frames {
			if injectErrors && frame.Call != nil && frame.Call.BuildErrorRequest != nil {
				storetest.AssertEqual(t, bytes.Contains(frame.Call.BuildErrorRequest(), []byte(raiseErrorSQL)), true)
			}
		}
		_, output, _ = protocoltest.DecodeFrames(t, d.ReadReply, replies)
		storetest.AssertEqual(t, injectErrors || bytes.HasPrefix(replies, output), true)
	})
}
