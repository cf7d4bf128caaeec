package template

import (
	"slices"
	"testing"
)

func TestExpand(t *testing.T) {
	for text, expected := range map[string]string{
		"":                "",
		"$HOME":           "$HOME",
		"a${db.url}b${n}": "a<db.url>b<n>",
		"${ n }":          "<n>",
		"$${n}":           "${n}",
		"a ${b":           "a <>b",
	} {
		if actual := Parse(text).Expand(func(name string) string { return "<" + name + ">" }); actual != expected {
			t.Errorf("%q: expected %q, actual %q", text, expected, actual)
		}
	}
}

// A UUID can be part of a trial id, so these values must never change.
func TestRenderProducesTheReleasedUUIDs(t *testing.T) {
	for number, expected := range map[int]string{
		1: "1 d3979744-3b9f-4b7c-a584-21c71a569bc5",
		2: "2 864b6b86-2527-4a01-b20b-3791bfa54003",
	} {
		if actual := Parse("${n} ${uuid}").Render(number); actual != expected {
			t.Errorf("expected %q, actual %q", expected, actual)
		}
	}
}

func TestCompactMergesAdjacentLiterals(t *testing.T) {
	expected := Template{{Text: "a${b"}, {Text: "n", IsReference: true}, {Text: "cd"}}
	if actual := Parse("a$${b${n}c").AppendLiteral("d").Compact(); !slices.Equal(actual, expected) {
		t.Errorf("expected %#v, actual %#v", expected, actual)
	}
}
