package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"time"

	"github.com/alicebob/miniredis/v2"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/mqdup/mqdup/internal/engine"
	"github.com/mqdup/mqdup/internal/launch"
)

// measureKafkaCrash compares the duration of one crash trial, and of the demo, with that of a typical hand-written crash test.
func measureKafkaCrash(ctx context.Context) error {
	s, err := loadScenario("scenarios/demo/right.yaml")
	if err != nil {
		return err
	}
	var trialSeconds []float64
	if err := withRunner(launch.Embedded, func(runner *engine.Runner) error {
		for _, trial := range runner.Run(ctx, s, engine.Options{Faults: []string{"crash"}, Jobs: 1}).Trials[1:] {
			trialSeconds = append(trialSeconds, trial.Seconds)
		}
		return nil
	}); err != nil {
		return err
	}
	handWrittenSeconds, err := measureSeconds(func() error { return runHandWrittenTest(ctx) })
	if err != nil {
		return err
	}
	median := computeMedian(trialSeconds)
	fmt.Printf("Hand-written crash test: %.1f s. One crash trial: %.3f s, %.0f times faster.\n",
		handWrittenSeconds, median, handWrittenSeconds/median)

	outputDirectory, err := os.MkdirTemp("", "mqdup-bench")
	if err != nil {
		return err
	}
	defer os.RemoveAll(outputDirectory)
	for _, demo := range []struct {
		consumer, path string
		expectedStatus int
	}{
		{"correct", "scenarios/demo/right.yaml", 0},
		{"faulty", "scenarios/demo/wrong.yaml", 1},
	} {
		command := exec.CommandContext(ctx, "bin/mqdup", "run", demo.path, "--runtime", "embedded", "--out", outputDirectory)
		elapsed, err := measureSeconds(command.Run)
		if actual := command.ProcessState.ExitCode(); actual != demo.expectedStatus {
			return errors.Join(fmt.Errorf("%s: expected exit status %d, actual %d", demo.path, demo.expectedStatus, actual), err)
		}
		fmt.Printf("Demo, %s consumer: %.1f s, %.0f times faster.\n", demo.consumer, elapsed, handWrittenSeconds/elapsed)
	}
	return nil
}

// runHandWrittenTest kills the consumer at its commit, starts another, and waits until that one commits.
// The second commit requires the killed member's session to expire.
func runHandWrittenTest(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, 2*time.Minute)
	defer cancel()
	cache, err := miniredis.Run()
	if err != nil {
		return err
	}
	defer cache.Close()
	broker, err := kfake.NewCluster(kfake.NumBrokers(1), kfake.SeedTopics(1, "orders"))
	if err != nil {
		return err
	}
	defer broker.Close()
	commits := make(chan struct{}, 2)
	broker.ControlKey(int16(kmsg.OffsetCommit), func(kmsg.Request) (kmsg.Response, error, bool) {
		broker.KeepControl()
		select {
		case commits <- struct{}{}:
		default:
		}
		return nil, nil, true // the broker sends no response
	})
	producer, err := kgo.NewClient(kgo.SeedBrokers(broker.ListenAddrs()...))
	if err != nil {
		return err
	}
	defer producer.Close()
	if err := producer.ProduceSync(ctx, &kgo.Record{
		Topic: "orders", Value: []byte(`{"order_id":"o-1","account":"ada","cents":100}`),
		Headers: []kgo.RecordHeader{{Key: "message-id", Value: []byte("m-1")}},
	}).FirstErr(); err != nil {
		return err
	}
	for range 2 {
		consumer := exec.CommandContext(ctx, "bin/consumers", "right-redis-script")
		consumer.Env = []string{"KAFKA_BROKERS=" + broker.ListenAddrs()[0], "REDIS_URL=redis://" + cache.Addr()}
		if err := consumer.Start(); err != nil {
			return err
		}
		select {
		case <-commits:
		case <-ctx.Done():
		}
		_ = consumer.Process.Kill()
		_ = consumer.Wait()
	}
	if balance := cache.HGet("balances", "ada"); ctx.Err() != nil || balance != "100" {
		return errors.Join(fmt.Errorf("the hand-written test expected the balance 100, actual %q", balance), ctx.Err())
	}
	return nil
}
