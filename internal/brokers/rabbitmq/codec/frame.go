// Package codec reads and writes AMQP 0-9-1 frames. It preserves the bytes that it reads, so that a proxy can forward them.
package codec

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"slices"
)

// Frame types.
const (
	FrameMethod    = 1
	FrameHeader    = 2
	FrameBody      = 3
	FrameHeartbeat = 8
)

const (
	frameEnd      = 0xCE
	prefixSize    = 7              // type, channel and payload size
	frameOverhead = prefixSize + 1 // the prefix and frameEnd
	// maxBufferedBytes limits the buffer for one direction of a connection. It is four times RabbitMQ's maximum message size.
	maxBufferedBytes = 64 << 20
)

// ErrMalformed reports a frame that is not valid AMQP 0-9-1.
var ErrMalformed = errors.New("an AMQP frame is malformed; mqdup decodes AMQP 0-9-1 as RabbitMQ implements it")

var (
	errOutOfOrder = errors.New("the frames of an AMQP message arrived out of order; use a separate channel for each thread")
	errTooLarge   = fmt.Errorf("partially sent AMQP messages on one connection exceed mqdup's limit of %d MiB; send smaller messages",
		maxBufferedBytes>>20)
)

// Command is a heartbeat, or a method together with its content.
type Command struct {
	Raw      []byte // all its frames
	Channel  uint16
	Method   Method // zero for a heartbeat
	RawArgs  []byte
	Header   []byte // the property flags and properties
	Body     []byte
	bodySize uint64 // as announced in the content header
}

// Assembler reads the commands of one direction of a connection. Channels may interleave their frames, so a command
// is returned when its last frame arrives, which preserves the order within each channel. The zero value is ready to use.
type Assembler struct {
	partial       map[uint16]*Command // by channel
	bufferedBytes int
}

// ReadCommand reads frames until one completes a command.
func (a *Assembler) ReadCommand(r *bufio.Reader) (*Command, error) {
	for {
		frame, err := readFrame(r, maxBufferedBytes-a.bufferedBytes)
		if err != nil {
			return nil, err
		}
		if c, err := a.addFrame(frame); c != nil || err != nil {
			return c, err
		}
	}
}

// addFrame returns the command that frame completes, or nil.
func (a *Assembler) addFrame(frame []byte) (*Command, error) {
	frameType, channel := frame[0], binary.BigEndian.Uint16(frame[1:])
	payload := Reader{Remaining: frame[prefixSize : len(frame)-1]}
	c := a.partial[channel]
	switch {
	case frameType == FrameHeartbeat:
		return &Command{Raw: frame}, nil
	case frameType == FrameMethod && c == nil:
		c = &Command{Channel: channel, Method: Method(payload.ReadUint[uint32]())}
		c.RawArgs = payload.Remaining
		if !c.Method.hasContent() {
			c.Raw = frame
			return c, payload.Err
		}
		if a.partial == nil {
			a.partial = map[uint16]*Command{}
		}
		a.partial[channel] = c
	case frameType == FrameHeader && c != nil && c.Header == nil:
		payload.ReadBytes(4) // class and weight
		c.bodySize, c.Header = payload.ReadUint[uint64](), payload.Remaining
		if c.bodySize > maxBufferedBytes {
			return nil, errTooLarge
		}
	case frameType == FrameBody && c != nil && c.Header != nil:
		c.Body = append(c.Body, payload.Remaining...)
	default:
		return nil, errOutOfOrder
	}
	c.Raw = append(c.Raw, frame...)
	a.bufferedBytes += len(frame)
	if payload.Err != nil || uint64(len(c.Body)) > c.bodySize {
		return nil, ErrMalformed
	}
	if c.Header == nil || uint64(len(c.Body)) < c.bodySize {
		return nil, nil
	}
	delete(a.partial, channel)
	a.bufferedBytes -= len(c.Raw)
	return c, nil
}

func readFrame(r *bufio.Reader, maxSize int) ([]byte, error) {
	prefix, err := r.Peek(prefixSize)
	if err != nil {
		return nil, err
	}
	if !slices.Contains([]byte{FrameMethod, FrameHeader, FrameBody, FrameHeartbeat}, prefix[0]) {
		return nil, ErrMalformed
	}
	size := int64(binary.BigEndian.Uint32(prefix[3:])) + frameOverhead
	if size > int64(maxSize) {
		return nil, errTooLarge
	}
	frame := make([]byte, size)
	if _, err := io.ReadFull(r, frame); err != nil {
		return nil, err
	}
	if frame[size-1] != frameEnd {
		return nil, ErrMalformed
	}
	return frame, nil
}

func (c *Command) methodFrameSize() int { return frameOverhead + 4 + len(c.RawArgs) }

// EncodeWithArgs returns the command's frames with the method's arguments replaced by args.
func (c *Command) EncodeWithArgs(args ...[]byte) []byte {
	return append(EncodeMethod(c.Channel, c.Method, args...), c.Raw[c.methodFrameSize():]...)
}

// EncodeWithFrameSize returns the command's frames with the body split into frames of at most maxSize bytes.
func (c *Command) EncodeWithFrameSize(maxSize int) []byte {
	frames := slices.Clone(c.Raw[:c.methodFrameSize()+frameOverhead+12+len(c.Header)]) // 12: class, weight and body size
	for chunk := range slices.Chunk(c.Body, maxSize-frameOverhead) {
		frames = append(frames, EncodeFrame(FrameBody, c.Channel, chunk)...)
	}
	return frames
}

// EncodeMethod returns a method frame whose arguments are the concatenation of args.
func EncodeMethod(channel uint16, m Method, args ...[]byte) []byte {
	return EncodeFrame(FrameMethod, channel, append(binary.BigEndian.AppendUint32(nil, uint32(m)), bytes.Join(args, nil)...))
}

// EncodeFrame returns one frame.
func EncodeFrame(frameType byte, channel uint16, payload []byte) []byte {
	frame := binary.BigEndian.AppendUint16([]byte{frameType}, channel)
	return append(append(frame, EncodeLongString(string(payload))...), frameEnd)
}
