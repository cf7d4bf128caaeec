package profile

import (
	"github.com/samber/lo"

	"encoding/json"
	"fmt"
	"maps"
	"regexp"
	"slices"

	"github.com/mqdup/mqdup/inject"
	"github.com/mqdup/mqdup/scenarios"
)

// A statement that one batch makes more than maxRepeatsTried times, as a loop over rows does, gets injection points
// only at its first maxRepeatsTried/2 occurrences and its last.
const maxRepeatsTried = 8

// discriminatorField matches the names of fields that select between a handler's branches.
var discriminatorField = regexp.MustCompile(
	`(?i)^(op|event|task)$|(type|kind|operation|command|status|event_?name)$|(^|[^a-z])action$|(?-i:Action)$`)

// computeClassKey returns a key that is equal for batches that can share their trials: the same statements with the same
// outcomes, for messages of the same structure. The structure counts because one script or procedure can hide many branches.
func (b Batch) computeClassKey() string {
	statements := lo.Map(b.Steps, func(step inject.Step, _ int) string { return step.Store + " " + step.Pattern })
	slices.Sort(statements)
	return fmt.Sprintf("%q %q %q", statements, b.emptyOrFailed, describeStructure(b.Messages[0]))
}

// describeStructure lists a message's route, field names, booleans, signs of numbers and discriminator values.
func describeStructure(message scenarios.Envelope) []string {
	parts := []string{message.Destination, message.Exchange, fmt.Sprint(message.ID == "")}
	if message.Exchange != "" {
		parts = append(parts, message.Key)
	}
	var walk func(field string, value any)
	walk = func(field string, value any) {
		switch value := value.(type) {
		case map[string]any:
			for _, key := range slices.Sorted(maps.Keys(value)) {
				parts = append(parts, key)
				walk(key, value[key])
			}
		case []any:
			if len(value) > 0 {
				walk(field, value[0])
			}
		case string, bool, nil:
			if _, isText := value.(string); !isText || discriminatorField.MatchString(field) {
				parts = append(parts, fmt.Sprint(value))
			}
		case float64:
			if discriminatorField.MatchString(field) {
				parts = append(parts, fmt.Sprint(value))
			}
			// Adding zero twice changes nothing, so a zero cannot represent other amounts.
			parts = append(parts, fmt.Sprint(value == 0, value < 0))
		}
	}
	var body any
	_ = json.Unmarshal(message.Body, &body) // a body that is not JSON has no structure to compare
	walk("", body)
	for _, header := range message.Headers {
		walk("", map[string]any{header.Name: header.Value})
	}
	walk("type", message.Properties["type"])
	return parts
}

// Classification is a profile grouped into message classes.
type Classification struct {
	// Handler has only Batches and Representatives set.
	Handler inject.HandlerProfile
	// Messages holds the message names of each class, in the order of Handler.Representatives.
	Messages [][]string
	// Warnings name the repeated steps that get no injection points.
	Warnings []string
}

// Classify groups the batches into message classes.
func (p Profile) Classify() (c Classification) {
	classIndexes := map[string]int{}
	for i, batch := range p.Batches {
		first := batch.Messages[0]
		planned := inject.Batch{Index: i, Message: first.Name, HasID: first.ID != "", IsLast: i == len(p.Batches)-1}
		for _, step := range batch.Steps {
			repeats := batch.StepCounts[step.Statement]
			if repeats <= maxRepeatsTried || step.Occurrence <= maxRepeatsTried/2 || step.Occurrence >= repeats {
				planned.Steps = append(planned.Steps, step)
			} else if step.Occurrence == repeats-1 {
				c.Warnings = append(c.Warnings, fmt.Sprintf("%s repeats `%s` %d times; faults were injected at the first %d and the last.",
					first.Name, step.Pattern, repeats, maxRepeatsTried/2))
			}
		}
		c.Handler.Batches = append(c.Handler.Batches, planned)
		index, known := classIndexes[batch.classKey]
		if !known {
			index = len(c.Messages)
			classIndexes[batch.classKey] = index
			c.Handler.Representatives, c.Messages = append(c.Handler.Representatives, planned), append(c.Messages, nil)
		}
		for _, message := range batch.Messages {
			c.Messages[index] = append(c.Messages[index], message.Name)
		}
	}
	return c
}
