package loader

import (
	"cmp"
	"slices"
	"strings"

	"github.com/samber/lo"

	"github.com/mqdup/mqdup/scenarios"
)

const (
	brokerName = "broker"
	rabbitMQ   = "rabbitmq"
	kafka      = "kafka"
)

// serverType describes what a file may specify for one type of broker or store.
type serverType struct {
	names          []string // the canonical name, then its aliases
	keys           []string // the valid keys, other than those that all brokers or all stores have
	addressFields  []string // the valid fields of ${NAME.field}
	requiredBroker string   // for an output store, the type of broker that hosts it
}

var (
	databaseKeys = strings.Fields("setup image port database user password")
	hostFields   = strings.Fields("url host port")
	loginFields  = strings.Fields("url host port user password database")
	sqlFields    = strings.Fields("url host port user password database jdbc")

	brokerTypes = []serverType{
		{names: []string{rabbitMQ}, keys: strings.Fields("queue exchanges bindings database user password"), addressFields: loginFields},
		{names: []string{kafka}, keys: strings.Fields("topic partitions idempotent_producer"), addressFields: hostFields},
	}
	storeTypes = []serverType{
		{names: []string{"postgres", "postgresql"}, keys: databaseKeys, addressFields: sqlFields},
		{names: []string{"mysql", "mariadb"}, keys: databaseKeys, addressFields: sqlFields},
		{names: []string{"mongodb", "mongo"}, keys: databaseKeys, addressFields: loginFields},
		{names: []string{"redis"}, keys: databaseKeys, addressFields: loginFields},
		{names: []string{"http"}, keys: strings.Fields("port idempotency_key routes"), addressFields: hostFields},
		{names: []string{"queue"}, keys: []string{"name"}, addressFields: loginFields, requiredBroker: rabbitMQ},
		{names: []string{"topic"}, keys: []string{"name"}, addressFields: hostFields, requiredBroker: kafka},
	}
)

func listTypeNames(types []serverType) []string {
	return lo.FlatMap(types, func(t serverType, _ int) []string { return t.names })
}

func findServerType(name string) (serverType, bool) {
	return lo.Find(slices.Concat(brokerTypes, storeTypes), func(t serverType) bool { return slices.Contains(t.names, name) })
}

// getInputKey returns the key that names a broker's input. It is also the type of that broker's output stores.
func getInputKey(brokerType string) string { return lo.Ternary(brokerType == kafka, "topic", "queue") }

// parseServer parses the keys that brokers and stores share. The result's Type is empty if typeName is missing or unknown.
func (l *loader) parseServer(name string, parent origin, typeName string, spec serverSpec, types []serverType) scenarios.Server {
	server := scenarios.Server{Image: spec.Image, Port: spec.Port, Database: spec.Database, User: spec.User, Password: spec.Password}
	l.addSecret(spec.Password)
	if !l.requireKey(parent, "type", suggestChoice("", listTypeNames(types))) {
		return server
	}
	typeName = l.parseChoice(parent.get("type"), typeName, "type", listTypeNames(types))
	ownType, ok := findServerType(typeName)
	if !ok {
		return server
	}
	server.Type = ownType.names[0]
	if typeName == "mariadb" {
		server.Image = cmp.Or(server.Image, "mariadb:11.4")
	}
	allKeys := lo.FlatMap(types, func(t serverType, _ int) []string { return t.keys })
	l.rejectKeys(parent, "the type "+typeName, lo.Without(allKeys, ownType.keys...)...)
	if l.checkRange(parent, "port", server.Port, 1, maxPort) && server.Port != 0 {
		if otherName, exists := l.serversByPort[server.Port]; exists {
			l.rejectNode(parent.get("port"), "%q is also pinned to this port; use a different port for each server", otherName)
		}
		l.serversByPort[server.Port] = name
	}
	return server
}

var exchangeTypes = []string{"direct", "topic", "fanout", "headers"}

func (l *loader) loadBroker(spec brokerSpec) {
	if spec.node == nil {
		return
	}
	l.rejectWrongInputKey(spec)
	l.Broker = scenarios.Broker{
		Server:                l.parseServer(brokerName, spec.origin, spec.Type, spec.serverSpec, brokerTypes),
		Input:                 cmp.Or(spec.Queue, spec.Topic),
		Partitions:            max(spec.Partitions, 1),
		HasExplicitPartitions: spec.Partitions > 0,
		IdempotentProducer:    spec.IdempotentProducer,
		DeadLetter:            spec.DeadLetter,
	}
	if l.Broker.Type != "" && l.Broker.Input == "" {
		hint := "specify the one that the consumer reads"
		if len(spec.Exchanges) > 0 {
			hint += "; if its name is generated at startup, write any name and set `exchange` on the messages"
		}
		l.requireKey(spec.origin, getInputKey(l.Broker.Type), hint)
	}
	l.checkRange(spec.origin, "partitions", spec.Partitions, 1, maxPartitions)
	if spec.DeadLetter != "" && spec.DeadLetter == l.Broker.Input {
		l.rejectNode(spec.get("dead_letter"), "`dead_letter` names the input; specify the queue or topic that receives failed messages")
	}
	for _, exchange := range spec.Exchanges {
		l.requireKey(exchange.origin, "name", "specify the exchange's name")
		exchangeType := "direct"
		if n := exchange.get("type"); n != nil {
			exchangeType = l.parseChoice(n, exchange.Type, "exchange type", exchangeTypes)
		}
		l.Broker.Exchanges = append(l.Broker.Exchanges, scenarios.Exchange{Name: exchange.Name, Type: exchangeType})
	}
	for _, binding := range spec.Bindings {
		l.requireKey(binding.origin, "exchange", "specify the source exchange")
		queue := cmp.Or(binding.Queue, l.Broker.Input)
		l.Broker.Bindings = append(l.Broker.Bindings, scenarios.Binding{Exchange: binding.Exchange, Key: binding.Key, Queue: queue})
	}
}

// rejectWrongInputKey rejects `queue` in place of `topic` on Kafka, and the reverse on RabbitMQ.
func (l *loader) rejectWrongInputKey(spec brokerSpec) {
	brokerType, ok := findServerType(normalizeName(spec.Type))
	if !ok {
		return
	}
	expectedKey := getInputKey(brokerType.names[0])
	for _, entry := range spec.entries {
		if key := entry.key.text; (key == "queue" || key == "topic") && key != expectedKey && spec.get(expectedKey) == nil {
			l.rejectNode(entry.key, "%s has no `%s`; write `%s`", brokerType.names[0], key, expectedKey)
		}
	}
}
