package decoder

import (
	"bufio"
	"cmp"
	"errors"
	"math"
	"slices"

	"github.com/twmb/franz-go/pkg/kbin"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/mqdup/mqdup/internal/brokers/kafka/codec"
	"github.com/mqdup/mqdup/internal/protocol"
)

// closeCorrelationID identifies CloseRequest. Clients never use it, because their ids count up from zero.
const closeCorrelationID = math.MinInt32

// connection decodes one connection. A request handler registers its response handler on the exchange.
// Both see the consumer's names, and run with State.mu held.
type connection struct {
	*State
	instance            *instance
	addresses           []string
	requests, responses codec.Buffers
	pending             []*exchange // in request order, which is also response order
	sentWithoutAcks     bool        // it has forwarded a Produce with acks=0, which has no response
	closed              bool
}

// exchange is a request and the state needed to process its response.
type exchange struct {
	codec.Header
	request        kmsg.Request
	call           *protocol.Call
	handleResponse func(kmsg.Response) // may modify the response
	injected       kmsg.Response       // if not nil, replaces the broker's response

	requestEvents, responseEvents []protocol.BrokerEvent

	errorCode    int16                    // the first nonzero error code in the response
	decodeErr    error                    // why the response could not be processed
	commits      map[GroupPartition]int64 // the offsets that the request commits
	mayBlock     bool                     // the broker may delay the response until other members act
	changesState bool                     // the request modifies the broker, so CloseRequest waits for it
}

func (x *exchange) onResponse[R kmsg.Response](handle func(R)) {
	x.handleResponse = func(response kmsg.Response) { handle(response.(R)) }
}

func (x *exchange) addEvents(events ...protocol.BrokerEvent) {
	x.responseEvents = append(x.responseEvents, events...)
}

// recordError stores code if it is the first error, and reports whether it is an error.
func (x *exchange) recordError(code int16) bool {
	x.errorCode = cmp.Or(x.errorCode, code)
	return code != 0
}

// NewDecoder returns the decoder for a new connection.
func (s *State) NewDecoder(peer protocol.Peer) protocol.Decoder {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.instances[peer.Instance] == nil {
		s.instances[peer.Instance] = newInstance(len(s.instances))
	}
	c := &connection{State: s, instance: s.instances[peer.Instance], addresses: peer.Addresses}
	c.instance.connectionCount++
	return c
}

func (c *connection) ReadRequest(r *bufio.Reader) (protocol.Frame, error) {
	if err := protocol.RejectTLS(r, codec.PlaintextHint); err != nil {
		return protocol.Frame{}, err
	}
	frame, err := c.requests.ReadFrame(r)
	if err != nil {
		return protocol.Frame{}, err
	}
	header, request, err := codec.DecodeRequest(frame)
	if err != nil {
		return protocol.Frame{}, err
	}
	x := &exchange{Header: header, request: request}
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.closed {
		return protocol.Frame{}, nil // the upstream connection is closed, so the request is discarded
	}
	if err := c.handleRequest(x); err != nil {
		return protocol.Frame{}, err
	}
	if x.call != nil && x.call.NoReply {
		c.sentWithoutAcks = true
	} else {
		c.pending = append(c.pending, x)
	}
	c.names.AddPrefixes(request)
	c.requests.Output = codec.EncodeRequest(c.requests.Output, x.Header, request)
	return protocol.Frame{Bytes: c.requests.Output, Call: x.call, BrokerEvents: x.requestEvents}, nil
}

func (c *connection) handleRequest(x *exchange) error {
	switch request := x.request.(type) {
	case *kmsg.ApiVersionsRequest:
		x.onResponse(func(response *kmsg.ApiVersionsResponse) {
			codec.ClampVersions(response)
			if x.UnknownVersion {
				response.ErrorCode = kerr.UnsupportedVersion.Code
			}
		})
	case *kmsg.MetadataRequest:
		return c.handleMetadata(x, request)
	case *kmsg.CreateTopicsRequest:
		return c.handleCreateTopics(x, request)
	case *kmsg.FetchRequest:
		c.handleFetch(x, request)
	case *kmsg.ProduceRequest:
		return c.handleProduce(x, request)
	case *kmsg.OffsetCommitRequest:
		c.handleOffsetCommit(x, request)
	case *kmsg.OffsetFetchRequest:
		x.onResponse(func(response *kmsg.OffsetFetchResponse) { c.handleOffsetFetchResponse(x, request, response) })
	case *kmsg.InitProducerIDRequest:
		c.handleInitProducerID(x, request)
	case *kmsg.TxnOffsetCommitRequest:
		c.handleTxnOffsetCommit(x, request)
	case *kmsg.EndTxnRequest:
		c.handleEndTxn(x, request)
	case *kmsg.JoinGroupRequest:
		c.handleJoinGroup(x, request)
	case *kmsg.SyncGroupRequest:
		c.handleSyncGroup(x, request)
	case *kmsg.HeartbeatRequest:
		key := memberKey{request.Group, request.MemberID}
		x.onResponse(func(response *kmsg.HeartbeatResponse) { c.instance.applyMemberError(key, response.ErrorCode) })
	case *kmsg.LeaveGroupRequest:
		c.handleLeaveGroup(x, request)
	case *kmsg.ConsumerGroupHeartbeatRequest:
		c.handleConsumerGroupHeartbeat(x, request)
	}
	return nil
}

func (c *connection) ReadReply(r *bufio.Reader) (protocol.Frame, error) {
	frame, err := c.responses.ReadFrame(r)
	if err != nil {
		return protocol.Frame{}, err
	}
	body := kbin.Reader{Src: frame}
	correlationID := body.Int32()
	if correlationID == closeCorrelationID {
		return protocol.Frame{EndsClose: true}, nil
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	i := slices.IndexFunc(c.pending, func(x *exchange) bool { return x.CorrelationID == correlationID })
	if i < 0 || !body.Ok() {
		return protocol.Frame{}, errors.New("the broker's response matches no request: check that its image is Apache Kafka")
	}
	x := c.pending[i]
	c.pending = slices.Delete(c.pending, i, i+1)
	delete(c.instance.pendingJoins, x)
	response := x.injected
	if response == nil {
		if response, err = codec.DecodeResponse(body.Src, x.request); err != nil {
			return protocol.Frame{}, err
		}
		c.names.StripPrefixes(response, c.addresses)
	}
	if x.handleResponse != nil {
		x.handleResponse(response)
	}
	if x.decodeErr != nil {
		return protocol.Frame{}, x.decodeErr
	}
	c.responses.Output = codec.EncodeResponse(c.responses.Output, correlationID, response)
	events := append(c.instance.updateReadiness(c.targets), x.responseEvents...) // Ready must precede Delivered
	return protocol.Frame{Bytes: c.responses.Output, BrokerEvents: events, Answers: x.buildAnswers()}, nil
}

func (x *exchange) buildAnswers() []protocol.Answer {
	switch {
	case x.call == nil:
		return nil
	case x.errorCode == 0:
		return []protocol.Answer{{Call: x.call, Text: "OK"}}
	}
	return []protocol.Answer{{Call: x.call, Text: "error " + kerr.TypedErrorForCode(x.errorCode).Message, Failed: true}}
}

// CloseRequest implements protocol.GracefulCloser. The broker responds in request order, so any cheap request works.
func (c *connection) CloseRequest() []byte {
	c.mu.Lock()
	defer c.mu.Unlock()
	needsFlush := c.sentWithoutAcks || slices.ContainsFunc(c.pending, func(x *exchange) bool { return x.changesState })
	if !needsFlush || slices.ContainsFunc(c.pending, func(x *exchange) bool { return x.mayBlock }) {
		return nil
	}
	return encodeNoOp(closeCorrelationID)
}

func encodeNoOp(correlationID int32) []byte {
	return codec.EncodeRequest(nil, codec.Header{CorrelationID: correlationID}, kmsg.NewPtrApiVersionsRequest())
}

// OnClose implements protocol.CloseObserver.
func (c *connection) OnClose() []protocol.BrokerEvent {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.closed = true
	c.instance.connectionCount--
	for _, x := range c.pending {
		delete(c.instance.pendingJoins, x)
	}
	for _, a := range c.instance.assignments {
		delete(a.positions, c)
	}
	return c.instance.updateReadiness(c.targets)
}

func newSubscribeCall(text string) *protocol.Call {
	return &protocol.Call{Kind: protocol.Subscribe, Statement: "subscribe", Label: "subscribe", Text: protocol.TruncateText(text)}
}
