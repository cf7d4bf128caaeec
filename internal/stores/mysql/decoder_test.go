package mysql

import (
	"bytes"
	"encoding/binary"
	"slices"
	"strings"
	"testing"

	"github.com/mqdup/mqdup/internal/protocol"
	"github.com/mqdup/mqdup/internal/protocol/protocoltest"
	"github.com/mqdup/mqdup/internal/stores/storetest"
)

func encodePackets(sequence byte, payloads ...string) (output []byte) {
	for _, payload := range payloads {
		output = append(output, packet{sequence: sequence}.encodeWithPayload([]byte(payload))...)
	}
	return output
}

func encodeHandshake(flags string) []byte {
	return encodePackets(0, "\x0a8.4\x00idid12345678\x00"+flags[:2]+"\xff\x02\x00"+flags[2:]+
		"\x15"+strings.Repeat("\x00", 10)+"123456789012\x00sha2\x00")
}

func encodeHandshakeResponse(flags uint32, suffix string) []byte {
	return encodePackets(1, string(binary.LittleEndian.AppendUint32(nil, flags))+strings.Repeat("\x00", 28)+suffix)
}

const okPayload = "\x00\x00\x00\x02\x00\x00\x00"

func newLoggedInDecoder(t testing.TB, flags uint32) *decoder {
	d := newDecoder("sandbox", "db")
	_, output, _ := protocoltest.DecodeFrames(t, d.ReadReply, encodeHandshake("\xff\xff\xff\xff"))
	storetest.AssertEqual(t, output, encodeHandshake("\xdf\xf7\xff\xf9"))
	response := encodeHandshakeResponse(flags|clientProtocol41|clientConnectAttrs, "root\x00\x03abcnative\x00\x00")
	_, output, _ = protocoltest.DecodeFrames(t, d.ReadRequest, response)
	expectedFlags := flags | clientProtocol41 | clientConnectWithDB | clientSecureConnection | clientPluginAuth
	storetest.AssertEqual(t, output, encodeHandshakeResponse(expectedFlags, "sandbox\x00\x00db\x00sha2\x00"))
	frames, _, _ := protocoltest.DecodeFrames(t, d.ReadReply, encodePackets(2, "\xfenative\x00salt"))
	_, output, _ = protocoltest.DecodeFrames(t, d.ReadRequest, encodePackets(3, "scrambled"))
	storetest.AssertEqual(t, []any{len(frames), output}, []any{1, encodePackets(3, "")})
	_, _, _ = protocoltest.DecodeFrames(t, d.ReadReply, encodePackets(4, okPayload))
	return d
}

func TestUnsupportedLoginsAreRejected(t *testing.T) {
	for flags, expected := range map[uint32]error{
		clientProtocol41 | clientSSL: errTLS, clientProtocol41 | clientCompress: errCompression, 0: errProtocol,
	} {
		_, _, err := protocoltest.DecodeFrames(t, newDecoder("sandbox", "db").ReadRequest, encodeHandshakeResponse(flags, ""))
		storetest.AssertEqual(t, err, expected)
	}
}

// decodeRoundTrip decodes one command and its reply, each of which must be forwarded unchanged as one frame.
func decodeRoundTrip(t *testing.T, d *decoder, request string, reply ...string) []protocol.Answer {
	t.Helper()
	frames, output, err := protocoltest.DecodeFrames(t, d.ReadRequest, encodePackets(0, request))
	storetest.AssertEqual(t, []any{len(frames), output, err}, []any{1, encodePackets(0, request), nil})
	frames, output, err = protocoltest.DecodeFrames(t, d.ReadReply, encodePackets(1, reply...))
	storetest.AssertEqual(t, []any{len(frames), output, err}, []any{1, encodePackets(1, reply...), nil})
	return frames[0].Answers
}

func TestMultipleResultsFormOneAnswer(t *testing.T) {
	const eofWithMoreResults, eof = "\xfe\x00\x00\x0a\x00\x00\x00", "\xfe\x00\x00\x02\x00"
	const oneRowAffected = "\x00\x01\x00\x02\x00\x00\x00"
	const attribute = "\x01\x01\x00\x01\xfe\x00\x01k\x01v"
	for flags, c := range map[uint32]struct {
		prefix string
		reply  []string
	}{
		0: {"", []string{"\x01", "def", eof, "\x00", "\xfb", eofWithMoreResults, oneRowAffected}},
		clientDeprecateEOF | clientQueryAttributes: {
			attribute, []string{"\x01", "def", "\x00", "\xfb", eofWithMoreResults, oneRowAffected},
		},
	} {
		answer := decodeRoundTrip(t, newLoggedInDecoder(t, flags), "\x03"+c.prefix+"SELECT a FROM t; DELETE FROM t", c.reply...)[0]
		storetest.AssertEqual(t, []any{answer.Call.Text, answer.Call.Kind, answer.Text},
			[]any{"SELECT a FROM t; DELETE FROM t", protocol.Write, "3 rows"})
	}
}

func TestParameterTypesAreResentAfterInjectedError(t *testing.T) {
	const executeHeader = "\x17\x07\x00\x00\x00\x00\x01\x00\x00\x00\x00"
	const types, values = "\x02\x00\x0c\x00", "\xfe\xff\x04\xe4\x07\x01\x02"
	d := newLoggedInDecoder(t, clientDeprecateEOF)
	decodeRoundTrip(t, d, "\x16INSERT INTO t VALUES (?, ?)", "\x00\x07\x00\x00\x00\x00\x00\x02\x00\x00\x00\x00", "def", "def")
	frames, _, _ := protocoltest.DecodeFrames(t, d.ReadRequest, encodePackets(0, executeHeader+"\x01"+types+values))
	storetest.AssertEqual(t, frames[0].Call.BuildErrorRequest(), encodePackets(0, "\x03CALL "+deadlockProcedure+"()"))
	frames, _, _ = protocoltest.DecodeFrames(t, d.ReadReply, encodePackets(1, "\xff\xbd\x04#40001Deadlock"))
	storetest.AssertEqual(t, frames[0].Answers[0].Text, "error 1213 Deadlock")

	_, output, _ := protocoltest.DecodeFrames(t, d.ReadRequest, encodePackets(0, executeHeader+"\x00"+values))
	storetest.AssertEqual(t, output, encodePackets(0, executeHeader+"\x01"+types+values))
	_, _, _ = protocoltest.DecodeFrames(t, d.ReadReply, encodePackets(1, okPayload))
	answers := decodeRoundTrip(t, d, executeHeader+"\x00"+values, okPayload)
	storetest.AssertEqual(t, answers[0].Call.Text, "INSERT INTO t VALUES (-2, '2020-01-02 00:00:00')")
}

func FuzzDecoder(f *testing.F) {
	prepare := encodePackets(0, "\x16SELECT max(?) FROM t")
	prepareReply := encodePackets(1, "\x00\x07\x00\x00\x00\x00\x00\x01\x00\x00\x00\x00", "def")
	f.Add(encodePackets(0, "\x17\x07\x00\x00\x00\x08\x01\x00\x00\x00\x01\x00\x01\x08\x00\x0012345678", "\x03\x00\x01COMMIT"),
		encodePackets(1, "\x01", "def", "\xfe", okPayload), true)
	f.Add(encodeHandshakeResponse(clientProtocol41, ""), encodeHandshake("\xff\xff\xff\xff"), false)
	f.Fuzz(func(t *testing.T, requests, replies []byte, withAttributes bool) {
		beforeLogin := newDecoder("sandbox", "db")
		_, _, _ = protocoltest.DecodeFrames(t, beforeLogin.ReadReply, replies)
		_, _, _ = protocoltest.DecodeFrames(t, beforeLogin.ReadRequest, requests)

		newPreparedDecoder := func() protocol.Decoder {
			flags := uint32(clientDeprecateEOF)
			if withAttributes {
				flags |= clientQueryAttributes
			}
			d := newLoggedInDecoder(t, flags)
			protocoltest.ReplayExchange(t, d, string(prepare), string(prepareReply))
			return d
		}
		protocoltest.CheckInvariants(t, newPreparedDecoder, string(requests), string(replies))
		d := newPreparedDecoder()
		frames, output, _ := protocoltest.DecodeFrames(t, d.ReadRequest, requests)
		rewritesDatabase := slices.ContainsFunc(frames, func(frame protocol.Frame) bool {
			return bytes.Contains(frame.Bytes, []byte("db"))
		})
		storetest.AssertEqual(t, rewritesDatabase || bytes.HasPrefix(requests, output), true)
		_, output, _ = protocoltest.DecodeFrames(t, d.ReadReply, replies)
		storetest.AssertEqual(t, bytes.HasPrefix(replies, output), true)
	})
}
