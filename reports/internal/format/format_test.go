package format

import "testing"

func TestFormattedValues(t *testing.T) {
	for expected, actual := range map[string]string{
		"0 s":               Seconds(0),
		"0.4 ms":            Seconds(0.0004),
		"12.3 s":            Seconds(12.34),
		"2m5s":              Seconds(125.9),
		"0.398%":            Percent(0.003984),
		"2 message classes": Plural(2, "message class"),
		"a, b":              List([]string{"a", "b"}, 2),
		"a and 2 more":      List([]string{"a", "b", "c"}, 1),
		"a/c":               JoinNonEmpty("/", "a", "", "c"),
		"\\x1b\t\n\ufffd":   EscapeNonPrintable("\x1b\t\r\n\xff"),
	} {
		if actual != expected {
			t.Errorf("expected %q, actual %q", expected, actual)
		}
	}
}
