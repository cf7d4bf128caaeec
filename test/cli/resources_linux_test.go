package cli_test

import (
	"io/fs"
	"net/netip"
	"os"
	"path/filepath"
	"testing"

	"github.com/prometheus/procfs"
	psnet "github.com/shirou/gopsutil/v4/net"
	"golang.org/x/sys/unix"
)

const megabyte = 1 << 20

// assertResourceUsage waits for a run to pass, and checks its peak memory and disk usage.
// The run needs --stay, which keeps the process alive to be measured.
func (s *session) assertResourceUsage(maxMemoryBytes, maxDiskBytes int64) {
	s.t.Helper()
	s.waitForOutput("Press Enter")
	mqdupProcess, err := procfs.NewProc(s.Process.Pid)
	requireNoError(s.t, err)
	status, err := mqdupProcess.NewStatus()
	requireNoError(s.t, err)
	var diskBytes int64
	requireNoError(s.t, fs.WalkDir(os.DirFS(s.Dir), ".", func(_ string, entry fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		info, err := entry.Info()
		if err == nil {
			diskBytes += info.Size()
		}
		return err
	}))
	s.t.Logf("peak memory: %d MB", status.VmHWM/megabyte)
	if int64(status.VmHWM) > maxMemoryBytes || diskBytes > maxDiskBytes {
		s.t.Errorf("expected at most %d MB of memory and %d MB of disk, actual %d MB and %d MB",
			maxMemoryBytes/megabyte, maxDiskBytes/megabyte, status.VmHWM/megabyte, diskBytes/megabyte)
	}
	requireNoError(s.t, s.stdin.Close())
	s.requireExitStatus(0)
	s.assertCleanedUp()
}

func TestResourceUsageIsBoundedWhenAConsumerFloodsOutputAndIgnoresSIGTERM(t *testing.T) {
	t.Parallel()
	const command = "head -c 200000000 /dev/zero; yes | head -n 5000000 >&2; setsid sleep 3600 & exec flagconsumer -ignore-sigterm"
	s := newRunSession(t, "--stay --trial shutdown/m-1/before-cache-set", `consumer: {command: "`+command+`"}`).start()
	s.assertResourceUsage(150*megabyte, 2*megabyte)
}

// The embedded Redis and a snapshot each hold the value temporarily, but nothing may retain it.
func TestLargeValueIsNotRetained(t *testing.T) {
	t.Parallel()
	s := newRunSession(t, "--stay --trial none", "consumer: {command: flagconsumer -padding 100000000}", "timeout: 30s",
		"messages: [{body: {order_id: o-1, account: ada}}]").start()
	s.assertResourceUsage(1000*megabyte, 2*megabyte)
}

func TestEveryListenerIsOnLoopback(t *testing.T) {
	t.Parallel()
	s := newRunSession(t, "", "stores: {bank: {type: http}}", "timeout: 1h",
		`consumer: {command: "touch marker; sleep 3600", env: {BANK_URL: "${bank.url}"}}`).start()
	s.waitForMarkerFile()
	// Each of the three servers has a listener and a proxy, and Toxiproxy has its API listener.
	if listenerCount := countLoopbackListeners(t, int32(s.Process.Pid)); listenerCount < 7 {
		t.Errorf("expected at least 7 listeners, actual %d", listenerCount)
	}
}

// countLoopbackListeners counts a process's listeners, and fails for any socket that is not on loopback.
func countLoopbackListeners(t *testing.T, pid int32) (listenerCount int) {
	t.Helper()
	sockets, err := psnet.ConnectionsPid("inet", pid)
	requireNoError(t, err)
	for _, socket := range sockets {
		if !netip.MustParseAddr(socket.Laddr.IP).IsLoopback() {
			t.Errorf("a socket of process %d is bound to %v", pid, socket.Laddr)
		}
		if socket.Status == "LISTEN" {
			listenerCount++
		}
	}
	return listenerCount
}

func TestFullDiskDuringARunIsASetupError(t *testing.T) {
	t.Parallel()
	const blockingBuild = "consumer: {build: mkfifo resume; touch marker; cat resume}"
	for command, newSession := range map[string]func(*testing.T) *session{
		"run":  func(t *testing.T) *session { return newRunSession(t, "", blockingBuild) },
		"soak": func(t *testing.T) *session { return newSoakSession(t, "--messages 100", blockingBuild) },
	} {
		t.Run(command, func(t *testing.T) {
			t.Parallel()
			s := newSession(t).start()
			s.waitForMarkerFile()
			// A file size limit of 0 makes every later write to a file fail.
			requireNoError(t, unix.Prlimit(s.Process.Pid, unix.RLIMIT_FSIZE, &unix.Rlimit{}, nil))
			requireNoError(t, os.WriteFile(filepath.Join(s.Dir, "resume"), nil, 0))
			s.requireExitStatus(2)
			s.waitForOutput("cannot write mqdup-out/result.json")
			if actual := s.readVerdicts(); actual != "inconclusive interrupted\n" {
				t.Errorf("expected the result that was written at startup, actual verdicts:\n%s", actual)
			}
			s.assertCleanedUp()
		})
	}
}
