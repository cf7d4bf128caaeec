package postgres

import (
	"testing"

	"github.com/jackc/pgx/v5/pgtype"
)

func TestFormatBinaryValue(t *testing.T) {
	for _, c := range []struct {
		oid           uint32
		raw, expected string
	}{
		{pgtype.Int2OID, "\xff\xfe", "-2"},
		{pgtype.Int4OID, "\x00\x00\x01\x80", "384"},
		{pgtype.Int8OID, "\x80\x00\x00\x00\x00\x00\x00\x00", "-9223372036854775808"},
		{pgtype.Int4OID, "", "0"},
		{pgtype.BoolOID, "\x01", "true"},
		{pgtype.DateOID, "\xff\xff\xff\xff", "'1999-12-31'"},
		{pgtype.TimestamptzOID, "\x00\x00\x00\x00\x00\x16\xe3\x60", "'2000-01-01T00:00:01.5Z'"},
		{pgtype.UUIDOID, "0123456789:;<=>?", "'30313233-3435-3637-3839-3a3b3c3d3e3f'"},
		{pgtype.JSONBOID, "\x01{}", "'{}'"},
		{pgtype.ByteaOID, "\x00\xff", `'\x00ff'`},
		{pgtype.TextOID, "it's", "'it''s'"},
		{pgtype.NumericOID, "\x00\x01", ""},
	} {
		if actual := formatBinaryValue(c.oid, []byte(c.raw)); actual != c.expected {
			t.Errorf("formatBinaryValue(%d, %q) returned %q, expected %q", c.oid, c.raw, actual, c.expected)
		}
	}
}
