package codec

import (
	"cmp"
	"encoding/binary"
	"fmt"
	"math"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
)

// MaxDepth limits the nesting of tables and arrays.
const MaxDepth = 32

// Reader reads AMQP values in order. After a failure it returns zero values, and Err holds the first error.
type Reader struct {
	Remaining []byte
	Err       error
	depth     int
}

func (r *Reader) setError(err error) { r.Err, r.Remaining = cmp.Or(r.Err, err), nil }

// ReadBytes returns the next size bytes without copying them.
func (r *Reader) ReadBytes(size uint32) []byte {
	if int64(size) > int64(len(r.Remaining)) {
		r.setError(ErrMalformed)
		return nil
	}
	data := r.Remaining[:size]
	r.Remaining = r.Remaining[size:]
	return data
}

// ReadUint reads a big-endian integer: an AMQP octet, short, long or longlong.
func (r *Reader) ReadUint[T uint8 | uint16 | uint32 | uint64]() T {
	var n uint64
	for _, b := range r.ReadBytes(uint32(binary.Size(T(0)))) {
		n = n<<8 | uint64(b)
	}
	return T(n)
}

// ReadShortString reads a string with a 1-byte length prefix.
func (r *Reader) ReadShortString() string { return string(r.ReadBytes(uint32(r.ReadUint[uint8]()))) }

// ReadLongString reads a string with a 4-byte length prefix.
func (r *Reader) ReadLongString() []byte { return r.ReadBytes(r.ReadUint[uint32]()) }

// ReadFlags reads the flags that are packed into one byte, least significant bit first.
func (r *Reader) ReadFlags() (flags [8]bool) {
	packed := r.ReadUint[uint8]()
	for i := range flags {
		flags[i] = packed>>i&1 == 1
	}
	return flags
}

// readElements calls readElement until the bytes of a table or array are exhausted.
func (r *Reader) readElements(readElement func(*Reader)) {
	inner := Reader{Remaining: r.ReadLongString(), depth: r.depth + 1}
	if inner.depth > MaxDepth {
		inner.setError(fmt.Errorf("an AMQP table is nested deeper than mqdup's limit of %d; flatten the message's headers", MaxDepth))
	}
	for len(inner.Remaining) > 0 {
		readElement(&inner)
	}
	if inner.Err != nil {
		r.setError(inner.Err)
	}
}

// ReadTable reads a field table.
func (r *Reader) ReadTable() amqp.Table {
	table := amqp.Table{}
	r.readElements(func(inner *Reader) {
		name := inner.ReadShortString()
		table[name] = inner.readValue()
	})
	return table
}

// readValue follows RabbitMQ's errata, not the specification: 's' is a number and 'l' is signed.
// Integers of every width become int64, so that they compare as the broker compares them.
func (r *Reader) readValue() any {
	switch r.ReadUint[uint8]() {
	case 't':
		return r.ReadUint[uint8]() != 0
	case 'b':
		return int64(int8(r.ReadUint[uint8]()))
	case 'B':
		return int64(r.ReadUint[uint8]())
	case 's':
		return int64(int16(r.ReadUint[uint16]()))
	case 'u':
		return int64(r.ReadUint[uint16]())
	case 'I':
		return int64(int32(r.ReadUint[uint32]()))
	case 'i':
		return int64(r.ReadUint[uint32]())
	case 'l', 'L':
		return int64(r.ReadUint[uint64]())
	case 'f':
		return float64(math.Float32frombits(r.ReadUint[uint32]()))
	case 'd':
		return math.Float64frombits(r.ReadUint[uint64]())
	case 'D':
		return amqp.Decimal{Scale: r.ReadUint[uint8](), Value: int32(r.ReadUint[uint32]())}
	case 'S':
		return string(r.ReadLongString())
	case 'x':
		return r.ReadLongString()
	case 'T':
		return time.Unix(int64(r.ReadUint[uint64]()), 0)
	case 'F':
		return r.ReadTable()
	case 'A':
		array := []any{}
		r.readElements(func(inner *Reader) { array = append(array, inner.readValue()) })
		return array
	case 'V':
	default:
		r.setError(ErrMalformed)
	}
	return nil
}

// Properties are the fields of a content header that mqdup uses.
type Properties struct {
	Headers       amqp.Table
	HasExpiration bool
	MessageID     string
}

// ReadProperties decodes the command's content header up to message-id.
func (c *Command) ReadProperties() (p Properties, err error) {
	r := Reader{Remaining: c.Header}
	flags := r.ReadUint[uint16]()
	for i, readProperty := range []func(){ // from the highest flag down
		func() { r.ReadShortString() }, // content-type
		func() { r.ReadShortString() }, // content-encoding
		func() { p.Headers = r.ReadTable() },
		func() { r.ReadUint[uint8]() }, // delivery-mode
		func() { r.ReadUint[uint8]() }, // priority
		func() { r.ReadShortString() }, // correlation-id
		func() { r.ReadShortString() }, // reply-to
		func() { p.HasExpiration = r.ReadShortString() != "" },
		func() { p.MessageID = r.ReadShortString() },
	} {
		if flags>>(15-i)&1 == 1 {
			readProperty()
		}
	}
	return p, r.Err
}

// EncodeShortString is the inverse of ReadShortString.
func EncodeShortString(s string) []byte { return append([]byte{byte(len(s))}, s...) }

// EncodeLongString is the inverse of ReadLongString.
func EncodeLongString(s string) []byte {
	return append(binary.BigEndian.AppendUint32(nil, uint32(len(s))), s...)
}
