package loader

import (
	"fmt"
	"go/ast"
	"go/constant"
	"go/parser"
	"go/token"
	"math/big"
	"regexp"
	"strconv"
	"strings"

	"github.com/samber/lo"
	"go.yaml.in/yaml/v4"

	"github.com/mqdup/mqdup/scenarios"
)

var validUniqueKey = regexp.MustCompile(`^[^,]+\.[^,]+(,[^,]+)*$`)

func (l *loader) loadInvariants(specs []invariantSpec) {
	lineByName := map[string]int{}
	for _, spec := range specs {
		l.Invariants = append(l.Invariants, l.parseInvariant(spec))
		if line, exists := lineByName[spec.Name]; exists {
			l.rejectNode(spec.get("name"), "the invariant on line %d has the same name; use unique names", line)
		} else if spec.Name != "" {
			lineByName[spec.Name] = spec.line
		}
	}
	// Default names are assigned last, and numbered where they would collide with another name.
	useCounts := map[string]int{}
	for i, spec := range specs {
		for baseName := buildDefaultName(spec); l.Invariants[i].Name == ""; {
			useCounts[baseName]++
			name := lo.Ternary(useCounts[baseName] > 1, fmt.Sprintf("%s (%d)", baseName, useCounts[baseName]), baseName)
			if _, exists := lineByName[name]; !exists {
				l.Invariants[i].Name, lineByName[name] = name, spec.line
			}
		}
	}
	l.Invariants = l.InvariantsFor(l.MessageCount())
}

func buildDefaultName(spec invariantSpec) string {
	const maxQueryLength = 60
	query := []rune(strings.Join(strings.Fields(spec.getSourceText("query")), " "))
	if len(query) > maxQueryLength {
		query = append(query[:maxQueryLength-1], '…')
	}
	switch {
	case spec.Unique != "":
		return "unique " + spec.Store + "." + spec.getSourceText("unique")
	case len(query) == 0:
		return spec.Store + " count"
	default:
		return spec.Store + ": " + string(query)
	}
}

func (l *loader) parseInvariant(spec invariantSpec) scenarios.Invariant {
	invariant := scenarios.Invariant{
		Name: spec.Name, Store: spec.Store, Unique: strings.TrimSpace(spec.Unique), Query: spec.Query, Line: spec.line,
	}
	var store scenarios.Store
	if l.requireKey(spec.origin, "store", "specify the store to check") {
		store = l.requireStore(spec.get("store"), spec.Store)
	}
	isDatabase := store.Type != "" && store.Type != "http" && store.Output == ""
	switch {
	case spec.get("unique") != nil:
		l.rejectKeys(spec.origin, "a `unique` invariant", "query", "equals", "count")
		if invariant.Unique == "" || isDatabase && store.Type != "redis" && !validUniqueKey.MatchString(invariant.Unique) {
			l.rejectNode(spec.get("unique"),
				"`unique` requires a table and a column; write table.column, or \"table.a, b\" for a composite key")
		}
	case spec.Count.node != nil:
		l.rejectKeys(spec.origin, "a `count` invariant", "equals")
		if isDatabase {
			l.requireKey(spec.origin, "query", "specify the query whose rows are counted")
		}
		invariant.Count, invariant.Formula = l.parseExpectedCount(spec.Count.node)
	case spec.Equals.node != nil:
		l.requireKey(spec.origin, "query", "specify the query whose result is compared")
		if spec.Equals.kind == yaml.MappingNode {
			invariant.EqualsQuery = l.parseStoreQuery(spec.Equals.node)
		} else if l.requireScalar(spec.Equals.node, "`equals`") {
			invariant.Equals = new("")
			*invariant.Equals, invariant.Formula = l.parseExpectedValue(spec.Equals.node)
		}
	default:
		l.rejectNode(spec.node, "this invariant has no condition; set `unique`, `query` with `equals`, or `count`")
	}
	invariant.DependsOnMessageCount = invariant.Formula != nil
	return invariant
}

func (l *loader) parseExpectedCount(n *node) (*int, formula) {
	text, countFormula := l.parseExpectedValue(n)
	if countFormula != nil {
		text = countFormula(l.MessageCount()).RatString()
	}
	count, err := strconv.Atoi(strings.TrimSpace(text))
	if err != nil || count < 0 {
		l.rejectNode(n, "`count` must evaluate to a non-negative integer; write one, or arithmetic such as 2 * ${messages}")
	}
	return &count, countFormula
}

func (l *loader) parseStoreQuery(n *node) *scenarios.StoreQuery {
	var spec storeQuerySpec
	l.decode(n, "`equals`", &spec)
	if l.requireKey(spec.origin, "store", "specify the other store") {
		l.requireStore(spec.get("store"), spec.Store)
	}
	l.requireKey(spec.origin, "query", "specify the query whose result must be equal")
	return &scenarios.StoreQuery{Store: spec.Store, Query: spec.Query}
}

// formula computes an expected value from the message count in exact arithmetic: 3 * 0.1 is 0.3, and 3 / 2 is 1.5.
type formula func(messageCount int) *big.Rat

const messageCountName = "messages"

var nonArithmetic = regexp.MustCompile(`[^\d.+*/()\s-]|//|/\*`)

// parseExpectedValue returns a formula if n references ${messages}, and otherwise the text of n.
func (l *loader) parseExpectedValue(n *node) (string, formula) {
	parts := l.parseTemplate(n, formulaScope)
	if !parts.HasReferences() {
		return parts.Render(0), nil
	}
	source := parts.Expand(func(name string) string { return name })
	var expression ast.Expr
	if len(source) <= maxFormulaBytes && !nonArithmetic.MatchString(parts.Render(0)) {
		if parsed, err := parser.ParseExpr(source); err == nil {
			expression = parsed
		}
	}
	if evaluateExpression(expression, constant.MakeInt64(1)).Kind() == constant.Unknown {
		l.rejectNode(n, "this is not simple arithmetic; use numbers, ${messages}, + - * / and parentheses, "+
			"and divide only by a non-zero constant")
		return "", nil
	}
	return "", func(messageCount int) *big.Rat {
		result, _ := new(big.Rat).SetString(evaluateExpression(expression, constant.MakeInt64(int64(messageCount))).ExactString())
		return result
	}
}

// evaluateExpression returns an unknown value for anything but arithmetic. A divisor must not depend on messageCount,
// so that a formula that is defined for one message count is defined for all.
func evaluateExpression(expression ast.Expr, messageCount constant.Value) constant.Value {
	switch e := expression.(type) {
	case *ast.Ident:
		if e.Name == messageCountName {
			return messageCount
		}
	case *ast.BasicLit:
		return constant.MakeFromLiteral(e.Value, token.FLOAT, 0)
	case *ast.ParenExpr:
		return evaluateExpression(e.X, messageCount)
	case *ast.UnaryExpr:
		return constant.UnaryOp(e.Op, evaluateExpression(e.X, messageCount), 0)
	case *ast.BinaryExpr:
		if e.Op != token.QUO {
			return constant.BinaryOp(evaluateExpression(e.X, messageCount), e.Op, evaluateExpression(e.Y, messageCount))
		}
		if divisor := evaluateExpression(e.Y, constant.MakeUnknown()); constant.Sign(divisor) != 0 {
			return constant.BinaryOp(evaluateExpression(e.X, messageCount), e.Op, divisor)
		}
	}
	return constant.MakeUnknown()
}

var (
	metricNames = strings.Fields(
		"duplicate_rate failed_transaction_rate duplicates redeliveries max_lag processing_median processing_p99 backlog_time")
	storeMetricNames = []string{"latency_median", "latency_p99"}
)

func (l *loader) loadThresholds(specs orderedMap[rawScalar]) {
	for _, spec := range specs {
		var prefix, metric string
		if storeName, name, isStoreMetric := strings.Cut(spec.Key.text, "."); isStoreMetric {
			l.requireStore(spec.Key, storeName)
			prefix = storeName + "."
			metric = l.parseChoice(&node{position: spec.Key.position, text: name}, name, "store metric", storeMetricNames)
		} else {
			metric = l.parseChoice(spec.Key, spec.Key.text, "metric", metricNames)
		}
		if metric != "" {
			maximum := l.parseMaximum(spec.Value.node, metric)
			l.Thresholds = append(l.Thresholds, scenarios.Threshold{MetricName: prefix + metric, Max: maximum, Line: spec.Key.line})
		}
	}
}

// parseMaximum returns a fraction, a count or a number of seconds, depending on metric.
func (l *loader) parseMaximum(n *node, metric string) float64 {
	switch metric {
	case "duplicate_rate", "failed_transaction_rate":
		text := strings.ReplaceAll(l.expandEnv(n), " ", "")
		if percent, ok := strings.CutSuffix(text, "%"); ok {
			text = percent + "e-2" // dividing by 100 would round twice
		}
		rate, err := strconv.ParseFloat(text, 64)
		if err != nil || !(rate >= 0 && rate <= 1) { // the negation also rejects NaN
			l.rejectNode(n, "%s is not a rate; write a fraction from 0 to 1, or a percentage such as 0.1%%", quote(n.text))
		}
		return rate
	case "duplicates", "redeliveries", "max_lag":
		count := l.parseInt(n, "`"+metric+"`")
		if count < 0 {
			l.rejectNode(n, "`%s` cannot be negative; write 0 or more", metric)
		}
		return float64(count)
	default:
		return l.parseDuration(n, l.expandEnv(n)).Seconds()
	}
}
