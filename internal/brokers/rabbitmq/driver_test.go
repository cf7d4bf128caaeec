package rabbitmq

import (
	"errors"
	"testing"
	"testing/synctest"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/mqdup/mqdup/scenarios"
)

func TestAddressUsesTheScenarioLoginOrTheDefault(t *testing.T) {
	for expected, config := range map[string]scenarios.Broker{
		"amqp://guest:guest@127.0.0.1:1/%2F": {},
		"amqp://app:p%40ss@127.0.0.1:1/shop": {User: "app", Password: "p@ss", Database: "shop"},
	} {
		requireEqual(t, "URL", (&namespace{config: config}).Address([]string{"127.0.0.1:1"}).URL, expected)
	}
}

func TestHeadersAddedByTheBrokerAreOmitted(t *testing.T) {
	actual, err := encodePublishedHeaders(amqp.Table{
		"trace": "t-1", "x-delivery-count": 2, "x-acquired-count": 2, "x-death": []any{},
		"x-first-death-queue": "orders", "x-last-death-reason": "rejected",
	})
	requireNoError(t, err)
	requireEqual(t, "headers", actual, `{"trace":"t-1"}`)
}

func TestWaitUntilPollsUntilTheTimeout(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		start := time.Now()
		condition := func() (bool, error) { return time.Since(start) > 2*time.Second, nil }
		requireEqual(t, "timed out", errors.Is(waitUntil(t.Context(), time.Second, "the condition", condition), errTimeout), true)
		requireNoError(t, waitUntil(t.Context(), 2*time.Second, "the condition", condition))
	})
}
