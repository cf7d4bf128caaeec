package render

import (
	"cmp"
	"strings"

	"github.com/olekukonko/tablewriter/pkg/twwidth"
	"github.com/samber/lo"

	"github.com/mqdup/mqdup/reports/internal/format"
	"github.com/mqdup/mqdup/reports/internal/view"
	"github.com/mqdup/mqdup/verify"
)

// The range of supported layout widths. Only lines that are meant to be copied exceed the width.
const minColumns, maxColumns = 80, 100

// Terminal describes the destination of text output. The zero value suits a file.
type Terminal struct {
	Color   bool
	Columns int // 0 if the width is unknown
}

// EscapeControlCharacters makes text safe for a terminal or a CI log. It keeps newlines and tabs, escapes
// other control characters and CI workflow commands, and replaces invalid UTF-8.
func EscapeControlCharacters(text string) string {
	return format.EscapeWorkflowCommands(format.EscapeNonPrintable(text))
}

// The text styles, as ANSI SGR parameters.
const (
	plain  = ""
	bold   = "1"
	dim    = "2"
	red    = "1;31"
	green  = "32"
	yellow = "33"
)

var verdictStyle = map[verify.Verdict]string{verify.Pass: green, verify.Fail: red, verify.Inconclusive: yellow, verify.Skipped: dim}

// screen is a buffer of lines laid out for a fixed width.
type screen struct {
	Terminal
	lines []string
}

func newScreen(terminal Terminal) *screen {
	terminal.Columns = min(max(cmp.Or(terminal.Columns, maxColumns), minColumns), maxColumns)
	return &screen{Terminal: terminal}
}

func (s *screen) applyStyle(style, text string) string {
	if !s.Color || style == plain || text == "" {
		return text
	}
	return "\x1b[" + style + "m" + format.EscapeWorkflowCommands(text) + "\x1b[0m"
}

func (s *screen) addLine(parts ...string) {
	s.lines = append(s.lines, strings.TrimRight(strings.Join(parts, ""), " "))
}

// addBlankLine adds an empty line, unless the buffer is empty or already ends with one.
func (s *screen) addBlankLine() {
	if lo.LastOrEmpty(s.lines) != "" {
		s.addLine()
	}
}

// addWrapped adds prefix and text, and wraps text with a hanging indent of the prefix's width.
func (s *screen) addWrapped(prefix, style, text string) {
	indent := twwidth.Width(prefix)
	for _, line := range wrapText(text, max(s.Columns-indent, s.Columns/4)) {
		s.addLine(prefix, s.applyStyle(style, line))
		prefix = strings.Repeat(" ", indent)
	}
}

// addVerbatim adds the lines of text, indented but not wrapped.
func (s *screen) addVerbatim(indent, text string) {
	for line := range strings.SplitSeq(text, "\n") {
		s.addLine(indent, line)
	}
}

func (s *screen) addFields(fields view.Fields) {
	nameWidth := measureColumn(fields, 20, func(f view.Field) string { return f.Name })
	for _, field := range fields {
		s.addWrapped("  "+s.applyStyle(dim, fitToWidth(field.Name, nameWidth))+"  ", plain, field.Value)
	}
	s.addBlankLine()
}

func (s *screen) String() string {
	return format.EscapeWorkflowCommands(strings.Trim(strings.Join(s.lines, "\n"), "\n"))
}

// measureColumn returns the display width of the widest item after truncation to maxWidth.
func measureColumn[T any](items []T, maxWidth int, getText func(T) string) int {
	return lo.Max(lo.Map(items, func(item T, _ int) int { return twwidth.Width(truncateLine(getText(item), maxWidth)) }))
}

// splitAtWidth splits text after the last character that fits in width. head has at least one character.
func splitAtWidth(text string, width int) (head, tail string) {
	for i, r := range text {
		width -= twwidth.Width(string(r))
		if width < 0 && i > 0 {
			return text[:i], text[i:]
		}
	}
	return text, ""
}

// truncateLine collapses text to one line, and shortens it with an ellipsis if it is wider than maxWidth.
func truncateLine(text string, maxWidth int) string {
	text = format.CollapseSpace(text)
	if _, overflow := splitAtWidth(text, maxWidth); overflow == "" {
		return text
	}
	head, _ := splitAtWidth(text, maxWidth-1)
	return head + "…"
}

func fitToWidth(text string, width int) string {
	text = truncateLine(text, width)
	return text + strings.Repeat(" ", max(0, width-twwidth.Width(text)))
}

// wrapText breaks lines at spaces, and inside a word only if the word is wider than width.
func wrapText(text string, width int) (lines []string) {
	for paragraph := range strings.SplitSeq(text, "\n") {
		for rest := format.CollapseSpace(paragraph); ; {
			head, tail := splitAtWidth(rest, width)
			if space := strings.LastIndexByte(head, ' '); tail != "" && tail[0] != ' ' && space > 0 {
				head, tail = rest[:space], rest[space:]
			}
			lines = append(lines, head)
			if rest = strings.TrimLeft(tail, " "); rest == "" {
				break
			}
		}
	}
	return lines
}
