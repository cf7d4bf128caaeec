package main

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"syscall"

	"github.com/mqdup/mqdup/reports"
)

const (
	inboxScenario = `broker: {type: kafka, topic: orders}
stores: {db: {type: postgres, setup: [%q, seed.sql]}}
consumer:
  command: %q
  env: {KAFKA_BROKERS: "${broker.url}", DATABASE_URL: "${db.url}"}
messages: [{id: "m-${n}", count: %d, body: {order_id: "o-${n}", account: ada, cents: 100}}]
timeout: 10s
`
	stepsScenario = `broker: {type: kafka, topic: orders}
stores: {cache: {type: redis}}
consumer:
  command: %q
  env: {BROKER: "${broker.url}", CACHE: "${cache.url}", SCRIPT: %q}
messages: [{id: "m-${n}", count: 2, body: {order: "o-${n}", cents: 100}}]
timeout: 10s
`
)

// workload is the files of a scenario that is scaled in one dimension.
type workload struct {
	name  string
	files map[string]string
}

func listWorkloads(root string) (workloads []workload) {
	buildInboxFiles := func(messageCount, rowCount int) map[string]string {
		return map[string]string{
			"s.yaml":   fmt.Sprintf(inboxScenario, root+"/scenarios/schema/postgres.sql", "'"+root+"/bin/consumers' right-inbox", messageCount),
			"seed.sql": fmt.Sprintf("INSERT INTO accounts (name, balance) SELECT 'a' || n, n FROM generate_series(1, %d) n;", rowCount),
		}
	}
	for _, n := range []int{10, 100, 1000} {
		workloads = append(workloads, workload{fmt.Sprint(n, " messages"), buildInboxFiles(n, 0)})
	}
	for _, n := range []int{10, 100, 1000} {
		var script strings.Builder
		for step := range n {
			// Keys differ in letters rather than digits, so that no two steps have the same statement pattern.
			fmt.Fprintf(&script, "redis HSET %c%c%c:{order} cents {cents}; ", 'g'+step/100, 'g'+step/10%10, 'g'+step%10)
		}
		scenario := fmt.Sprintf(stepsScenario, "'"+root+"/bin/scriptedconsumer'", "message: "+script.String()+"ack")
		workloads = append(workloads, workload{fmt.Sprint(n, " steps"), map[string]string{"s.yaml": scenario}})
	}
	for _, n := range []int{10_000, 100_000, 1_000_000} {
		workloads = append(workloads, workload{fmt.Sprint(n, " seeded rows"), buildInboxFiles(2, n)})
	}
	return workloads
}

// measureScaling times each command, and one trial, as the number of messages, steps or seeded rows grows tenfold.
func measureScaling(ctx context.Context) error {
	root, err := os.Getwd()
	if err != nil {
		return err
	}
	directory, err := os.MkdirTemp("", "mqdup-bench")
	if err != nil {
		return err
	}
	defer os.RemoveAll(directory)
	fmt.Println("| size | validate | plan | run, one trial | the trial alone | report | peak memory |\n|---|---|---|---|---|---|---|")
	for _, workload := range listWorkloads(root) {
		for name, text := range workload.files {
			if err := os.WriteFile(filepath.Join(directory, name), []byte(text), 0o600); err != nil {
				return err
			}
		}
		var seconds []float64
		var peakMegabytes int64
		for _, args := range [][]string{
			{"validate", "s.yaml"},
			{"plan", "s.yaml", "--runtime", "embedded"},
			{"run", "s.yaml", "--runtime", "embedded", "--trial", "crash/m-1/before-commit-offset"},
			{"report", "mqdup-out/result.json", "--out", "regenerated"},
		} {
			command := exec.CommandContext(ctx, root+"/bin/mqdup", args...)
			command.Dir = directory
			elapsed, err := measureSeconds(command.Run)
			if err != nil {
				return fmt.Errorf("mqdup %s, with %s: %w", args[0], workload.name, err)
			}
			seconds = append(seconds, elapsed)
			peakMegabytes = max(peakMegabytes, getPeakMegabytes(command.ProcessState))
		}
		result, err := reports.Read(filepath.Join(directory, "mqdup-out", "result.json"))
		if err != nil {
			return err
		}
		fmt.Printf("| %s | %.2f s | %.1f s | %.1f s | %.2f s | %.2f s | %d MB |\n",
			workload.name, seconds[0], seconds[1], seconds[2], result.Scenarios[0].Trials[1].Seconds, seconds[3], peakMegabytes)
	}
	return nil
}

// getPeakMegabytes returns the maximum resident set size, which macOS reports in bytes and Linux in kilobytes.
func getPeakMegabytes(state *os.ProcessState) int64 {
	peak := state.SysUsage().(*syscall.Rusage).Maxrss
	if runtime.GOOS == "darwin" {
		return peak >> 20
	}
	return peak >> 10
}
