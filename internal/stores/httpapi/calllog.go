package httpapi

import (
	"bytes"
	"compress/flate"
	"crypto/sha256"
	"encoding/binary"
	"io"
	"maps"
	"slices"
	"sync"

	"github.com/mqdup/mqdup/verify/snapshot"
)

// blockSize is the number of bytes that are compressed together. Calls are similar, so a million need little memory.
const blockSize = 512 << 10

// callLog records the calls that have side effects. It is safe for concurrent use.
type callLog struct {
	mu sync.Mutex
	// Rows are stored as length-prefixed values. Stored bytes are never modified.
	compressed [][]byte
	buffer     []byte
	responses  map[[16]byte]response // by the digest of the idempotency key
}

func newCallLog() *callLog { return &callLog{responses: map[[16]byte]response{}} }

func (l *callLog) clone() *callLog {
	l.mu.Lock()
	defer l.mu.Unlock()
	return &callLog{compressed: slices.Clone(l.compressed), buffer: slices.Clone(l.buffer), responses: maps.Clone(l.responses)}
}

// recordCall appends row, unless its idempotency key is a duplicate: then it returns the original response.
func (l *callLog) recordCall(row snapshot.Row, key string, res response) (_ response, replayed bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if key != "" {
		sum := sha256.Sum256([]byte(key))
		if original, seen := l.responses[[16]byte(sum[:])]; seen {
			return original, true
		}
		l.responses[[16]byte(sum[:])] = res
	}
	for _, value := range row {
		l.buffer = append(binary.AppendUvarint(l.buffer, uint64(len(value))), value...)
	}
	if len(l.buffer) >= blockSize {
		var block bytes.Buffer
		w, _ := flate.NewWriter(&block, flate.BestSpeed) // the level is valid, and writes to a buffer cannot fail
		_, _ = w.Write(l.buffer)
		_ = w.Close()
		l.compressed, l.buffer = append(l.compressed, bytes.Clone(block.Bytes())), nil
	}
	return res, false
}

// visitRows calls visit for every recorded call, in order.
func (l *callLog) visitRows(visit func(snapshot.Row)) error {
	l.mu.Lock()
	compressed, buffer := l.compressed, l.buffer
	l.mu.Unlock()
	for _, block := range compressed {
		decompressed, err := io.ReadAll(flate.NewReader(bytes.NewReader(block)))
		if err != nil {
			return err
		}
		decodeBlock(decompressed, visit)
	}
	decodeBlock(buffer, visit)
	return nil
}

func decodeBlock(block []byte, visit func(snapshot.Row)) {
	for columnCount := len(snapshot.CallColumns()); len(block) > 0; {
		row := make(snapshot.Row, columnCount)
		for i := range row {
			size, n := binary.Uvarint(block)
			row[i], block = string(block[n:][:size]), block[n:][size:]
		}
		visit(row)
	}
}
