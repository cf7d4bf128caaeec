package profile

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/mqdup/mqdup/inject"
	"github.com/mqdup/mqdup/internal/history"
	"github.com/mqdup/mqdup/scenarios"
)

// The builders in this file take times as milliseconds from an arbitrary epoch.

func toTime(millis int) time.Time {
	return time.Unix(1e9, 0).Add(time.Duration(millis) * time.Millisecond)
}

func newStatement(command string) inject.Statement {
	return inject.Statement{Store: "cache", Pattern: command}
}

func newDelivery(millis, number int) history.Entry {
	return history.Entry{Kind: history.Delivery, At: toTime(millis), Store: history.Broker, Messages: []int{number}}
}

// newRequest returns a step on the store "cache" whose reply takes 1 ms.
func newRequest(millis int, operation inject.Operation, command string) history.Entry {
	return history.Entry{
		Kind: history.Step, At: toTime(millis), RepliedAt: toTime(millis + 1), Statement: newStatement(command), Server: "cache",
		Operation: operation, Label: command, Text: command,
	}
}

func newRead(millis int, command string) history.Entry {
	return newRequest(millis, inject.Read, command)
}

func newWrite(millis int, command string) history.Entry {
	return newRequest(millis, inject.Write, command)
}

func newAck(millis int, numbers ...int) history.Entry {
	ack := newRequest(millis, inject.Ack, "ack")
	ack.Store, ack.Server, ack.Messages = history.Broker, history.Broker, numbers
	return ack
}

func markEmpty(entry history.Entry) history.Entry {
	entry.Empty = true
	return entry
}

func markPolled(entry history.Entry) history.Entry {
	entry.Polled = true
	return entry
}

// readBatch reads the batch of message 1 with an empty profile.
func readBatch(entries ...history.Entry) Batch {
	return Profile{}.ReadBatch(1, []scenarios.Envelope{{Name: "m-1"}}, entries)
}

// addMessage returns the profile with a batch of one message, which many more follow. It sets the message's name.
func addMessage(p Profile, message scenarios.Envelope, entries ...history.Entry) Profile {
	number := len(p.Batches) + 1
	message.Name = fmt.Sprint("m-", number)
	return p.WithBatch(p.ReadBatch(number, []scenarios.Envelope{message}, entries), 100)
}

// expectSteps compares the steps' space-separated names. A step that follows the ack has the suffix "(after-ack)".
func expectSteps(t *testing.T, steps []inject.Step, expected string) {
	t.Helper()
	var names []string
	for _, step := range steps {
		name := step.Name
		if step.AfterAck {
			name += "(after-ack)"
		}
		names = append(names, name)
	}
	if actual := strings.Join(names, " "); actual != expected {
		t.Errorf("steps = %q, expected %q", actual, expected)
	}
}

func expectEqual[T comparable](t *testing.T, name string, actual, expected T) {
	t.Helper()
	if actual != expected {
		t.Errorf("%s = %v, expected %v", name, actual, expected)
	}
}
