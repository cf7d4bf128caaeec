package loader

// The spec types define the file format. Both decode and Schema read their tags.

type scenarioSpec struct {
	origin     `json:"-"`
	Name       string                `json:"name,omitempty" doc:"The name in reports. Default: the file name."`
	Broker     brokerSpec            `json:"broker" doc:"The broker that delivers the messages."`
	Stores     orderedMap[storeSpec] `json:"stores,omitempty" doc:"Every store that the consumer writes to, by a name of your choice."`
	Consumer   consumerSpec          `json:"consumer" doc:"The program under test."`
	Messages   []messageSpec         `json:"messages" doc:"The messages to publish, in order."`
	Faults     []string              `json:"faults,omitempty" doc:"The faults to inject. Default: every default fault."`
	Invariants []invariantSpec       `json:"invariants,omitempty" doc:"Checks in addition to the comparison with the baseline run."`
	Ignore     []string              `json:"ignore,omitempty" doc:"Excluded from the comparison: store, store.table or store.table.column."`
	Known      []knownFailureSpec    `json:"known,omitempty" doc:"Failures that are accepted until an expiry date."`
	Timeout    string                `json:"timeout,omitempty" doc:"The timeout of one trial. Default: 30s."`
	Thresholds orderedMap[rawScalar] `json:"thresholds,omitempty" doc:"The maximum value of a metric, such as duplicate_rate: 0.1%."`
}

type serverSpec struct {
	Image    string `json:"image,omitempty" doc:"A container image, to run another version of the server."`
	Port     int    `json:"port,omitempty" doc:"A fixed port, for a consumer that has one hard-coded."`
	Database string `json:"database,omitempty" doc:"A fixed database, Redis database number or RabbitMQ virtual host."`
	User     string `json:"user,omitempty" doc:"A fixed user name."`
	Password string `json:"password,omitempty" doc:"A fixed password. It is redacted in reports."`
}

type brokerSpec struct {
	origin             `json:"-"`
	Type               string         `json:"type" doc:"The type of broker."`
	Queue              string         `json:"queue,omitempty" doc:"RabbitMQ: the queue that the consumer reads."`
	Topic              string         `json:"topic,omitempty" doc:"Kafka: the topic that the consumer reads."`
	Partitions         int            `json:"partitions,omitempty" doc:"Kafka: the partition count of each input topic. Default: 1."`
	IdempotentProducer bool           `json:"idempotent_producer,omitempty" doc:"Kafka: the real producer is idempotent, so the broker deduplicates its retries."`
	DeadLetter         string         `json:"dead_letter,omitempty" doc:"The dead-letter queue or topic, which receives messages that fail."`
	Exchanges          []exchangeSpec `json:"exchanges,omitempty" doc:"RabbitMQ: exchanges to declare before the consumer starts."`
	Bindings           []bindingSpec  `json:"bindings,omitempty" doc:"RabbitMQ: bindings to declare before the consumer starts."`
	serverSpec
}

type exchangeSpec struct {
	origin `json:"-"`
	Name   string `json:"name" doc:"The exchange's name."`
	Type   string `json:"type,omitempty" doc:"The exchange's type. Default: direct."`
}

type bindingSpec struct {
	origin   `json:"-"`
	Exchange string `json:"exchange" doc:"The source exchange."`
	Key      string `json:"key,omitempty" doc:"The binding key."`
	Queue    string `json:"queue,omitempty" doc:"The destination queue. Default: the broker's queue."`
}

type storeSpec struct {
	origin         `json:"-"`
	Type           string      `json:"type" doc:"The type of store."`
	Name           string      `json:"name,omitempty" doc:"The queue or topic that the consumer publishes to. Default: the store's name."`
	Setup          rawSetup    `json:"setup,omitempty" doc:"Initializes the store: a file, a list of files, a directory of migrations or {command: ...}."`
	Expect         string      `json:"expect,omitempty" doc:"Tolerate duplicated effects (at-least-once) or lost effects (at-most-once)."`
	IdempotencyKey string      `json:"idempotency_key,omitempty" doc:"HTTP: a header, or body.FIELD; calls that share its value count once."`
	Routes         []routeSpec `json:"routes,omitempty" doc:"HTTP: the mock's responses."`
	serverSpec
}

type setupCommandSpec struct {
	origin  `json:"-"`
	Command rawScalar `json:"command" doc:"A shell command, run in the scenario's directory."`
}

type routeSpec struct {
	origin `json:"-"`
	Match  string   `json:"match" doc:"A method and a path, such as POST /charges/{id}."`
	Status int      `json:"status,omitempty" doc:"The response status. Default: 200."`
	Body   rawValue `json:"body,omitempty" doc:"The response body: a map or list as JSON, a string verbatim. ${uuid} is new for each call."`
	Effect bool     `json:"effect,omitempty" doc:"Whether a call has a side effect. Default: true for every method except GET, HEAD and OPTIONS, if the status is below 400."`
}

type consumerSpec struct {
	origin     `json:"-"`
	Command    rawScalar             `json:"command,omitempty" doc:"The shell command that starts the consumer, run in the scenario's directory or in its container."`
	Image      string                `json:"image,omitempty" doc:"A container image that contains the consumer."`
	Dockerfile string                `json:"dockerfile,omitempty" doc:"A Dockerfile, or its directory, to build the image from."`
	Build      rawScalar             `json:"build,omitempty" doc:"A shell command that runs once, before the first instance starts."`
	Env        orderedMap[rawScalar] `json:"env,omitempty" doc:"Environment variables, such as DATABASE_URL: ${db.url}."`
	Allow      []string              `json:"allow,omitempty" doc:"Other addresses that the consumer may connect to: host, host:port or :port."`
}

type messageSpec struct {
	origin     `json:"-"`
	ID         rawScalar            `json:"id,omitempty" doc:"AMQP's message-id, or the Kafka header message-id. Generated if omitted, absent if null."`
	Key        rawScalar            `json:"key,omitempty" doc:"Kafka's record key, or the routing key for an exchange."`
	Headers    orderedMap[rawValue] `json:"headers,omitempty" doc:"Message headers."`
	Body       rawValue             `json:"body,omitempty" doc:"A map or list is sent as JSON, a string verbatim, !!binary as bytes."`
	File       string               `json:"file,omitempty" doc:"A file whose bytes are the body."`
	To         rawScalar            `json:"to,omitempty" doc:"Another input queue or topic."`
	Exchange   rawScalar            `json:"exchange,omitempty" doc:"RabbitMQ: publish to this exchange, with key as the routing key."`
	Count      int                  `json:"count,omitempty" doc:"The number of messages to generate from this entry. ${n} and ${uuid} make them distinct."`
	Properties propertiesSpec       `json:"properties,omitempty" doc:"RabbitMQ: additional AMQP properties."`
}

type propertiesSpec struct {
	origin          `json:"-"`
	Type            rawScalar `json:"type,omitempty" doc:"The message's type."`
	CorrelationID   rawScalar `json:"correlation_id,omitempty" doc:"The correlation id."`
	ReplyTo         rawScalar `json:"reply_to,omitempty" doc:"The queue for replies."`
	AppID           rawScalar `json:"app_id,omitempty" doc:"The publishing application."`
	ContentEncoding rawScalar `json:"content_encoding,omitempty" doc:"The body's encoding."`
	ContentType     rawScalar `json:"content_type,omitempty" doc:"The body's media type. Default: application/json for a map, a list or a .json file."`
}

type invariantSpec struct {
	origin `json:"-"`
	Name   string    `json:"name,omitempty" doc:"The name in reports. Default: a description of the check."`
	Store  string    `json:"store" doc:"The store to check."`
	Unique string    `json:"unique,omitempty" doc:"A key whose values must be unique: table.column, or table.a, b for a composite key."`
	Query  string    `json:"query,omitempty" doc:"A query in the store's query language."`
	Equals rawEquals `json:"equals,omitempty" doc:"The expected result: a value, arithmetic on ${messages}, or {store, query} for the result of another query."`
	Count  rawScalar `json:"count,omitempty" doc:"The expected number of calls, published messages or query rows: a number, or arithmetic on ${messages}."`
}

type storeQuerySpec struct {
	origin `json:"-"`
	Store  string `json:"store" doc:"The other store."`
	Query  string `json:"query" doc:"A query in that store's query language."`
}

type knownFailureSpec struct {
	origin        `json:"-"`
	Fault         string `json:"fault" doc:"The fault that exposes the failure."`
	ViolationKind string `json:"harm" doc:"The kind of violation that is accepted."`
	Store         string `json:"store,omitempty" doc:"The store in which the violation occurs."`
	Reason        string `json:"reason" doc:"Why the failure is accepted."`
	ExpiryDate    string `json:"until" doc:"The last day on which the failure is accepted, as YYYY-MM-DD in UTC."`
}
