package render

import (
	"embed"
	"html/template"
	"io"
	"strings"

	"github.com/samber/lo"

	"github.com/mqdup/mqdup/reports/internal/format"
	"github.com/mqdup/mqdup/reports/internal/view"
)

//go:embed page
var pageFiles embed.FS

func parseTemplates() *template.Template {
	return template.Must(template.New("report.html").Funcs(template.FuncMap{
		"formatPlural": format.Plural, "formatSeconds": format.Seconds, "formatTime": format.Time, "formatList": format.List,
		"formatLocation": view.FormatLocation, "formatFault": view.FormatFault, "splitCodeSpans": splitCodeSpans,
		"newSequence": view.NewSequence, "groupByFault": view.GroupByFault, "findWorstVerdict": view.FindWorstVerdict,
		"isDetailed": func(index int) bool { return index < maxDetailedGroups },
		// A template takes only one argument.
		"makePair": func(first, second any) any { return struct{ First, Second any }{first, second} },
	}).ParseFS(pageFiles, "page/*"))
}

func writeHTML(w io.Writer, report *view.Report) error { return parseTemplates().Execute(w, report) }

type textSpan struct {
	Text   string
	IsCode bool
}

// splitCodeSpans splits text at backticks. Text with an unmatched backtick is one plain span.
func splitCodeSpans(text string) []textSpan {
	parts := strings.Split(text, "`")
	if len(parts)%2 == 0 {
		return []textSpan{{Text: text}}
	}
	return lo.Map(parts, func(part string, i int) textSpan { return textSpan{part, i%2 == 1} })
}
