package codec

import (
	"bufio"
	"bytes"
	"errors"
	"reflect"
	"slices"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
)

func TestFieldTypesFollowTheErrata(t *testing.T) {
	for encoded, value := range map[string]any{
		"t\x01": true, "b\xFF": int64(-1), "B\xFF": int64(255), "s\xFF\xFE": int64(-2), "u\xFF\xFE": int64(65534),
		"I\xFF\xFF\xFF\xFF": int64(-1), "i\xFF\xFF\xFF\xFF": int64(1<<32 - 1), "l\xFF\xFF\xFF\xFF\xFF\xFF\xFF\xFF": int64(-1),
		"f\x3F\xC0\x00\x00": 1.5, "d\x3F\xF8\x00\x00\x00\x00\x00\x00": 1.5, "D\x02\x00\x00\x00\x07": amqp.Decimal{Scale: 2, Value: 7},
		"x\x00\x00\x00\x01\xFF": []byte{0xFF}, "T\x00\x00\x00\x00\x00\x00\x00\x09": time.Unix(9, 0), "A\x00\x00\x00\x01V": []any{nil},
	} {
		r := Reader{Remaining: EncodeLongString("\x05value" + encoded + "\x04nextS\x00\x00\x00\x02ok")}
		if actual, expected := r.ReadTable(), (amqp.Table{"value": value, "next": "ok"}); !reflect.DeepEqual(actual, expected) {
			t.Errorf("field type %s: actual %v, expected %v", encoded[:1], actual, expected)
		}
	}
}

func TestReaderReturnsZeroAfterAnError(t *testing.T) {
	r := Reader{Remaining: []byte{1, 2, 3}}
	if first, second := r.ReadUint[uint32](), r.ReadUint[uint16](); first != 0 || second != 0 || !errors.Is(r.Err, ErrMalformed) {
		t.Errorf("actual %d, %d and error %v; expected 0, 0 and ErrMalformed", first, second, r.Err)
	}
}

func TestCommandIsAssembledAndEncodedAgain(t *testing.T) {
	method := EncodeMethod(3, BasicPublish, []byte("args"))
	header := EncodeFrame(FrameHeader, 3, []byte("\x00\x3C\x00\x00"+"\x00\x00\x00\x00\x00\x00\x00\x04"+"\x01\x80\x0260\x03m-1"))
	encodeBody := func(body string) []byte { return EncodeFrame(FrameBody, 3, []byte(body)) }
	content := slices.Concat(header, encodeBody("a"), encodeBody("bcd"))
	c, err := new(Assembler).ReadCommand(bufio.NewReader(bytes.NewReader(slices.Concat(method, content))))
	if err != nil {
		t.Fatal(err)
	}
	if p, err := c.ReadProperties(); err != nil || p.MessageID != "m-1" || !p.HasExpiration {
		t.Errorf("actual properties %+v and error %v; expected message id m-1 and an expiration", p, err)
	}
	resized := c.EncodeWithFrameSize(frameOverhead + 2)
	for name, test := range map[string]struct{ actual, expected []byte }{
		"Body":                {c.Body, []byte("abcd")},
		"Raw":                 {c.Raw, slices.Concat(method, content)},
		"EncodeWithArgs":      {c.EncodeWithArgs([]byte("x")), slices.Concat(EncodeMethod(3, BasicPublish, []byte("x")), content)},
		"EncodeWithFrameSize": {resized, slices.Concat(method, header, encodeBody("ab"), encodeBody("cd"))},
	} {
		if !bytes.Equal(test.actual, test.expected) {
			t.Errorf("%s: actual %q, expected %q", name, test.actual, test.expected)
		}
	}
}

func TestInvalidFramesAreRejected(t *testing.T) {
	for stream, expected := range map[string]error{
		string(EncodeFrame(9, 0, nil)):         ErrMalformed,
		"\x08\x00\x00\x00\x00\x00\x00\x00":     ErrMalformed, // no frameEnd
		"\x03\x00\x01\x7F\x00\x00\x00":         errTooLarge,
		string(EncodeFrame(FrameBody, 1, nil)): errOutOfOrder,
	} {
		if _, err := new(Assembler).ReadCommand(bufio.NewReader(bytes.NewBufferString(stream))); !errors.Is(err, expected) {
			t.Errorf("stream %q: actual error %v, expected %v", stream, err, expected)
		}
	}
}
