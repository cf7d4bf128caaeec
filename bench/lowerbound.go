package main

import (
	"context"
	"fmt"
	"runtime"
	"syscall"
	"time"

	"github.com/mqdup/mqdup/internal/drivers"
	"github.com/mqdup/mqdup/internal/engine"
	"github.com/mqdup/mqdup/internal/launch"
	"github.com/mqdup/mqdup/reports"
	"github.com/mqdup/mqdup/verify"
)

// compareWithLowerBound compares the duration of a default run with its lower bound: the servers' startup time, plus the CPU time
// of the consumer's instances divided by the core count. Servers run in containers, so this process's children are the instances.
func compareWithLowerBound(ctx context.Context, paths ...string) error {
	fmt.Println("| scenario | trials | run | server startup | consumer CPU time ÷ cores | run ÷ lower bound |")
	fmt.Println("|---|---|---|---|---|---|")
	for _, path := range paths {
		s, err := loadScenario(path)
		if err != nil {
			return err
		}
		var startupSeconds float64
		if err := withRunner(launch.Container, func(runner *engine.Runner) (err error) {
			if startupSeconds, err = measureSeconds(func() error { return runner.StartServers(ctx, s) }); err != nil {
				return err
			}
			runner.Plan(ctx, s, engine.Options{}) // builds the consumer
			return nil
		}); err != nil {
			return err
		}
		// Without exec, the consumer would be orphaned when its shell is killed, and its CPU time would not be counted.
		s.Consumer.Build, s.Consumer.Command = "", "exec "+s.Consumer.Command
		dedicatedSeconds, err := measureDedicatedBrokerStartup(ctx, s.Broker.Type)
		if err != nil {
			return err
		}
		var result reports.Scenario
		cpuTimeBefore := getChildCPUTime()
		elapsed, err := measureSeconds(func() error {
			return withRunner(launch.Container, func(runner *engine.Runner) error {
				result = runner.Run(ctx, s, engine.Options{})
				return nil
			})
		})
		if err != nil {
			return err
		}
		if result.Verdict != verify.Pass {
			return fmt.Errorf("%s: expected the verdict pass, actual %s; `mqdup run` shows the reason", path, result.Verdict)
		}
		startupSeconds += dedicatedSeconds
		cpuSecondsPerCore := (getChildCPUTime() - cpuTimeBefore).Seconds() / float64(runtime.NumCPU())
		fmt.Printf("| %s | %d | %.1f s | %.1f s | %.1f s | %.2f |\n",
			path, len(result.Trials), elapsed, startupSeconds, cpuSecondsPerCore, elapsed/(startupSeconds+cpuSecondsPerCore))
	}
	return nil
}

// measureDedicatedBrokerStartup times the two additional broker startups of a default run:
// a three-node cluster for the failover, and one node for the restart.
func measureDedicatedBrokerStartup(ctx context.Context, brokerType string) (seconds float64, err error) {
	host, err := launch.NewHost(launch.Container)
	if err != nil {
		return 0, err
	}
	defer host.Close()
	for _, nodeCount := range []int{3, 1} {
		var cluster *launch.Cluster
		elapsed, err := measureSeconds(func() (err error) {
			cluster, err = host.StartCluster(ctx, drivers.Brokers()[brokerType].Spec("", nodeCount))
			return err
		})
		if err != nil {
			return 0, err
		}
		cluster.Close()
		seconds += elapsed
	}
	return seconds, nil
}

func getChildCPUTime() time.Duration {
	var usage syscall.Rusage
	_ = syscall.Getrusage(syscall.RUSAGE_CHILDREN, &usage) // it cannot fail with these arguments
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}
