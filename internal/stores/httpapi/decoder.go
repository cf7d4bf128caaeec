package httpapi

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strconv"

	"github.com/mqdup/mqdup/internal/protocol"
)

// pendingRequest is a request that has not received its response.
type pendingRequest struct {
	method string
	call   *protocol.Call
}

// decoder decodes one HTTP/1.1 connection.
type decoder struct {
	api               *api
	pending           protocol.Queue[pendingRequest]
	requests, replies frameBuffer
	// awaitingBody is a request whose headers have been read, and to which the proxy has sent 100 Continue.
	awaitingBody *http.Request
	// discardChunks is set when the remaining chunks belong to a request that was replaced to inject an error.
	discardChunks bool
}

func (d *decoder) ReadRequest(r *bufio.Reader) (protocol.Frame, error) {
	buf := &d.requests
	for buf.chunked {
		buf.reset()
		if err := buf.readChunks(r); err != nil || !d.discardChunks {
			return protocol.Frame{Bytes: buf.bytes, RemainingBytes: buf.remainingBytes}, err
		}
		if _, err := io.CopyN(io.Discard, r, buf.remainingBytes); err != nil {
			return protocol.Frame{}, err
		}
	}
	req := d.awaitingBody
	d.awaitingBody, d.discardChunks = nil, false
	if req == nil {
		var err error
		if req, err = d.readRequestHead(r); err != nil || req == nil {
			return protocol.Frame{Bytes: buf.bytes}, err
		}
		// The proxy sends 100 Continue itself, so that the call is complete before any of it reaches the server.
		if req.Header.Get("Expect") != "" && req.ContentLength != 0 && req.ProtoAtLeast(1, 1) {
			d.awaitingBody = req
			return protocol.Frame{DirectReply: []byte("HTTP/1.1 100 Continue\r\n\r\n")}, nil
		}
	}
	if err := buf.readBody(r, req.ContentLength); err != nil {
		return protocol.Frame{}, err
	}
	if d.api.keyField != "" && (buf.remainingBytes > 0 || buf.chunked) {
		return protocol.Frame{}, fmt.Errorf("the idempotency key cannot be read from a body larger than %d bytes; "+
			"send a smaller body, or send the key in a header", maxBodyBytes)
	}
	call := d.newCall(req)
	d.pending.Push(&pendingRequest{req.Method, call})
	return protocol.Frame{Bytes: buf.bytes, RemainingBytes: buf.remainingBytes, Call: call}, nil
}

// readRequestHead reads the request line and headers. It returns nil for an empty line, which is allowed between requests.
func (d *decoder) readRequestHead(r *bufio.Reader) (*http.Request, error) {
	buf := &d.requests
	buf.reset()
	if err := protocol.RejectTLS(r, "call the mock with its http:// URL, not https://"); err != nil {
		return nil, err
	}
	line, err := buf.readLine(r)
	switch {
	case err != nil || len(line) == 0:
		return nil, err
	case bytes.HasPrefix(line, []byte("PRI * HTTP/2")):
		return nil, errors.New("the client uses HTTP/2 or gRPC, which the mock does not support; configure it for HTTP/1.1")
	case bytes.HasPrefix(line, []byte("CONNECT ")):
		return nil, errors.New("the client used the mock as a TLS proxy (CONNECT); set its base URL to the mock's URL instead")
	case !bytes.Contains(line, []byte(" HTTP/1.")):
		return nil, newNotHTTPError(line)
	}
	if err := buf.readHeaders(r); err != nil {
		return nil, err
	}
	req, err := http.ReadRequest(buf.newReader())
	if err != nil {
		return nil, fmt.Errorf("%w (%s)", newNotHTTPError(buf.bytes), protocol.TruncateText(err.Error()))
	}
	return req, nil
}

func (d *decoder) newCall(req *http.Request) *protocol.Call {
	var body string
	if buffered, err := http.ReadRequest(d.requests.newReader()); err == nil {
		body, _ = readBody(buffered) // a streamed body is too large to be a token request
	}
	route := d.api.matchRoute(req, body)
	call := &protocol.Call{Kind: protocol.Read}
	if route.hasSideEffect(req.Method) {
		call.Kind = protocol.Write
	}
	call.Statement, call.Label = buildStatement(req.Method, req.URL.Path, route.Match)

	text := req.Method + " " + req.URL.RequestURI()
	if key := req.Header.Get(d.api.keyHeader); key != "" {
		text += " (key " + key + ")"
	}
	if buffered, err := http.ReadRequest(d.requests.newReader()); err == nil {
		// For a streamed body, only the buffered part is shown.
		if prefix, _ := io.ReadAll(io.LimitReader(buffered.Body, protocol.MaxTextBytes)); len(prefix) > 0 {
			text += " " + string(bytes.Join(bytes.Fields(prefix), []byte(" ")))
		}
	}
	call.Text = protocol.TruncateText(text)

	method, proto, connection := req.Method, req.Proto, req.Header.Get("Connection")
	call.BuildErrorRequest = func() []byte {
		d.discardChunks = true
		return fmt.Appendf(nil, "%s / %s\r\nHost: mock\r\nConnection: %s\r\n%s: 1\r\n\r\n", method, proto, connection, injectErrorHeader)
	}
	return call
}

func (d *decoder) ReadReply(r *bufio.Reader) (protocol.Frame, error) {
	buf := &d.replies
	buf.reset()
	if err := buf.readHeaders(r); err != nil {
		return protocol.Frame{}, err
	}
	request := d.pending.Head()
	if request == nil {
		return protocol.Frame{}, errors.New("the mock responded to a request that the proxy did not decode")
	}
	res, err := http.ReadResponse(buf.newReader(), &http.Request{Method: request.method}) //nolint:bodyclose // it reads from memory
	switch {
	case err != nil:
		return protocol.Frame{}, newNotHTTPError(buf.bytes)
	case res.StatusCode == http.StatusContinue:
		return protocol.Frame{}, nil // the proxy has already sent it
	case res.Body != http.NoBody && res.ContentLength < 0:
		// The mock always sets Content-Length. Only net/http's own error responses lack it.
		return protocol.Frame{}, fmt.Errorf("the mock could not parse %s (%s); correct the request", request.call.Text, res.Status)
	case res.Body != http.NoBody:
		if err := buf.readContent(r, res.ContentLength); err != nil {
			return protocol.Frame{}, err
		}
	}
	d.pending.Pop()
	answer := protocol.Answer{
		Call:   request.call,
		Text:   protocol.TruncateText(res.Status),
		Failed: res.StatusCode >= http.StatusBadRequest,
		Empty:  request.call.Kind == protocol.Read && (res.StatusCode == http.StatusNoContent || res.StatusCode == http.StatusNotFound),
	}
	if res.Header.Get(replayedHeader) != "" {
		answer.Text = protocol.TruncateText(res.Status + ", replayed")
	}
	return protocol.Frame{Bytes: buf.bytes, RemainingBytes: buf.remainingBytes, Answers: []protocol.Answer{answer}}, nil
}

// maxBodyBytes limits a body that is buffered and recorded verbatim. A larger one is streamed, and recorded as its digest.
const maxBodyBytes = 1 << 20

// maxHeaderBytes limits a start line with its headers, a chunk header, and the trailers.
const maxHeaderBytes = 1 << 20

// frameBuffer parses the HTTP framing of one direction of a connection, and preserves the bytes that it reads.
type frameBuffer struct {
	bytes          []byte
	remainingBytes int64 // the bytes of this frame that are to be streamed, not buffered
	chunked        bool  // more chunks follow
}

func (buf *frameBuffer) reset() { buf.bytes, buf.remainingBytes = buf.bytes[:0], 0 }

// readLine buffers a line, and returns it without its terminator.
func (buf *frameBuffer) readLine(r *bufio.Reader) (line []byte, err error) {
	buf.bytes, line, err = protocol.AppendLine(buf.bytes, r, maxHeaderBytes)
	if errors.Is(err, protocol.ErrLineTooLong) {
		return nil, errHeadersTooLong
	}
	return line, err
}

var errHeadersTooLong = fmt.Errorf("the headers of a request exceed %d bytes; send shorter headers", maxHeaderBytes)

// readHeaders buffers lines up to and including an empty line.
func (buf *frameBuffer) readHeaders(r *bufio.Reader) error {
	for start := len(buf.bytes); len(buf.bytes)-start < maxHeaderBytes; {
		if line, err := buf.readLine(r); err != nil || len(line) == 0 {
			return err
		}
	}
	return errHeadersTooLong
}

// readContent buffers size bytes, or leaves them to be streamed if size exceeds maxBodyBytes.
func (buf *frameBuffer) readContent(r *bufio.Reader, size int64) (err error) {
	if size > maxBodyBytes {
		buf.remainingBytes = size
		return nil
	}
	buf.bytes, _, err = protocol.AppendBytes(buf.bytes, r, int(size))
	return err
}

// readChunks buffers chunks until the last one, or until maxBodyBytes is reached.
func (buf *frameBuffer) readChunks(r *bufio.Reader) error {
	for start := len(buf.bytes); buf.remainingBytes == 0 && len(buf.bytes)-start < maxBodyBytes; {
		line, err := buf.readLine(r)
		if err != nil {
			return err
		}
		digits, _, _ := bytes.Cut(line, []byte(";"))
		size, err := strconv.ParseUint(string(bytes.TrimSpace(digits)), 16, 62)
		if err != nil {
			return newNotHTTPError(line)
		}
		if size == 0 {
			buf.chunked = false
			return buf.readHeaders(r)
		}
		if err := buf.readContent(r, int64(size)+int64(len("\r\n"))); err != nil {
			return err
		}
	}
	return nil
}

// readBody buffers the body that follows the headers. A negative length means chunked encoding.
func (buf *frameBuffer) readBody(r *bufio.Reader, length int64) error {
	buf.chunked = length < 0
	if buf.chunked {
		return buf.readChunks(r)
	}
	return buf.readContent(r, length)
}

func (buf *frameBuffer) newReader() *bufio.Reader {
	return bufio.NewReaderSize(bytes.NewReader(buf.bytes), 512)
}

func newNotHTTPError(received []byte) error {
	return fmt.Errorf("received %.40q, which is not HTTP/1.1; use this address only with an HTTP client", received)
}
