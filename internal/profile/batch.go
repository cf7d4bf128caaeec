package profile

import (
	"github.com/samber/lo"

	"cmp"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/mqdup/mqdup/inject"
	"github.com/mqdup/mqdup/internal/history"
	"github.com/mqdup/mqdup/scenarios"
)

// Batch is one or more messages that are published together, and what the consumer did with them.
type Batch struct {
	Messages []scenarios.Envelope
	// FirstNumber is the number of the first message; the others follow it.
	FirstNumber int
	Steps       []inject.Step
	// StepCounts is how often each statement was made, acks apart.
	StepCounts map[inject.Statement]int
	// IsCheckpoint is set if the baseline has a snapshot after this batch.
	IsCheckpoint bool

	Acks, EndsInAck bool
	// FirstStepDelay precedes the first step, MaxGap is the longest time between two steps, and AckDelay precedes the ack.
	FirstStepDelay, MaxGap, AckDelay, Duration time.Duration

	emptyOrFailed []string // the sorted statements that found nothing or failed
	classKey      string
}

// Numbers returns the numbers of the batch's messages.
func (b Batch) Numbers() []int { return lo.RangeFrom(b.FirstNumber, len(b.Messages)) }

// ReadBatch derives a batch from the entries that followed its publish.
func (p Profile) ReadBatch(firstNumber int, messages []scenarios.Envelope, entries []history.Entry) Batch {
	b := Batch{Messages: messages, FirstNumber: firstNumber, StepCounts: map[inject.Statement]int{}}
	isOwn := func(number int) bool {
		return number == 0 || number >= firstNumber && number < firstNumber+len(messages)
	}
	seenAcks := map[inject.Statement]bool{}
	var start, end, workEnd time.Time
	afterAck := false
	for _, entry := range entries {
		switch {
		case entry.Kind == history.Delivery:
			afterAck, b.EndsInAck = entry.AutoAcked, false
			start, workEnd = cmp.Or(start, entry.At), entry.At
		case !entry.IsStep() || entry.NeedsResend || entry.Dropped || entry.Polled && p.Background[entry.Statement]:
			continue
		case entry.IsAck():
			if !slices.ContainsFunc(entry.Messages, isOwn) {
				continue // a commit timer fired for an earlier batch
			}
			// Timers make the number of acks nondeterministic, so only the first is a step.
			if !seenAcks[entry.Statement] {
				b.Steps = append(b.Steps, newStep(entry, 1, afterAck))
			}
			seenAcks[entry.Statement], afterAck, b.Acks, b.EndsInAck = true, true, true, true
			b.AckDelay = max(b.AckDelay, entry.At.Sub(cmp.Or(workEnd, entry.At)))
		default:
			gap := entry.At.Sub(cmp.Or(end, entry.At))
			if len(b.StepCounts) == 0 {
				b.FirstStepDelay = gap
			}
			b.StepCounts[entry.Statement]++
			b.Steps = append(b.Steps, newStep(entry, b.StepCounts[entry.Statement], afterAck))
			b.MaxGap, b.EndsInAck, workEnd = max(b.MaxGap, gap), false, cmp.Or(entry.RepliedAt, entry.At)
			if entry.Empty || entry.Failed {
				b.emptyOrFailed = append(b.emptyOrFailed, entry.Pattern)
			}
		}
		if entryEnd := cmp.Or(entry.RepliedAt, entry.At); entryEnd.After(end) {
			end = entryEnd
		}
	}
	slices.Sort(b.emptyOrFailed)
	b.Duration = end.Sub(cmp.Or(start, end))
	numberDuplicateNames(b.Steps)
	return b
}

var unsafeInTrialID = regexp.MustCompile(`[^a-z0-9_]+`)

func newStep(entry history.Entry, occurrence int, afterAck bool) inject.Step {
	name := entry.Label
	if entry.Store != history.Broker {
		name = entry.Store + "-" + name
	}
	return inject.Step{
		Statement: entry.Statement, Occurrence: occurrence, Operation: entry.Operation, Text: entry.Text,
		Name:      strings.Trim(unsafeInTrialID.ReplaceAllString(strings.ToLower(name), "-"), "-"),
		Publishes: entry.Server == history.Broker && !entry.IsAck(), Durable: entry.IsDurable(),
		NoReply: entry.NoReply, Polled: entry.Polled, CanInjectError: entry.CanInjectError, AfterAck: afterAck,
	}
}

func numberDuplicateNames(steps []inject.Step) {
	counts := map[string]int{}
	for i, step := range steps {
		counts[step.Name]++
		if count := counts[step.Name]; count > 1 {
			steps[i].Name += "." + strconv.Itoa(count)
		}
	}
}
