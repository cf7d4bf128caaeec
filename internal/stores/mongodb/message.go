package mongodb

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"slices"

	"go.mongodb.org/mongo-driver/v2/bson"
)

const (
	opReply      = 1
	opQuery      = 2004
	opCompressed = 2012
	opMsg        = 2013

	checksumPresent = 1 << 0
	moreToCome      = 1 << 1

	headerSize = 16
	flagsEnd   = headerSize + 4
	// maxMessageBytes is the server's limit. It bounds memory use, because each message is buffered completely.
	maxMessageBytes = 48_000_000
)

var (
	littleEndian = binary.LittleEndian
	errMalformed = errors.New("received a malformed MongoDB message: use this address only for MongoDB")
)

// message is an OP_MSG, or a legacy OP_QUERY or OP_REPLY of the connection handshake.
type message struct {
	raw    []byte // the unmodified bytes
	opcode uint32
	flags  uint32 // of an OP_MSG
	// legacyFields holds the bytes between the header and the body of an OP_QUERY or OP_REPLY.
	legacyFields []byte
	body         bson.Raw
	sequences    []documentSequence
}

// documentSequence is an array field of the body that is sent as a separate section.
type documentSequence struct {
	name      string
	documents []bson.Raw
}

// hasDatabaseNames reports whether the documents contain database names, which the decoder rewrites.
func (s documentSequence) hasDatabaseNames() bool { return s.name == "nsInfo" }

func readMessage(r *bufio.Reader) (*message, error) {
	header, err := r.Peek(headerSize)
	if err != nil {
		return nil, err
	}
	size, opcode := littleEndian.Uint32(header), littleEndian.Uint32(header[12:])
	switch {
	case opcode == opCompressed:
		return nil, errors.New("the client uses compression, which was not negotiated: remove its `compressors` option")
	case size < flagsEnd || size > maxMessageBytes:
		return nil, fmt.Errorf("received %q, which is not the MongoDB protocol: use this address only for MongoDB", header)
	case opcode != opMsg && opcode != opQuery && opcode != opReply:
		return nil, newLegacyError(fmt.Sprintf("opcode %d", opcode))
	}
	m := &message{raw: make([]byte, size), opcode: opcode}
	if _, err := io.ReadFull(r, m.raw); err != nil {
		return nil, err
	}
	if opcode == opMsg {
		return m, m.parseSections()
	}
	bodyOffset := flagsEnd + 16 // cursorID, startingFrom, numberReturned
	if opcode == opQuery {
		bodyOffset = flagsEnd + bytes.IndexByte(m.raw[flagsEnd:], 0) + 1 + 8 // fullCollectionName, numberToSkip, numberToReturn
	}
	bodyOffset = min(bodyOffset, len(m.raw))
	m.legacyFields = m.raw[headerSize:bodyOffset]
	m.body, _, err = cutDocument(m.raw[bodyOffset:])
	return m, err
}

func newLegacyError(description string) error {
	return fmt.Errorf("the client sent %s, which was removed in MongoDB 5.1: use a driver for MongoDB 3.6 or later", description)
}

func (m *message) parseSections() (err error) {
	m.flags = littleEndian.Uint32(m.raw[headerSize:])
	sections := m.raw[flagsEnd:]
	if m.flags&checksumPresent != 0 {
		sections = sections[:max(len(sections)-4, 0)]
	}
	for len(sections) > 0 && err == nil {
		switch {
		case sections[0] == 0 && m.body == nil:
			m.body, sections, err = cutDocument(sections[1:])
		case sections[0] == 1:
			sections, err = m.parseSequence(sections[1:])
		default:
			err = errMalformed
		}
	}
	if m.body == nil && err == nil {
		return errMalformed
	}
	return err
}

func (m *message) parseSequence(data []byte) (rest []byte, err error) {
	section, rest, err := cutSizePrefixed(data)
	if err != nil {
		return nil, err
	}
	name, documents, _ := bytes.Cut(section[4:], []byte{0})
	s := documentSequence{name: string(name)}
	for len(documents) > 0 {
		var document bson.Raw
		if document, documents, err = cutDocument(documents); err != nil {
			return nil, err
		}
		s.documents = append(s.documents, document)
	}
	m.sequences = append(m.sequences, s)
	return rest, nil
}

// cutSizePrefixed splits data after its first item, which starts with a 4-byte size that includes itself.
func cutSizePrefixed(data []byte) (sized, rest []byte, err error) {
	if len(data) < 5 {
		return nil, nil, errMalformed
	}
	size := int64(littleEndian.Uint32(data))
	if size < 5 || size > int64(len(data)) {
		return nil, nil, errMalformed
	}
	return data[:size], data[size:], nil
}

func cutDocument(data []byte) (document bson.Raw, rest []byte, err error) {
	if document, rest, err = cutSizePrefixed(data); err == nil {
		err = validateDocument(document, 0)
	}
	return document, rest, err
}

// findDocuments returns the documents of the named array, which may be in the body or in a document sequence.
func (m *message) findDocuments(name string) []bson.Raw {
	for _, s := range m.sequences {
		if s.name == name {
			return s.documents
		}
	}
	return listDocuments(m.body.Lookup(name))
}

// encode serializes the message's current fields, without the optional checksum.
func (m *message) encode() []byte {
	out := slices.Concat(m.raw[:headerSize], m.legacyFields)
	if m.opcode == opMsg {
		out = append(littleEndian.AppendUint32(out, m.flags&^checksumPresent), 0)
	}
	out = append(out, m.body...)
	for _, s := range m.sequences {
		start := len(out) + 1
		out = append(append(append(out, 1, 0, 0, 0, 0), s.name...), 0)
		for _, document := range s.documents {
			out = append(out, document...)
		}
		putSize(out[start:])
	}
	return putSize(out)
}

func putSize(sized []byte) []byte {
	littleEndian.PutUint32(sized, uint32(len(sized)))
	return sized
}

// encodeWithBody returns the message's bytes with body as its body, or m.raw if nothing has changed.
func (m *message) encodeWithBody(body bson.Raw) []byte {
	if bytes.Equal(body, m.body) && !slices.ContainsFunc(m.sequences, documentSequence.hasDatabaseNames) {
		return m.raw
	}
	m.body = body
	return m.encode()
}
