// Package protocoltest replays recorded bytes through a decoder.
package protocoltest

import (
	"bufio"
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"slices"
	"testing"
	"testing/iotest"
	"unicode/utf8"

	"github.com/mqdup/mqdup/internal/protocol"
)

// ReadFunc is a decoder's ReadRequest or ReadReply method.
type ReadFunc = func(*bufio.Reader) (protocol.Frame, error)

// DecodeFrames decodes input with read, one byte per read if it is under 64 KiB, and returns the frames and the forwarded bytes.
// The error is nil if all of input was decoded.
func DecodeFrames(t testing.TB, read ReadFunc, input []byte) (frames []protocol.Frame, output []byte, err error) {
	t.Helper()
	if len(input) >= 1<<16 {
		return readFrames(t, read, bytes.NewReader(input))
	}
	return readFrames(t, read, iotest.OneByteReader(bytes.NewReader(input)))
}

func readFrames(t testing.TB, read ReadFunc, input io.Reader) (frames []protocol.Frame, output []byte, err error) {
	t.Helper()
	for r := bufio.NewReader(input); ; {
		if _, err := r.Peek(1); err != nil {
			return frames, output, nil // end of input
		}
		frame, err := read(r)
		if err != nil {
			return frames, output, err
		}
		if c := frame.Call; c != nil && (!isValidText(c.Text) || c.Label == "") {
			t.Errorf("invalid call: Text %q, Label %q", c.Text, c.Label)
		}
		for _, answer := range frame.Answers {
			if answer.Call == nil || !isValidText(answer.Text) {
				t.Errorf("invalid answer: %+v", answer)
			}
		}
		remainder, _ := io.ReadAll(io.LimitReader(r, frame.RemainingBytes))
		frames = append(frames, frame)
		output = append(append(output, frame.Bytes...), remainder...)
	}
}

func isValidText(text string) bool {
	return len(text) <= protocol.MaxTextBytes && utf8.ValidString(text)
}

// Result is the output of a Decoder.
type Result struct {
	ToServer, ToClient string
	Calls              []*protocol.Call
	Answers            []protocol.Answer
	// Err is the first error other than end of input.
	Err error
}

// ReplayExchange decodes all requests and then all replies, one byte per read.
func ReplayExchange(t testing.TB, decoder protocol.Decoder, requests, replies string) Result {
	t.Helper()
	return replayInChunks(t, decoder, requests, replies, 1)
}

func replayInChunks(t testing.TB, decoder protocol.Decoder, requests, replies string, chunkSize int) (r Result) {
	t.Helper()
	decode := func(read ReadFunc, input string, forwarded, directReplies *string) {
		var chunks []io.Reader
		for chunk := range slices.Chunk([]byte(input), chunkSize) {
			chunks = append(chunks, bytes.NewReader(chunk))
		}
		frames, output, err := readFrames(t, read, io.MultiReader(chunks...))
		*forwarded += string(output)
		for _, frame := range frames {
			*directReplies += string(frame.DirectReply)
			r.Answers = append(r.Answers, frame.Answers...)
			if frame.Call != nil {
				r.Calls = append(r.Calls, frame.Call)
			}
		}
		if !errors.Is(err, io.EOF) && !errors.Is(err, io.ErrUnexpectedEOF) {
			r.Err = cmp.Or(r.Err, err)
		}
	}
	decode(decoder.ReadRequest, requests, &r.ToServer, &r.ToClient)
	decode(decoder.ReadReply, replies, &r.ToClient, &r.ToServer)
	return r
}

// CheckInvariants asserts the invariants for arbitrary input: the Result does not depend on how the input is split into reads,
// and every BuildErrorRequest returns a request for the server to reply to. It returns that Result.
func CheckInvariants(t testing.TB, newDecoder func() protocol.Decoder, requests, replies string) Result {
	t.Helper()
	first := ReplayExchange(t, newDecoder(), requests, replies)
	for _, chunkSize := range []int{7, len(requests) + len(replies) + 1} {
		if other := replayInChunks(t, newDecoder(), requests, replies, chunkSize); other.String() != first.String() {
			t.Errorf("in chunks of %d bytes: %s\nbyte by byte: %s", chunkSize, other, first)
		}
	}
	for _, call := range first.Calls {
		if call.BuildErrorRequest != nil && len(call.BuildErrorRequest()) == 0 {
			t.Errorf("BuildErrorRequest of %q returned no bytes, so the client would get no reply", call.Text)
		}
	}
	return first
}

func (r Result) String() string {
	text := fmt.Sprintf("to the server %q, to the client %q, error %v", r.ToServer, r.ToClient, r.Err)
	for _, c := range r.Calls {
		text += fmt.Sprintf("\ncall %d %q %q", c.Kind, c.Statement, c.Text)
	}
	for _, a := range r.Answers {
		text += fmt.Sprintf("\nanswer to %q: %q", a.Call.Text, FormatAnswer(a))
	}
	return text
}

// FormatAnswer returns the answer's Text followed by its flags.
func FormatAnswer(a protocol.Answer) string {
	if a.Failed {
		a.Text += " failed"
	}
	if a.Empty {
		a.Text += " empty"
	}
	return a.Text
}
