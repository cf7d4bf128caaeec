// Package admin sends mqdup's own requests to Kafka. It uses the broker's names, and has no concept of a trial.
package admin

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// requestTimeout bounds every wait for the broker. It allows for a leader election under CPU contention.
const requestTimeout = time.Minute

var errEmptyResponse = errors.New("the broker's response omits the requested item")

// Client caches no leader or coordinator, so it keeps working after a node is killed or restarted.
type Client struct {
	kafka   *kgo.Client
	options []kgo.Opt // to create further clients for the same broker
}

// NewClient returns a client for the broker that options identify. It does not connect yet.
func NewClient(options ...kgo.Opt) (*Client, error) {
	options = append(options,
		kgo.ClientID("mqdup"), kgo.DisableClientMetrics(), kgo.MetadataMinAge(10*time.Millisecond),
		kgo.RetryBackoffFn(func(int) time.Duration { return 10 * time.Millisecond }))
	kafka, err := kgo.NewClient(options...)
	return &Client{kafka: kafka, options: options}, err
}

// Close closes the client's connections.
func (c *Client) Close() { c.kafka.Close() }

// Retry calls attempt until it succeeds, returns a non-retriable Kafka error, or requestTimeout expires.
// Kafka does not notify clients when a leader or coordinator is ready, so they must poll.
func Retry(ctx context.Context, operation string, attempt func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	for backoff := time.Millisecond; ; backoff = min(backoff+backoff/2, 100*time.Millisecond) {
		err := attempt(ctx)
		if err == nil {
			return nil
		}
		kafkaErr, ok := errors.AsType[*kerr.Error](err)
		if ok && !kafkaErr.Retriable && !errors.Is(err, kerr.ConcurrentTransactions) || errors.Is(err, kgo.ErrClientClosed) {
			return fmt.Errorf("%s: %w", operation, err)
		}
		select {
		case <-ctx.Done():
			return fmt.Errorf("%s: %w; last error: %w", operation, ctx.Err(), err)
		case <-time.After(backoff):
		}
	}
}

// sendRequest sends request to target once, and returns the result of handle for the response.
func sendRequest[R kmsg.Response](ctx context.Context, target kmsg.Requestor, request kmsg.Request, handle func(R) error) error {
	response, err := target.Request(ctx, request)
	if err != nil {
		return err
	}
	return handle(response.(R))
}

// checkErrorCode returns the error for code, or nil if it is one of ignored.
func checkErrorCode(code int16, ignored ...*kerr.Error) error {
	if slices.Contains(ignored, kerr.TypedErrorForCode(code)) {
		return nil
	}
	return kerr.ErrorForCode(code)
}
