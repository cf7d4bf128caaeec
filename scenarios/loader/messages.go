package loader

import (
	"cmp"
	"errors"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/samber/lo"
	"go.yaml.in/yaml/v4"

	"github.com/mqdup/mqdup/scenarios"
	"github.com/mqdup/mqdup/scenarios/internal/template"
)

func (l *loader) loadMessages(specs []messageSpec) {
	totalBytes := 0
	for _, spec := range specs {
		message := l.parseMessage(spec)
		l.Messages = append(l.Messages, message)
		totalBytes += message.Count * estimateMessageSize(message, spec)
		switch n := cmp.Or(spec.get("count"), spec.node); {
		case l.MessageCount() > maxMessages:
			l.rejectNode(n, "there are more than %d messages; use fewer, and `mqdup soak` for load", maxMessages)
			return
		case totalBytes > maxTotalBytes:
			l.rejectNode(n, "the messages total more than %d MiB; use fewer or smaller ones", maxTotalBytes/mib)
			return
		}
	}
	l.IDPrefix = l.findUnusedIDPrefix()
	l.GeneratorError = l.checkMessagesAreDistinct(specs)
}

func (l *loader) parseMessage(spec messageSpec) scenarios.Message {
	message := scenarios.Message{
		Count:       1,
		FirstNumber: l.MessageCount() + 1,
		GenerateID:  spec.getNullable("id") == nil,
		ID:          l.parseTemplate(spec.ID.node, messageScope),
		Key:         l.parseTemplate(spec.Key.node, messageScope),
		Headers:     l.parseHeaders(spec.Headers),
		Destination: l.parseTemplate(spec.To.node, messageScope),
		Exchange:    l.parseTemplate(spec.Exchange.node, messageScope),
		Properties:  map[string]template.Template{},
	}
	if l.checkRange(spec.origin, "count", spec.Count, 1, maxMessages) {
		message.Count = max(spec.Count, 1)
	}
	if l.Broker.Type == kafka {
		l.rejectKeys(spec.origin, kafka, "exchange", "properties")
	}
	if l.Broker.Type == rabbitMQ && len(message.ID.Render(maxMessages)) > maxIDBytes {
		l.rejectNode(spec.ID.node, "AMQP limits an id to %d bytes; shorten it", maxIDBytes)
	}
	var isJSON bool
	if message.Body, isJSON = l.parseMessageBody(spec); isJSON {
		message.ContentType = template.Template{{Text: "application/json"}}
	}
	for _, property := range cmp.Or(spec.Properties.node, &node{}).entries {
		if value := l.parseTemplate(property.value, messageScope); property.key.text == "content_type" {
			message.ContentType = value
		} else {
			message.Properties[property.key.text] = value
		}
	}
	return message
}

// parseMessageBody returns the body that `body` or `file` specifies, which is nil for `body: null`.
func (l *loader) parseMessageBody(spec messageSpec) (body template.Template, isJSON bool) {
	switch file := spec.get("file"); {
	case file != nil && spec.getNullable("body") != nil:
		l.rejectNode(file, "`body` and `file` are mutually exclusive; remove one of them")
	case file != nil:
		text := string(l.readRegularFile(file, l.resolvePath(spec.File), maxBodyBytes))
		if len(text) > maxBodyBytes {
			l.rejectNode(file, "the file is larger than %d MiB; use a smaller one", maxBodyBytes/mib)
		}
		if isJSON = strings.EqualFold(filepath.Ext(spec.File), ".json"); isJSON {
			text = strings.TrimPrefix(text, byteOrderMark)
		}
		return template.Template{{Text: text}}, isJSON
	case spec.Body.node != nil:
		return l.parseBody(spec.Body.node, messageScope), spec.Body.kind != yaml.ScalarNode
	case spec.getNullable("body") == nil:
		l.requireKey(spec.origin, "body", "set `body` or `file`, or `body: null` to send no body")
	}
	return nil, false
}

// checkMessagesAreDistinct returns an error for each constant id or body, which Scenario.MessageGenerator would repeat.
func (l *loader) checkMessagesAreDistinct(specs []messageSpec) error {
	const prefix = "this message cannot be made distinct: "
	var errs []error
	for i, message := range l.Messages {
		if n := specs[i].get("id"); n != nil && !message.ID.HasReferences() {
			const hint = `omit it, or write one such as "m-${n}"`
			errs = append(errs, validationError{n.position, l.Path, prefix + "its id is constant; " + hint})
		}
		if n := cmp.Or(specs[i].get("body"), specs[i].node); !message.Body.HasReferences() {
			const hint = "put ${n} or ${uuid} in a `body`, as in {order: \"o-${n}\"}"
			errs = append(errs, validationError{n.position, l.Path, prefix + "its body is constant; " + hint})
		}
	}
	return errors.Join(errs[:min(len(errs), maxErrors)]...)
}

// estimateMessageSize returns the approximate size of one copy of message, in bytes.
func estimateMessageSize(message scenarios.Message, spec messageSpec) int {
	others := lo.Filter(spec.entries, func(entry mapEntry, _ int) bool { return entry.key.text != "body" })
	return len(message.Body.Render(message.FirstNumber)) + lo.SumBy(others, func(e mapEntry) int { return estimateNodeSize(e.value) })
}

func estimateNodeSize(n *node) int {
	estimateEntrySize := func(entry mapEntry) int { return estimateNodeSize(entry.key) + estimateNodeSize(entry.value) }
	return 1 + len(n.text) + lo.SumBy(n.items, estimateNodeSize) + lo.SumBy(n.entries, estimateEntrySize)
}

// findUnusedIDPrefix returns a prefix with which no generated id, the prefix plus a message number, equals an explicit id.
func (l *loader) findUnusedIDPrefix() string {
	usedPrefixes := map[string]bool{}
	for _, message := range l.Messages {
		id := message.ID.Render(message.FirstNumber)
		prefix := strings.TrimRight(id, "0123456789")
		number, err := strconv.Atoi(id[len(prefix):])
		if message.ID.HasReferences() || err == nil && number >= 1 && number <= l.MessageCount() && l.FindMessage(number).GenerateID {
			usedPrefixes[prefix] = true
		}
	}
	prefix := "m-"
	for usedPrefixes[prefix] {
		prefix = "m" + prefix
	}
	return prefix
}
