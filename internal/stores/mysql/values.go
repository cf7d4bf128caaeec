package mysql

import (
	"fmt"
	"math"
	"slices"

	"github.com/mqdup/mqdup/internal/stores/sqltext"
)

// The column types that the binary protocol does not send as length-encoded strings.
const (
	typeTiny      = 0x01
	typeShort     = 0x02
	typeLong      = 0x03
	typeFloat     = 0x04
	typeDouble    = 0x05
	typeNull      = 0x06
	typeTimestamp = 0x07
	typeLongLong  = 0x08
	typeInt24     = 0x09
	typeDate      = 0x0a
	typeTime      = 0x0b
	typeDateTime  = 0x0c
	typeYear      = 0x0d
)

// readParameters consumes count bound parameters or query attributes, and returns up to sqltext.MaxValues as SQL literals.
func readParameters(r *payloadReader, count int, hasNames bool, statement *preparedStatement) (values []string) {
	nullBitmap := r.readBytes((count + 7) / 8)
	if count == 0 || len(*r) == 0 {
		return nil
	}
	if hasTypes := r.readInt(1) != 0; hasTypes {
		start := *r
		for range count {
			readParameterType(r, hasNames)
		}
		statement.encodedTypes = slices.Clone(start[:len(start)-len(*r)])
	}
	types := payloadReader(statement.encodedTypes)
	for i := 0; i < count && len(types) > 0; i++ {
		parameterType := readParameterType(&types, hasNames)
		var value string
		switch {
		case slices.Contains(statement.longDataIndexes, i):
		case nullBitmap[i/8]>>(i%8)&1 != 0:
			value = "NULL"
		case len(*r) > 0:
			value = readBinaryValue(r, parameterType)
		}
		if i < sqltext.MaxValues {
			values = append(values, value)
		}
	}
	return values
}

// valueType is the type of a parameter or a column.
type valueType struct {
	code       uint64
	isUnsigned bool
}

func readParameterType(r *payloadReader, hasName bool) valueType {
	t := valueType{code: r.readInt(1), isUnsigned: r.readInt(1)&0x80 != 0}
	if hasName {
		r.readLengthEncodedBytes()
	}
	return t
}

// readBinaryValue returns a binary-protocol value as a SQL literal, or "" for a TIME.
func readBinaryValue(r *payloadReader, t valueType) string {
	switch t.code {
	case typeNull:
		return "NULL"
	case typeTiny, typeShort, typeYear, typeLong, typeInt24, typeLongLong:
		size := [...]int{typeTiny: 1, typeShort: 2, typeYear: 2, typeLong: 4, typeInt24: 4, typeLongLong: 8}[t.code]
		value, paddingBits := r.readInt(size), 64-8*size
		if t.isUnsigned {
			return fmt.Sprint(value)
		}
		return fmt.Sprint(int64(value<<paddingBits) >> paddingBits) // extends the sign
	case typeFloat:
		return fmt.Sprint(math.Float32frombits(r.readUint32()))
	case typeDouble:
		return fmt.Sprint(math.Float64frombits(r.readInt(8)))
	case typeTimestamp, typeDate, typeDateTime:
		date := payloadReader(r.readLengthEncodedBytes())
		return fmt.Sprintf("'%04d-%02d-%02d %02d:%02d:%02d'",
			date.readInt(2), date.readInt(1), date.readInt(1), date.readInt(1), date.readInt(1), date.readInt(1))
	case typeTime:
		r.readLengthEncodedBytes()
		return ""
	}
	return sqltext.QuoteValue(r.readLengthEncodedBytes())
}

func parseColumnType(definition payloadReader) valueType {
	const nameCount, charsetAndLengthBytes, unsignedFlag = 6, 6, 0x20
	for range nameCount {
		definition.readLengthEncodedBytes()
	}
	fixedFields := payloadReader(definition.readLengthEncodedBytes())
	if len(definition) > 0 { // MariaDB can send one more string before the fixed-size fields
		fixedFields = definition.readLengthEncodedBytes()
	}
	fixedFields.readBytes(charsetAndLengthBytes)
	return valueType{code: fixedFields.readInt(1), isUnsigned: fixedFields.readInt(2)&unsignedFlag != 0}
}

// formatScalar returns the value of a single-column row as a SQL literal.
func formatScalar(row payloadReader, t valueType, isBinary bool) string {
	const textNull, binaryNullBit = 0xfb, 1 << 2
	if isBinary {
		row.readBytes(1) // the packet's header byte
		if row.readInt(1)&binaryNullBit == 0 {
			return readBinaryValue(&row, t)
		}
	} else if len(row) > 0 && row[0] != textNull {
		return sqltext.QuoteValue(row.readLengthEncodedBytes())
	}
	return "NULL"
}
