package netguard

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"

	"github.com/mdlayher/netlink"
	"github.com/prometheus/procfs"
	"golang.org/x/sys/unix"
)

// NewMonitor returns a Monitor for the processes that listPIDs returns. It caches each socket's addresses by inode.
func NewMonitor(listPIDs func() []int) *Monitor {
	var mu sync.Mutex
	var cache map[uint64]socket
	return &Monitor{listSockets: func() (sockets []socket) {
		mu.Lock()
		defer mu.Unlock()
		descriptors := listTCPDescriptors(listPIDs())
		isUncached := func(d descriptor) bool { _, ok := cache[d.inode]; return !ok }
		// A read of /proc/net/tcp can skip a row while the table changes, so a miss is retried once.
		for attempt := 0; attempt < 2 && slices.ContainsFunc(descriptors, isUncached); attempt++ {
			cache = resolveSockets(descriptors, cache)
		}
		for _, d := range descriptors {
			if s, ok := cache[d.inode]; ok {
				s.pid = d.pid
				sockets = append(sockets, s)
			}
		}
		return sockets
	}}
}

// descriptor is a process's file descriptor for a TCP socket.
type descriptor struct {
	pid, fd int
	inode   uint64
	ipv6    bool
}

func listTCPDescriptors(pids []int) (descriptors []descriptor) {
	for _, pid := range pids {
		entries, _ := os.ReadDir(fmt.Sprintf("/proc/%d/fd", pid)) // the process may have exited
		for _, entry := range entries {
			path := fmt.Sprintf("/proc/%d/fd/%s", pid, entry.Name())
			target, _ := os.Readlink(path)
			inodeText, isSocket := strings.CutPrefix(target, "socket:[")
			if !isSocket {
				continue
			}
			fd, _ := strconv.Atoi(entry.Name())
			inode, _ := strconv.ParseUint(strings.TrimSuffix(inodeText, "]"), 10, 64)
			// If the kernel does not report the protocol, the socket is looked up in both the IPv4 and the IPv6 table.
			if protocol, ok := readProtocolName(path); !ok || strings.Contains(protocol, "TCP") {
				descriptors = append(descriptors, descriptor{pid: pid, fd: fd, inode: inode, ipv6: !ok || strings.Contains(protocol, "v6")})
			}
		}
	}
	return descriptors
}

// readProtocolName returns the protocol, such as "TCPv6", of the socket at a /proc/PID/fd path.
func readProtocolName(path string) (name string, ok bool) {
	var buffer [16]byte
	n, err := unix.Getxattr(path, "system.sockprotoname", buffer[:])
	return string(buffer[:max(n, 0)]), err == nil
}

// resolveSockets returns the sockets of descriptors by inode: from cache, the socket itself or /proc/net, in that order.
func resolveSockets(descriptors []descriptor, cache map[uint64]socket) map[uint64]socket {
	resolved, unresolved, needsIPv6 := map[uint64]socket{}, map[uint64]bool{}, false
	for _, d := range descriptors {
		if s, ok := cache[d.inode]; ok {
			resolved[d.inode] = s
		} else if s, ok := d.querySocket(); !ok {
			unresolved[d.inode], needsIPv6 = true, needsIPv6 || d.ipv6
		} else if s.listening || s.remote.IsValid() { // an unconnected socket may connect later, so it is not cached
			resolved[d.inode] = s
		}
	}
	fs, err := procfs.NewDefaultFS()
	if err != nil || len(unresolved) == 0 {
		return resolved
	}
	table, _ := fs.NetTCP() //nolint:staticcheck // deprecated for its speed, and only the fallback here
	if needsIPv6 {
		table6, _ := fs.NetTCP6() //nolint:staticcheck // likewise
		table = append(table, table6...)
	}
	for _, row := range table {
		if unresolved[row.Inode] {
			resolved[row.Inode] = socket{
				local:     newAddrPort(row.LocalAddr, uint16(row.LocalPort)),
				remote:    newAddrPort(row.RemAddr, uint16(row.RemPort)),
				listening: row.St == unix.BPF_TCP_LISTEN,
			}
		}
	}
	return resolved
}

// querySocket reads the addresses from a duplicate of the descriptor, which takes microseconds; /proc/net takes milliseconds.
// It fails for a socket that is still connecting, and for another user's process.
func (d descriptor) querySocket() (s socket, ok bool) {
	pidfd, err := unix.PidfdOpen(d.pid, 0)
	if err != nil {
		return s, false
	}
	defer func() { _ = unix.Close(pidfd) }()
	// A child forked while the duplicate exists would keep the socket open after its owner has died.
	syscall.ForkLock.RLock()
	defer syscall.ForkLock.RUnlock()
	fd, err := unix.PidfdGetfd(pidfd, d.fd, 0)
	if err != nil {
		return s, false
	}
	defer func() { _ = unix.Close(fd) }()
	var stat unix.Stat_t
	if unix.Fstat(fd, &stat) != nil || stat.Ino != d.inode {
		return s, false
	}
	local, _ := unix.Getsockname(fd)
	remote, _ := unix.Getpeername(fd)
	tcp, err := unix.GetsockoptTCPInfo(fd, unix.IPPROTO_TCP, unix.TCP_INFO)
	if err != nil {
		return s, false
	}
	s = socket{local: parseSockaddr(local), remote: parseSockaddr(remote), listening: tcp.State == unix.BPF_TCP_LISTEN}
	return s, s.listening || s.remote.IsValid() || tcp.State == unix.BPF_TCP_CLOSE
}

func parseSockaddr(address unix.Sockaddr) netip.AddrPort {
	switch a := address.(type) {
	case *unix.SockaddrInet4:
		return newAddrPort(a.Addr[:], uint16(a.Port))
	case *unix.SockaddrInet6:
		return newAddrPort(a.Addr[:], uint16(a.Port))
	}
	return netip.AddrPort{}
}

// From linux/inet_diag.h.
const (
	diagRequestSize = 56 // struct inet_diag_req_v2
	diagMessageSize = 72 // struct inet_diag_msg
	diagCgroupID    = 21 // attribute INET_DIAG_CGROUP_ID
	// diagStates selects every TCP state except TIME_WAIT, whose sockets are numerous and have no owner.
	diagStates = 0xfff &^ (1 << unix.BPF_TCP_TIME_WAIT)
)

// NewContainerMonitor returns a Monitor for the container whose init process is pid. pidIsLocal is false if pid belongs to
// another kernel or pid namespace. Only root may read another user's descriptors, but any user may query a socket's cgroup.
func NewContainerMonitor(containerID string, pid int, listPIDs func() []int) (m *Monitor, pidIsLocal bool) {
	cgroups, _ := os.ReadFile(fmt.Sprintf("/proc/%d/cgroup", pid))
	if !bytes.Contains(cgroups, []byte(containerID)) {
		return &Monitor{}, false
	}
	if cgroupID := findCgroupID(string(cgroups)); cgroupID != 0 && len(listSocketsByCgroup()) > 0 {
		return &Monitor{listSockets: func() []socket { return listSocketsByCgroup()[cgroupID] }}, true
	}
	if os.Geteuid() == 0 {
		return NewMonitor(listPIDs), true
	}
	return &Monitor{}, true
}

// findCgroupID returns the id of the version 2 cgroup named in the contents of /proc/PID/cgroup, or 0.
func findCgroupID(cgroups string) uint64 {
	_, path, _ := strings.Cut("\n"+cgroups, "\n0::")
	if path = strings.TrimSpace(path); len(path) <= 1 {
		return 0
	}
	for _, mount := range []string{"/sys/fs/cgroup", "/sys/fs/cgroup/unified"} {
		var stat unix.Stat_t
		if unix.Stat(filepath.Join(mount, path), &stat) == nil {
			return stat.Ino
		}
	}
	return 0
}

// listSocketsByCgroup returns the TCP sockets by cgroup id. It returns none on a kernel older than 5.8.
func listSocketsByCgroup() map[uint64][]socket {
	conn, err := netlink.Dial(unix.NETLINK_SOCK_DIAG, &netlink.Config{MessageBufferSize: 32 << 10})
	if err != nil {
		return nil
	}
	defer func() { _ = conn.Close() }()
	sockets := map[uint64][]socket{}
	for _, family := range []byte{unix.AF_INET, unix.AF_INET6} {
		request := make([]byte, diagRequestSize)
		request[0], request[1] = family, unix.IPPROTO_TCP
		binary.NativeEndian.PutUint32(request[4:], diagStates)
		header := netlink.Header{Type: unix.SOCK_DIAG_BY_FAMILY, Flags: netlink.Request | netlink.Dump}
		messages, _ := conn.Execute(netlink.Message{Header: header, Data: request}) // a kernel may lack either family
		for _, message := range messages {
			if s, cgroupID := parseDiagMessage(message.Data); cgroupID != 0 {
				sockets[cgroupID] = append(sockets[cgroupID], s)
			}
		}
	}
	return sockets
}

// parseDiagMessage parses an inet_diag_msg and its attributes. cgroupID is 0 if no process owns the socket.
func parseDiagMessage(data []byte) (s socket, cgroupID uint64) {
	// The inode is 0 for a connection that is not yet accepted, or that its process has closed.
	if len(data) < diagMessageSize || binary.NativeEndian.Uint32(data[68:]) == 0 {
		return s, 0
	}
	addressSize := 16
	if data[0] == unix.AF_INET {
		addressSize = 4
	}
	s = socket{
		local:     newAddrPort(data[8:8+addressSize], binary.BigEndian.Uint16(data[4:])),
		remote:    newAddrPort(data[24:24+addressSize], binary.BigEndian.Uint16(data[6:])),
		listening: data[1] == unix.BPF_TCP_LISTEN,
	}
	attributes, err := netlink.NewAttributeDecoder(data[diagMessageSize:])
	for err == nil && attributes.Next() {
		if attributes.Type() == diagCgroupID {
			return s, attributes.Uint64()
		}
	}
	return s, 0
}
