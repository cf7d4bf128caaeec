// Package verify compares the contents of the stores with a baseline run. It does no I/O: snapshots in, findings out.
package verify

// Verdict is the outcome of a trial, a scenario or a run.
type Verdict string

// The verdicts.
const (
	Pass         Verdict = "pass"
	Fail         Verdict = "fail"
	Inconclusive Verdict = "inconclusive"
	Skipped      Verdict = "skipped"
)

// ViolationKind is the category of a finding.
type ViolationKind string

// The violation kinds.
const (
	Duplicated ViolationKind = "duplicated"
	Lost       ViolationKind = "lost"
	Stale      ViolationKind = "stale"
	Stuck      ViolationKind = "stuck"
	Different  ViolationKind = "different"
)

// The names of the built-in checks, which apply in addition to the declared invariants.
const (
	CheckMatchesBaseline = "same as clean run"
	CheckAllSettled      = "all settled"
)

// Finding is one violation.
type Finding struct {
	Check     string        `json:"check"` // CheckMatchesBaseline, CheckAllSettled or the name of an invariant
	Violation ViolationKind `json:"harm"`
	Store     string        `json:"store,omitempty"`
	Table     string        `json:"table,omitempty"`   // in a key space, the key pattern: "balance:*"
	Subject   string        `json:"subject,omitempty"` // the row or cell: "order_id=o-1", "ada.balance"
	Expected  string        `json:"expected"`          // "1 row", "100"
	Actual    string        `json:"found"`
	Ignore    string        `json:"ignore,omitempty"` // for Different: the `ignore` entry that would suppress the finding
}

// Observation is the outcome of an invariant on one final state.
type Observation struct {
	Invariant string `json:"invariant"`
	Expected  string `json:"expected"`
	Observed  string `json:"observed"`
	Passed    bool   `json:"holds"`
}

// Effect is a change that the messages caused.
type Effect struct {
	Location string `json:"where"`  // "db.orders"
	Change   string `json:"change"` // "2 rows added"
}
