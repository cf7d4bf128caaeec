// Package admin controls a running RabbitMQ cluster directly, not through a proxy: it calls the management API, and
// holds mqdup's own AMQP connections. All clients connect to the active node, so it leads every queue that they declare.
package admin

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"net/http"
	"regexp"
	"strings"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/mqdup/mqdup/internal/brokers"
	"github.com/mqdup/mqdup/internal/brokers/rabbitmq/topology"
)

// RequestTimeout limits each request that mqdup itself sends to the broker.
const RequestTimeout = 30 * time.Second

// Login is the administrator account, which the broker creates when it starts.
var Login = &amqp.PlainAuth{Username: "mqdup", Password: "mqdup"}

// NodeName returns RabbitMQ's name for Cluster.Nodes[index].
func NodeName(index int) string { return fmt.Sprintf("rabbit%d@localhost", index) }

type jsonObject = map[string]any

// CallAPI sends one request to the management API at addr. It decodes the response into result, unless result is nil.
func CallAPI(ctx context.Context, addr, method, path string, body jsonObject, result any) error {
	ctx, cancel := context.WithTimeout(ctx, RequestTimeout)
	defer cancel()
	encoded, err := json.Marshal(body)
	if err != nil {
		return err
	}
	request, err := http.NewRequestWithContext(ctx, method, "http://"+addr+"/api/"+path, bytes.NewReader(encoded))
	if err != nil {
		return err
	}
	request.SetBasicAuth(Login.Username, Login.Password)
	request.Header.Set("Content-Type", "application/json")
	response, err := (&http.Transport{DisableKeepAlives: true}).RoundTrip(request)
	if err != nil {
		return fmt.Errorf("%s %s: %w", method, path, err)
	}
	defer func() { _ = response.Body.Close() }()
	if response.StatusCode >= http.StatusMultipleChoices {
		reason, _ := io.ReadAll(io.LimitReader(response.Body, 1<<10))
		return fmt.Errorf("%s %s: %s: %s", method, path, response.Status, reason)
	}
	if result == nil {
		return nil
	}
	return json.NewDecoder(response.Body).Decode(result)
}

// CreateVhost creates a virtual host and its policies. RabbitMQ grants its creator every permission in it.
func CreateVhost(ctx context.Context, c *brokers.Cluster, name string, deadLetterSources []string) error {
	addr, settings := c.ActiveAddr("admin"), jsonObject{"default_queue_type": "classic"}
	if len(c.Nodes) > 1 {
		settings["default_queue_type"] = "quorum"
	}
	if err := CallAPI(ctx, addr, http.MethodPut, "vhosts/"+name, settings, nil); err != nil {
		return err
	}
	for policyName, policy := range buildPolicies(c.Version, deadLetterSources) {
		if err := CallAPI(ctx, addr, http.MethodPut, "policies/"+name+"/"+policyName, policy, nil); err != nil {
			return err
		}
	}
	return nil
}

// buildPolicies returns policies, by name, that disable the delivery limit, which would end a redelivery loop by dropping
// the message, and give deadLetterSources a dead-letter exchange. Only one policy applies to a queue, and never one
// with a key that the queue's type does not support.
func buildPolicies(version string, deadLetterSources []string) map[string]jsonObject {
	newPolicy := func(applyTo, pattern string, priority int, definition jsonObject) jsonObject {
		return jsonObject{"apply-to": applyTo, "pattern": pattern, "priority": priority, "definition": definition}
	}
	policies := map[string]jsonObject{}
	classic := jsonObject{"dead-letter-exchange": topology.DeadLetterExchange}
	quorum := maps.Clone(classic)
	if !strings.HasPrefix(version, "3.") { // RabbitMQ 3 has no default limit, and no value that means unlimited
		policies["unlimited"] = newPolicy("quorum_queues", ".*", 0, jsonObject{"delivery-limit": -1})
		quorum["delivery-limit"] = -1
	}
	if len(deadLetterSources) == 0 {
		return policies
	}
	quoted := make([]string, len(deadLetterSources))
	for i, name := range deadLetterSources {
		quoted[i] = regexp.QuoteMeta(name)
	}
	pattern := "^(" + strings.Join(quoted, "|") + ")$"
	policies["dead-letter-quorum"] = newPolicy("quorum_queues", pattern, 1, quorum)
	policies["dead-letter-classic"] = newPolicy("classic_queues", pattern, 1, classic)
	return policies
}
