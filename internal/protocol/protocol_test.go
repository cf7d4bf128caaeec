package protocol_test

import (
	"bufio"
	"errors"
	"io"
	"strings"
	"testing"

	"github.com/mqdup/mqdup/internal/protocol"
)

func newReader(input string) *bufio.Reader { return bufio.NewReaderSize(strings.NewReader(input), 16) }

func TestAppendBytes(t *testing.T) {
	frame, read, err := protocol.AppendBytes([]byte("head"), newReader("body and more"), 4)
	if string(frame) != "headbody" || string(read) != "body" || err != nil {
		t.Errorf("frame %q, read %q, error %v; expected headbody, body and no error", frame, read, err)
	}
	if _, _, err := protocol.AppendBytes(nil, newReader("bo"), 4); !errors.Is(err, io.ErrUnexpectedEOF) {
		t.Errorf("error for truncated input is %v, expected io.ErrUnexpectedEOF", err)
	}
}

func TestAppendLine(t *testing.T) {
	longLine := strings.Repeat("x", 40)
	for name, c := range map[string]struct {
		input, frame, line string
		limit              int
		err                error
	}{
		"CRLF":               {"one\r\ntwo\r\n", "one\r\n", "one", 64, nil},
		"longer than buffer": {longLine + "\n", longLine + "\n", longLine, 64, nil},
		"longer than limit":  {longLine + "\n", longLine[:32], longLine[:32], 32, protocol.ErrLineTooLong},
		"no terminator":      {"one", "one", "one", 64, io.EOF},
	} {
		frame, line, err := protocol.AppendLine([]byte("head"), newReader(c.input), c.limit)
		if string(frame) != "head"+c.frame || string(line) != c.line || !errors.Is(err, c.err) {
			t.Errorf("%s: frame %q, line %q, error %v; expected %+v", name, frame, line, err, c)
		}
	}
}

func TestTruncateText(t *testing.T) {
	maxText := strings.Repeat("x", protocol.MaxTextBytes)
	for input, expected := range map[string]string{
		"a\xffb":                 "a?b",
		maxText:                  maxText,
		maxText + "x":            maxText[3:] + "…",
		strings.Repeat("é", 150): strings.Repeat("é", 98) + "…",
	} {
		if actual := protocol.TruncateText(input); actual != expected {
			t.Errorf("TruncateText(%q) = %q, expected %q", input, actual, expected)
		}
	}
}

func TestRejectTLSDetectsHandshakeWithoutConsumingInput(t *testing.T) {
	for input, isTLS := range map[string]bool{"\x16\x03\x01": true, "\x16\x03\x04": false, "\x16a": false, "P": false} {
		reader := newReader(input)
		err := protocol.RejectTLS(reader, "disable TLS")
		if (err != nil) != isTLS || isTLS && !strings.HasSuffix(err.Error(), "disable TLS") {
			t.Errorf("RejectTLS(%q) = %v, expected an error with the hint: %t", input, err, isTLS)
		}
		if unread, _ := io.ReadAll(reader); string(unread) != input {
			t.Errorf("unread input is %q, expected %q", unread, input)
		}
	}
}

func TestQueueIsFIFO(t *testing.T) {
	var queue protocol.Queue[int]
	queue.Push(new(1))
	queue.Push(new(2))
	for _, expected := range []int{1, 2} {
		if actual := *queue.Head(); actual != expected {
			t.Errorf("head is %d, expected %d", actual, expected)
		}
		queue.Pop()
	}
	if queue.Head() != nil {
		t.Error("the head of an empty queue is not nil")
	}
}

func TestEventStorePrefersCallStore(t *testing.T) {
	for call, expected := range map[*protocol.Call]string{nil: "broker", {}: "broker", {Store: "receipts"}: "receipts"} {
		if actual := (protocol.Event{Server: "broker", Call: call}).Store(); actual != expected {
			t.Errorf("store of call %+v is %q, expected %q", call, actual, expected)
		}
	}
}
