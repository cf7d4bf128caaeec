package loader

import (
	"encoding/base64"
	"encoding/json/jsontext"
	"encoding/json/v2"
	"regexp"
	"strconv"
	"strings"

	"github.com/samber/lo"
	"go.yaml.in/yaml/v4"

	"github.com/mqdup/mqdup/scenarios"
	"github.com/mqdup/mqdup/scenarios/internal/template"
)

var jsonNumber = regexp.MustCompile(`^-?(0|[1-9]\d*)(\.\d+)?([eE][+-]?\d+)?$`)

func (n *node) isNumber() bool {
	return n.isPlain && (n.text == "${n}" || jsonNumber.MatchString(n.text))
}

// parseBody returns the bytes to send for n: a map or list as JSON, !!binary decoded, and any other scalar verbatim.
func (l *loader) parseBody(n *node, scope referenceScope) template.Template {
	switch {
	case n.isBinary:
		return template.Template{{Text: string(l.decodeBinary(n))}}
	case n.kind == yaml.ScalarNode:
		return l.parseTemplate(n, scope)
	default:
		return l.appendJSON(nil, n, scope).Compact()
	}
}

func (l *loader) decodeBinary(n *node) []byte {
	data, err := base64.StdEncoding.DecodeString(strings.Join(strings.Fields(l.expandEnv(n)), ""))
	if err != nil {
		l.rejectNode(n, "this !!binary value is not base64; encode the bytes with `base64`")
	}
	return data
}

// appendJSON encodes n from its source text. Marshaling Go values would sort the keys, round long numbers and turn 1.10 into 1.1.
func (l *loader) appendJSON(output template.Template, n *node, scope referenceScope) template.Template {
	separator := ""
	switch boolValue, isBool := parseBool(n.text); {
	case n.kind == yaml.MappingNode:
		output = output.AppendLiteral("{")
		for _, entry := range n.entries {
			output = l.appendJSONString(output.AppendLiteral(separator), entry.key, scope)
			output = l.appendJSON(output.AppendLiteral(":"), entry.value, scope)
			separator = ","
		}
		return output.AppendLiteral("}")
	case n.kind == yaml.SequenceNode:
		output = output.AppendLiteral("[")
		for _, item := range n.items {
			output = l.appendJSON(output.AppendLiteral(separator), item, scope)
			separator = ","
		}
		return output.AppendLiteral("]")
	case n.isBinary:
		return output.AppendLiteral(`"` + base64.StdEncoding.EncodeToString(l.decodeBinary(n)) + `"`)
	case n.isNull():
		return output.AppendLiteral("null")
	case n.isPlain && isBool:
		return output.AppendLiteral(strconv.FormatBool(boolValue))
	case n.isNumber():
		return append(output, l.parseTemplate(n, scope)...)
	default:
		return l.appendJSONString(output, n, scope)
	}
}

func (l *loader) appendJSONString(output template.Template, n *node, scope referenceScope) template.Template {
	n.isPlain = false // so that the key `null` is a string
	output = output.AppendLiteral(`"`)
	for _, part := range l.parseTemplate(n, scope) {
		if !part.IsReference {
			quoted, _ := json.Marshal(part.Text, jsontext.AllowInvalidUTF8(true), jsontext.EscapeForJS(true)) // cannot fail
			part.Text = string(quoted[1 : len(quoted)-1])
		}
		output = append(output, part)
	}
	return output.AppendLiteral(`"`)
}

// headerRenderer returns the value of a header for a message number.
type headerRenderer func(number int) any

func (l *loader) parseHeaders(specs orderedMap[rawValue]) func(number int) []scenarios.Header {
	var names []template.Template
	var renderers []headerRenderer
	for _, spec := range specs {
		if l.Broker.Type == kafka && spec.Key.text == "message-id" {
			l.rejectNode(spec.Key, "the header message-id is reserved for the message's `id`; set that instead")
		}
		names = append(names, l.parseTemplate(spec.Key, messageScope))
		renderers = append(renderers, l.parseHeaderValue(spec.Value.node))
	}
	return func(number int) (headers []scenarios.Header) {
		for i, name := range names {
			headers = append(headers, scenarios.Header{Name: name.Render(number), Value: renderers[i](number)})
		}
		return headers
	}
}

// parseHeaderValue preserves YAML types for AMQP, whose headers are typed. A Kafka header is bytes, so it is encoded like a body.
func (l *loader) parseHeaderValue(n *node) headerRenderer {
	isTyped := l.Broker.Type != kafka
	switch boolValue, isBool := parseBool(n.text); {
	case n.isNull():
		return func(int) any { return nil }
	case isTyped && n.isPlain && isBool:
		return func(int) any { return boolValue }
	case isTyped && n.kind != yaml.ScalarNode:
		return l.parseNestedHeader(n)
	}
	text := l.parseBody(n, messageScope)
	switch {
	case n.isBinary:
		return func(number int) any { return []byte(text.Render(number)) }
	case isTyped && n.isNumber():
		return func(number int) any { return parseExactNumber(text.Render(number)) }
	default:
		return func(number int) any { return text.Render(number) }
	}
}

func (l *loader) parseNestedHeader(n *node) headerRenderer {
	if n.kind == yaml.SequenceNode {
		items := lo.Map(n.items, func(item *node, _ int) headerRenderer { return l.parseHeaderValue(item) })
		return func(number int) any {
			return lo.Map(items, func(render headerRenderer, _ int) any { return render(number) })
		}
	}
	fields := lo.SliceToMap(n.entries, func(e mapEntry) (string, headerRenderer) { return e.key.text, l.parseHeaderValue(e.value) })
	return func(number int) any {
		return lo.MapValues(fields, func(render headerRenderer, _ string) any { return render(number) })
	}
}

// parseExactNumber converts text to an int64 or float64 if that is lossless. 1.10 and very long numbers remain strings.
func parseExactNumber(text string) any {
	if integer, err := strconv.ParseInt(text, 10, 64); err == nil {
		return integer
	}
	float, err := strconv.ParseFloat(text, 64)
	if err == nil && strings.Contains(text, ".") && strconv.FormatFloat(float, 'f', -1, 64) == strings.TrimSuffix(text, ".0") {
		return float
	}
	return text
}
