package redis

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"

	"github.com/mqdup/mqdup/internal/protocol"
)

const (
	// maxBufferedBytes limits the buffered size of one string and of one chunk. Longer strings are streamed.
	maxBufferedBytes = 1 << 20
	// maxLength exceeds every string length and element count that a server accepts.
	maxLength = 1 << 40
)

// token is a scalar, or the header of an aggregate.
type token struct {
	kind byte
	size int64  // string length or element count; negative for null
	text string // empty for an aggregate or a streamed string
}

func (t token) isNil() bool       { return t.kind == '_' || t.size < 0 }
func (t token) isError() bool     { return t.kind == '-' || t.kind == '!' }
func (t token) isAggregate() bool { return strings.IndexByte("*~>%|", t.kind) >= 0 && t.size >= 0 }

// childCount returns the number of values that follow an aggregate's header.
func (t token) childCount() int64 {
	switch {
	case !t.isAggregate():
		return 0
	case t.kind == '%':
		return 2 * t.size
	case t.kind == '|': // the attribute's pairs, then the value that it annotates
		return 2*t.size + 1
	}
	return t.size
}

// chunk is a complete RESP value, or part of a large one. remainingBytes of a streamed string follow it unread.
type chunk struct {
	bytes          []byte
	remainingBytes int64
	tokens         []token
}

// scanner splits one direction of a connection into chunks. It counts pending values instead of recursing,
// so its memory use does not depend on nesting depth or value size.
type scanner struct {
	chunk
	pendingValues int64
}

// isMidValue reports whether the next chunk continues the previous one.
func (s *scanner) isMidValue() bool { return s.pendingValues > 0 }

func (s *scanner) readChunk(r *bufio.Reader) (chunk, error) {
	s.chunk = chunk{bytes: s.bytes[:0], tokens: s.tokens[:0]}
	s.pendingValues = max(s.pendingValues, 1)
	for s.pendingValues > 0 && s.remainingBytes == 0 && len(s.bytes) < maxBufferedBytes {
		t, err := s.readToken(r)
		if err != nil {
			return chunk{}, err
		}
		s.tokens = append(s.tokens, t)
		s.pendingValues += t.childCount() - 1
	}
	return s.chunk, nil
}

func (s *scanner) readToken(r *bufio.Reader) (token, error) {
	line, err := s.readLine(r)
	if err != nil {
		return token{}, err
	}
	if len(line) == 0 || strings.IndexByte("+-:_#,($!=*~>%|", line[0]) < 0 {
		return token{}, newProtocolError(line)
	}
	t := token{kind: line[0]}
	if strings.IndexByte("+-:_#,(", t.kind) >= 0 {
		t.text = string(line[1:])
		return t, nil
	}
	if t.size, err = strconv.ParseInt(string(line[1:]), 10, 64); err != nil || t.size > maxLength {
		return token{}, newProtocolError(line)
	}
	switch {
	case t.size < 0 || t.isAggregate():
	case t.size > maxBufferedBytes:
		s.remainingBytes = t.size + 2
	default:
		var text []byte
		s.bytes, text, err = protocol.AppendBytes(s.bytes, r, int(t.size)+2)
		t.text = string(text[:t.size])
	}
	return t, err
}

// readLine appends a line to the chunk and returns it without the line terminator.
func (s *scanner) readLine(r *bufio.Reader) (line []byte, err error) {
	s.bytes, line, err = protocol.AppendLine(s.bytes, r, maxBufferedBytes)
	if errors.Is(err, protocol.ErrLineTooLong) {
		return nil, newProtocolError(line)
	}
	return line, err
}

// readCommand reads the first chunk of a command, in array or inline form, and returns the words in it.
func (s *scanner) readCommand(r *bufio.Reader) (chunk, []string, error) {
	first, err := r.Peek(1)
	if err != nil {
		return chunk{}, nil, err
	}
	if first[0] != '*' {
		s.chunk = chunk{bytes: s.bytes[:0]}
		line, err := s.readLine(r)
		if err != nil {
			return chunk{}, nil, err
		}
		args, err := splitWords(string(line))
		if err != nil || (len(args) > 0 && !commandNamePattern.MatchString(args[0])) || bytes.Contains(line, []byte(" HTTP/")) {
			return chunk{}, nil, newProtocolError(line)
		}
		return s.chunk, args, nil
	}
	c, err := s.readChunk(r)
	if err != nil {
		return chunk{}, nil, err
	}
	args := make([]string, 0, len(c.tokens))
	for _, t := range c.tokens[1:] {
		if t.kind != '$' || t.isNil() {
			return chunk{}, nil, newProtocolError(c.bytes)
		}
		args = append(args, t.text)
	}
	return c, args, nil
}

func newProtocolError(input []byte) error {
	return fmt.Errorf("received %.40q, which is not the Redis protocol: use this address only for Redis", input)
}

func encodeCommand(args ...string) []byte {
	out := fmt.Appendf(nil, "*%d\r\n", len(args))
	for _, arg := range args {
		out = fmt.Appendf(out, "$%d\r\n%s\r\n", len(arg), arg)
	}
	return out
}

var (
	commandNamePattern = regexp.MustCompile(`^[A-Za-z][\w.-]*$`)
	firstWordPattern   = regexp.MustCompile(`^(?s)([^\s"']*)(?:"((?:[^"\\]|\\.)*)"|'((?:\\'|[^'])*)')?(?:\s+|$)`)
	escapePattern      = regexp.MustCompile(`(?s)\\(x[[:xdigit:]]{2}|.)`)
)

// splitWords splits line into arguments, using the quoting rules of redis-cli and of inline commands.
func splitWords(line string) ([]string, error) {
	var args []string
	for line = strings.TrimSpace(line); line != ""; {
		word := firstWordPattern.FindStringSubmatch(line)
		if word == nil {
			return nil, errors.New(`unbalanced quotes: enclose an argument that contains " in single quotes`)
		}
		doubleQuoted := escapePattern.ReplaceAllStringFunc(word[2], decodeEscape)
		args = append(args, word[1]+doubleQuoted+strings.ReplaceAll(word[3], `\'`, "'"))
		line = line[len(word[0]):]
	}
	return args, nil
}

func decodeEscape(sequence string) string {
	if strings.IndexByte("xnrtba", sequence[1]) >= 0 {
		if text, err := strconv.Unquote(`"` + sequence + `"`); err == nil {
			return text
		}
	}
	return sequence[1:]
}
