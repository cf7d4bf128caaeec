package scenarios

import (
	"cmp"
	"fmt"
	"math/big"
	"regexp"
	"slices"
	"sort"
	"strconv"
	"strings"

	"github.com/samber/lo"

	"github.com/mqdup/mqdup/scenarios/internal/template"
)

// Values are the values of the references that are known only once the servers run.
type Values struct {
	Servers      map[string]Address // by store name, and "broker"
	InstanceID   string
	InstancePort int
}

// Quoting is the shell's quoting context at the position of a reference.
type Quoting int

// The quoting contexts.
const (
	Unquoted Quoting = iota
	DoubleQuoted
	SingleQuoted
	QuotedHereDocument // its delimiter is quoted, so the shell expands nothing in it
)

var (
	shellSafeText = regexp.MustCompile(`^[\w./:@%+,-]+$`)
	// trailingVariable matches text that ends in a variable whose name an appended value would extend, as in $USER${db.port}.
	trailingVariable = regexp.MustCompile(`\$\w+$`)
)

// Expand replaces the references in a value of Consumer.Env.
func (s *Scenario) Expand(text string, values Values) string {
	return template.Parse(text).Expand(func(reference string) string { return s.resolveReference(reference, values) })
}

// ExpandCommand replaces the references in a command, and returns a complete script for `sh -c`.
// A value that contains a special character is assigned to a shell variable at the start of the script
// and referenced by name, so the shell never parses it, whatever the quoting around the reference.
func (s *Scenario) ExpandCommand(text string, values Values) string {
	parts := template.Parse(text)
	quoting := make([]Quoting, len(parts))
	if s.DetectQuoting != nil {
		quoting, _ = s.DetectQuoting(parts) // the loader has rejected a command with a syntax error
	}
	var assignments, command strings.Builder
	for i, part := range parts {
		if part.IsReference {
			part.Text = s.resolveReference(part.Text, values)
		}
		if !part.IsReference || shellSafeText.MatchString(part.Text) && !trailingVariable.MatchString(parts[i-1].Text) {
			command.WriteString(part.Text)
			continue
		}
		fmt.Fprintf(&assignments, "mqdup_%d='%s'; ", i, strings.ReplaceAll(part.Text, "'", `'\''`))
		switch quoting[i] {
		case DoubleQuoted:
			fmt.Fprintf(&command, `${mqdup_%d}`, i)
		case SingleQuoted:
			fmt.Fprintf(&command, `'"${mqdup_%d}"'`, i)
		default:
			fmt.Fprintf(&command, `"${mqdup_%d}"`, i)
		}
	}
	return assignments.String() + command.String()
}

func (s *Scenario) resolveReference(reference string, values Values) string {
	prefix, field, _ := strings.Cut(reference, ".")
	switch prefix {
	case "env":
		return s.Env[field]
	case "instance":
		return map[string]string{"id": values.InstanceID, "port": strconv.Itoa(values.InstancePort)}[field]
	}
	address := values.Servers[s.ResolveServerName(prefix)]
	return map[string]string{
		"url": address.URL, "host": address.Host, "port": address.Port, "jdbc": address.JDBC,
		"user": address.User, "password": address.Password, "database": address.Database,
	}[field]
}

// ResolveServerName returns "broker" if name is an output store, which is a queue or topic on the broker, and otherwise name.
func (s *Scenario) ResolveServerName(name string) string {
	isOutput := slices.ContainsFunc(s.Stores, func(store Store) bool { return store.Name == name && store.Output != "" })
	return lo.Ternary(isOutput, "broker", name)
}

// InvariantsFor returns the invariants with their formulas evaluated for messageCount. A fractional count is rounded down.
func (s *Scenario) InvariantsFor(messageCount int) []Invariant {
	invariants := slices.Clone(s.Invariants)
	for i, invariant := range invariants {
		if !invariant.DependsOnMessageCount {
			continue
		}
		expected := invariant.Formula(messageCount)
		if invariant.Count != nil {
			invariants[i].Count = new(int(new(big.Int).Div(expected.Num(), expected.Denom()).Int64()))
		} else {
			invariants[i].Equals = new(formatDecimal(expected))
		}
	}
	return invariants
}

func formatDecimal(number *big.Rat) string {
	precision, isExact := number.FloatPrec()
	return number.FloatString(lo.Ternary(isExact, precision, 20)) // 20 is more digits than a float64 has
}

var validEnvelopeName = regexp.MustCompile(`^[A-Za-z0-9][\w.-]{0,39}$`)

// Envelopes returns the messages in order, with their counts and templates expanded.
func (s *Scenario) Envelopes() []Envelope {
	envelopes := make([]Envelope, s.MessageCount())
	usedNames := map[string]bool{} // in lower case, because a name may become a directory name
	reserveName := func(name string) bool {
		isFree := !usedNames[strings.ToLower(name)]
		usedNames[strings.ToLower(name)] = true
		return isFree
	}
	for i := range envelopes {
		envelopes[i] = s.renderEnvelope(s.FindMessage(i+1), i+1)
		if id := envelopes[i].ID; validEnvelopeName.MatchString(id) && !s.containsSecret(id) && reserveName(id) {
			envelopes[i].Name = id
		}
	}
	for i := range envelopes {
		for name := "m-" + strconv.Itoa(i+1); envelopes[i].Name == ""; name = "m" + name {
			if reserveName(name) {
				envelopes[i].Name = name
			}
		}
	}
	return envelopes
}

// containsSecret reports whether id would be redacted in reports, which would make a trial id that contains it unusable.
func (s *Scenario) containsSecret(id string) bool {
	return slices.ContainsFunc(s.Secrets, func(secret string) bool { return strings.Contains(id, secret) })
}

// MessageGenerator returns a function that renders the message with any number from 1 by cycling over s.Messages.
// The function is stateless and safe for concurrent use. It is an error if two cycles would produce the same id or body.
func (s *Scenario) MessageGenerator() (func(number int) Envelope, error) {
	if s.GeneratorError != nil {
		return nil, s.GeneratorError
	}
	return func(number int) Envelope {
		envelope := s.renderEnvelope(s.FindMessage((number-1)%s.MessageCount()+1), number)
		envelope.Name = "m-" + strconv.Itoa(number)
		return envelope
	}, nil
}

// MessageCount returns the sum of the counts of s.Messages.
func (s *Scenario) MessageCount() int {
	if len(s.Messages) == 0 {
		return 0
	}
	last := &s.Messages[len(s.Messages)-1]
	return last.FirstNumber + last.Count - 1
}

// FindMessage returns the entry of s.Messages that produces the message with this number, from 1 to MessageCount.
func (s *Scenario) FindMessage(number int) *Message {
	return &s.Messages[sort.Search(len(s.Messages), func(i int) bool { return s.Messages[i].FirstNumber > number })-1]
}

func (s *Scenario) renderEnvelope(message *Message, number int) Envelope {
	envelope := Envelope{
		ID:          message.ID.Render(number),
		Key:         message.Key.Render(number),
		Headers:     message.Headers(number),
		ContentType: message.ContentType.Render(number),
		Destination: cmp.Or(message.Destination.Render(number), s.Broker.Input),
		Exchange:    message.Exchange.Render(number),
	}
	if message.GenerateID {
		envelope.ID = s.IDPrefix + strconv.Itoa(number)
	}
	if message.Body != nil {
		envelope.Body = []byte(message.Body.Render(number))
	}
	if len(message.Properties) > 0 {
		envelope.Properties = lo.MapValues(message.Properties, func(t template.Template, _ string) string { return t.Render(number) })
	}
	return envelope
}
