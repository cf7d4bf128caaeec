package storetest

import (
	"fmt"
	"os"
	"testing"
	"time"

	"github.com/prometheus/procfs"

	"github.com/mqdup/mqdup/internal/launch"
	"github.com/mqdup/mqdup/internal/stores"
	"github.com/mqdup/mqdup/internal/testenv"
	"github.com/mqdup/mqdup/scenarios"
	"github.com/mqdup/mqdup/verify/snapshot"
)

// Workload contains the scripts that a benchmark applies to a store.
type Workload struct {
	Setup string // creates a small schema with a few rows
	Seed  string // adds many rows
	Trial string // makes the writes of one trial, without changing the seeded rows
}

// RunBenchmarks measures the store operations of a run on a local server. Besides latency, it reports the CPU time of the
// server and of this process, which includes the untimed trials between iterations.
func RunBenchmarks(b *testing.B, driver stores.Driver, workload Workload) {
	b.Run("startup", func(b *testing.B) {
		host := testenv.NewHost(b, launch.Local)
		measureOperation(b, func() {
			_, err := host.StartCluster(b.Context(), driver.Spec(""))
			testenv.SkipOrFailOnError(b, err)
		}, nil)
	})
	ctx, server, store := b.Context(), StartServer(b, launch.Local, driver), scenarios.Store{Name: "db"}
	b.Run("first sandbox", func(b *testing.B) {
		var namespace stores.Namespace
		measureOperation(b, func() { namespace = OpenInitialized(b, server, store, workload.Setup) }, func() { namespace.Close() })
	})
	for _, size := range []struct{ name, script string }{{"small", workload.Setup}, {"seeded", workload.Setup + workload.Seed}} {
		source := OpenInitialized(b, server, store, size.script)
		runTrial := func() { RequireNoError(b, source.Apply(ctx, scenarios.Script{Text: workload.Trial})) }
		resetSource := func() { RequireNoError(b, source.Reset(ctx)) }
		takeSnapshot := func(namespace stores.Namespace) { RequireNoError(b, namespace.Snapshot(ctx, &snapshot.Snapshot{})) }
		useClone := func() {
			clone := Must(server.Open(ctx, store, source))
			RequireNoError(b, clone.Reset(ctx))
			takeSnapshot(clone)
			clone.Close()
		}
		b.Run(size.name+"/sandbox", func(b *testing.B) { measureOperation(b, useClone, nil) })
		// A run opens sandboxes between trials, which gives the driver time to prepare a spare clone.
		b.Run(size.name+"/sandbox between trials", func(b *testing.B) {
			measureOperation(b, useClone, func() {
				for range 10 {
					runTrial()
					resetSource()
				}
			})
		})
		runTrial()
		b.Run(size.name+"/snapshot", func(b *testing.B) { measureOperation(b, func() { takeSnapshot(source) }, nil) })
		b.Run(size.name+"/reset", func(b *testing.B) { measureOperation(b, resetSource, runTrial) })
		source.Close()
	}
}

// measureOperation benchmarks operation. afterEach, if not nil, runs after every iteration with the timer stopped.
func measureOperation(b *testing.B, operation, afterEach func()) {
	b.ReportAllocs()
	ownBefore, serversBefore := readCPUTimes()
	for b.Loop() {
		operation()
		if afterEach != nil {
			b.StopTimer()
			afterEach()
			b.StartTimer()
		}
	}
	ownAfter, serversAfter := readCPUTimes()
	b.ReportMetric((ownAfter-ownBefore).Seconds()*1000/float64(b.N), "own-cpu-ms/op")
	b.ReportMetric((serversAfter-serversBefore).Seconds()*1000/float64(b.N), "server-cpu-ms/op")
}

// readCPUTimes returns the CPU time of this process and of all its descendants, running or exited. Without /proc both are zero.
func readCPUTimes() (own, descendants time.Duration) {
	const clockTick = 10 * time.Millisecond
	processes, _ := procfs.AllProcs()
	children := map[int][]procfs.ProcStat{}
	for _, process := range processes {
		if stat, err := process.Stat(); err == nil {
			children[stat.PPID] = append(children[stat.PPID], stat)
			if stat.PID == os.Getpid() {
				own = time.Duration(stat.UTime+stat.STime) * clockTick
			}
		}
	}
	for queue := children[os.Getpid()]; len(queue) > 0; queue = append(queue[1:], children[queue[0].PID]...) {
		descendants += time.Duration(int(queue[0].UTime+queue[0].STime)+queue[0].CUTime+queue[0].CSTime) * clockTick
	}
	return own, descendants
}

// RepeatForTables expands format once for each of the table names t0 to t11, and concatenates the results.
func RepeatForTables(format string) (script string) {
	for i := range 12 {
		script += fmt.Sprintf(format, fmt.Sprint("t", i))
	}
	return script
}
