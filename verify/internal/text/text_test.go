package text_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/mqdup/mqdup/verify/internal/text"
	"github.com/mqdup/mqdup/verify/snapshot"
)

func TestConversions(t *testing.T) {
	for i, c := range []struct{ actual, expected string }{
		{text.NormalizeNumber("350.00"), "350"},
		{text.NormalizeNumber("+1.5e3"), "1500"},
		{text.NormalizeNumber("12345678901234567891.10"), "12345678901234567891.1"},
		{text.NormalizeNumber("1/2"), "1/2"},
		{text.NormalizeNumber("0x10"), "0x10"},
		{text.ReplaceWord("m-1 m-10 xm-1 done:m-1", "m-1", "*"), "* m-10 xm-1 done:*"},
		{text.ReplaceWord("a", "", "*"), "a"},
		{text.FormatValue(snapshot.Null), "NULL"},
		{text.FormatValue(strings.Repeat("é", 121)), strings.Repeat("é", 120) + "…"},
		{text.JoinPath("db", "", "id"), "db.id"},
		{text.NormalizeName("kafkaOffset"), "kafka offset"},
		{text.NormalizeName("_KAFKA--OFFSET"), "kafka offset"},
		{text.LeafName("body.items.0"), "items"},
	} {
		if c.actual != c.expected {
			t.Errorf("case %d: actual %q, expected %q", i, c.actual, c.expected)
		}
	}
}

func TestPredicates(t *testing.T) {
	for name, c := range map[string]struct {
		predicate          func(string) bool
		accepted, rejected []string
	}{
		"IsDigits":     {text.IsDigits, []string{"0", "007"}, []string{"", "-1", "1.0", "١"}},
		"IsIDName":     {text.IsIDName, []string{"id", "orderId", "invoice_no"}, []string{"paid", "id_count"}},
		"IsOffsetName": {text.IsOffsetName, []string{"offset", "kafkaOffset"}, []string{"carbon_offset"}},
		"IsDedupeName": {text.IsDedupeName, []string{"processed_messages", "idempotency"}, []string{"orders", "undone"}},
		"RefersTo": {
			func(field string) bool { return text.RefersTo(field, "shop.categories") },
			[]string{"category_id", "categoryId"}, []string{"category", "order_id"},
		},
		"CompileGlobs": {
			text.CompileGlobs("db.audit", "cache.user:*"),
			[]string{"db.audit", "db.audit.at", "cache.user:ada"}, []string{"db.audits", "dbXaudit", "cache.user"},
		},
		"CompileGlobs without patterns": {text.CompileGlobs(), nil, []string{"", "db"}},
	} {
		for _, input := range slices.Concat(c.accepted, c.rejected) {
			if expected := slices.Contains(c.accepted, input); c.predicate(input) != expected {
				t.Errorf("%s(%q): expected %v", name, input, expected)
			}
		}
	}
}
