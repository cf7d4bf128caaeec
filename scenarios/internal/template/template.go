// Package template parses and renders strings that contain ${...} references.
package template

import (
	"crypto/sha256"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/google/uuid"
)

// Part is literal text, or the name inside ${...} if IsReference is set.
type Part struct {
	Text        string
	IsReference bool
}

// Template is a string that has been split at its references.
type Template []Part

var referencePattern = regexp.MustCompile(`\$\$\{|\$\{[^{}]*\}|\$\{`)

// Parse splits text at its references, each of which is preceded by a literal part, possibly empty.
// $${ is a literal ${. An unterminated ${ becomes a reference with an empty name.
func Parse(text string) Template {
	var t Template
	end := 0
	for _, span := range referencePattern.FindAllStringIndex(text, -1) {
		t = t.AppendLiteral(text[end:span[0]])
		if match := text[span[0]:span[1]]; match == "$${" {
			t = t.AppendLiteral("${")
		} else {
			t = append(t, Part{Text: strings.Trim(match[2:], " }"), IsReference: true})
		}
		end = span[1]
	}
	return t.AppendLiteral(text[end:])
}

// AppendLiteral returns t followed by text, which is not parsed for references.
func (t Template) AppendLiteral(text string) Template { return append(t, Part{Text: text}) }

// HasReferences reports whether any part is a reference.
func (t Template) HasReferences() bool {
	return slices.ContainsFunc(t, func(part Part) bool { return part.IsReference })
}

// Compact merges adjacent literal parts, which makes rendering faster.
func (t Template) Compact() (merged Template) {
	var literal strings.Builder
	for _, part := range t {
		if part.IsReference {
			merged = append(merged.AppendLiteral(literal.String()), part)
			literal.Reset()
		} else {
			literal.WriteString(part.Text)
		}
	}
	return merged.AppendLiteral(literal.String())
}

// Expand replaces each reference with the result of resolve for its name.
func (t Template) Expand(resolve func(name string) string) string {
	if len(t) == 1 && !t[0].IsReference {
		return t[0].Text
	}
	var text strings.Builder
	for _, part := range t {
		if part.IsReference {
			part.Text = resolve(part.Text)
		}
		text.WriteString(part.Text)
	}
	return text.String()
}

// String returns the text with its references unexpanded.
func (t Template) String() string {
	return t.Expand(func(name string) string { return "${" + name + "}" })
}

// Render replaces ${uuid} with a UUID that depends only on number, and every other reference with number.
func (t Template) Render(number int) string {
	return t.Expand(func(name string) string {
		if name != "uuid" {
			return strconv.Itoa(number)
		}
		const version = 4
		return uuid.NewHash(sha256.New(), uuid.Nil, []byte(strconv.Itoa(number)), version).String()
	})
}
