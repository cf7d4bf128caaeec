package mysql

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"errors"
	"slices"
	"sync"

	"github.com/mqdup/mqdup/internal/protocol"
	"github.com/mqdup/mqdup/internal/stores/sqlstore"
	"github.com/mqdup/mqdup/internal/stores/sqltext"
)

const (
	headerSize     = 4         // payload size and sequence number
	maxPayloadSize = 1<<24 - 1 // a payload of this size continues in the next packet
)

// decoder decodes one connection in the client/server protocol of MySQL and MariaDB.
type decoder struct {
	user, databaseName string

	requestContinues bool   // used only by ReadRequest
	replyContinues   bool   // used only by ReadReply
	replyBuffer      []byte // used only by ReadReply

	mu           sync.Mutex
	sawHandshake bool
	sawLogin     bool   // the client has sent its handshake response
	capabilities uint32 // the server's until the login, then those that both sides support
	authPlugin   string
	charset      byte
	isUploading  bool // the client is sending a file for LOAD DATA LOCAL
	session      sqltext.Session
	parseCache   sqltext.Cache
	statements   map[uint32]*preparedStatement
	pending      []*pendingCommand
}

func newDecoder(user, databaseName string) *decoder {
	return &decoder{user: user, databaseName: databaseName, statements: map[uint32]*preparedStatement{}}
}

type packet struct {
	sequence byte
	size     int    // of the whole payload
	payload  []byte // at most sqlstore.MaxFrameBytes of it
}

func (p packet) remainingBytes() int64 { return int64(p.size - len(p.payload)) }

func (p packet) startsWith(b byte) bool { return len(p.payload) > 0 && p.payload[0] == b }

// appendPacket reads a packet and appends its bytes to frame.
func appendPacket(frame []byte, r *bufio.Reader) ([]byte, packet, error) {
	header, err := r.Peek(headerSize)
	if err != nil {
		return nil, packet{}, err
	}
	p := packet{sequence: header[3], size: int(header[0]) | int(header[1])<<8 | int(header[2])<<16}
	frame, raw, err := protocol.AppendBytes(frame, r, headerSize+min(p.size, sqlstore.MaxFrameBytes))
	p.payload = raw[headerSize:]
	return frame, p, err
}

// encodeWithPayload encodes the packet with payload replacing p.payload. The size in the header includes the unread bytes.
func (p packet) encodeWithPayload(payload []byte) []byte {
	size := p.size - len(p.payload) + len(payload)
	return append([]byte{byte(size), byte(size >> 8), byte(size >> 16), p.sequence}, payload...)
}

// payloadReader consumes the fields of a payload. Reads past the end return zeros and empty strings.
type payloadReader []byte

func (r *payloadReader) readBytes(size int) []byte {
	if size < 0 || size > len(*r) {
		size = len(*r)
	}
	field := (*r)[:size]
	*r = (*r)[size:]
	return field
}

func (r *payloadReader) readInt(size int) (value uint64) {
	for i, b := range r.readBytes(size) {
		value |= uint64(b) << (8 * i)
	}
	return value
}

func (r *payloadReader) readUint32() uint32 { return uint32(r.readInt(4)) }

func (r *payloadReader) readLengthEncodedInt() int {
	value := r.readInt(1)
	switch value {
	case 0xfc:
		value = r.readInt(2)
	case 0xfd:
		value = r.readInt(3)
	case 0xfe:
		value = r.readInt(8)
	}
	return int(value & (1<<62 - 1))
}

func (r *payloadReader) readLengthEncodedBytes() []byte { return r.readBytes(r.readLengthEncodedInt()) }

func (r *payloadReader) readNullTerminated() string {
	text := r.readBytes(bytes.IndexByte(*r, 0))
	r.readBytes(1)
	return string(text)
}

// Capability flags.
const (
	clientConnectWithDB    = 1 << 3
	clientCompress         = 1 << 5
	clientProtocol41       = 1 << 9
	clientSSL              = 1 << 11
	clientSecureConnection = 1 << 15
	clientPluginAuth       = 1 << 19
	clientConnectAttrs     = 1 << 20
	clientDeprecateEOF     = 1 << 24
	clientOptionalMetadata = 1 << 25
	clientZstd             = 1 << 26
	clientQueryAttributes  = 1 << 27

	unsupportedCapabilities = clientCompress | clientSSL | clientOptionalMetadata | clientZstd
	// mariaDBExtendedMetadata is the only MariaDB-specific capability that does not change the sequence of packets.
	mariaDBExtendedMetadata = 1 << 3
)

var (
	errTLS = errors.New("the consumer requires an encrypted connection to MySQL, which mqdup cannot decode; " +
		"disable TLS in its client (sslMode=DISABLED, tls=false)")
	errCompression = errors.New("the consumer requires a compressed connection to MySQL, which mqdup cannot decode; " +
		"disable compression in its client")
	errProtocol = errors.New("the consumer did not send a handshake response in MySQL protocol 4.1 or later; " +
		"check that only MySQL clients use this address")
)

// rewriteHandshake clears the unsupported capabilities in the server's initial handshake, in place.
func (d *decoder) rewriteHandshake(r payloadReader) {
	protocolVersion := r.readInt(1)
	r.readNullTerminated() // the server version
	r.readBytes(13)        // the connection id and the first part of the salt
	flags := r.readBytes(18)
	if protocolVersion != 10 || len(flags) < 18 {
		return // an error packet, such as "too many connections"
	}
	low, high := binary.LittleEndian.Uint16(flags), binary.LittleEndian.Uint16(flags[5:])
	d.capabilities = (uint32(low) | uint32(high)<<16) &^ unsupportedCapabilities
	binary.LittleEndian.PutUint16(flags, uint16(d.capabilities))
	binary.LittleEndian.PutUint16(flags[5:], uint16(d.capabilities>>16))
	flags[14] &= mariaDBExtendedMetadata
	r.readBytes(max(13, int(flags[7])-8)) // the rest of the salt
	d.authPlugin = r.readNullTerminated()
}

// rewriteLogin returns the client's handshake response with the sandbox's account and database. The account has an empty
// password, which the server's default plugin accepts immediately, so no client needs TLS or the server's public key.
func (d *decoder) rewriteLogin(p packet) ([]byte, error) {
	const fixedSize = 32
	r := payloadReader(p.payload)
	requested := r.readUint32()
	switch {
	case p.sequence != 1 || p.size < fixedSize || p.remainingBytes() > 0 || requested&clientProtocol41 == 0:
		return nil, errProtocol
	case requested&clientSSL != 0:
		return nil, errTLS
	case requested&(clientCompress|clientZstd) != 0:
		return nil, errCompression
	}
	d.sawLogin, d.capabilities, d.charset = true, d.capabilities&requested, p.payload[8]
	const required = clientConnectWithDB | clientSecureConnection | clientPluginAuth
	payload := slices.Clone(p.payload[:fixedSize])
	binary.LittleEndian.PutUint32(payload, requested&^(unsupportedCapabilities|clientConnectAttrs)|required)
	payload[28] &= mariaDBExtendedMetadata
	return p.encodeWithPayload(append(payload, d.user+"\x00\x00"+d.databaseName+"\x00"+d.authPlugin+"\x00"...)), nil
}
