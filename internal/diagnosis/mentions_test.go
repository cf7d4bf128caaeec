package diagnosis

import (
	"fmt"
	"slices"
	"testing"

	"github.com/mqdup/mqdup/internal/history"
	"github.com/mqdup/mqdup/verify"
)

// newOrderIndex returns the index of a load with two templates, which differ in their account.
func newOrderIndex() MessageIndex {
	return MessageIndex{CycleLength: 2, Message: func(number int) verify.Message {
		account := []string{"bob", "ada"}[number%2]
		return verify.Message{
			ID: fmt.Sprint("m-", number), Key: fmt.Sprint("k-", number),
			Texts: []string{fmt.Sprintf(`{"order": "o-%d", "account": %q, "sequence": %d}`, number, account, 1000+number)},
		}
	}}
}

func TestFindMentions(t *testing.T) {
	for name, test := range map[string]struct {
		text     string
		expected []int
	}{
		"an id":                        {"done:m-7", []int{7}},
		"a key":                        {"partition key k-3", []int{3}},
		"a value of the body":          {"order=o-12", []int{12}},
		"two messages":                 {"o-2, o-11", []int{2, 11}},
		"a suffix after a hyphen":      {"receipt-o-7", []int{7}},
		"a suffix after an underscore": {"receipt_o-7", []int{7}},
		"a whole number":               {"sequence=1007", []int{7}},
		"a number as a suffix":         {"invoice-1007", nil},
		"a prefix of a token":          {"o-1x", nil},
		"a constant of one template":   {"balance:ada", nil},
		"a constant of the other":      {"balance:bob", nil},
		"a message past messageCount":  {"m-21", nil},
	} {
		t.Run(name, func(t *testing.T) {
			var actual []int
			newOrderIndex().FindMentions([]string{"unrelated", test.text}, 20, func(textIndex, number int) {
				if textIndex != 1 {
					t.Errorf("textIndex = %d, expected 1", textIndex)
				}
				actual = append(actual, number)
			})
			if !slices.Equal(actual, test.expected) {
				t.Errorf("messages in %q = %v, expected %v", test.text, actual, test.expected)
			}
		})
	}
}

func TestFindMentionsGeneratesNoMessageWithoutTexts(t *testing.T) {
	index := MessageIndex{CycleLength: 1, Message: func(number int) verify.Message {
		t.Errorf("message %d was generated", number)
		return verify.Message{}
	}}
	index.FindMentions(nil, 3, func(int, int) {})
}

func TestFindFirstMention(t *testing.T) {
	steps := []history.Entry{{Text: "GET balance:ada"}, {Text: "SET done:m-70 1"}, {Text: "RPUSH receipts receipt-o-7"}, {Text: "SET done:m-7 1"}}
	for number, expected := range map[int]int{7: 2, 70: 1, 9: -1} {
		if actual := newOrderIndex().FindFirstMention(steps, number); actual != expected {
			t.Errorf("FindFirstMention(message %d) = %d, expected %d", number, actual, expected)
		}
	}
}
