package transport

import (
	"context"
	"errors"
	"fmt"
	"log"
	"net"
	"net/http"
	"os"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"github.com/prometheus/client_golang/prometheus/promhttp"
)

// DuplicatesError is ErrDuplicate for a batch: the whole batch is acknowledged, and the value is its duplicate count.
type DuplicatesError int

func (d DuplicatesError) Error() string { return fmt.Sprintf("%d duplicates", int(d)) }

type handler = func(context.Context, []Message) error

// withMetrics wraps handle to count processed and duplicate messages, return nil for duplicates, and log errors. The
// counters are served on METRICS_ADDR, if that is set.
func withMetrics(handle handler) (handler, error) {
	registry := prometheus.NewRegistry()
	counter := func(name, help string) prometheus.Counter {
		return promauto.With(registry).NewCounter(prometheus.CounterOpts{Name: name, Help: help})
	}
	consumed := counter("mq_messages_consumed_total", "Messages handled, duplicates included.")
	duplicates := counter("mq_duplicate_messages_total", "Messages skipped because they were seen before.")

	return func(ctx context.Context, batch []Message) error {
		var duplicateCount DuplicatesError
		if err := handle(ctx, batch); err != nil && !errors.As(err, &duplicateCount) {
			log.Printf("message %q: %v", batch[0].ID, err)
			return err
		}
		consumed.Add(float64(len(batch)))
		duplicates.Add(float64(duplicateCount))
		return nil
	}, serveMetrics(registry)
}

func serveMetrics(registry *prometheus.Registry) error {
	address := os.Getenv("METRICS_ADDR")
	if address == "" {
		return nil
	}
	listener, err := new(net.ListenConfig).Listen(context.Background(), "tcp", address)
	if err != nil {
		return fmt.Errorf("METRICS_ADDR: %w", err)
	}
	server := http.Server{Handler: promhttp.HandlerFor(registry, promhttp.HandlerOpts{}), ReadHeaderTimeout: time.Second}
	go func() { log.Printf("metrics: %v", server.Serve(listener)) }()
	return nil
}
