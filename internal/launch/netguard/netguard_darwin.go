package netguard

import (
	"net"
	"net/netip"
	"os/exec"

	psnet "github.com/shirou/gopsutil/v4/net"
)

// StartGuarded starts cmd unguarded and returns -1: macOS cannot intercept another process's connect calls.
func StartGuarded(cmd *exec.Cmd) (guardFD int, err error) { return -1, cmd.Start() }

func answerConnects(int, func(netip.AddrPort) bool, <-chan struct{}) {}

// NewMonitor returns a Monitor for the processes that listPIDs returns. It uses lsof.
func NewMonitor(listPIDs func() []int) *Monitor {
	return &Monitor{listSockets: func() (sockets []socket) {
		for _, pid := range listPIDs() {
			connections, _ := psnet.ConnectionsPid("tcp", int32(pid))
			for _, c := range connections {
				sockets = append(sockets, socket{
					pid:       pid,
					local:     newAddrPort(net.ParseIP(c.Laddr.IP), uint16(c.Laddr.Port)),
					remote:    newAddrPort(net.ParseIP(c.Raddr.IP), uint16(c.Raddr.Port)),
					listening: c.Status == "LISTEN",
				})
			}
		}
		return sockets
	}}
}

// NewContainerMonitor returns a Monitor that observes no sockets: containers run in a virtual machine.
func NewContainerMonitor(string, int, func() []int) (m *Monitor, pidIsLocal bool) {
	return &Monitor{}, false
}
