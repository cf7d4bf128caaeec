package postgres

import (
	"encoding/binary"
	"encoding/hex"
	"fmt"
	"math"
	"strconv"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"
	"uuid"

	"github.com/jackc/pgx/v5/pgproto3"
	"github.com/jackc/pgx/v5/pgtype"

	"github.com/mqdup/mqdup/internal/stores/sqltext"
	"github.com/mqdup/mqdup/verify/snapshot"
)

func mapColumnType(oid uint32) snapshot.Type {
	switch oid {
	case pgtype.Int2OID, pgtype.Int4OID, pgtype.Int8OID, pgtype.Float4OID, pgtype.Float8OID, pgtype.NumericOID, pgtype.OIDOID:
		return snapshot.Number
	case pgtype.BoolOID:
		return snapshot.Bool
	case pgtype.TimestampOID, pgtype.TimestamptzOID, pgtype.DateOID:
		return snapshot.Time
	case pgtype.UUIDOID:
		return snapshot.UUID
	case pgtype.JSONOID, pgtype.JSONBOID:
		return snapshot.JSON
	case pgtype.ByteaOID:
		return snapshot.Bytes
	}
	return snapshot.Text
}

// formatCell converts a text-format value from a session in UTC to the snapshot format.
func formatCell(oid uint32, raw []byte) string {
	text := string(raw)
	switch columnType := mapColumnType(oid); {
	case raw == nil:
		return snapshot.Null
	case columnType == snapshot.Number:
		return sqltext.ExpandExponent(text)
	case columnType == snapshot.Bool:
		return strconv.FormatBool(text == "t")
	case columnType == snapshot.Time && len(text) > len(time.DateOnly) && !strings.HasSuffix(text, " BC"):
		return strings.Replace(strings.TrimSuffix(text, "+00"), " ", "T", 1) + "Z"
	case columnType == snapshot.Bytes:
		if decoded, err := hex.DecodeString(strings.TrimPrefix(text, `\x`)); err == nil {
			return string(decoded)
		}
	}
	return text
}

// formatParameters formats the parameters of bind as SQL literals.
func formatParameters(bind *pgproto3.Bind, parameterOIDs []uint32) []string {
	values := make([]string, min(len(bind.Parameters), sqltext.MaxValues))
	for i := range values {
		var oid uint32
		if i < len(parameterOIDs) {
			oid = parameterOIDs[i]
		}
		switch formats, raw := bind.ParameterFormatCodes, bind.Parameters[i]; {
		case raw == nil:
			values[i] = "NULL"
		case len(formats) == 0 || formats[min(i, len(formats)-1)] == pgproto3.TextFormat:
			values[i] = sqltext.QuoteValue(raw)
		default:
			values[i] = formatBinaryValue(oid, raw)
		}
	}
	return values
}

// formatResultValue formats a result value as a SQL literal. It returns "" for a binary value of unknown type.
func formatResultValue(oid uint32, isBinary bool, raw []byte) string {
	switch {
	case raw == nil:
		return "NULL"
	case isBinary && oid == 0:
		return ""
	case isBinary:
		return formatBinaryValue(oid, raw)
	case oid == pgtype.BoolOID:
		return formatCell(oid, raw)
	}
	return sqltext.QuoteValue(raw)
}

// formatBinaryValue formats a binary-format value of a simple type as a SQL literal. It returns "" for other types.
func formatBinaryValue(oid uint32, raw []byte) string {
	const epochSeconds = 946684800 // 2000-01-01
	var padded [8]byte
	paddingBits := 64 - 8*copy(padded[:], raw)
	integer := int64(binary.BigEndian.Uint64(padded[:])) >> paddingBits // extends the sign
	switch {
	case oid == pgtype.Int2OID, oid == pgtype.Int4OID, oid == pgtype.Int8OID:
		return strconv.FormatInt(integer, 10)
	case oid == pgtype.BoolOID:
		return fmt.Sprint(integer != 0)
	case oid == pgtype.Float4OID && len(raw) == 4:
		return fmt.Sprint(math.Float32frombits(binary.BigEndian.Uint32(raw)))
	case oid == pgtype.Float8OID && len(raw) == 8:
		return fmt.Sprint(math.Float64frombits(binary.BigEndian.Uint64(raw)))
	case oid == pgtype.UUIDOID && len(raw) == 16:
		return "'" + uuid.UUID(raw).String() + "'"
	case oid == pgtype.TimestampOID, oid == pgtype.TimestamptzOID:
		return "'" + time.UnixMicro(integer+epochSeconds*1e6).UTC().Format(time.RFC3339Nano) + "'"
	case oid == pgtype.DateOID:
		return "'" + time.Unix(epochSeconds+integer*86400, 0).UTC().Format(time.DateOnly) + "'"
	case oid == pgtype.JSONBOID && len(raw) > 0:
		return sqltext.QuoteValue(raw[1:]) // skips the version byte
	}
	// Text, JSON and enums are identical in both formats. Other types rarely start with a printable character.
	first, _ := utf8.DecodeRune(raw)
	if oid == pgtype.ByteaOID || len(raw) == 0 || first != utf8.RuneError && unicode.IsPrint(first) {
		return sqltext.QuoteValue(raw)
	}
	return ""
}
