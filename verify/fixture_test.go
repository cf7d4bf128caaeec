package verify_test

import (
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/google/uuid"

	"github.com/mqdup/mqdup/verify"
	"github.com/mqdup/mqdup/verify/snapshot"
)

// stateText describes a snapshot: a header line for each table, followed by its rows.
//
//	db.orders id:serial,pk order_id:unique account:ref=accounts.id
//	> 1|o-1|7
//
// The headers cache, bank and out declare a key space, calls and published messages. ";" also ends a line.
// ${now}, ${u1} and the other variables differ between runs, and ~ is Null.
type stateText = string

func runStart() time.Time { return time.Date(2031, 5, 6, 14, 3, 22, 0, time.UTC) }

// parseSnapshot parses text, with the generated values of the given run.
func parseSnapshot(run int, text stateText) *snapshot.Snapshot {
	s := &snapshot.Snapshot{}
	for _, line := range strings.FieldsFunc(text, func(r rune) bool { return r == '\n' || r == ';' }) {
		line = strings.TrimSpace(line)
		if row, ok := strings.CutPrefix(line, ">"); ok {
			row = os.Expand(strings.TrimPrefix(row, " "), func(name string) string { return generateValue(run, name) })
			s.Row(strings.Split(strings.ReplaceAll(row, "~", snapshot.Null), "|"))
		} else if line != "" {
			s.Table(parseTable(line))
		}
	}
	return s
}

func parseTable(line string) snapshot.Table {
	switch line {
	case "cache":
		return snapshot.Table{Store: line, Name: "keys", Layout: snapshot.Keys, Columns: snapshot.KeyColumns()}
	case "bank":
		return snapshot.Table{Store: line, Name: "calls", Layout: snapshot.Calls, Columns: snapshot.CallColumns()}
	case "out":
		return snapshot.Table{Store: line, Name: "messages", Layout: snapshot.Published, Columns: snapshot.PublishedColumns()}
	}
	fields := strings.Fields(line)
	t := snapshot.Table{}
	t.Store, t.Name, _ = strings.Cut(fields[0], ".")
	var primary []string
	for _, field := range fields[1:] {
		name, flags, _ := strings.Cut(field, ":")
		c := snapshot.Column{Name: name, Generated: strings.Contains(flags, "serial")}
		_, c.References, _ = strings.Cut(flags, "ref=")
		if strings.Contains(flags, "bytes") {
			c.Type = snapshot.Bytes
		}
		if strings.Contains(flags, "pk") {
			primary = append(primary, name)
		}
		if strings.Contains(flags, "unique") {
			t.Unique = append(t.Unique, []string{name})
		}
		t.Columns = append(t.Columns, c)
	}
	if primary != nil {
		t.Unique = slices.Insert(t.Unique, 0, primary)
	}
	return t
}

func generateValue(run int, name string) string {
	now := runStart().Add(time.Duration(run+1) * 7_123_456_789)
	id := uuid.NewSHA1(uuid.Nil, fmt.Append(nil, run, name))
	hex := strings.ReplaceAll(id.String(), "-", "")
	kolkata := time.FixedZone("IST", 5*3600+1800)
	value, ok := map[string]string{
		"now": now.Format(time.RFC3339Nano), "sql": now.Format("2006-01-02 15:04:05.000000"),
		"http":  now.Format("Mon, 02 Jan 2006 15:04:05 GMT"),
		"zoned": now.In(kolkata).Format("2006-01-02 15:04:05-07:00"), "local": now.In(kolkata).Format("2006-01-02T15:04:05"),
		"go": now.String() + " m=+" + strconv.Itoa(run) + ".0012", "java": now.Format(time.UnixDate),
		"compact": now.Format("20060102150405"),
		"pg":      now.Format("2006-01-02 15:04:05.999999-07"),
		"jackson": now.Format("[2006,1,2,15,4,5,") + strconv.Itoa(now.Nanosecond()) + "]",
		"s":       strconv.FormatInt(now.Unix(), 10), "ms": strconv.FormatInt(now.UnixMilli(), 10),
		"us": strconv.FormatInt(now.UnixMicro(), 10),
		"ns": strconv.FormatInt(now.UnixNano(), 10), "float": fmt.Sprintf("%d.25", now.Unix()),
		"exp":   strconv.FormatFloat(float64(now.Unix())+.5, 'E', -1, 64),
		"month": now.AddDate(0, 0, 30).Format(time.RFC3339), "months": now.AddDate(0, 0, 60).Format(time.RFC3339),
		"hour": strconv.FormatInt(now.Unix()+3600, 10), "run": strconv.Itoa(100 + run), "hex": hex, "oid": hex[:23] + "a",
		"ulid": "01J" + strings.ToUpper(hex[:23]), "cuid": "ckx" + hex[:22],
		"binary":   "\x01" + strings.Repeat(string(rune('a'+run)), 15),
		"instance": "instance-" + string(rune('a'+run)),
	}[name]
	if ok {
		return value
	}
	return id.String()
}

const messageUUID = "7b1e0c52-9d3a-4f6e-8a21-5c4d3e2f1a0b"

func newRules() verify.Rules {
	return verify.Rules{
		Messages: []verify.Message{
			{ID: "m-1", Key: "ada", Texts: []string{
				`{"order_id":"o-1","owner":"ada","cents":100,"qty":1,"status":"NEW","placed":"2031-05-06T14:03:40Z"}`,
			}},
			{ID: "m-2", Key: "ada", Texts: []string{
				`{"order_id":"o-2","owner":"ada","cents":250,"qty":2,"status":"PAID","cart":"` + messageUUID + `"}`,
			}},
		},
		Inputs: []string{"topups"}, Since: runStart(), Until: runStart().Add(5 * time.Minute),
		InstanceIDs: []string{"instance-a", "instance-b", "instance-c"},
	}
}

// compareCase is the states of a baseline run, a trial's final state, and the expected findings.
type compareCase struct {
	name         string
	configure    func(*verify.Rules)
	before       stateText
	intermediate stateText // optional
	final        stateText
	actual       stateText // defaults to final
	options      verify.Options
	expected     []string // see formatFindings
}

func (c compareCase) newBaseline() *verify.Baseline {
	r := newRules()
	if c.configure != nil {
		c.configure(&r)
	}
	newRun := func(n int) verify.BaselineRun {
		baselineRun := verify.BaselineRun{Before: parseSnapshot(n, c.before), After: []*snapshot.Snapshot{nil, parseSnapshot(n, c.final)}}
		if c.intermediate != "" {
			baselineRun.After[0] = parseSnapshot(n, c.intermediate)
		}
		return baselineRun
	}
	return verify.NewBaseline(r, newRun(0), newRun(1))
}

func formatFindings(findings []verify.Finding) []string {
	var lines []string
	for _, f := range findings {
		lines = append(lines, strings.TrimSpace(fmt.Sprintf("%s %s: %s, %s %s", f.Violation, f.Subject, f.Expected, f.Actual, f.Ignore)))
	}
	return lines
}

func assertEqual[T comparable](t *testing.T, actual []T, expected ...T) {
	t.Helper()
	if !slices.Equal(actual, expected) {
		t.Errorf("actual   %#v\nexpected %#v", actual, expected)
	}
}

func runCompareCases(t *testing.T, cases []compareCase) {
	t.Helper()
	for _, c := range cases {
		t.Run(c.name, func(t *testing.T) {
			b := c.newBaseline()
			assertEqual(t, formatFindings(b.Disagreements()))
			if c.actual == "" {
				c.actual = c.final
			}
			assertEqual(t, formatFindings(b.Compare(1, parseSnapshot(2, c.actual), c.options)), c.expected...)
		})
	}
}

func withIgnore(patterns ...string) func(*verify.Rules) {
	return func(r *verify.Rules) { r.Ignore = patterns }
}

func withGuarantee(store, guarantee string) func(*verify.Rules) {
	return func(r *verify.Rules) { r.Guarantees = map[string]string{store: guarantee} }
}

func withBodies(bodies ...string) func(*verify.Rules) {
	return func(r *verify.Rules) {
		for i, body := range bodies {
			r.Messages[i].Texts = []string{body}
		}
	}
}

const (
	ordersTable   = "db.orders id:serial,pk order_id cents at;"
	orders        = ordersTable + "> 1|o-1|100|${now}; > 2|o-2|250|${now};"
	shiftedOrders = ordersTable + "> 2|o-1|100|${now}; > 3|o-2|250|${now};"
	accounts      = "db.accounts owner:pk balance;"
)
