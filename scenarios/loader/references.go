package loader

import (
	"regexp"
	"slices"
	"strings"

	"github.com/samber/lo"
	"mvdan.cc/sh/v3/syntax"

	"github.com/mqdup/mqdup/scenarios"
	"github.com/mqdup/mqdup/scenarios/internal/template"
)

// referenceScope determines which references a string may contain. ${env.NAME} is valid in every scope.
type referenceScope int

const (
	envScope referenceScope = iota
	messageScope
	responseScope
	formulaScope
	setupScope
	consumerScope
)

// parseTemplate validates the references in n and expands each ${env.NAME}. It returns nil if n is nil or null.
func (l *loader) parseTemplate(n *node, scope referenceScope) template.Template {
	if n == nil || n.isNull() {
		return nil
	}
	parts := template.Parse(n.text)
	for i, part := range parts {
		if name, isEnv := strings.CutPrefix(part.Text, "env."); part.IsReference && isEnv {
			parts[i] = template.Part{Text: l.lookupEnv(n, name)}
		} else if part.IsReference {
			l.checkReference(n, part.Text, scope)
		}
	}
	return parts
}

// expandEnv returns the expanded text of a string that may reference only environment variables.
func (l *loader) expandEnv(n *node) string {
	return l.parseTemplate(n, envScope).Expand(func(name string) string { return name })
}

// checkUnexpanded validates the references in n and returns its source text, for Scenario.Expand. Environment variables
// are read now but expanded then, in one pass with the other references, so that no value is ever parsed as a reference.
func (l *loader) checkUnexpanded(n *node, scope referenceScope) string {
	if l.parseTemplate(n, scope) == nil {
		return ""
	}
	return n.text
}

func (l *loader) lookupEnv(n *node, name string) (value string) {
	isSet := false
	if l.options.LookupEnv != nil {
		value, isSet = l.options.LookupEnv(name)
	}
	if strings.Contains(name, ":") {
		l.rejectNode(n, "${env.NAME} does not support a default value; export the variable, or write the value here")
	} else if !isSet {
		l.rejectNode(n, "the environment variable %s is not set; export it, or write the value here", quote(name))
	}
	l.Env[name] = value
	l.addSecret(value)
	return value
}

func (l *loader) checkReference(n *node, name string, scope referenceScope) {
	if n.hasError || l.hasTooManyErrors() {
		return
	}
	validNames := l.listReferences(scope)
	prefix, _, _ := strings.Cut(name, ".")
	if slices.Contains(validNames, name) {
		if scope == consumerScope {
			l.referencedServers[l.ResolveServerName(prefix)] = true
		}
		return
	}
	const escapeHint = "$${ for a literal ${"
	quoted := quote("${" + name + "}")
	samePrefix := lo.Filter(validNames, func(other string, _ int) bool { return strings.HasPrefix(other, prefix+".") })
	switch closest := findClosestChoice(name, validNames); {
	case n.isPassword:
		l.rejectNode(n, "a password can reference only ${env.NAME}; write %s", escapeHint)
	case name == "":
		l.rejectNode(n, "a ${ is empty or unterminated; complete it, or write %s", escapeHint)
	case strings.Contains(name, ":"): // not quoted, because the default value may be a password
		l.rejectNode(n, "${...} does not support a default value; write ${env.NAME}, or %s", escapeHint)
	case slices.Contains(l.listReferences(messageScope), name):
		l.rejectNode(n, "%s is valid only in `messages`; remove it, or write %s", quoted, escapeHint)
	case slices.Contains(l.listReferences(formulaScope), name):
		l.rejectNode(n, "%s is valid only in an invariant's `equals` or `count`; remove it, or write %s", quoted, escapeHint)
	case slices.Contains(l.listReferences(consumerScope), name):
		l.rejectNode(n, "%s is valid only in the consumer's `command` and `env` and in a setup command; move it there", quoted)
	case closest != "" && name != strings.ToUpper(name):
		l.rejectNode(n, "unknown reference %s; did you mean ${%s}?", quoted, closest)
	case len(samePrefix) > 0:
		l.rejectNode(n, "unknown reference %s; use one of %s", quoted, strings.Join(samePrefix, ", "))
	case prefix != name && (scope == setupScope || scope == consumerScope):
		prefixes := append(l.listStoreNames(), brokerName, "instance", "env")
		l.rejectNode(n, "unknown reference %s; %s", quoted, suggestChoice(prefix, prefixes))
	default:
		l.rejectNode(n, "unknown reference %s; write ${env.NAME} for an environment variable, or %s", quoted, escapeHint)
	}
}

var fixedReferences = map[referenceScope][]string{
	messageScope: {"n", "uuid"}, responseScope: {"uuid"}, formulaScope: {messageCountName},
}

// listReferences returns the reference names that are valid in scope, other than env.NAME.
func (l *loader) listReferences(scope referenceScope) []string {
	if scope != setupScope && scope != consumerScope {
		return fixedReferences[scope]
	}
	names := []string{"instance.id", "instance.port"}
	for _, server := range append([]scenarios.Store{{Name: brokerName, Server: l.Broker.Server}}, l.Stores...) {
		knownType, ok := findServerType(server.Type)
		fields := lo.Ternary(ok, knownType.addressFields, sqlFields) // an unknown type already has an error, so allow every field
		names = append(names, lo.Map(fields, func(field string, _ int) string { return server.Name + "." + field })...)
	}
	return names
}

// trailingEscape matches text that ends in an odd number of backslashes.
var trailingEscape = regexp.MustCompile(`(^|[^\\])(\\\\)*\\$`)

// parseCommand validates a shell command and returns its source text, for Scenario.ExpandCommand.
func (l *loader) parseCommand(n *node, scope referenceScope) string {
	text := l.checkUnexpanded(n, scope)
	parts := template.Parse(text)
	if !parts.HasReferences() {
		return text
	}
	if len(text) > maxCommandBytes {
		l.rejectNode(n, "the command is longer than %d bytes; move it into a script", maxCommandBytes)
		return ""
	}
	quoting, err := detectQuoting(parts)
	if err != nil {
		l.rejectNode(n, "this command has a shell syntax error; check its quotes and brackets")
	}
	for i, part := range parts {
		switch {
		case !part.IsReference:
		case quoting[i] == scenarios.QuotedHereDocument:
			l.rejectNode(n, "${...} is not allowed in a here-document whose delimiter is quoted; remove the delimiter's quotes")
		case quoting[i] != scenarios.SingleQuoted && trailingEscape.MatchString(parts[i-1].Text):
			l.rejectNode(n, "a backslash does not escape ${...}; write $${ for a literal ${")
		}
	}
	return text
}

// detectQuoting returns the quoting context of each part. On a syntax error, all parts are Unquoted.
func detectQuoting(parts template.Template) ([]scenarios.Quoting, error) {
	var script strings.Builder
	offsets := make([]uint, len(parts))
	for i, part := range parts {
		if part.IsReference {
			part.Text = "x"
		}
		offsets[i] = uint(script.Len())
		script.WriteString(part.Text)
	}
	quoting := make([]scenarios.Quoting, len(parts))
	file, err := syntax.NewParser().Parse(strings.NewReader(script.String()), "")
	if err != nil {
		return quoting, err
	}
	setQuoting := func(n syntax.Node, value scenarios.Quoting) {
		first, _ := slices.BinarySearch(offsets, n.Pos().Offset())
		for i := first; i < len(offsets) && offsets[i] < n.End().Offset(); i++ {
			quoting[i] = value
		}
	}
	for n := range syntax.Preorder(file) { // parents come first, so the innermost context overwrites the others
		switch n := n.(type) {
		case *syntax.CmdSubst:
			setQuoting(n, scenarios.Unquoted)
		case *syntax.DblQuoted:
			setQuoting(n, scenarios.DoubleQuoted)
		case *syntax.SglQuoted:
			setQuoting(n, scenarios.SingleQuoted)
		case *syntax.Redirect:
			if delimiter := n.Word.Lit(); n.Hdoc != nil && (delimiter == "" || strings.Contains(delimiter, `\`)) {
				setQuoting(n.Hdoc, scenarios.QuotedHereDocument)
			} else if n.Hdoc != nil {
				setQuoting(n.Hdoc, scenarios.DoubleQuoted)
			}
		}
	}
	return quoting, nil
}
