package codec

import (
	"net"
	"reflect"
	"regexp"
	"regexp/syntax"
	"strconv"
	"strings"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// NameMapper maps the consumer's topics, groups and transactional ids to the broker's names. Each trial has a
// unique prefix, so trials can share a broker even if the consumer's names are hard-coded.
type NameMapper struct {
	Prefix        string            // ends with its only dot
	TopicPrefixes map[string]string // overrides Prefix for topics whose log was replaced
}

func (m *NameMapper) selectPrefix(name string, isTopic bool) string {
	if prefix, ok := m.TopicPrefixes[name]; ok && isTopic {
		return prefix
	}
	return m.Prefix
}

// BrokerTopic returns the broker's name for topic.
func (m *NameMapper) BrokerTopic(topic string) string { return m.selectPrefix(topic, true) + topic }

// AddPrefixes rewrites the names in request to the broker's names.
func (m *NameMapper) AddPrefixes(request kmsg.Request) {
	add := func(name string, isTopic bool) (string, bool) { return m.selectPrefix(name, isTopic) + name, true }
	rewriter{rename: add}.walk(reflect.ValueOf(request), "")
}

// StripPrefixes rewrites a request or response to the consumer's names, and removes the list entries of other
// trials. It replaces the address of each node with addresses[nodeID], a host:port.
func (m *NameMapper) StripPrefixes(message any, addresses []string) {
	strip := func(brokerName string, isTopic bool) (string, bool) {
		prefix, name, _ := strings.Cut(brokerName, ".")
		return name, prefix+"." == m.selectPrefix(name, isTopic)
	}
	rewriter{rename: strip, addresses: addresses}.walk(reflect.ValueOf(message), "")
}

// PrefixPattern restricts a subscription regex, which the broker matches against whole names, to this trial's topics.
func (m *NameMapper) PrefixPattern(pattern string) string {
	parsed, err := syntax.Parse(pattern, syntax.Perl)
	if err != nil {
		return pattern // the broker reports the syntax error to the client
	}
	removeStartAnchors(parsed)
	prefixes := regexp.QuoteMeta(m.Prefix)
	for _, prefix := range m.TopicPrefixes {
		prefixes += "|" + regexp.QuoteMeta(prefix)
	}
	return "(?:" + prefixes + ")(?:" + parsed.String() + ")"
}

func removeStartAnchors(re *syntax.Regexp) {
	if re.Op == syntax.OpBeginText || re.Op == syntax.OpBeginLine {
		re.Op = syntax.OpEmptyMatch
	}
	for _, sub := range re.Sub {
		removeStartAnchors(sub)
	}
}

// rewriter traverses any kmsg request or response, relying on field names being the same in every API.
// It skips the subscriptions and assignments of classic groups, which only clients interpret.
type rewriter struct {
	rename    func(name string, isTopic bool) (renamed string, keep bool)
	addresses []string
}

// walk rewrites v, the value of the named field. It returns false if the list entry that contains v must be removed.
func (r rewriter) walk(v reflect.Value, field string) (keep bool) {
	switch v.Kind() {
	case reflect.Pointer:
		return v.IsNil() || r.walk(v.Elem(), field)
	case reflect.String:
		return r.walkString(v, field)
	case reflect.Struct:
		return r.walkStruct(v)
	case reflect.Slice:
		if kind := v.Type().Elem().Kind(); kind == reflect.Struct || kind == reflect.String {
			r.walkList(v, field)
		}
	}
	return true
}

func (r rewriter) walkString(v reflect.Value, field string) bool {
	isTopic := false
	switch field {
	case "Topic", "SubscribedTopicNames", "SubscribedTopics":
		isTopic = true
	case "Group", "Groups", "TransactionID", "TransactionalID", "CoordinatorKey", "CoordinatorKeys", "Key":
	default:
		return true
	}
	if v.Len() == 0 {
		return true
	}
	name, keep := r.rename(v.String(), isTopic)
	v.SetString(name)
	return keep
}

func (r rewriter) walkList(list reflect.Value, field string) {
	length := 0
	for i := range list.Len() {
		if r.walk(list.Index(i), field) {
			list.Index(length).Set(list.Index(i))
			length++
		}
	}
	list.SetLen(length)
}

func (r rewriter) walkStruct(v reflect.Value) bool {
	keep := true
	for i := range v.NumField() {
		switch field := v.Type().Field(i).Name; field {
		case "UnknownTags":
		case "Host":
			r.rewriteAddress(v)
		case "ResourceName":
			if v.FieldByName("ResourceType").Interface() == kmsg.ConfigResourceTypeTopic {
				keep = r.walk(v.Field(i), "Topic") && keep
			}
		default:
			keep = r.walk(v.Field(i), field) && keep
		}
	}
	return keep
}

func (r rewriter) rewriteAddress(broker reflect.Value) {
	if nodeID := broker.FieldByName("NodeID").Int(); nodeID >= 0 && nodeID < int64(len(r.addresses)) {
		host, portText, _ := net.SplitHostPort(r.addresses[nodeID])
		port, _ := strconv.ParseInt(portText, 10, 32)
		broker.FieldByName("Host").SetString(host)
		broker.FieldByName("Port").SetInt(port)
	}
}
