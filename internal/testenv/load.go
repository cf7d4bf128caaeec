package testenv

import (
	"os/exec"
	"runtime"
	"testing"
)

// GenerateCPULoad runs processesPerCPU busy-looping processes for each CPU until the test ends.
func GenerateCPULoad(t testing.TB, processesPerCPU int) {
	t.Helper()
	for range processesPerCPU * runtime.NumCPU() {
		// The loop also exits if the test process dies.
		busyLoop := exec.CommandContext(t.Context(), "sh", "-c", `while kill -0 $PPID; do :; done`)
		if err := busyLoop.Start(); err != nil {
			t.Fatal(err)
		}
		t.Cleanup(func() { _ = busyLoop.Wait() })
	}
}
