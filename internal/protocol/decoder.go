// Package protocol defines the interface between the proxy and the protocol decoders, and the helpers that decoders share.
// It opens no connections and does not read the clock.
package protocol

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"sync"
)

// Target is the server, or one sandbox's namespace in it, that a proxy forwards to.
type Target interface {
	// EndpointCount returns the number of addresses that a client may need: 1, or the node count.
	EndpointCount() int
	// Upstream returns the current server address of an endpoint.
	Upstream(endpoint int) string
	// NewDecoder returns the decoder for a new connection.
	NewDecoder(Peer) Decoder
}

// Peer describes a connection to its Decoder.
type Peer struct {
	// Instance is the name of the consumer instance that connected. A restarted instance has a new name.
	Instance string
	// Addresses holds the host:port that this instance must dial for each endpoint.
	Addresses []string
	// DetachUpstream closes the server socket and leaves the client socket open, so that the client does not notice.
	// It returns once the server side has closed.
	DetachUpstream func()
}

// Decoder decodes one connection. ReadRequest and ReadReply are called in a loop from two goroutines. Each call reads one
// frame: the smallest byte sequence that can be paused without splitting a step.
// An error from the reader must be returned unchanged. Any other error means that the traffic cannot be decoded: it makes
// the trial inconclusive, and its text must tell the user what was received and how to fix it.
type Decoder interface {
	ReadRequest(*bufio.Reader) (Frame, error)
	ReadReply(*bufio.Reader) (Frame, error)
}

// CloseObserver is a Decoder that emits broker events when the server side of its connection is closed or detached.
type CloseObserver interface {
	OnClose() []BrokerEvent
}

// GracefulCloser is a Decoder whose server may discard requests that it has already read when a connection is aborted.
type GracefulCloser interface {
	// CloseRequest returns the bytes to send when the client disconnects or is detached. Replies are then read and discarded
	// until one has EndsClose or the server closes, which guarantees that every forwarded request has been applied.
	CloseRequest() []byte
}

// Frame is the result of one read by a Decoder.
type Frame struct {
	// Bytes are forwarded to the other side: the bytes read, with the names and addresses that the proxy manages rewritten.
	// They only need to remain valid until the next read in this direction.
	Bytes []byte
	// RemainingBytes counts further bytes in the reader that belong to this frame. They are forwarded without decoding.
	RemainingBytes int64
	// DirectReply is the proxy's own reply, written to the sender of the frame.
	DirectReply []byte
	// Call is the request in this frame. It is nil for pings, handshakes, prepares and polls.
	Call *Call
	// Answers are the results of the calls that this reply completes.
	Answers []Answer
	// BrokerEvents are recorded once the server has applied them: for a request only if it is forwarded,
	// and for a reply even if it is then paused.
	BrokerEvents []BrokerEvent
	// EndsClose marks the reply to a GracefulCloser's CloseRequest.
	EndsClose bool
}

// ErrLineTooLong is returned by AppendLine if there is no line terminator within limit bytes.
var ErrLineTooLong = errors.New("the line is too long")

// AppendBytes reads n bytes from r and appends them to frame. It returns the extended frame and the bytes read.
func AppendBytes(frame []byte, r io.Reader, n int) (extended, read []byte, err error) {
	extended = slices.Grow(frame, n)[:len(frame)+n]
	_, err = io.ReadFull(r, extended[len(frame):])
	return extended, extended[len(frame):], err
}

// AppendLine reads a line from r and appends it to frame. It returns the extended frame and the line without its terminator.
// With ErrLineTooLong, line is the part that was read.
func AppendLine(frame []byte, r *bufio.Reader, limit int) (extended, line []byte, err error) {
	for extended = frame; len(extended)-len(frame) < limit; {
		part, err := r.ReadSlice('\n')
		extended = append(extended, part...)
		if !errors.Is(err, bufio.ErrBufferFull) {
			return extended, bytes.TrimRight(extended[len(frame):], "\r\n"), err
		}
	}
	return extended, extended[len(frame):], ErrLineTooLong
}

// MaxTextBytes is the maximum length of Call.Text and Answer.Text.
const MaxTextBytes = 200

// TruncateText returns a copy of text that is valid UTF-8 and at most MaxTextBytes long.
func TruncateText(text string) string {
	const ellipsis = "…"
	prefix := strings.ToValidUTF8(text[:min(len(text), MaxTextBytes)], "?")
	if len(text) <= MaxTextBytes {
		return strings.Clone(prefix)
	}
	return strings.ToValidUTF8(prefix[:min(len(prefix), MaxTextBytes-len(ellipsis))], "") + ellipsis
}

// RejectTLS peeks at the next request, and returns an error that ends with hint if it is a TLS handshake.
func RejectTLS(r *bufio.Reader, hint string) error {
	for i, tlsBytes := range []string{"\x16", "\x03", "\x00\x01\x02\x03"} {
		head, err := r.Peek(i + 1)
		if err != nil || strings.IndexByte(tlsBytes, head[i]) < 0 {
			return err
		}
	}
	return fmt.Errorf("the client requested TLS, which the proxy cannot decode: %s", hint)
}

// Queue is a FIFO of pending requests, shared by the goroutine that reads requests and the one that reads replies.
type Queue[T any] struct {
	mu    sync.Mutex
	items []*T
}

// Push appends a request.
func (q *Queue[T]) Push(item *T) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.items = append(q.items, item)
}

// Head returns the oldest request, or nil if the queue is empty.
func (q *Queue[T]) Head() *T {
	q.mu.Lock()
	defer q.mu.Unlock()
	if len(q.items) == 0 {
		return nil
	}
	return q.items[0]
}

// Pop removes the request that Head returned.
func (q *Queue[T]) Pop() {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.items[0] = nil
	q.items = q.items[1:]
}
