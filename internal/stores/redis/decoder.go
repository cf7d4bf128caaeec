package redis

import (
	"bufio"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"

	"github.com/mqdup/mqdup/internal/protocol"
)

// request is a command that is waiting for its reply.
type request struct {
	name                 string
	call                 *protocol.Call
	mayOverwrite         bool
	pendingConfirmations int // pub/sub confirmations not yet received
	// replacementReply, if set, is sent to the client instead of the server's reply. The proxy never replies directly,
	// which would reorder the replies of a pipeline: it sends a PING and replaces the reply to that.
	replacementReply atomic.Pointer[string]
}

func (r *request) replaceReply(reply string) { r.replacementReply.Store(&reply) }

// decoder decodes RESP2 and RESP3.
type decoder struct {
	databases databaseRange
	pending   protocol.Queue[request]

	// Used by ReadRequest.
	requests       scanner
	isBaseSelected bool // the server has received SELECT baseDB
	isDiscarding   bool // the remaining chunks belong to a command with an injected error
	db, dbAtMulti  int
	transaction    *callBuilder
	subscriptions  subscriptions

	// Used by ReadReply.
	replies    scanner
	subscriber subscriberState
}

func newDecoder(databases databaseRange) *decoder {
	return &decoder{databases: databases, isBaseSelected: !databases.isShared(), subscriptions: subscriptions{}}
}

func (d *decoder) ReadRequest(r *bufio.Reader) (protocol.Frame, error) {
	for d.requests.isMidValue() {
		part, err := d.requests.readChunk(r)
		if err != nil || !d.isDiscarding {
			return protocol.Frame{Bytes: part.bytes, RemainingBytes: part.remainingBytes}, err
		}
		if _, err := r.Discard(int(part.remainingBytes)); err != nil {
			return protocol.Frame{}, err
		}
	}
	d.isDiscarding = false
	if err := protocol.RejectTLS(r, "connect with redis://, not rediss://, and disable TLS in the client"); err != nil {
		return protocol.Frame{}, err
	}
	part, words, err := d.requests.readCommand(r)
	if err != nil || len(words) == 0 { // the server ignores an empty command
		return protocol.Frame{Bytes: part.bytes}, err
	}
	return d.buildRequestFrame(parseCommand(words), part)
}

func (d *decoder) buildRequestFrame(c command, part chunk) (protocol.Frame, error) {
	frame := protocol.Frame{Bytes: part.bytes, RemainingBytes: part.remainingBytes}
	req := &request{name: c.name, pendingConfirmations: d.subscriptions.trackCommand(c)}
	words, reply, err := d.databases.rewriteCommand(c)
	switch {
	case err != nil:
		return protocol.Frame{}, err
	case (words != nil || reply != "") && (part.remainingBytes > 0 || d.requests.isMidValue()):
		return protocol.Frame{}, fmt.Errorf("cannot rewrite a %s of over %d bytes: send a shorter one", c.name, maxBufferedBytes)
	case reply != "":
		frame.Bytes = encodeCommand("PING")
		if d.transaction == nil {
			req.replaceReply(reply)
		}
	case words != nil:
		frame.Bytes = encodeCommand(words...)
	}

	initialSelect := d.buildInitialSelect()
	if initialSelect != nil {
		frame.Bytes = slices.Concat(initialSelect, frame.Bytes)
	}
	if builder := d.trackCommand(c); builder != nil {
		frame.Call = d.attachCall(c, builder, req, initialSelect)
	}
	d.pending.Push(req)
	return frame, nil
}

// buildInitialSelect returns the SELECT that moves a new or reset connection to baseDB, or nil if none is needed.
func (d *decoder) buildInitialSelect() []byte {
	if d.isBaseSelected {
		return nil
	}
	d.isBaseSelected = true
	req := &request{name: "SELECT"}
	req.replaceReply("")
	d.pending.Push(req)
	return encodeCommand("SELECT", strconv.Itoa(d.databases.baseDB))
}

// trackCommand updates the connection state and returns the call that c completes, or nil.
func (d *decoder) trackCommand(c command) *callBuilder {
	switch c.name {
	case "SELECT":
		if db, ok := parseDatabase(c.upperArg(0)); ok && len(c.args) == 1 {
			d.db = db
		}
	case "RESET":
		d.db, d.transaction, d.isBaseSelected = 0, nil, !d.databases.isShared()
		clear(d.subscriptions)
	case "MULTI":
		if d.transaction == nil {
			d.transaction, d.dbAtMulti = &callBuilder{}, d.db
		}
	case "DISCARD":
		if d.transaction != nil {
			d.transaction, d.db = nil, d.dbAtMulti
		}
	case "EXEC":
		builder := d.transaction
		d.transaction = nil
		if builder != nil && len(builder.statements) > 0 {
			return builder
		}
	}
	if c.class == classControl {
		return nil
	}
	keyName := func(key string) string { return d.databases.formatKeyName(d.db, key) }
	if d.transaction != nil {
		d.transaction.addCommand(c, keyName)
		d.transaction.appendText("; ")
		return nil
	}
	builder := &callBuilder{}
	builder.addCommand(c, keyName)
	return builder
}

// attachCall builds the call whose last command is c, attaches it to req, and sets up its error injection.
func (d *decoder) attachCall(c command, builder *callBuilder, req *request, initialSelect []byte) *protocol.Call {
	label, format, substitute, errorText, db := c.buildLabel(), "%s", "PING", builder.transientError(), d.db
	if c.name == "EXEC" {
		format, substitute, db = "MULTI; %s; EXEC", "DISCARD", d.dbAtMulti
		errorText = "EXECABORT Transaction discarded because of: " + errorText
	}
	req.call, req.mayOverwrite = builder.buildCall(label, format), builder.mayOverwrite
	req.call.BuildErrorRequest = func() []byte {
		d.isDiscarding, d.db = true, db
		req.replaceReply("-" + errorText + "\r\n")
		return slices.Concat(initialSelect, encodeCommand(substitute))
	}
	return req.call
}

func (d *decoder) ReadReply(r *bufio.Reader) (protocol.Frame, error) {
	continued := d.replies.isMidValue()
	part, err := d.replies.readChunk(r)
	frame := protocol.Frame{Bytes: part.bytes, RemainingBytes: part.remainingBytes}
	if err != nil || continued {
		return frame, err
	}
	tokens, req := skipAttributes(part.tokens), d.pending.Head()
	if len(tokens) == 0 {
		return protocol.Frame{}, errors.New("the attributes of a Redis reply exceed the decoder's buffer")
	}
	if d.subscriber.isUnsolicited(tokens, req) || req == nil {
		return frame, nil
	}
	req.pendingConfirmations--
	if req.pendingConfirmations <= 0 || !tokens[0].isAggregate() {
		d.pending.Pop()
	}
	if req.name == "RESET" {
		d.subscriber = subscriberState{}
	}
	if replacement := req.replacementReply.Load(); replacement != nil {
		if tokens[0].isError() {
			return protocol.Frame{}, fmt.Errorf("the Redis server rejected a command from the proxy: %s", tokens[0].text)
		}
		frame.Bytes = []byte(*replacement)
		tokens = []token{{kind: '-', text: strings.Trim(*replacement, "-\r\n")}} // only read for an injected error
	}
	if req.call != nil {
		frame.Answers = []protocol.Answer{req.buildAnswer(tokens)}
	}
	return frame, d.databases.checkSupport(req.name, tokens[0])
}

// subscriptions holds a client's subscriptions by category: "" for channels, "P" for patterns, "S" for shard channels.
type subscriptions map[string]map[string]bool

// trackCommand records c and returns the number of confirmations that the server will send: 0 unless c is a pub/sub command.
func (s subscriptions) trackCommand(c command) int {
	category, isUnsubscribe, ok := parseSubscriptionCommand(c.name)
	if !ok {
		return 0
	}
	count := len(c.args)
	if s[category] == nil || (isUnsubscribe && count == 0) {
		count = max(count, len(s[category]))
		s[category] = map[string]bool{}
	}
	for _, channel := range c.args {
		s[category][channel] = true
		if isUnsubscribe {
			delete(s[category], channel)
		}
	}
	return max(count, 1)
}

func parseSubscriptionCommand(name string) (category string, isUnsubscribe, ok bool) {
	category, ok = strings.CutSuffix(name, "SUBSCRIBE")
	category, isUnsubscribe = strings.CutSuffix(category, "UN")
	return category, isUnsubscribe, ok && slices.Contains([]string{"", "P", "S"}, category)
}

// subscriberState tracks confirmed subscriptions, because in RESP2 only this state distinguishes a message from a reply.
type subscriberState struct{ hasChannels, hasShardChannels bool }

// isUnsolicited reports whether tokens are a push that answers no request. oldest is the first pending request, or nil.
func (s *subscriberState) isUnsolicited(tokens []token, oldest *request) bool {
	isPush := tokens[0].kind == '>'
	if !tokens[0].isAggregate() || len(tokens) < 2 {
		return isPush
	}
	kind := strings.ToUpper(tokens[1].text)
	category, _, isConfirmation := parseSubscriptionCommand(kind)
	if isConfirmation && oldest != nil && oldest.pendingConfirmations > 0 {
		// In RESP3 a subscriber may send any command, and messages are marked as pushes.
		isSubscribed := !isPush && tokens[len(tokens)-1].text != "0"
		if category == "S" {
			s.hasShardChannels = isSubscribed
		} else {
			s.hasChannels = isSubscribed
		}
		return false
	}
	return isPush || ((s.hasChannels || s.hasShardChannels) && strings.HasSuffix(kind, "MESSAGE"))
}
