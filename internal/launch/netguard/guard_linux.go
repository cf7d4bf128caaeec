package netguard

import (
	"encoding/binary"
	"fmt"
	"net/netip"
	"os"
	"os/exec"
	"runtime"
	"slices"
	"strings"
	"unsafe"

	"golang.org/x/sys/unix"
)

// connectRequest is the kernel's struct seccomp_notif for a connect(2) call.
type connectRequest struct {
	id                       uint64
	threadID, _, _, _        uint32
	_                        uint64
	fd, address, addressSize uint64
	_                        [3]uint64
}

// connectResponse is the kernel's struct seccomp_notif_resp.
type connectResponse struct {
	id, _ uint64
	errno int32
	flags uint32
}

// StartGuarded starts cmd with a seccomp filter that blocks each connect(2) until it is answered on guardFD. Polling the sockets
// would miss short connections, and detect others only once they are open. If the filter is unavailable, cmd runs unguarded
// and guardFD is -1.
func StartGuarded(cmd *exec.Cmd) (guardFD int, err error) {
	started := make(chan struct{})
	go func() {
		defer close(started)
		// The filter applies to this thread and is inherited by its child. A locked thread exits with its goroutine.
		runtime.LockOSThread()
		guardFD, err = installFilter(cmd), cmd.Start()
	}()
	<-started
	if err != nil && guardFD >= 0 {
		_ = unix.Close(guardFD)
	}
	return guardFD, err
}

func installFilter(cmd *exec.Cmd) (guardFD int) {
	const load, jumpIfEqual = unix.BPF_LD | unix.BPF_W | unix.BPF_ABS, unix.BPF_JMP | unix.BPF_JEQ | unix.BPF_K
	architecture := map[string]uint32{"amd64": unix.AUDIT_ARCH_X86_64, "arm64": unix.AUDIT_ARCH_AARCH64}[runtime.GOARCH]
	filter := []unix.SockFilter{
		{Code: load, K: 4}, // seccomp_data.arch
		{Code: jumpIfEqual, K: architecture, Jf: 3},
		{Code: load, K: 0}, // seccomp_data.nr
		{Code: jumpIfEqual, K: unix.SYS_CONNECT, Jf: 1},
		{Code: unix.BPF_RET | unix.BPF_K, K: unix.SECCOMP_RET_USER_NOTIF},
		{Code: unix.BPF_RET | unix.BPF_K, K: unix.SECCOMP_RET_ALLOW},
	}
	if os.Geteuid() != 0 && mayGainPrivileges(cmd) || unix.Prctl(unix.PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) != nil {
		return -1
	}
	// WAIT_KILLABLE_RECV keeps signals from interrupting a call that is being answered. Requiring it also excludes
	// kernels that are too old for SECCOMP_USER_NOTIF_FLAG_CONTINUE.
	const flags = unix.SECCOMP_FILTER_FLAG_NEW_LISTENER | unix.SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV
	program := unix.SockFprog{Len: uint16(len(filter)), Filter: &filter[0]}
	fd, _, errno := unix.Syscall(unix.SYS_SECCOMP, unix.SECCOMP_SET_MODE_FILTER, flags, uintptr(unsafe.Pointer(&program)))
	if errno != 0 {
		return -1
	}
	return int(fd)
}

// mayGainPrivileges reports whether cmd may need a setuid program, which NO_NEW_PRIVS would break:
// its arguments name one, or snaps are installed and may provide its toolchain.
func mayGainPrivileges(cmd *exec.Cmd) bool {
	snaps, _ := os.ReadDir("/snap/bin")
	return len(snaps) > 0 || slices.ContainsFunc(strings.Fields(strings.Join(cmd.Args, " ")), func(word string) bool {
		path, _ := exec.LookPath(word)
		info, err := os.Stat(path)
		return err == nil && info.Mode()&os.ModeSetuid != 0 || word == "podman"
	})
}

// answerConnects fails with ECONNREFUSED each TCP connect whose peer allow rejects, until done is closed.
func answerConnects(guardFD int, allow func(netip.AddrPort) bool, done <-chan struct{}) {
	defer func() { _ = unix.Close(guardFD) }()
	ioctl := func(request uintptr, argument unsafe.Pointer) bool {
		errno := unix.EINTR
		for errno == unix.EINTR { // retries, because a lost response would block the caller forever
			_, _, errno = unix.Syscall(unix.SYS_IOCTL, uintptr(guardFD), request, uintptr(argument))
		}
		return errno == 0
	}
	for {
		fds := []unix.PollFd{{Fd: int32(guardFD), Events: unix.POLLIN}}
		_, _ = unix.Poll(fds, 1000)
		var request connectRequest
		if fds[0].Revents&unix.POLLIN != 0 && ioctl(unix.SECCOMP_IOCTL_NOTIF_RECV, unsafe.Pointer(&request)) {
			response := connectResponse{id: request.id, flags: unix.SECCOMP_USER_NOTIF_FLAG_CONTINUE}
			if peer, ok := request.readTCPPeer(); ok && !allow(peer) {
				response.errno, response.flags = -int32(unix.ECONNREFUSED), 0
			}
			ioctl(unix.SECCOMP_IOCTL_NOTIF_SEND, unsafe.Pointer(&response))
		}
		select {
		case <-done:
			return
		default:
			if fds[0].Revents&unix.POLLHUP != 0 {
				return
			}
		}
	}
}

// readTCPPeer reads the destination address from the caller's memory. It returns false unless the socket is a TCP socket.
func (r connectRequest) readTCPPeer() (netip.AddrPort, bool) {
	if protocol, _ := readProtocolName(fmt.Sprintf("/proc/%d/fd/%d", r.threadID, r.fd)); !strings.Contains(protocol, "TCP") {
		return netip.AddrPort{}, false
	}
	var sockaddr [unix.SizeofSockaddrInet6]byte
	local := []unix.Iovec{{Base: &sockaddr[0]}}
	local[0].SetLen(len(sockaddr))
	remote := []unix.RemoteIovec{{Base: uintptr(r.address), Len: min(int(r.addressSize), len(sockaddr))}}
	if _, err := unix.ProcessVMReadv(int(r.threadID), local, remote, 0); err != nil {
		return netip.AddrPort{}, false
	}
	port := binary.BigEndian.Uint16(sockaddr[2:])
	switch binary.NativeEndian.Uint16(sockaddr[:]) {
	case unix.AF_INET:
		return newAddrPort(sockaddr[4:8], port), true
	case unix.AF_INET6:
		return newAddrPort(sockaddr[8:24], port), true
	}
	return netip.AddrPort{}, false
}
