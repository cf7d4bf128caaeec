package loader

import (
	"bytes"
	"errors"
	"io"
	"regexp"
	"slices"
	"strings"

	"github.com/samber/lo"
	"go.yaml.in/yaml/v4"
)

const byteOrderMark = "\ufeff"

var quotedString = regexp.MustCompile(`"(?:[^"\\]|\\.)*"|'[^']*'`)

// parseDocument returns the root of the file's only YAML document, or records an error and returns nil.
func (l *loader) parseDocument() *node {
	start := position{1, 1}
	if len(l.Source) > maxFileBytes {
		l.addError(start, "the file is larger than %d MiB; use `count` for many messages and `file` for large ones", maxFileBytes/mib)
		return nil
	}
	text := strings.TrimPrefix(l.Source, byteOrderMark)
	documents, err := parseYAML([]byte(text))
	switch {
	case err != nil:
		l.addSyntaxError(text, err)
	case len(documents) == 0:
		l.addError(start, "the file is empty; create a scenario with `mqdup init`")
	case len(documents) > 1:
		l.addError(position{documents[1].Line, documents[1].Column}, "a second YAML document starts here; use one file per scenario")
	default:
		r := aliasResolver{loader: l}
		if root := r.resolveNode(documents[0], 0); !r.limitExceeded {
			return root
		}
	}
	return nil
}

// parseYAML returns the root nodes of the first two non-empty documents.
func parseYAML(text []byte) (documents []*yaml.Node, err error) {
	parser, err := yaml.NewLoader(bytes.NewReader(text))
	for err == nil && len(documents) < 2 {
		var document yaml.Node
		if err = parser.Load(&document); err == nil && len(document.Content) > 0 {
			if root := document.Content[0]; root.Kind != yaml.ScalarNode || root.Value != "" {
				documents = append(documents, root)
			}
		}
	}
	if errors.Is(err, io.EOF) {
		err = nil
	}
	return documents, err
}

// addSyntaxError records an error of the YAML parser, with a hint for its most likely cause.
func (l *loader) addSyntaxError(text string, err error) {
	cause := &yaml.LoadError{Message: err.Error()}
	errors.As(err, &cause)
	at := position{max(cause.Mark.Line, 1), max(cause.Mark.Column, 1)}
	line := lo.NthOrEmpty(strings.Split(text, "\n"), at.line-1)
	switch {
	case strings.Contains(cause.ContextMsg, "flow") && strings.Contains(quotedString.ReplaceAllString(line, ""), "${"):
		l.addError(at, `inside { } or [ ], a string that contains ${...} needs quotes; write "${...}", or put each key on its own line`)
	case strings.HasPrefix(strings.TrimLeft(line, " "), "\t"):
		l.addError(at, "this line is indented with a tab; YAML requires spaces")
	case strings.Contains(line, "\u00a0") || strings.Contains(text, ":\u00a0"):
		l.addError(at, "the file contains a no-break space (U+00A0), perhaps pasted from a web page; replace it with a plain space")
	case strings.Contains(cause.Message, "unknown anchor"): // the message would quote a password that starts with *
		l.addError(at, "this alias has no preceding anchor; define one with &, or quote a string that starts with *")
	case strings.Contains(cause.Message, "depth"):
		l.addError(at, "values are nested more than %d levels deep; flatten them", maxNestingDepth)
	case strings.Contains(cause.Message, "UTF-"):
		l.addError(at, "%s; save the file as UTF-8, and write raw bytes as !!binary", cause.Message)
	case cause.ContextMark.Line > 0 && cause.ContextMark.Line != at.line:
		l.addError(at, "%s %s from line %d; check the indentation, brackets and quotes",
			cause.Message, cause.ContextMsg, cause.ContextMark.Line)
	default:
		l.addError(at, "%s; check the indentation, and quote strings that contain `: `, brackets or a leading symbol", cause.Message)
	}
}

// node is a YAML value with its source text and position. Aliases and merge keys are resolved.
type node struct {
	position
	kind       yaml.Kind
	text       string
	isPlain    bool // an unquoted scalar, which may be a number, a boolean or null
	isBinary   bool
	isPassword bool // errors must not quote it
	hasError   bool
	items      []*node
	entries    []mapEntry
}

type mapEntry struct{ key, value *node }

func (n *node) isNull() bool {
	return n.isPlain && slices.Contains([]string{"", "~", "null", "Null", "NULL"}, n.text)
}

func (n *node) isBlank() bool {
	return n.kind == yaml.ScalarNode && strings.TrimSpace(n.text) == "" || n.kind == yaml.SequenceNode && len(n.items) == 0
}

// getNullable returns the value of key, or nil if key is absent.
func (n *node) getNullable(key string) *node {
	entry, _ := lo.Find(n.entries, func(entry mapEntry) bool { return entry.key.text == key })
	return entry.value
}

// get returns the value of key, or nil if key is absent or null.
func (n *node) get(key string) *node {
	if value := n.getNullable(key); value != nil && !value.isNull() {
		return value
	}
	return nil
}

// getSourceText returns the value of key with its references unexpanded, or "".
func (n *node) getSourceText(key string) string { return lo.FromPtr(n.get(key)).text }

// asList returns the items of a sequence, or else a list of n alone.
func (n *node) asList() []*node { return lo.Ternary(n.kind == yaml.SequenceNode, n.items, []*node{n}) }

// aliasResolver copies the parser's node graph into a tree. Its limits stop exponential alias expansion.
type aliasResolver struct {
	*loader
	nodeCount, byteCount int
	limitExceeded        bool
}

func (r *aliasResolver) resolveNode(source *yaml.Node, depth int) *node {
	n := &node{line: source.Line, column: source.Column, kind: source.Kind, text: source.Value}
	if !r.checkLimits(n, depth) {
		return n
	}
	if source.Kind == yaml.AliasNode {
		return r.resolveNode(source.Alias, depth)
	}
	r.applyTag(n, source)
	if source.Kind == yaml.MappingNode {
		n.entries = r.resolveEntries(source.Content, depth+1)
		return n
	}
	for _, item := range source.Content {
		n.items = append(n.items, r.resolveNode(item, depth+1))
	}
	return n
}

// checkLimits adds n to the totals, and reports whether they and depth are within their limits.
func (r *aliasResolver) checkLimits(n *node, depth int) bool {
	r.nodeCount++
	r.byteCount += len(n.text)
	switch {
	case r.limitExceeded:
	case depth > maxNestingDepth:
		r.rejectNode(n, "values are nested more than %d levels deep; flatten them, and remove any recursive alias", maxNestingDepth)
	case r.nodeCount > maxNodes || r.byteCount > maxExpandedBytes:
		r.rejectNode(n, "with aliases expanded, the file contains more than %d values or %d MiB; use `count` or `file` for bulk data",
			maxNodes, maxExpandedBytes/mib)
	default:
		return true
	}
	r.limitExceeded = true
	return false
}

func (r *aliasResolver) applyTag(n *node, source *yaml.Node) {
	if source.Style&yaml.TaggedStyle == 0 {
		n.isPlain = source.Kind == yaml.ScalarNode && source.Style == 0
		return
	}
	switch source.Tag {
	case "!!binary":
		n.isBinary = source.Kind == yaml.ScalarNode
	case "!!int", "!!float", "!!bool", "!!null":
		n.isPlain = source.Kind == yaml.ScalarNode
	case "!!str", "!!timestamp", "!!map", "!!seq":
	default:
		r.rejectNode(n, "unknown tag; quote a string that starts with !")
	}
}

// resolveEntries preserves the source order. Merged keys are inserted at the `<<`, and explicit keys override them.
func (r *aliasResolver) resolveEntries(content []*yaml.Node, depth int) (entries []mapEntry) {
	var explicit []mapEntry
	lineByKey := map[string]int{}
	for pair := range slices.Chunk(content, 2) {
		key, value := r.resolveNode(pair[0], depth), r.resolveNode(pair[1], depth)
		switch line, isDuplicate := lineByKey[key.text]; {
		case r.limitExceeded:
			return nil
		case key.kind != yaml.ScalarNode:
			r.rejectNode(key, "a key must be a string; quote it")
		case isDuplicate:
			r.rejectNode(key, "the key %s is already on line %d; remove one of them", quote(key.text), line)
		default:
			lineByKey[key.text] = key.line
			explicit = append(explicit, mapEntry{key, value})
		}
	}
	for _, entry := range explicit {
		if !entry.key.isPlain || entry.key.text != "<<" {
			entries = append(entries, entry)
			continue
		}
		for _, source := range entry.value.asList() {
			if source.kind != yaml.MappingNode {
				r.rejectNode(source, "`<<` merges only maps; use an alias of a map, such as *defaults")
			}
			for _, merged := range source.entries {
				if _, exists := lineByKey[merged.key.text]; !exists {
					lineByKey[merged.key.text] = merged.key.line
					entries = append(entries, merged)
				}
			}
		}
	}
	return entries
}
