// Command bench compares mqdup with alternative methods and with a lower bound on its run time, in one run on one machine.
// Run it from the repository root with `make bench`. Its arguments select sections.
package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"os"
	"os/signal"
	"slices"
	"time"

	"github.com/mqdup/mqdup/inject"
	"github.com/mqdup/mqdup/internal/engine"
	"github.com/mqdup/mqdup/internal/launch"
	"github.com/mqdup/mqdup/scenarios"
	"github.com/mqdup/mqdup/scenarios/loader"
)

type section struct {
	name    string
	measure func(context.Context) error
}

func main() {
	launch.RunWatchdog()
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	var failures []error
	measureRunsOf := func(paths ...string) func(context.Context) error {
		return func(ctx context.Context) error { return compareWithLowerBound(ctx, paths...) }
	}
	for _, s := range []section{
		{"kafka", measureKafkaCrash},
		{"proxy", measureProxyOverhead},
		{"scale", measureScaling},
		{"methods", compareMethods},
		{"go", measureRunsOf("scenarios/rabbitmq/right-inbox.yaml", "scenarios/kafka/right-inbox.yaml")},
		{"python", measureRunsOf("examples/python/right-pika.yaml", "examples/python/right-confluent-kafka.yaml")},
		{"node", measureRunsOf("examples/node/right-amqplib.yaml", "examples/node/right-kafkajs.yaml")},
		{"spring", measureRunsOf("examples/spring/right-spring-kafka.yaml")},
	} {
		if len(os.Args) == 1 || slices.Contains(os.Args[1:], s.name) {
			fmt.Printf("\n## %s\n\n", s.name)
			failures = append(failures, s.measure(ctx))
		}
	}
	stop()
	if err := errors.Join(failures...); err != nil {
		log.Fatal(err)
	}
}

func loadScenario(path string) (*scenarios.Scenario, error) {
	return loader.Load(path, loader.Options{Faults: inject.Names()})
}

func withRunner(runtime launch.Runtime, use func(*engine.Runner) error) error {
	runner, err := engine.New(runtime)
	if err != nil {
		return err
	}
	return errors.Join(use(runner), runner.Close())
}

func measureSeconds(f func() error) (seconds float64, err error) {
	start := time.Now()
	err = f()
	return time.Since(start).Seconds(), err
}

// computeMedian returns the upper median, or 0 if values is empty.
func computeMedian(values []float64) float64 {
	if len(values) == 0 {
		return 0
	}
	return slices.Sorted(slices.Values(values))[len(values)/2]
}
