package normalize

import (
	"encoding/json"
	"fmt"
	"maps"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"
	"uuid"

	"github.com/mqdup/mqdup/verify/internal/text"
	"github.com/mqdup/mqdup/verify/snapshot"
)

// SplitRow returns the unmasked cells of a row. A call's idempotency key is identity, not content, so it has no cell.
func SplitRow(t *snapshot.Table, row snapshot.Row) []Cell {
	cells := make([]Cell, 0, len(row))
	add := func(split func(string, string, leafVisitor), path, value string) {
		if value != snapshot.Null {
			split(path, value, func(path, leaf string) { cells = append(cells, Cell{Path: path, Raw: leaf, ColumnValue: value}) })
		}
	}
	keepWhole := func(path, value string, visit leafVisitor) { visit(path, value) }
	switch t.Layout {
	case snapshot.Keys:
		add(keepWhole, KeyPath, row[snapshot.KeyName])
		if row[snapshot.KeyField] != "" {
			add(flattenJSON, FieldPath, row[snapshot.KeyField])
		}
		add(flattenJSON, Record{Row: row}.ValuePath(), row[snapshot.KeyValue])
	case snapshot.Calls:
		path, query, hasQuery := strings.Cut(row[snapshot.CallPath], "?")
		add(keepWhole, "path", path)
		if hasQuery {
			add(flattenBody, "query", query)
		}
		add(flattenBody, "body", row[snapshot.CallBody])
	case snapshot.Rows, snapshot.Published:
		for i, c := range t.Columns {
			add(flattenJSON, c.Name, decodeBinaryUUID(c, row[i]))
		}
	}
	return cells
}

// decodeBinaryUUID converts a 16-byte UUID to its text form, so that it matches the same UUID in other columns.
func decodeBinaryUUID(c snapshot.Column, value string) string {
	if c.Type == snapshot.Bytes && len(value) == 16 && (!utf8.ValidString(value) || strings.ContainsFunc(value, unicode.IsControl)) {
		return uuid.UUID([]byte(value)).String()
	}
	return value
}

type leafVisitor = func(path, leaf string)

// flattenJSON visits the leaves of a JSON object or array in a deterministic order. Any other value is a single leaf.
func flattenJSON(path, value string, visit leafVisitor) {
	if s := strings.TrimSpace(value); s != "" && (s[0] == '{' || s[0] == '[') && json.Valid([]byte(s)) {
		decoder := json.NewDecoder(strings.NewReader(value))
		decoder.UseNumber()
		var document any
		if decoder.Decode(&document) == nil {
			walkJSON(path, document, visit)
			return
		}
	}
	visit(path, value)
}

func walkJSON(path string, node any, visit leafVisitor) {
	switch node := node.(type) {
	case map[string]any:
		for _, name := range slices.Sorted(maps.Keys(node)) {
			walkJSON(text.JoinPath(path, name), node[name], visit)
		}
	case []any:
		if t, ok := parseTimeArray(node); ok {
			visit(path, t.Format(time.RFC3339Nano))
			return
		}
		for i, item := range node {
			walkJSON(text.JoinPath(path, strconv.Itoa(i)), item, visit)
		}
	case string:
		flattenJSON(path, node, visit)
	case json.Number, bool:
		visit(path, fmt.Sprint(node))
	}
}

// parseTimeArray parses [year, month, day, hour, minute, second, nanosecond], Jackson's default format for a time.
// Jackson omits the last two elements if they are zero.
func parseTimeArray(items []any) (time.Time, bool) {
	var n [7]int
	if len(items) < 5 || len(items) > len(n) {
		return time.Time{}, false
	}
	for i, item := range items {
		number, _ := item.(json.Number)
		var err error
		if n[i], err = strconv.Atoi(string(number)); err != nil {
			return time.Time{}, false
		}
	}
	t := time.Date(n[0], time.Month(n[1]), n[2], n[3], n[4], n[5], n[6], time.UTC)
	isValid := n == [7]int{t.Year(), int(t.Month()), t.Day(), t.Hour(), t.Minute(), t.Second(), t.Nanosecond()}
	return t, isValid && 2000 <= n[0] && n[0] < 2200
}

var formPattern = regexp.MustCompile(`^[\w.%\[\]-]+=[^&\s=]*(&[\w.%\[\]-]+=[^&\s=]*)*$`)

// flattenBody is flattenJSON for a request body or query string, which may also be URL-encoded.
func flattenBody(path, body string, visit leafVisitor) {
	if formPattern.MatchString(body) {
		if form, err := url.ParseQuery(body); err == nil {
			for _, name := range slices.Sorted(maps.Keys(form)) {
				flattenJSON(text.JoinPath(path, name), strings.Join(form[name], ","), visit)
			}
			return
		}
	}
	flattenJSON(path, body, visit)
}

// canonicalizeJSON returns the same string for equal documents.
func canonicalizeJSON(document string) string {
	var b strings.Builder
	flattenJSON("", document, func(path, leaf string) { b.WriteString(path + "\x00" + leaf + "\x00") })
	return b.String()
}
