package proxy

import (
	"bufio"
	"io"
	"net"
	"sync"
	"sync/atomic"
)

const bufferSize = 32 << 10

// socket is the client side or the server side of a connection. Frames that were read together are written together:
// they are buffered, and flushed before the forwarding goroutine blocks. Methods that return a bool return false
// if the write failed. Methods named ...Locked require the mutex.
type socket struct {
	net.Conn
	sync.Mutex  // guards writer
	writer      *bufio.Writer
	hasBuffered atomic.Bool
	hasReceived bool // at least one byte was read; only the reading goroutine may access it
}

func newSocket(conn net.Conn) *socket { return &socket{Conn: conn, writer: bufio.NewWriter(conn)} }

// writeFrameLocked buffers frame. If remainder is not empty, it flushes and copies remainder unbuffered.
func (s *socket) writeFrameLocked(frame []byte, remainder *io.LimitedReader) bool {
	_, err := s.writer.Write(frame)
	s.hasBuffered.Store(true)
	if err != nil || remainder == nil || remainder.N == 0 {
		return err == nil
	}
	if !s.flushLocked() {
		return false
	}
	_, err = io.Copy(s.Conn, remainder)
	return err == nil
}

func (s *socket) flushLocked() bool {
	s.hasBuffered.Store(false)
	return s.writer.Flush() == nil
}

func (s *socket) writeFrame(frame []byte, remainder *io.LimitedReader) bool {
	s.Lock()
	defer s.Unlock()
	return s.writeFrameLocked(frame, remainder)
}

func (s *socket) writeAndFlush(frame []byte) bool {
	s.Lock()
	defer s.Unlock()
	return s.writeFrameLocked(frame, nil) && s.flushLocked()
}

// flush ignores a write error, which the next write reports. It does not lock if the buffer is empty,
// so that writeFrameLocked can read a remainder through a flushingReader.
func (s *socket) flush() {
	if s.hasBuffered.Load() {
		s.Lock()
		defer s.Unlock()
		s.flushLocked()
	}
}

// flushingReader flushes destination before each read of source. It records the read error,
// to distinguish socket errors from decoder errors.
type flushingReader struct {
	source, destination *socket
	err                 error
}

func (r *flushingReader) Read(p []byte) (n int, err error) {
	r.destination.flush()
	n, r.err = r.source.Read(p)
	r.source.hasReceived = r.source.hasReceived || n > 0
	return n, r.err
}
