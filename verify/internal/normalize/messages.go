package normalize

import (
	"slices"
	"strings"
	"time"
	"unicode"

	"github.com/mqdup/mqdup/verify/internal/text"
)

// Message is the content of a published message.
type Message struct {
	ID, Key string
	Texts   []string // the body, then the header values
}

// MessageTokens is the set of UUIDs and times that occur in messages. They are data, so they are never masked.
// It stores 8 bytes per element, and the zero value is empty.
type MessageTokens struct{ tokens hashSet }

// Add adds the tokens of one message.
func (mt *MessageTokens) Add(m Message) {
	if mt.tokens == nil {
		mt.tokens = hashSet{}
	}
	for _, s := range append([]string{m.ID, m.Key}, m.Texts...) {
		rest := replaceTokens(s, func(token string) string {
			mt.tokens.add(token)
			return IDMask
		})
		clock{}.forEachTime(rest, func(t time.Time, _ bool) {
			// A column may store a time with less precision than the message has.
			for _, unit := range []time.Duration{time.Microsecond, time.Millisecond, time.Second} {
				mt.tokens.add(timeKey(t.Truncate(unit)))
				mt.tokens.add(timeKey(t.Round(unit)))
			}
		})
	}
}

// MessageIndex is an index of the values and field names in messages. Field names are stored as text.NormalizeName returns them.
type MessageIndex struct {
	MessageTokens
	ValueCounts   map[string]int      // the number of messages that contain each value
	FieldNames    map[string]bool     // the name of every field
	BusinessIDs   map[string]bool     // the message ids that a body also contains as a business value
	Keys          map[string]bool     // the message keys
	fieldsByValue map[string][]string // the names of the fields that contain each value
	deliveryIDs   []string            // message ids, and event ids in bodies
	bodies        map[string]bool     // in canonical form
}

func indexMessages(messages []Message) *MessageIndex {
	x := &MessageIndex{
		ValueCounts: map[string]int{}, FieldNames: map[string]bool{}, BusinessIDs: map[string]bool{},
		Keys: map[string]bool{}, fieldsByValue: map[string][]string{}, bodies: map[string]bool{},
	}
	for _, m := range messages {
		x.indexMessage(m)
	}
	x.deliveryIDs = slices.Compact(slices.Sorted(slices.Values(x.deliveryIDs)))
	return x
}

func (x *MessageIndex) indexMessage(m Message) {
	x.Add(m)
	values := map[string]bool{m.ID: true, m.Key: true}
	if m.ID != "" {
		x.deliveryIDs = append(x.deliveryIDs, m.ID)
	}
	if m.Key != "" {
		x.Keys[m.Key] = true
	}
	for i, s := range m.Texts {
		if i == 0 {
			x.bodies[canonicalizeJSON(s)] = true
		}
		flattenBody("", s, func(path, leaf string) {
			value := text.NormalizeNumber(leaf)
			values[value] = true
			if path == "" {
				for part := range strings.FieldsFuncSeq(leaf, isDelimiter) {
					values[text.NormalizeNumber(part)] = true
				}
				return
			}
			name := text.NormalizeName(text.LeafName(path))
			x.FieldNames[name] = true
			if !slices.Contains(x.fieldsByValue[value], name) {
				x.fieldsByValue[value] = append(x.fieldsByValue[value], name)
			}
			if text.IsDeliveryIDName(name) && leaf != "" {
				x.deliveryIDs = append(x.deliveryIDs, leaf)
			} else if leaf == m.ID {
				x.BusinessIDs[leaf] = true
			}
		})
	}
	delete(values, "")
	for value := range values {
		x.ValueCounts[value]++
	}
}

// isDelimiter reports whether r separates values in a body that is not JSON.
func isDelimiter(r rune) bool {
	return unicode.IsSpace(r) || unicode.IsControl(r) || strings.ContainsRune(`,;:|=<>"`, r)
}

// HasValue reports whether any message contains value.
func (x *MessageIndex) HasValue(value string) bool {
	return x.ValueCounts[text.NormalizeNumber(value)] > 0
}

// HasField reports whether any message has a field with the given name and value.
func (x *MessageIndex) HasField(name, value string) bool {
	return x.hasFieldFunc(value, func(field string) bool { return field == text.NormalizeName(name) })
}

func (x *MessageIndex) hasFieldFunc(value string, matchesName func(field string) bool) bool {
	return slices.ContainsFunc(x.fieldsByValue[text.NormalizeNumber(value)], matchesName)
}

// IsBodyCopy reports whether the column that contains c is a copy of a message body.
func (x *MessageIndex) IsBodyCopy(c Cell) bool { return x.bodies[canonicalizeJSON(c.ColumnValue)] }

// IsOffset reports whether name denotes a broker offset, and not a field of a message.
func (x *MessageIndex) IsOffset(name string) bool {
	return text.IsOffsetName(name) && !x.FieldNames[text.NormalizeName(name)]
}

// isDeliveryMetadata reports whether path denotes a property of the delivery, and not a field of a message.
func (x *MessageIndex) isDeliveryMetadata(path string) bool {
	name := text.LeafName(path)
	return (text.IsOffsetName(name) || text.IsDeliveryMetadataName(path)) && !x.FieldNames[text.NormalizeName(name)]
}
