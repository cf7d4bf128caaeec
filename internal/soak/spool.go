package soak

import (
	"bufio"
	"cmp"
	"encoding/gob"
	"errors"
	"fmt"
	"io"
	"os"

	"github.com/mqdup/mqdup/verify/snapshot"
)

// spool is a snapshot.Sink that writes to a temporary file, so that the stores' contents can be read again after their
// sandbox is reset.
type spool struct {
	file    *os.File
	buffer  *bufio.Writer
	encoder *gob.Encoder
	err     error
}

// spoolRecord is the start of a table, or one of its rows.
type spoolRecord struct {
	Table *snapshot.Table
	Row   snapshot.Row
}

func newSpool() (*spool, error) {
	file, err := os.CreateTemp("", "mqdup-soak-")
	if err != nil {
		return nil, err
	}
	// Once unlinked, the file is freed however this process ends.
	if err := os.Remove(file.Name()); err != nil {
		return nil, errors.Join(err, file.Close())
	}
	buffer := bufio.NewWriter(file)
	return &spool{file: file, buffer: buffer, encoder: gob.NewEncoder(buffer)}, nil
}

func (s *spool) Table(table snapshot.Table) {
	s.err = cmp.Or(s.err, s.encoder.Encode(spoolRecord{Table: &table}))
}
func (s *spool) Row(row snapshot.Row) { s.err = cmp.Or(s.err, s.encoder.Encode(spoolRecord{Row: row})) }
func (s *spool) close()               { _ = s.file.Close() }

// scan sends everything that the spool has received to the sink.
func (s *spool) scan(sink snapshot.Sink) error {
	if err := cmp.Or(s.err, s.buffer.Flush()); err != nil {
		return fmt.Errorf("writing the stores' contents to a temporary file: %w", err)
	}
	for decoder := gob.NewDecoder(io.NewSectionReader(s.file, 0, 1<<62)); ; {
		var record spoolRecord
		switch err := decoder.Decode(&record); {
		case errors.Is(err, io.EOF):
			return nil
		case err != nil:
			return fmt.Errorf("reading the stores' contents from a temporary file: %w", err)
		case record.Table != nil:
			sink.Table(*record.Table)
		default:
			sink.Row(record.Row)
		}
	}
}
