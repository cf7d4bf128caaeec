// Package codec encodes and decodes Kafka frames and record batches, and rewrites the names and addresses in them.
package codec

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kbin"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// PlaintextHint ends the error for a client that requests TLS or SASL.
const PlaintextHint = "set security.protocol to PLAINTEXT for this test"

const (
	maxFrameBytes    = 128 << 20 // above the broker's default limit of 100 MiB
	maxRetainedBytes = 4 << 20   // larger buffers are released between frames
	wrongClientHint  = "give ${broker.url} only to a Kafka client"
)

// IsSupported reports whether the decoder can confine an API to one trial's names and track its effects.
// Other APIs are removed from ApiVersions responses, so clients behave as they would with an older broker.
func IsSupported(key kmsg.Key) bool {
	return slices.Contains([]kmsg.Key{
		kmsg.Fetch, kmsg.Produce, kmsg.OffsetCommit, kmsg.OffsetFetch, kmsg.ListOffsets, kmsg.OffsetForLeaderEpoch,
		kmsg.ApiVersions, kmsg.Metadata, kmsg.FindCoordinator, kmsg.DescribeCluster,
		kmsg.JoinGroup, kmsg.SyncGroup, kmsg.Heartbeat, kmsg.LeaveGroup, kmsg.ConsumerGroupHeartbeat,
		kmsg.InitProducerID, kmsg.AddPartitionsToTxn, kmsg.AddOffsetsToTxn, kmsg.TxnOffsetCommit, kmsg.EndTxn,
		kmsg.CreateTopics, kmsg.CreatePartitions, kmsg.DeleteRecords, kmsg.DescribeConfigs,
		kmsg.ListGroups, kmsg.DescribeGroups, kmsg.ConsumerGroupDescribe, kmsg.DeleteGroups, kmsg.OffsetDelete,
		kmsg.SASLHandshake, // advertised so that a SASL client sends it, and the user gets PlaintextHint
	}, key)
}

// ClampVersions removes unsupported APIs and versions from response.
func ClampVersions(response *kmsg.ApiVersionsResponse) {
	supported := response.ApiKeys[:0]
	for _, api := range response.ApiKeys {
		if IsSupported(kmsg.Key(api.ApiKey)) {
			api.MaxVersion = min(api.MaxVersion, kmsg.RequestForKey(api.ApiKey).MaxVersion())
			supported = append(supported, api)
		}
	}
	response.ApiKeys = supported
}

// Buffers holds the reusable memory for one direction of a connection.
type Buffers struct {
	input  bytes.Buffer
	Output []byte // for EncodeRequest or EncodeResponse
}

// ReadFrame returns the next frame without its length prefix. The result is valid until the next call.
func (b *Buffers) ReadFrame(r io.Reader) ([]byte, error) {
	if b.input.Cap() > maxRetainedBytes {
		*b = Buffers{}
	}
	var prefix [4]byte
	if _, err := io.ReadFull(r, prefix[:]); err != nil {
		return nil, err
	}
	size := binary.BigEndian.Uint32(prefix[:])
	if size > maxFrameBytes {
		return nil, fmt.Errorf("a connection to Kafka sent %q, which is not the start of a Kafka frame of at most %d MiB: %s",
			prefix[:], maxFrameBytes>>20, wrongClientHint)
	}
	b.input.Reset()
	_, err := io.CopyN(&b.input, r, int64(size))
	return b.input.Bytes(), err
}

// Header is a request header without the API key and version.
type Header struct {
	CorrelationID  int32
	ClientID       *string
	UnknownVersion bool // an ApiVersions request was newer than kmsg, and was decoded as version 0
}

// DecodeRequest decodes a frame from ReadFrame. Its errors include a hint for the user.
func DecodeRequest(frame []byte) (Header, kmsg.Request, error) {
	r := kbin.Reader{Src: frame}
	key, version := kmsg.Key(r.Int16()), r.Int16()
	header := Header{CorrelationID: r.Int32(), ClientID: r.NullableString()}
	request := key.Request()
	switch {
	case !r.Ok():
		return header, nil, errors.New("a request to Kafka has no header: " + wrongClientHint)
	case key == kmsg.SASLHandshake || key == kmsg.SASLAuthenticate:
		return header, nil, errors.New("the consumer asked Kafka for SASL, but mqdup's broker has no users: " + PlaintextHint)
	case !IsSupported(key):
		return header, nil, fmt.Errorf("the consumer sent Kafka's %s request (key %d), which mqdup does not support: "+
			"disable the feature that sends it, and consume with a classic or consumer group", key.Name(), key)
	case key == kmsg.ApiVersions && version > request.MaxVersion():
		header.UnknownVersion = true
		return header, request, nil
	case version < 0 || version > request.MaxVersion():
		return header, nil, fmt.Errorf("the consumer sent version %d of Kafka's %s request, and mqdup supports up to %d: "+
			"enable API version negotiation in the client", version, key.Name(), request.MaxVersion())
	}
	request.SetVersion(version)
	if request.IsFlexible() {
		kmsg.SkipTags(&r)
	}
	if err := errors.Join(r.Complete(), request.ReadFrom(r.Src)); err != nil {
		return header, nil, newDecodeError("request", request)
	}
	return header, request, nil
}

func newDecodeError(direction string, request kmsg.Request) error {
	return fmt.Errorf("version %d of Kafka's %s %s does not decode: try another version of the client or of the broker's image",
		request.GetVersion(), kmsg.NameForKey(request.Key()), direction)
}

// EncodeRequest overwrites buffer with a length-prefixed frame, and returns the frame.
func EncodeRequest(buffer []byte, header Header, request kmsg.Request) []byte {
	formatter := new(kmsg.RequestFormatter)
	if header.ClientID != nil {
		formatter = kmsg.NewRequestFormatter(kmsg.FormatterClientID(*header.ClientID))
	}
	return formatter.AppendRequest(buffer[:0], request, header.CorrelationID)
}

// DecodeResponse decodes the response to request. body starts after the correlation id.
func DecodeResponse(body []byte, request kmsg.Request) (kmsg.Response, error) {
	response := request.ResponseKind()
	r := kbin.Reader{Src: body}
	if hasHeaderTags(response) {
		kmsg.SkipTags(&r)
	}
	// A broker rejects an ApiVersions version with a version 0 response, which every client can decode.
	if peek := r; response.Key() == kmsg.ApiVersions.Int16() && peek.Int16() == kerr.UnsupportedVersion.Code {
		response.SetVersion(0)
	}
	if err := errors.Join(r.Complete(), response.ReadFrom(r.Src)); err != nil {
		return nil, newDecodeError("response", request)
	}
	return response, nil
}

// EncodeResponse overwrites buffer with a length-prefixed frame, and returns the frame.
func EncodeResponse(buffer []byte, correlationID int32, response kmsg.Response) []byte {
	frame := kbin.AppendInt32(buffer[:0], 0)
	frame = kbin.AppendInt32(frame, correlationID)
	if hasHeaderTags(response) {
		frame = append(frame, 0)
	}
	frame = response.AppendTo(frame)
	binary.BigEndian.PutUint32(frame, uint32(len(frame)-4))
	return frame
}

func hasHeaderTags(response kmsg.Response) bool {
	return response.IsFlexible() && response.Key() != kmsg.ApiVersions.Int16()
}

// IDHeader is the record header that contains the message id.
const IDHeader = "message-id"

// MessageID returns the value of the last IDHeader of record, or "".
func MessageID(record *kgo.Record) string {
	for _, header := range slices.Backward(record.Headers) {
		if header.Key == IDHeader {
			return string(header.Value)
		}
	}
	return ""
}

// DecodeOptions selects records by Offset, IsolationLevel and KeepControlRecords.
type DecodeOptions = kgo.ProcessFetchPartitionOpts

// DecodeRecords returns the selected records of part, and the offset for the next fetch.
func DecodeRecords(part *kmsg.FetchResponseTopicPartition, options DecodeOptions) ([]*kgo.Record, int64, error) {
	if len(part.RecordBatches) == 0 {
		return nil, options.Offset, nil
	}
	options.DisableCRCValidation = true // the broker and the client validate checksums
	result, nextOffset := kgo.ProcessFetchPartition(options, part, kgo.DefaultDecompressor(), nil)
	if result.Err != nil {
		result.Err = fmt.Errorf("the records do not decode (%w): try another compression.type", result.Err)
	}
	return result.Records, nextOffset, result.Err
}

// EncodeBatch encodes records as one uncompressed batch. A non-idempotent producer passes -1 for the other arguments.
func EncodeBatch(records []*kgo.Record, producerID int64, epoch int16, sequence int32) []byte {
	now := time.Now().UnixMilli()
	batch := kmsg.RecordBatch{
		PartitionLeaderEpoch: -1, Magic: 2, FirstTimestamp: now, MaxTimestamp: now,
		ProducerID: producerID, ProducerEpoch: epoch, FirstSequence: sequence,
		LastOffsetDelta: int32(len(records) - 1), NumRecords: int32(len(records)),
	}
	var buffer []byte
	for i, record := range records {
		entry := kmsg.Record{OffsetDelta: int32(i), Key: record.Key, Value: record.Value}
		for _, header := range record.Headers {
			entry.Headers = append(entry.Headers, kmsg.Header(header))
		}
		buffer = entry.AppendTo(buffer[:0])
		body := buffer[1:] // omit the length field, which is still 0
		batch.Records = append(binary.AppendVarint(batch.Records, int64(len(body))), body...)
	}
	const lengthIndex, checksumIndex = 8, 17
	encoded := batch.AppendTo(nil)
	binary.BigEndian.PutUint32(encoded[lengthIndex:], uint32(len(encoded)-lengthIndex-4))
	checksum := crc32.Checksum(encoded[checksumIndex+4:], crc32.MakeTable(crc32.Castagnoli))
	binary.BigEndian.PutUint32(encoded[checksumIndex:], checksum)
	return encoded
}
