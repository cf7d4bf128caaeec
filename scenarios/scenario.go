// Package scenarios is the model of a scenario. Package loader builds it from a YAML file.
package scenarios

import (
	"math/big"
	"time"

	"github.com/mqdup/mqdup/scenarios/internal/template"
)

// Scenario is one loaded and validated scenario file.
type Scenario struct {
	Name          string
	Broker        Broker
	Stores        []Store // in source order
	Consumer      Consumer
	Messages      []Message
	Faults        []string // empty means every default fault
	Invariants    []Invariant
	Ignore        []string
	KnownFailures []KnownFailure
	Timeout       time.Duration
	Thresholds    []Threshold

	Path      string   // as the user specified it
	Directory string   // absolute; the consumer's working directory
	Source    string   // the file's text, with references unexpanded
	Secrets   []string // passwords and values of ${env.NAME}, which must be redacted in all output

	Env            map[string]string // the values of the ${env.NAME} references, read at load time
	IDPrefix       string            // prefix of generated message ids
	GeneratorError error             // returned by MessageGenerator: lists the messages whose id or body is constant
	// DetectQuoting returns the quoting context of each part of a shell command. The loader sets it, so that this
	// package needs no shell parser. If it is nil, ExpandCommand assumes that no reference is quoted.
	DetectQuoting func(command template.Template) ([]Quoting, error)
}

// Server contains the settings that brokers and stores share.
type Server struct {
	Type     string
	Image    string
	Port     int // the port of the server's proxy; 0 means any free port
	Database string
	User     string
	Password string
}

// Broker is the server that delivers the messages.
type Broker struct {
	Server
	Input                 string // `queue` or `topic`
	Partitions            int    // of each input topic; at least 1
	HasExplicitPartitions bool   // false if Partitions is the default, which a soak may raise
	IdempotentProducer    bool
	DeadLetter            string // receives the messages that the consumer rejects, unless the consumer declares its own
	Exchanges             []Exchange
	Bindings              []Binding
}

// Exchange is a RabbitMQ exchange that is declared before the consumer starts.
type Exchange struct {
	Name string
	Type string
}

// Binding routes from an exchange to a queue.
type Binding struct {
	Exchange string
	Key      string
	Queue    string
}

// Store is a database, HTTP mock, queue or topic that receives the consumer's effects.
type Store struct {
	Server
	Name           string // the key under `stores`
	Output         string // `name`: the queue or topic of an output store
	Setup          Setup
	Guarantee      string // "", "at-least-once" or "at-most-once"
	IdempotencyKey string
	Routes         []Route
}

// Setup initializes a store before the consumer starts, with either scripts, in order, or a command.
type Setup struct {
	Scripts []Script
	Command string // unexpanded; see Scenario.ExpandCommand
}

// Script is a setup file in the store's query language.
type Script struct {
	Path string
	Text string
}

// Route is a response of the HTTP mock.
type Route struct {
	Match         string // "POST /charges", in the pattern syntax of net/http
	Status        int
	Body          string // with ${uuid} unexpanded
	HasSideEffect *bool  // nil means true for a successful call with any method except GET, HEAD and OPTIONS
}

// Consumer is the program under test.
type Consumer struct {
	Command          string // unexpanded; see Scenario.ExpandCommand
	Image            string
	Dockerfile       string            // absolute path of the file
	Build            string            // an expanded script for `sh -c`; runs once, before the first instance starts
	Env              map[string]string // the values are unexpanded; see Scenario.Expand
	AllowedAddresses []string          // addresses other than the proxies that it may connect to
}

// Message is one entry of `messages`, with ${n} and ${uuid} unexpanded.
type Message struct {
	Count       int
	FirstNumber int // ${n} of its first copy, from 1
	GenerateID  bool
	ID, Key     template.Template
	Body        template.Template // nil if the message has no body
	Headers     func(number int) []Header
	Destination template.Template
	Exchange    template.Template
	ContentType template.Template
	Properties  map[string]template.Template
}

// Envelope is a message as it is published.
type Envelope struct {
	Name        string // unique in the scenario and valid in a trial id; equal to ID if ID is both
	ID          string // empty if absent
	Key         string // Kafka's record key; RabbitMQ's routing key if Exchange is set
	Headers     []Header
	Body        []byte
	ContentType string
	Destination string            // the queue or topic; Broker.Input unless the message sets `to`
	Exchange    string            // RabbitMQ: publish to this exchange instead of directly to Destination
	Properties  map[string]string // additional AMQP properties: type, correlation_id, reply_to, app_id, content_encoding
}

// Header is a message header.
type Header struct {
	Name  string
	Value any // a string, []byte, int64, float64, bool, nil, []any or map[string]any
}

// Invariant is a user-defined check on one store, or between two.
type Invariant struct {
	Name                  string
	Store                 string
	Unique                string                          // "table.column", or "table.a, b" for a composite key
	Query                 string                          // in the store's query language
	Equals                *string                         // the expected result of Query
	Count                 *int                            // the expected number of calls, published messages, or rows of Query
	EqualsQuery           *StoreQuery                     // another query, whose rows must equal those of Query
	DependsOnMessageCount bool                            // Equals or Count is arithmetic on ${messages}
	Formula               func(messageCount int) *big.Rat // computes Equals or Count, if DependsOnMessageCount is set
	Line                  int
}

// StoreQuery is the {store, query} form of `equals`: a query in the language of the named store.
type StoreQuery struct {
	Store string
	Query string
}

// KnownFailure is a failure that is accepted until ExpiryDate.
type KnownFailure struct {
	Fault         string
	ViolationKind string
	Store         string
	Reason        string
	ExpiryDate    time.Time // the last day on which it is accepted, in UTC
	Line          int
}

// Threshold is the maximum value of a metric. A run that exceeds it fails.
type Threshold struct {
	MetricName string  // such as "max_lag", or "db.latency_p99" for a store's metric
	Max        float64 // seconds for a duration, a fraction for a rate
	Line       int
}

// Address contains the values of ${NAME.url}, ${NAME.host} and the other fields of one server.
type Address struct {
	URL, Host, Port, User, Password, Database, JDBC string
}
