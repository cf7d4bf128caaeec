package stores

import (
	"encoding/json"
	"testing"
)

func TestEncodeJSONSortsKeysAndDoesNotEscapeHTML(t *testing.T) {
	value := map[string]any{"b": "<a&b>", "a": json.Number("1.50"), "c": []any(nil), "d": json.RawMessage(`{"x": "<"}`)}
	const expected = `{"a":1.50,"b":"<a&b>","c":null,"d":{"x":"<"}}`
	if actual := EncodeJSON(value); actual != expected {
		t.Errorf("EncodeJSON returned %s, expected %s", actual, expected)
	}
}
