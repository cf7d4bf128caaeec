package mongodb

import (
	"context"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"

	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/mqdup/mqdup/internal/protocol"
	"github.com/mqdup/mqdup/internal/protocol/protocoltest"
)

func parseDocument(text string) bson.Raw {
	var document bson.Raw
	if err := bson.UnmarshalExtJSON([]byte(strings.ReplaceAll(text, "'", `"`)), false, &document); err != nil {
		panic(err)
	}
	return document
}

func encodeMessage(opcode uint32, parts ...[]byte) string {
	return string(putSize(slices.Concat(littleEndian.AppendUint32(make([]byte, 12), opcode), slices.Concat(parts...))))
}

func encodeOpMsg(flags uint32, body string, trailer ...[]byte) string {
	return encodeMessage(opMsg, littleEndian.AppendUint32(nil, flags), []byte{0}, parseDocument(body), slices.Concat(trailer...))
}

func encodeSequence(name, document string) []byte {
	return append([]byte{1}, putSize(slices.Concat(make([]byte, 4), []byte(name+"\x00"), parseDocument(document)))...)
}

func newPrefixedDecoder() protocol.Decoder { return newTestDecoder(nameMapper{prefix: "p_"}) }

func newTestDecoder(mapper nameMapper) protocol.Decoder {
	sessions := newSessionTracker(func(context.Context, []bson.Raw) error { return nil })
	return newDecoder(mapper, protocol.Peer{Addresses: []string{"proxy:1"}}, sessions)
}

func TestMessagesAreRewritten(t *testing.T) {
	encodeQuery := func(body string) string {
		return encodeMessage(opQuery, []byte("\x00\x00\x00\x00admin.$cmd\x00"), make([]byte, 8), parseDocument(body))
	}
	encodeReply := func(body string) string { return encodeMessage(opReply, make([]byte, 20), parseDocument(body)) }
	const direct = "{'hosts':['db:9'],'me':'db:9','primary':'db:9'}"
	const proxied = "{'hosts':['proxy:1'],'me':'proxy:1','primary':'proxy:1'}"
	checksum := []byte{1, 2, 3, 4}
	for name, c := range map[string]struct{ requests, expectedRequests, replies, expectedReplies string }{
		"handshake": {
			encodeQuery("{'isMaster':1,'compression':['zlib']}"), encodeQuery("{'isMaster':1}"),
			encodeReply(direct), encodeReply(proxied),
		},
		"streamed hello": {
			encodeOpMsg(0, "{'hello':1,'$db':'admin'}"), encodeOpMsg(0, "{'hello':1,'$db':'admin'}"),
			encodeOpMsg(moreToCome, direct) + encodeOpMsg(0, direct), encodeOpMsg(moreToCome, proxied) + encodeOpMsg(0, proxied),
		},
		"nothing to rewrite": {
			encodeOpMsg(checksumPresent, "{'ping':1,'$db':'admin'}", checksum),
			encodeOpMsg(checksumPresent, "{'ping':1,'$db':'admin'}", checksum),
			encodeOpMsg(checksumPresent, "{'ok':1}", checksum), encodeOpMsg(checksumPresent, "{'ok':1}", checksum),
		},
		"checksum and sequence": {
			encodeOpMsg(checksumPresent, "{'insert':'c','$db':'admin'}", encodeSequence("documents", "{'a':1}"), checksum),
			encodeOpMsg(0, "{'insert':'c','$db':'p_admin'}", encodeSequence("documents", "{'a':1}")),
			encodeOpMsg(0, "{'writeErrors':[{'errmsg':'in p_admin.c'}]}"),
			encodeOpMsg(0, "{'writeErrors':[{'errmsg':'in admin.c'}]}"),
		},
		"other databases": {
			encodeOpMsg(0, "{'aggregate':'c','pipeline':[{'$merge':{'into':{'db':'e'}}}],'$db':'d'}") +
				encodeOpMsg(0, "{'bulkWrite':1,'$db':'admin'}", encodeSequence("nsInfo", "{'ns':'d.c'}")),
			encodeOpMsg(0, "{'aggregate':'c','pipeline':[{'$merge':{'into':{'db':'p_e'}}}],'$db':'p_d'}") +
				encodeOpMsg(0, "{'bulkWrite':1,'$db':'admin'}", encodeSequence("nsInfo", "{'ns':'p_d.c'}")),
			encodeOpMsg(0, "{'cursor':{'ns':'p_d.p_c'}}"), encodeOpMsg(0, "{'cursor':{'ns':'d.p_c'}}"),
		},
	} {
		actual := protocoltest.ReplayExchange(t, newPrefixedDecoder(), c.requests, c.replies)
		if actual.Err != nil || actual.ToServer != c.expectedRequests || actual.ToClient != c.expectedReplies {
			t.Errorf("%s: %v\nthe server received %q\nthe client received %q", name, actual.Err, actual.ToServer, actual.ToClient)
		}
	}
}

func TestCommandsAreDecodedToCalls(t *testing.T) {
	const inTransaction = ",'lsid':{'id':1},'txnNumber':1,'autocommit':false}"
	actual := protocoltest.ReplayExchange(t, newPrefixedDecoder(),
		encodeOpMsg(moreToCome, "{'insert':'log','documents':[{'a':1}]}")+
			encodeOpMsg(0, "{'find':'Orders','filter':{'seen.m-1':null,'a':1.5}}")+
			encodeOpMsg(0, "{'update':'w'"+inTransaction,
				encodeSequence("updates", "{'q':{'o':'ada'},'u':{'$inc':{'n':1}},'upsert':true}"))+
			encodeOpMsg(0, "{'insert':'w'"+inTransaction)+encodeOpMsg(0, "{'commitTransaction':1"+inTransaction),
		encodeOpMsg(0, "{'ok':1.0,'cursor':{'firstBatch':[]}}")+encodeOpMsg(0, "{'ok':1.0,'n':1}")+
			encodeOpMsg(0, "{'ok':1.0,'n':0,'writeErrors':[{'code':11000,'errmsg':'duplicate'}]}")+encodeOpMsg(0, "{'ok':1.0}"))
	var summaries []string
	for _, a := range actual.Answers {
		summaries = append(summaries, fmt.Sprintf("%s|%s|%s|%t|%s",
			a.Call.Label, a.Call.Statement, a.Call.Text, a.Call.InTransaction, protocoltest.FormatAnswer(a)))
	}
	expected := []string{
		"find-orders|find Orders {a, seen}|find Orders {seen.m-1: null, a: 1.5}|false|0 documents empty",
		`update-w|update w {$inc, o, upsert}|update w {q: {o: "ada"}, u: {$inc: {n: 1}}, upsert: true}|true|1 document`,
		"insert-w|insert w|insert w|true|error 11000 duplicate failed",
		"commit|commitTransaction after update w {$inc, o, upsert}|commitTransaction|false|OK",
	}
	if !slices.Equal(summaries, expected) || !actual.Calls[0].NoReply {
		t.Errorf("calls are %q, expected %q; error: %v", summaries, expected, actual.Err)
	}
}

func TestUnsupportedInputIsRejected(t *testing.T) {
	for requests, expected := range map[string]string{
		"\x16\x03\x01" + strings.Repeat("x", 40):     "TLS",
		encodeMessage(opCompressed, make([]byte, 9)): "compressors",
		encodeMessage(2002, make([]byte, 9)):         "3.6 or later",
		"GET / HTTP/1.1\r\nHost: a":                  "not the MongoDB protocol",
		encodeOpMsg(0, "{'saslStart':1}"):            "`user` and `password`",
		encodeOpMsg(0, "{'shutdown':1}"):             "shutdown",
	} {
		err := protocoltest.ReplayExchange(t, newPrefixedDecoder(), requests, "").Err
		if err == nil || !strings.Contains(err.Error(), expected) {
			t.Errorf("%q: error is %v, expected it to contain %q", requests, err, expected)
		}
	}
}

func FuzzDecoder(f *testing.F) {
	f.Add(encodeOpMsg(0, "{'update':'w','lsid':{'id':1},'autocommit':false,'$db':'d'}",
		encodeSequence("updates", "{'q':{'o':{'$numberDecimal':'1.5'}}}")),
		encodeOpMsg(0, "{'ok':1,'cursor':{'ns':'p_d.w','firstBatch':[{'a':{'$binary':{'base64':'AA==','subType':'04'}}}]}}"))
	rewritten := regexp.MustCompile(`(?i)hello|ismaster|sasl|authenticate|nsInfo|databases`)
	f.Fuzz(func(t *testing.T, requests, replies string) {
		protocoltest.CheckInvariants(t, newPrefixedDecoder, requests, replies)
		// With an empty prefix, only messages that match rewritten may change.
		actual := protocoltest.ReplayExchange(t, newTestDecoder(nameMapper{}), requests, replies)
		isUnchanged := strings.HasPrefix(requests, actual.ToServer) && strings.HasPrefix(replies, actual.ToClient)
		if !isUnchanged && !rewritten.MatchString(requests+replies) {
			t.Error(actual)
		}
	})
}
