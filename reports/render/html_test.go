package render

import (
	"encoding/json"
	"fmt"
	"html"
	"html/template"
	"io"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"text/template/parse"

	"github.com/mqdup/mqdup/reports"
	"github.com/mqdup/mqdup/reports/internal/view"
	"github.com/mqdup/mqdup/verify"
)

// probePage loads each report in an iframe and measures it from outside, because a report cannot run scripts.
const probePage = `<!doctype html><pre id="measurements"></pre>
<iframe src="real.html" width="1280" height="800"></iframe><iframe src="real.html" width="360" height="800"></iframe>
<iframe src="unsafe.html" width="1280" height="800"></iframe><iframe src="unsafe.html" width="360" height="800"></iframe>
<script>
onload = () => measurements.textContent = JSON.stringify([...document.querySelectorAll("iframe")].map(frame => {
  const page = frame.contentDocument, root = page.documentElement;
  const matrixEnd = page.querySelector(".matrix").getBoundingClientRect().bottom;
  page.querySelectorAll("details").forEach(details => details.open = true);
  return {
    matrixEnd,
    overflow: root.scrollWidth - root.clientWidth,
    active: page.querySelectorAll("script, img, link, iframe, [onerror], [src], [href]:not([href^='#'])").length,
    unsafe: [...page.querySelectorAll(".point.fail th")].map(point => point.textContent),
    arrows: [...page.querySelectorAll(".arrow")].filter(arrow => arrow.offsetWidth > 50).length,
    text: page.querySelector(".card").innerText,
  };
}));
</script>`

func TestPageInChromium(t *testing.T) {
	directory := t.TempDir()
	for name, content := range map[string]string{
		"probe.html":  probePage,
		"real.html":   renderAll(t, readFixture())["report.html"],
		"unsafe.html": renderAll(t, newUnsafeResult())["report.html"],
	} {
		requireNoError(t, os.WriteFile(filepath.Join(directory, name), []byte(content), 0o600))
	}
	dom := runTool(t, "", "chromium", "--headless", "--no-sandbox", "--disable-gpu", "--allow-file-access-from-files",
		"--disable-background-networking", "--host-resolver-rules=MAP * ~NOTFOUND",
		"--user-data-dir="+filepath.Join(directory, "profile"),
		"--dump-dom", "file://"+filepath.Join(directory, "probe.html"))
	var frames []struct {
		MatrixEnd                float64
		Overflow, Active, Arrows int
		Unsafe                   []string
		Text                     string
	}
	measurements := regexp.MustCompile(`(?s)id="measurements">(.*?)</pre>`).FindStringSubmatch(dom)[1]
	requireNoError(t, json.Unmarshal([]byte(html.UnescapeString(measurements)), &frames))
	for i, frame := range frames {
		if frame.Overflow > 0 || frame.Active > 0 {
			t.Errorf("frame %d overflows by %d pixels, and has %d elements that could load or run", i, frame.Overflow, frame.Active)
		}
	}
	wide := frames[0]
	if wide.MatrixEnd > 800 || wide.Arrows == 0 {
		t.Errorf("the matrix ends at %.0f pixels, and %d arrows are drawn", wide.MatrixEnd, wide.Arrows)
	}
	unsafe := strings.Join(wide.Unsafe, " ")
	if !strings.Contains(unsafe, "before-cache-set") || strings.Contains(unsafe, "after-cache-set") {
		t.Errorf("the unsafe window is %s", unsafe)
	}
	assertContains(t, frames[2].Text, "<script>alert(1)</script>")
}

// newLargeResult repeats the fixture's trials until there are 5,000.
func newLargeResult() *reports.Result {
	result := readFixture()
	scenario := &result.Scenarios[0]
	originals := slices.Clone(scenario.Trials[1:])
	for i := 0; len(scenario.Trials) < 5000; i++ {
		trial := originals[i%len(originals)]
		trial.ID = fmt.Sprint(trial.ID, "/", i)
		scenario.Trials, scenario.Planned = append(scenario.Trials, trial), append(scenario.Planned, trial.ID)
	}
	return result
}

func TestPageSizeIsBoundedForFiveThousandTrials(t *testing.T) {
	var page strings.Builder
	result := newLargeResult()
	requireNoError(t, writeHTML(&page, view.New(result)))
	expected, actual := len(view.New(readFixture()).ScenarioViews[0].Failures), strings.Count(page.String(), `class="sequence"`)
	if page.Len() > 4<<20 || actual != expected {
		t.Errorf("expected at most 4 MiB and %d diagrams, actual %d bytes and %d diagrams", expected, page.Len(), actual)
	}
	if !strings.Contains(page.String(), result.Scenarios[0].Trials[4999].ID) {
		t.Error("the last trial is not on the page")
	}
}

// A template resolves field names only when it executes, so a branch that no test reaches can hide a wrong name.
func TestEveryTemplateBranchExecutes(t *testing.T) {
	page, unvisited := parseTemplates(), map[string]bool{}
	page.Funcs(template.FuncMap{"markVisited": func(location string) bool {
		delete(unvisited, location)
		return true
	}})
	var instrumentList func(*parse.Tree, *parse.ListNode)
	instrumentList = func(tree *parse.Tree, list *parse.ListNode) {
		if list == nil {
			return
		}
		for _, node := range list.Nodes {
			var branch parse.BranchNode
			switch node := node.(type) {
			case *parse.IfNode:
				branch = node.BranchNode
			case *parse.WithNode:
				branch = node.BranchNode
			case *parse.RangeNode:
				branch = node.BranchNode
			}
			instrumentList(tree, branch.List)
			instrumentList(tree, branch.ElseList)
		}
		location, _ := tree.ErrorContext(list)
		unvisited[location] = true
		source := fmt.Sprintf("{{$visited := markVisited %q}}", location)
		marker := must(parse.Parse("marker", source, "", "", map[string]any{"markVisited": true}))
		list.Nodes = append(marker["marker"].Root.Nodes, list.Nodes...)
	}
	for _, definition := range page.Templates() {
		if name := definition.Name(); name != "parts.html" && name != "sections.html" { // these files only define templates
			instrumentList(definition.Tree, definition.Tree.Root)
		}
	}

	// This result exceeds maxDetailedGroups, is incomplete, and has a code span in a cause.
	manyFailures := newResult(newScenario())
	manyFailures.Interrupted = true
	for i := range maxDetailedGroups + 1 {
		trial := newTrial(fmt.Sprint("crash/", i), verify.Fail)
		trial.Cause = fmt.Sprintf("cause `%d`", i)
		manyFailures.Scenarios[0].Trials = append(manyFailures.Scenarios[0].Trials, trial)
	}
	for _, result := range []*reports.Result{
		readFixture(), newMixedResult(), manyFailures, must(reports.Read("../testdata/released/soak-fail.json")),
	} {
		requireNoError(t, page.Execute(io.Discard, view.New(result)))
	}
	if len(unvisited) > 0 {
		t.Errorf("no result executes the branches at %v", slices.Sorted(maps.Keys(unvisited)))
	}
}
