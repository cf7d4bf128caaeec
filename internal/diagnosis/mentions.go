package diagnosis

import (
	"github.com/samber/lo"

	"regexp"
	"slices"
	"strings"

	"github.com/mqdup/mqdup/internal/history"
	"github.com/mqdup/mqdup/verify"
)

var tokenPattern = regexp.MustCompile(`[\w-]+`)

// MessageIndex finds the messages of a load that a text mentions, by the tokens that are unique to each message.
// It generates the messages again on each search, which costs less memory than storing them.
type MessageIndex struct {
	// Message returns a message by its number, from 1. Messages CycleLength apart come from the same template.
	Message     func(number int) verify.Message
	CycleLength int
}

// tokenize also returns the suffixes of each token, so that receipt-o-7 mentions o-7. A bare number is too ambiguous.
func tokenize(text string) (tokens []string) {
	for _, token := range tokenPattern.FindAllString(text, -1) {
		tokens = append(tokens, token)
		for i, c := range token {
			if suffix := token[i+1:]; (c == '-' || c == '_') && strings.Trim(suffix, "0123456789") != "" {
				tokens = append(tokens, suffix)
			}
		}
	}
	return tokens
}

func (x MessageIndex) listTokens(number int) []string {
	message := x.Message(number)
	return tokenPattern.FindAllString(strings.Join(append(message.Texts, message.ID, message.Key), " "), -1)
}

// splitTokens separates the tokens of a message that the next message of its template lacks from those that it has too.
func (x MessageIndex) splitTokens(number int) (unique, shared []string) {
	next := x.listTokens(number + x.CycleLength)
	return lo.FilterReject(x.listTokens(number), func(token string, _ int) bool { return !slices.Contains(next, token) })
}

// FindMentions calls found for each text that holds a unique token of a message numbered up to messageCount.
func (x MessageIndex) FindMentions(texts []string, messageCount int, found func(textIndex, number int)) {
	if len(texts) == 0 {
		return
	}
	textsByToken := map[string][]int{}
	for i, text := range texts {
		for _, token := range tokenize(text) {
			textsByToken[token] = append(textsByToken[token], i)
		}
	}
	shared := make([][]string, x.CycleLength)
	for i := range shared {
		_, shared[i] = x.splitTokens(i + 1)
	}
	for number := 1; number <= messageCount; number++ {
		for _, token := range x.listTokens(number) {
			if !slices.Contains(shared[(number-1)%x.CycleLength], token) {
				for _, i := range textsByToken[token] {
					found(i, number)
				}
			}
		}
	}
}

// FindFirstMention returns the index of the first step that holds a unique token of the message, or -1.
func (x MessageIndex) FindFirstMention(steps []history.Entry, number int) int {
	unique, _ := x.splitTokens(number)
	return slices.IndexFunc(steps, func(step history.Entry) bool { return lo.Some(tokenize(step.Text), unique) })
}
