package launch_test

import (
	"fmt"
	"net"
	"net/netip"
	"os/exec"
	"slices"
	"syscall"
	"testing"

	"github.com/mqdup/mqdup/internal/launch"
	"github.com/mqdup/mqdup/internal/launch/netguard"
	"github.com/mqdup/mqdup/internal/testenv"
)

func isGuardSupported() bool {
	cmd := exec.Command("sh", "-c", "true")
	guardFD, err := netguard.StartGuarded(cmd)
	return err == nil && cmd.Wait() == nil && syscall.Close(guardFD) == nil
}

func TestDisallowedConnectionIsRefused(t *testing.T) {
	testenv.RequireProgram(t, "bash")
	testenv.Require(t, "a kernel with seccomp user notification", isGuardSupported())
	var peers [2]netip.AddrPort
	for i := range peers {
		listener, err := net.Listen("tcp", "127.0.0.1:0")
		if err != nil {
			t.Fatal(err)
		}
		defer listener.Close()
		peers[i] = netip.MustParseAddrPort(listener.Addr().String())
	}
	for expectedStatus, peer := range peers {
		instance, err := testenv.NewHost(t, launch.Local).StartInstance(t.Context(), launch.InstanceSpec{
			Command:         fmt.Sprintf("bash -c 'true </dev/tcp/127.0.0.1/%d'", peer.Port()),
			AllowConnection: func(address netip.AddrPort) bool { return address == peers[0] },
		})
		if err != nil {
			t.Fatal(err)
		}
		exit := instance.ExitStatus()
		listed := slices.Contains(instance.Peers(), peer)
		if exit.Code != expectedStatus || listed != (expectedStatus == 1) {
			t.Errorf("connecting to listener %d: %s, listed among the peers: %v", expectedStatus, exit, listed)
		}
	}
}
