package main

import (
	"context"
	"fmt"
	"math/rand/v2"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/mqdup/mqdup/internal/engine"
	"github.com/mqdup/mqdup/internal/launch"
	"github.com/mqdup/mqdup/reports"
	"github.com/mqdup/mqdup/scenarios"
	"github.com/mqdup/mqdup/verify"
)

const (
	// The random method makes killCount kills, and closes a server's connections after every second one.
	killCount   = 15
	backlogSize = 20
)

// newPublishTwiceMethod publishes every message twice.
func newPublishTwiceMethod(s *scenarios.Scenario) method {
	messages := s.Envelopes()
	return method{messages, func(d *driver) {
		for range messages {
			d.publishNext(1)
			d.PublishMessages(d.publishedCount)
		}
	}}
}

// newRandomMethod injects kills and connection losses at random times under a constant backlog. It has every optimization
// that needs no knowledge of the steps: dead Kafka members are evicted, and each fault comes within milliseconds of a step.
func newRandomMethod(s *scenarios.Scenario) method {
	servers := []string{"broker"}
	for _, store := range s.Stores {
		if store.Output == "" {
			servers = append(servers, store.Name)
		}
	}
	messages := s.Envelopes()
	generate, err := s.MessageGenerator()
	canRefill := err == nil
	if canRefill {
		messages = nil
		for number := range 2 * killCount * backlogSize {
			messages = append(messages, generate(number+1))
		}
	}
	return method{messages, func(d *driver) {
		random := rand.New(rand.NewPCG(1, 1)) //nolint:gosec // must be reproducible, not secret
		if !canRefill {
			d.publishNext(len(messages))
		}
		waitForRandomTime := func() {
			if canRefill {
				d.publishNext(backlogSize - d.LoadStatus().UnackedCount)
			}
			d.WaitForNextStep()
			time.Sleep(time.Duration(random.Int64N(int64(10 * time.Millisecond)))) // random timing is the method
		}
		for kill := range killCount {
			waitForRandomTime()
			d.crashConsumer()
			if kill%2 == 1 {
				waitForRandomTime()
				d.CloseConnections(servers[random.IntN(len(servers))])
			}
		}
	}}
}

// listSoakOnlyPatterns returns the faulty patterns that only `mqdup soak` detects. The comparison excludes them.
func listSoakOnlyPatterns() []string { return []string{"wrong-lost-update", "wrong-small-cache"} }

func getPatternName(scenarioPath string) string {
	return strings.TrimSuffix(filepath.Base(scenarioPath), ".yaml")
}

// findFaultyScenarios returns one scenario for each faulty pattern that `mqdup run` should detect, on RabbitMQ if it has one.
func findFaultyScenarios() (paths []string) {
	seenNames := listSoakOnlyPatterns()
	for _, broker := range []string{"rabbitmq", "kafka"} {
		matches, _ := filepath.Glob("scenarios/" + broker + "/wrong-*.yaml")
		for _, path := range matches {
			if name := getPatternName(path); !slices.Contains(seenNames, name) {
				seenNames, paths = append(seenNames, name), append(paths, path)
			}
		}
	}
	return paths
}

// measureFirstFailure times mqdup like the other methods: from the end of the stores' setup until the failure is detected.
func measureFirstFailure(
	ctx context.Context, runner *engine.Runner, s *scenarios.Scenario,
) (result reports.Scenario, seconds float64) {
	var start time.Time
	result = runner.Run(ctx, s, engine.Options{FailFast: true, OnProgress: func(update engine.Progress) {
		if start.IsZero() && update.Phase == "baseline run" {
			start = time.Now()
		}
		if seconds == 0 && update.Trial != nil && update.Trial.Verdict == verify.Fail {
			seconds = time.Since(start).Seconds()
		}
	}})
	return result, seconds
}

// compareMethods compares mqdup with the publish-twice and random methods, on servers that are already running.
func compareMethods(ctx context.Context) error {
	return withRunner(launch.Auto, func(runner *engine.Runner) error {
		fmt.Println("| pattern | mqdup | publish twice | random faults |\n|---|---|---|---|")
		var detectedCounts [3]int
		var ratios, totalRatios []float64
		var patternCount int
		for _, path := range findFaultyScenarios() {
			s, err := loadScenario(path)
			if err != nil {
				return err
			}
			// The first method also starts the servers and builds the consumer.
			twiceDetected, twiceDuration, err := runMethod(ctx, runner, s, newPublishTwiceMethod(s))
			if err != nil {
				return err
			}
			randomDetected, randomDuration, err := runMethod(ctx, runner, s, newRandomMethod(s))
			if err != nil {
				fmt.Printf("| %s | excluded: the random method was inconclusive (%v) | | |\n", path, err)
				continue
			}
			patternCount++
			result, mqdupSeconds := measureFirstFailure(ctx, runner, s)
			row := []string{getPatternName(path)}
			seconds := []float64{mqdupSeconds, twiceDuration.Seconds(), randomDuration.Seconds()}
			for i, detected := range []bool{result.Verdict == verify.Fail, twiceDetected, randomDetected} {
				cell := "missed"
				if detected {
					detectedCounts[i]++
					cell = fmt.Sprintf("%.2f s", seconds[i])
				}
				row = append(row, cell)
			}
			if result.Verdict == verify.Fail && randomDetected && randomDuration > 0 {
				ratios = append(ratios, mqdupSeconds/randomDuration.Seconds())
				totalRatios = append(totalRatios, result.Seconds/randomDuration.Seconds())
			}
			fmt.Printf("| %s |\n", strings.Join(row, " | "))
		}
		fmt.Printf("\nOf %d faulty patterns, `mqdup run` detected %d, publishing twice %d, and random faults %d.\n",
			patternCount, detectedCounts[0], detectedCounts[1], detectedCounts[2])
		excluded := listSoakOnlyPatterns()
		fmt.Printf("These counts exclude %d more faulty patterns, which need `mqdup soak` and which `mqdup run` does not detect: %s.\n",
			len(excluded), strings.Join(excluded, ", "))
		fmt.Printf("Time to the first failure, mqdup ÷ random faults: median %.2f over %d patterns; "+
			"%.2f with mqdup's setup and teardown.\n",
			computeMedian(ratios), len(ratios), computeMedian(totalRatios))
		return nil
	})
}
